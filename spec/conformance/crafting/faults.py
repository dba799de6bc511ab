"""Invalid clouds of the kinds that came after release 1.0.0: one for each rule and limit.

Where it can be done, the points are zeros whatever the fault makes of a step. So the checksums are
right, and only a decoder that checks the rule refuses the file.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import zstandard

from ...reference.basic import Reason, sized, varint
from ...reference.coded import beams_coding
from ...reference.head import Attribute
from ...reference.plans import CODED, COSTLY, OPS, WEIGHTS, Op, Step
from ...reference.previews import CountingWalk
from ...reference.tables import Tables
from ..edits import Parts
from .bundles import varints
from .cases import Request
from .chance import Chance, plain_grid
from .chunks import Chunk
from .parts import write_list, write_part
from .plans import describe, step_of
from .previews import level_stream

Fault = tuple[str, bytes, Reason, Request]

ROWS = 4
GRID = plain_grid(4, 9)
TABLE = [0, 1024, 10**6, 0, 1, *[0] * 8, 0]
ZEROS = [0, 0, 0, 0]  # a field of positions that are all 0
SCALING = [0] * 6  # its pitch of 0 makes every number 0


def zeros(first: bytes, second: bytes = b"", rows: int = ROWS) -> Chunk:
    crcs = zlib.crc32(bytes(12 * rows)).to_bytes(4, "little") + bytes(4)
    return Chunk([], GRID, rows, [first, second], crcs)


def planned(
    plan: Sequence[int], fields: Sequence[int] = ZEROS, second: bytes = b"", rows: int = ROWS
) -> Chunk:
    return zeros(varint(1) + write_list(plan) + write_list(fields), second, rows)


def showing(step: int) -> list[int]:
    """A field of positions whose x is that step."""
    return [1, 0, 0, 0, 0, 0, step, 0, 0, 0, 0]


def unused(*steps: Step, rows: int = ROWS) -> Chunk:
    coded = sum(step.op in CODED for step in steps)
    return planned(describe(steps) + TABLE, SCALING * coded + ZEROS, sized(b"") * coded, rows)


def first_streams() -> Iterator[tuple[str, Chunk, Reason]]:
    yield "chunk-kind-4", zeros(varint(4) + write_list([0]) + write_list(ZEROS)), "damaged"
    yield "chunk-kind-2", zeros(varint(2) + write_list(ZEROS)), "damaged"
    content, unsized = bytes(12 * ROWS), zstandard.ZstdCompressor(write_content_size=False)
    frames = {
        "without-size": unsized.compress(content),
        "too-short": zstandard.compress(content[1:]),
        "too-long": zstandard.compress(content + b"\0"),
        "cut": zstandard.compress(content)[:-1],
        "foreign": content,
    }
    for name, frame in frames.items():
        yield f"records-{name}", zeros(varint(0), frame), "damaged"

    coded, numbering = [step_of(Op.PREDICTED)], [step_of(Op.ROW_NUMBERS)]
    yield "plan-too-many-steps", unused(*coded * 65), "limit"
    yield "plan-too-many-uncoded", unused(*coded * 2, *numbering * 41), "limit"
    yield "plan-too-costly", unused(*map(step_of, COSTLY * 2), step_of(Op.MIXED)), "limit"
    yield "plan-too-much-work", unused(*coded * 64, rows=2**20 + 1), "limit"
    yield "plan-too-long", planned([0, *TABLE] + [0] * (32 * 64 + 8192 - len(TABLE))), "damaged"
    yield "plan-runs-out", planned([2, Op.ROW_NUMBERS]), "damaged"
    yield "plan-negative-count", planned([-1]), "damaged"
    yield "fields-too-long", planned([0], [0] * (3 * (ROWS + 32) + 1)), "damaged"
    yield "fields-run-out", planned([0], ZEROS[:-1]), "damaged"


def steps() -> Iterator[tuple[str, Chunk]]:
    guide, column = step_of(Op.ROWS_BACK), step_of(Op.ROW_NUMBERS)
    yield "step-op-15", planned([1, 15])
    yield "step-input-too-far", planned([1, Op.FALLS, 1])
    yield "step-input-ahead", planned([2, Op.FALLS, -1, Op.ROW_NUMBERS])
    yield "step-guide-as-column", unused(guide, step_of(Op.FALLS, a=1))
    yield "step-column-as-guide", unused(column, step_of(Op.PREDICTED, other=1))
    yield "step-weights-too-large", unused(step_of(Op.PREDICTED, weight0=200, weight4=57))
    yield "step-weight-negative", unused(step_of(Op.PREDICTED, weight1=-1))
    yield "step-stream-missing", unused(step_of(Op.PREDICTED, stream=1))
    yield "step-part-missing", planned(describe([step_of(Op.PREDICTED)]), SCALING + ZEROS)
    for op, (_, ranges) in OPS.items():
        for name, (low, high) in ranges.items():
            if name in (*WEIGHTS, "factor", "stream", "term0", "term1", "term2"):
                continue
            # Nearly all ranges start at 0, so one negative setting stands for those.
            for wrong in [high + 1] + [low - 1] * (low != 0 or name == "predictor"):
                label = f"{op.name}-{name}-{'high' if wrong > high else 'low'}"
                yield label.lower().replace("_", "-"), unused(step_of(op, **{name: int(wrong)}))

    def run(step: Step, low: int, high: int, part: bytes = b"") -> Chunk:
        return planned(describe([step]), [low, high, 0, 0, 0, 0, *showing(1)], sized(part))

    images = {
        "ragged": [4, 0, 0],
        "empty": [],
        "too-large": [4] + [0] * 67,
        "negative": [5, -1],
        "miscounted": [4, 1],
    }
    for name, counts in images.items():
        part = write_part(counts, Tables(), beams_coding(len(counts), 2))
        yield f"beams-{name}", run(step_of(Op.BEAMS, width=2), 0, len(counts), part)
    yield "mixed-too-low", run(step_of(Op.MIXED), -(2**30) - 1, 0)
    yield "mixed-too-high", run(step_of(Op.MIXED), 0, 2**30 + 1)
    yield "mixed-reversed", run(step_of(Op.MIXED), 1, 0)
    yield "part-cut", run(step_of(Op.PREDICTED), 0, 0, b"\0\5")


def fields() -> Iterator[tuple[str, Chunk]]:
    plan = describe([step_of(Op.ROWS_BACK, period=9)])
    descriptions = {
        "start": [2, 0, 0, 0, 0, 0],
        "method": [1, 5, 0, 0, 0, 0],
        "narrowed": [1, 0, 1, 0, 0, 0],
        "power-of-ten": [1, 2, 0, 10, 0, 0],
        "power-of-two": [1, 4, 0, -91, 0, 0],
        "patterns": [1, 0, 0, 0, -1, 0],
        "labels-guide": [1, 0, 0, 0, 0, 1],
        "labels-missing": [1, 0, 0, 0, 0, 2],
        "column-guide": showing(1),
        "column-missing": showing(2),
    }
    for name, numbers in descriptions.items():
        yield f"field-{name}", planned(plan, numbers + [0] * 12)
    whole = planned([0], [1, 2, 0, 0, 0, 0] + [0] * 12)
    yield "field-decimal-integers", replace(whole, grid=plain_grid(4, 4))


def tables() -> Iterator[tuple[str, Chunk]]:
    yield "rays-without-table", planned(describe([step_of(Op.RAYS)]), showing(1))
    yield "readings-without-table", planned(describe([step_of(Op.READINGS)]), showing(1))
    yield "table-cut", planned([0, *TABLE[:-1]])
    changes = {
        "rounds": (0, 4096),
        "no-turn-steps": (1, 0),
        "turn-steps": (1, 2**31 + 1),
        "no-unit": (2, 0),
        "unit": (2, 2**48 + 1),
        "facing": (3, 8),
        "no-beams": (4, 0),
        "beams": (4, 513),
        "pose": (13, 4),
    }
    for name, (at, number) in changes.items():
        yield f"table-{name}", planned([0, *TABLE[:at], number, *TABLE[at + 1 :], *[0] * 12])


def sections() -> Iterator[tuple[str, Parts, Reason]]:
    parts = planned([0]).as_file()
    index, columns = parts.sections
    yield "columns-in-tree-mode", replace(parts, head=b"\0" + parts.head[1:]), "damaged"
    both = [index, ("Points", columns[1]), columns]
    yield "points-and-columns", replace(parts, sections=both), "damaged"
    recipe = "Recipe", [varint(1) + zlib.compress(b"\0", wbits=-15)]
    yield "recipe-repeated", replace(parts, sections=[index, columns, recipe, recipe]), "damaged"
    cut = "Recipe", [varint(2) + recipe[1][0][1:]]
    from_a_file = parts.head[:-1] + sized(b"from a file")
    yield "recipe-cut", Parts(from_a_file, [index, columns, cut]), "damaged"
    bounds = "bounds", [bytes(24)]
    yield "bounds-repeated", replace(parts, sections=[bounds, bounds, index, columns]), "damaged"
    yield "columns-wrong-crc", replace(planned([0]), crcs=bytes(8)).as_file(), "damaged"


def previews() -> Iterator[tuple[str, Parts, Reason]]:
    """Level 1 is asked for."""
    attributes = [Attribute("a", np.dtype("u1"), 0), Attribute("b", np.dtype("u1"), 1)]
    streams = [varint(0), zstandard.compress(bytes(14)), b"", b""]
    chunk = Chunk(attributes, GRID, 1, streams)
    chunk.checked()
    parts = chunk.as_file(varints(1, 1, 1, 1, 1, 1, 1))
    level = "Level", [level_stream(Chance(0), CountingWalk([0]), [0], 4)]
    channel, shades = varints(0, 0, 0, 1, 7), ("shades", [sized(b"")])

    def with_sections(*sections: tuple[str, list[bytes]]) -> Parts:
        return replace(parts, sections=[*sections, *parts.sections])

    palettes = "palettes", [channel]
    yield "shades-without-palettes", with_sections(level, shades), "damaged"
    yield "palettes-without-shades", with_sections(palettes, level), "damaged"
    yield "palettes-repeated", with_sections(palettes, palettes, level, shades), "damaged"
    yield "shades-without-level", with_sections(palettes, level, shades, shades), "damaged"
    yield "shades-streams", with_sections(palettes, level, ("shades", shades[1] * 2)), "damaged"
    yield "shades-cut", with_sections(palettes, level, ("shades", [b""])), "damaged"
    wrong = "Level", [b"\1" + level[1][0][1:]]
    yield "counted-level-check", with_sections(wrong), "damaged"
    yield "computed-level-count", chunk.as_file(), "damaged"
    many = ("palettes", [channel * 17]), level, ("shades", [sized(b"") * 17])
    yield "channels-too-many", with_sections(*many), "damaged"
    long = "palettes", [varints(0, 0, 0, 257) + bytes(257)]
    yield "channel-entries", with_sections(long, level, shades), "damaged"
    channels = {
        "attribute": varints(2, 0, 0, 1, 7),
        "columns": varints(1, 0, 0, 1, 7),
        "byte": varints(0, 2, 0, 1, 7),
        "kind": varints(0, 0, 3, 1, 7),
        "no-entries": varints(0, 0, 0, 0),
        "cut": channel[:-1],
    }
    for name, stream in channels.items():
        yield f"channel-{name}", with_sections(("palettes", [stream]), level, shades), "damaged"


def bounds() -> Iterator[tuple[str, Parts, Reason]]:
    chunk = planned([0])
    streams: list[tuple[str, bytes, bytes, Reason]] = [
        ("cut", GRID, bytes(23), "damaged"),
        ("too-far", plain_grid(4, 16 + 9), varints(0, 0, 0, 0, 0, 2**48 + 1), "limit"),
    ]
    for name, grid, stream, error in streams:
        parts = replace(chunk, grid=grid).as_file()
        parts.sections.insert(0, ("bounds", [stream]))
        yield f"bounds-{name}", parts, error


def everything() -> Iterator[Fault]:
    for name, chunk, reason in first_streams():
        yield name, chunk.as_file().join(), reason, {}
    for name, chunk in (*steps(), *fields(), *tables()):
        yield name, chunk.as_file().join(), "damaged", {}
    for name, parts, reason in sections():
        yield name, parts.join(), reason, {}
    for name, parts, reason in previews():
        yield name, parts.join(), reason, {"level": 1}
    for name, parts, reason in bounds():
        yield name, parts.join(), reason, {"bounds": True}
