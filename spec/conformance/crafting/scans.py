"""Bundles of scans that no encoder writes: random spellings, odd streams, and faults.

Where it can be done, a faulty file states the size and hash that ignoring its fault would give.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import zstandard

import osq

from ...reference.basic import Cursor, Reason, sized, varint
from ...reference.bundle import Bundle
from ...reference.photographs import places_coding
from ...reference.scans import (
    BYTES,
    LINES,
    PACKETS,
    PAGE,
    PHOTOGRAPH,
    XML,
    columns_of,
    given_by,
    paged,
)
from ...reference.sections import File
from ...reference.tables import Tables
from ...reference.text import PATCH, Form, spell_block
from .bundles import Draft, Group, packed, plain_file, varints
from .faults import ROWS, Fault, planned
from .parts import write_part

ZEROS = planned([0]).as_file().join()  # records of three columns
HEADER = b"1\n4\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
TEXT = b"0 0 0\n" * ROWS
PLAIN: list[list[Form]] = [[{}], [{}], [{}], [{}], [{}], [{"text": "\n"}]]
AWKWARD = [0.0, -0.0, 0.5, 2.5, -0.125, 9.9996, 1e-4, 1e-5, 1e15, 1e16, 1e23, 0.1, 5e-324, 1e300]
AWKWARD += [np.nan, -np.nan, np.inf, -np.inf]
CHOICES: dict[str, Sequence[object]] = {
    "rounding": range(4),
    "digits": [1, 2, 3, 6, 9, 17, 25],
    "low": [-4, -1, 0],
    "high": [0, 6, 16],
    "lead": [0],
    "least": [0, 1, 4],
    "least_scientific": [0, 1, 4],
    "mark": [44],
    "plus": [1],
    "bare": [1],
    "width": [3, 12],
    "letter": [68, 69],
    "exponent_plus": [0],
    "exponent_digits": [1, 3],
    "words": [["NaN", "-NaN", "1.#INF", "-1.#INF"]],
}


def scans_of(format: str, groups: list[Group], content: bytes) -> Draft:
    summary = hashlib.sha256(content).digest() + bytes(6 * 8) + varints(1, 0, ROWS)
    return Draft("scans", format, groups, summary, varint(len(content)))


def logical_bytes(format: str, groups: list[Group]) -> bytes:
    bundle = Bundle(File(scans_of(format, groups, b"").join()))
    return b"".join(given_by(group, format) for group in bundle.groups)


def ptx(groups: list[Group], logical: bytes | None = None) -> Draft:
    return scans_of("ptx", groups, logical_bytes("ptx", groups) if logical is None else logical)


def e57(groups: list[Group], logical: bytes | None = None) -> Draft:
    """Spaces in place of the XML fill the last page."""
    logical = logical_bytes("e57", groups) if logical is None else logical
    spaces = b" " * (-len(logical) % PAGE)
    return scans_of("e57", [*groups, (XML, [packed(spaces)])], paged(logical + spaces))


def slots_of(forms: list[list[Form]], exceptions: bytes = b"") -> bytes:
    return sized(json.dumps(forms).encode()) + sized(exceptions and zstandard.compress(exceptions))


def lines(
    slots: bytes = slots_of(PLAIN),
    text: bytes = TEXT,
    rows: int = ROWS,
    width: int = 3,
    records: bytes = ZEROS,
) -> Group:
    """Its first block has no rows."""
    recipe = struct.pack("<I", zlib.crc32(text)) + varints(0, 0, rows, 0) + slots
    return LINES, [packed(varints(0, width) + sized(HEADER) + recipe), records]


def records_of(positions: np.ndarray, others: list[np.ndarray]) -> bytes:
    attributes = {f"column{k}": column for k, column in enumerate(others)}
    return osq.encode(osq.PointCloud(positions, attributes), model="fast")


def random_form(random: Random) -> Form:
    form = {item: random.choice(CHOICES[item]) for item in CHOICES if random.random() < 0.5}
    return {"digits": 1} | form if form.get("rounding") == 1 else form


def spellings(seed: int, rows: int = 72) -> Draft:
    random = Random(seed)

    def reals(kind: str) -> np.ndarray:
        usual = [random.uniform(-1, 1) * 10.0 ** random.randint(-7, 9) for _ in range(rows)]
        with np.errstate(over="ignore"):
            return np.array(random.sample(usual + AWKWARD, rows)).astype(kind)

    def integers(kind: str) -> np.ndarray:
        numbers = np.frombuffer(random.randbytes(8 * rows), kind, rows)
        return numbers >> np.array(random.choices(range(8 * numbers.itemsize), k=rows), kind)

    positions = np.column_stack([reals("f8") for _ in range(3)])
    records = records_of(positions, [reals("f4"), *map(integers, ["u1", "i8", "u8"])])
    forms = [[random_form(random) for _ in range(24)] for _ in range(7)]
    forms += [[{}, {"text": "\t"}, {"left": 12}, {"text": " \r\n", "left": 9, "right": 14}]] * 7
    exceptions = b""
    for slot in forms:
        choices = [PATCH, *random.choices(range(len(slot)), k=rows - 3), PATCH]
        exceptions += sized(bytes(choices)) + struct.pack("<2B2I", 0, 1, 2, 0) + b"\xb0?"
    slots = slots_of(forms, exceptions)
    with np.errstate(over="ignore"):
        text = spell_block(Cursor(slots), [column.tolist() for column in columns_of(records)])
    return ptx([lines(slots, text.encode("latin-1"), rows, 7, records)])


def packets(
    lengths: Sequence[Sequence[int]] = ((4, 4, 4),),
    bits: Sequence[int] = (8, 8, 8),
    axes: Sequence[int] = (0, 1, 2),
    minimum: int = 0,
    tail: bytes = b"",
    records: bytes = ZEROS,
) -> Group:
    part = varints(0, len(bits), *axes)
    part += b"".join(varint(each) + struct.pack("<Q", minimum) + sized(tail) for each in bits)
    part += b"".join(sized(b"lead") + struct.pack(f"<{len(row)}H", *row) for row in lengths)
    return PACKETS, [packed(part), records]


def packet(*lengths: int) -> bytes:
    """What `packets` gives for zeros."""
    return b"lead" + struct.pack(f"<{len(lengths)}H", *lengths) + bytes(sum(lengths))


def odd_streams() -> Draft:
    """Words that wrap or are cut, fields of 0 and of 64 bits, and one that is far ahead."""
    random, rows, bits = np.random.default_rng(3), 13, [0, 64, 1, 33, 7, 63, 32]
    others = [
        np.frombuffer(random.bytes(8 * rows), kind, rows) for kind in ("i1", "u8", "i8", "f4")
    ]
    records = records_of(random.normal(size=(rows, 3)), others)
    first = [rows * each // 8 * (k % 2) for k, each in enumerate(bits)]
    second = [rows * each // 8 + 2 - done for each, done in zip(bits, first, strict=True)]
    return e57([packets([first, [0] * 7, second], bits, (5, 1, 3), 2**64 - 9, b"\x81\7", records)])


def photograph(
    size: int = 1,
    blocks: int = 1,
    interval: int = 0,
    pattern: bytes = b"\0",
    counts: bytes = b"\2",
    known: bytes = b"\0",
    extra: bytes = b"\xff" * 9,
) -> Group:
    """Each block is the code 0, three bits of `extra`, and the code 1, which ends it."""
    tables = [counts.ljust(16, b"\0") + b"\3\0" + bytes(sum(counts) - 2)] * 2
    part = sized(write_part([0] * blocks, Tables(), places_coding(blocks)))
    lists = b"".join(varint(blocks) + sized(each) + part for each in (known, b"\1")) + bytes(62)
    start = varints(size, blocks, interval) + sized(pattern) + b"".join(map(sized, tables))
    return PHOTOGRAPH, [start + lists + extra]


def valid() -> Iterator[tuple[str, bytes]]:
    yield "scans-spellings", spellings(0).join()
    yield "scans-odd-streams", odd_streams().join()
    yield "scans-restarts", e57([photograph(48, 20, 2)]).join()


def framing() -> Iterator[tuple[str, Draft, Reason]]:
    right = ptx([lines()])
    yield "future-format", replace(right, format="fls"), "unsupported"
    yield "wrong-hash", replace(right, summary=bytes(32) + right.summary[32:]), "damaged"
    yield "wrong-size", replace(right, own=varint(len(HEADER + TEXT) + 1)), "damaged"
    many = right.summary[:80] + varint(2**15 + 1) + bytes(2 * 2**15 + 2)
    yield "too-many", replace(right, summary=many), "limit"
    yield "wrong-tag", replace(right, groups=[*right.groups, (6, [packed(b"")])]), "damaged"
    yield "lines-in-e57", e57([lines()], HEADER + TEXT), "damaged"
    yield "packets-in-ptx", ptx([packets()], logical_bytes("e57", [packets()])), "damaged"
    yield "page-not-full", scans_of("e57", [(XML, [packed(b" ")])], paged(b" ")), "damaged"
    long = bytes(2**22 + 1)
    yield "bytes-too-long", ptx([(BYTES, [packed(long)])], long), "limit"
    many_blocks = PHOTOGRAPH, [varints(1, 2**23 + 1) + photograph()[1][0][2:]]
    yield "photograph-too-many-blocks", e57([many_blocks], b"\x7f"), "limit"
    rows, gap = 2**24 // (3 * 764) + 1, {"text": " " * 255, "left": 255, "right": 255}
    text, records = (b"0" + b" " * 763) * 3 * rows + b" ", planned([0], rows=rows).as_file().join()
    group = lines(slots_of([*PLAIN[:3], [gap], [gap], [gap]]), text, rows, records=records)
    yield "block-too-long", ptx([group], HEADER + text), "limit"


def groups() -> Iterator[tuple[str, Draft]]:
    yield "records-of-a-bundle", ptx([lines(records=plain_file(b"").join())], HEADER + TEXT)
    yield "records-foreign", ptx([lines(records=b"?" + ZEROS[1:])], HEADER + TEXT)
    page = bytes(PAGE)
    yield "byte-after-last-page", scans_of("e57", [(XML, [packed(page + b" ")])], paged(page))

    yield "field-too-wide", e57([packets([(4, 4, 32)], (8, 8, 65))], packet(4, 4, 32))
    yield "axes-repeat", e57([packets(axes=(0, 1, 1))], packet(4, 4, 4))
    yield "field-lacks-column", e57([packets([(4, 4, 4, 0)], (8, 8, 8, 0))], packet(4, 4, 4, 0))
    yield "stream-left-over", e57([packets([(4, 4, 3)])], packet(4, 4, 3))
    yield "stream-runs-out", e57([packets([(4, 4, 5)])], packet(4, 4, 5))

    yield "rows-left-over", ptx([lines(text=TEXT[6:], rows=ROWS - 1)], HEADER + TEXT[6:])
    yield "wrong-width", ptx([lines(width=4)], HEADER + TEXT)
    yield "wrong-crc", ptx([lines(text=b"")], HEADER + TEXT)
    for name, slots in {
        "too-many-forms": slots_of([[{}] * 25, *PLAIN[1:]]),
        "form-missing": slots_of(PLAIN, sized(b"\1") + bytes(5)),
        "form-no-digits": slots_of([[{"rounding": 1}], *PLAIN[1:]]),
        "form-rounding": slots_of([[{"rounding": 4}], *PLAIN[1:]]),
        "form-exponent-plus": slots_of([[{"exponent_plus": 2}], *PLAIN[1:]]),
        "form-bare": slots_of([[{"bare": 2}], *PLAIN[1:]]),
        "form-mark": slots_of([[{"mark": 256}], *PLAIN[1:]]),
        "form-words": slots_of([[{"words": "none"}], *PLAIN[1:]]),
        "form-of-a-gap": slots_of([[{"left": 0}], *PLAIN[1:]]),
        "gap-of-a-number": slots_of([*PLAIN[:5], [{"text": "\n", "digits": 0}]]),
        "exceptions-too-many": slots_of(PLAIN, sized(bytes(ROWS + 1)) + bytes(5)),
        "patch-keeps-too-much": slots_of(PLAIN, sized(bytes([PATCH])) + b"\2" + bytes(4 + 5)),
    }.items():
        yield name, ptx([lines(slots)], HEADER + TEXT)
    signed, slots = b"+0 0 0\n" * ROWS, slots_of([[{"plus": 2}], *PLAIN[1:]])
    yield "form-plus", ptx([lines(slots, signed)], HEADER + signed)

    block = b"\x7f"
    yield "photograph-wrong-size", e57([photograph(size=2)], block)
    yield "photograph-long-list", e57([photograph(blocks=9)], block)
    yield "photograph-long-pattern", e57([photograph(pattern=bytes(11))], block)
    yield "photograph-code-too-long", e57([photograph(counts=b"\3")], block)
    yield "photograph-no-place", e57([photograph(known=b"\2")], block)
    yield "photograph-lacks-bits", e57([photograph(extra=b"")], b"\x0f")


def everything() -> Iterator[Fault]:
    for name, draft, error in framing():
        yield f"scans-{name}", draft.join(), error, {}
    for name, draft in groups():
        yield f"scans-{name}", draft.join(), "damaged", {}
    yield "scans-cut", ptx([lines()]).join()[:-1], "damaged", {}
