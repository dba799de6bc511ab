"""The crafted files that are valid."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...reference.basic import sized, varint
from ...reference.bundle import Bundle
from ...reference.head import Attribute, Head
from ...reference.plans import COSTLY, Op
from ...reference.recording import CHANNEL, EXTRA, FILE, decode_recording
from ...reference.sections import File
from ..edits import flipped, parts_of
from . import cases, previews
from .bundles import (
    AXES,
    Track,
    base_of,
    definition,
    lidar,
    plain_file,
    recording,
    records,
    run_of,
    stub,
    varints,
)
from .cases import Case
from .chance import Chance, plain_grid
from .faults import unused
from .plans import step_of

WHOLE: list[cases.Request] = [{}]


def random_cases() -> Iterator[tuple[str, Case]]:
    for seed in range(12):
        ops = [Op.ROWS_BACK, Op.LAST_ALIKE, *Chance(seed).sample(list(Op), len(Op))]
        yield f"every-step-{seed}", cases.plan(seed, [*ops, *[Op.PREDICTED] * 3, Op.FITTED], 70)
    for rows in (1, 1023, 1024, 1025):
        ops = [Op.PREDICTED, Op.LAST_NEARBY, Op.ROWS_BACK, Op.PREDICTED, Op.FITTED]
        yield f"rows-{rows}", cases.plan(rows, ops, rows)
    # No flag, each alone, and all that leave the others an effect.
    for rounds in (0, *(2**k for k in range(12)), 511, 1032, 3583):
        yield f"rays-{rounds}", cases.rays(rounds, rounds)
    for seed in range(4):
        yield f"edges-{seed}", cases.edges(seed)
        yield f"any-rays-{seed}", cases.rays(seed)
        yield f"tracks-{seed}", cases.tracks(seed)
        yield f"run-{seed}", cases.run(seed, [3, 3, 2, 3])
        yield f"still-run-{seed}", cases.still_run(seed, [3, 3, 3])
    for seed in range(10):
        data, levels = previews.preview(seed)
        yield f"preview-{seed}", (data, levels[1:7:2])


def edited(files: dict[str, bytes]) -> Iterator[tuple[str, Case]]:
    # Levels that a model codes may have shades too.
    data, chance = files["lossless-survey-fast"], Chance(0)
    head = Head(File(data))
    channels = previews.random_palettes(chance, head.attributes)
    parts = previews.with_shades(chance, parts_of(data), channels, head.nodes[1:3])
    yield "shades-with-model", (parts.join(), [{"level": 2}, {"level": 3}])

    # Only a writer of the source's format looks into a recipe.
    parts, record = parts_of(files["one-point"]), sized(b"") + b"any bytes"
    parts.sections.append(("Recipe", [varint(len(record)) + zlib.compress(record, wbits=-15)]))
    yield "recipe-without-origin", (parts.join(), WHOLE)
    parts.head = parts.head[:-1] + sized(b"from a file")
    yield "recipe", (parts.join(), WHOLE)

    parts = parts_of(files["columns-records"])
    dict(parts.sections)["Columns"][1] += b"later"
    yield "columns-records-followed", (parts.join(), WHOLE)


def fullest_plans() -> Iterator[tuple[str, Case]]:
    """At the limits of a plan."""
    coded, numbering = [step_of(Op.PREDICTED)], [step_of(Op.ROW_NUMBERS)]
    plans = {
        "steps": coded * 64,
        "uncoded": coded * 2 + numbering * 40,
        "costly": [*map(step_of, COSTLY * 2)],
    }
    for name, steps in plans.items():
        yield f"plan-most-{name}", (unused(*steps).as_file().join(), WHOLE)


def sweep_of(rows: int, rest: int = 0, **types: str) -> bytes:
    """Random float32 positions and attributes. `rest` is the width of the attribute `_`."""
    chance = Chance(rows)
    attributes = [Attribute(name, np.dtype(each), 0) for name, each in types.items()]
    attributes += [Attribute("_", np.dtype("u1"), rest)] * (rest > 0)
    sizes = [12, *(each.size for each in attributes)]
    fields = [np.frombuffer(chance.randbytes(rows * size), "u1") for size in sizes]
    return previews.records_of(
        attributes, plain_grid(9, 9), [each.reshape(rows, -1) for each in fields]
    ).as_sweep()


def messages() -> Iterator[tuple[str, Track, list[bytes]]]:
    capitals = [
        ("ring", 0, 4, 0),
        ("X", 4, 7, 1),
        ("Z", 12, 7, 1),
        ("Y", 8, 7, 1),
        ("on", 2, 11, 1),
    ]
    stubs = [stub(3, capitals, 18), stub(2, capitals, 18), stub(4, start=bytes(4))]
    sweeps = [sweep_of(3, 3, ring="<u2", on="u1"), sweep_of(2, ring="<u2", on="u1"), sweep_of(4)]
    stubs.append(stub(5, [*AXES, ("over", 3, 3, 1)]))
    sweeps.append(sweep_of(5, over="<i2"))
    yield "point-clouds", Track(2, stubs, sweeps), lidar()
    mixed = [("X", 0, 7, 1), ("y", 4, 7, 1), ("Z", 8, 7, 1), ("x", 12, 7, 1)]
    yield "mixed-case", Track(2, [stub(3, mixed, 16)], [sweep_of(3, X="<f4")]), lidar()
    alike = [*AXES, *((name, 12 + k, 2, 1) for k, name in enumerate(["x", "x_2", "x", "_", "??"]))]
    names = dict.fromkeys(["x_2", "x_2_2", "x_3", "__2", "\ufffd?"], "u1")
    repeating = stub(3, alike, 18).replace(b"??", b"\xff?")
    yield "repeated-names", Track(2, [repeating], [sweep_of(3, 1, **names)]), lidar()

    def text(letters: bytes) -> bytes:
        return struct.pack("<I", len(letters)) + letters

    header = struct.pack("<III", 9, 5, 6) + text(b"lidar")
    fields = b"".join(text(name.encode()) + struct.pack("<IBI", *rest) for name, *rest in AXES)
    layout = struct.pack("<III", 1, 3, 3) + fields + struct.pack("<BIII", 0, 12, 36, 36)
    track = Track(2, [header + layout + bytes(13)], [sweep_of(3)])
    yield "ros1", track, lidar("sensor_msgs/PointCloud2", "ros1")

    livox = {"offset_time": "<u4", "reflectivity": "u1", "tag": "u1", "line": "u1"}
    track = Track(
        2, [header + struct.pack("<QI4xI", 7, 3, 3) + bytes(19)], [sweep_of(3, 0, **livox)]
    )
    yield "livox-ros1", track, lidar("livox_ros_driver/CustomMsg", "ros1")
    header = b"\0\1\0\0" + struct.pack("<II", 5, 6) + text(b"lidar\0") + bytes(6)
    stubs = [header + struct.pack("<QI4xI", 7, n, n) + b"\7" * (18 + n) for n in (1, 2)]
    track = Track(2, stubs, [sweep_of(n, 0, **livox) for n in (1, 2)])
    yield "livox", track, lidar("livox_ros_driver2/msg/CustomMsg")


def bundles(files: dict[str, bytes]) -> Iterator[tuple[str, Case]]:
    for name, track, definitions in messages():
        draft = replace(recording(definitions, [track]), origin=b"from a file")
        yield f"joined-{name}", (draft.join(), WHOLE)
    draft = run_of([varint(0) + files["columns-mirrored"], sweep_of(2, half="<f2")], [600, 2])
    yield "sweeps-that-do-not-fit", (draft.join(), [{"topic": "/points"}])
    reordered = replace(run_of([sweep_of(2)], [2]), own=varints(1, 0) + bytes(24))
    yield "sweeps-reordered", (reordered.join(), [{"topic": "/points"}])

    chance = Chance(1)
    notes = [definition(FILE, "", "mcap"), *(definition(CHANNEL, f"/{k}", "raw") for k in range(5))]
    shapes = [(0, 0), (7, 0), (7, 3), (8, 4), (40, 1)]
    tracks = [
        Track(k, [chance.randbytes(size) for size in (30, 0, 23)], period=period, word=word)
        for k, (period, word) in enumerate(shapes, 1)
    ]
    private = Track(6, [b"\x80 a vendor's record"], start=500)
    later = [replace(track, start=2**64 - 5000) for track in tracks]
    draft = recording([*notes, definition(EXTRA, "private", "")], [*tracks, private], later)
    yield "filters", (draft.join(), WHOLE)

    # The second base repeats the first, and the records repeat both.
    once = [replace(track, known=b"".join(track.records)) for track in tracks]
    twice = [replace(track, known=track.known * 2) for track in once[:3]] + once[3:]
    draft = recording(notes, twice)
    draft.groups[1:] = [base_of(9, tracks), base_of(4, once[:3], 9), records(twice, 4)]
    yield "bases", (draft.join(), WHOLE)

    clouds = Track(2, [stub(4)], [sweep_of(4)])
    (message,) = decode_recording(Bundle(File(recording(lidar(), [clouds]).join()))).records
    plain = Track(2, [message.data or b""], known=message.data or b"")
    draft = recording(lidar(), [plain])
    draft.groups[1:] = [base_of(3, [clouds]), records([plain], 3)]
    yield "base-of-sweeps", (draft.join(), WHOLE)

    draft = recording(notes, tracks, [replace(track, start=10**9) for track in tracks])
    data, (_, parts) = draft.join(), draft.groups[0]
    repaired = flipped(flipped(data, data.index(parts[1])), data.index(parts[2]))
    yield "repaired-by-parity", (repaired, WHOLE)
    yield "without-trailer", (data[:-4], WHOLE)
    yield "cut-in-a-group", (data[: data.rindex(draft.groups[2][1][1]) + 9], WHOLE)
    yield "plain-pieces", (plain_file(bytes(range(256)) * 2**14 + b"end").join(), WHOLE)


def everything(files: dict[str, bytes]) -> Iterator[tuple[str, Case]]:
    yield from random_cases()
    yield from fullest_plans()
    yield from edited(files)
    yield from bundles(files)
