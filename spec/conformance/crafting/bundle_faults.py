"""Invalid runs and bundles: one for each rule and limit that a small file can break."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import zstandard

from ...reference.basic import Reason, sized, varint
from ...reference.head import Attribute
from ...reference.plans import Op
from ...reference.recording import CHANNEL, DEFINITIONS, FILE, RECORDS, SCHEMA
from ..edits import Parts, flipped
from .bundles import (
    AXES,
    Draft,
    Group,
    Track,
    base_of,
    definition,
    lidar,
    packed,
    plain_file,
    planes,
    protected,
    recording,
    records,
    run_of,
    stub,
    table_of,
    varints,
)
from .chunks import Chunk
from .faults import ROWS, SCALING, ZEROS, Fault, planned, showing, zeros
from .parts import write_list
from .plans import describe, step_of
from .valid import sweep_of

FIRST = planned([0])
NOTES = [definition(FILE, "", "mcap"), definition(CHANNEL, "/notes", "json")]
TRACK = Track(1, [b"one", b"two"])


def later(kind: int) -> Chunk:
    return zeros(varint(kind) + write_list(ZEROS))


def claiming(size: int) -> bytes:
    """A `packed` that states this size, and holds nothing."""
    return b"\xc0\0" + struct.pack("<Q", size) + b"\1\0\0"


def runs() -> Iterator[tuple[str, list[bytes], Reason]]:
    first, whole = FIRST.as_sweep(), varint(0) + FIRST.as_file().join()
    of_records = zeros(varint(0), zstandard.compress(bytes(12 * ROWS))).as_sweep()
    yield "first-of-kind-2", [later(2).as_sweep()], "damaged"
    yield "later-of-kind-1", [first, FIRST.as_sweep(1)], "damaged"
    yield "back-too-far", [first, later(2).as_sweep(2)], "damaged"
    yield "back-to-later", [first, later(2).as_sweep(1), later(2).as_sweep(1)], "damaged"
    yield "back-to-records", [of_records, later(2).as_sweep(1)], "damaged"
    yield "back-to-file", [whole, later(2).as_sweep(1)], "damaged"
    yield "back-past-another-first", [first, first, later(2).as_sweep(2)], "damaged"
    yield "back-past-file", [first, whole, later(2).as_sweep(2)], "damaged"
    yield "builds-on-another-first", [first, first, later(3).as_sweep(2)], "damaged"
    yield "builds-on-file", [first, whole, later(3).as_sweep(2)], "damaged"
    yield "file-of-a-bundle", [varint(0) + plain_file(b"").join()], "damaged"
    yield "bytes-follow", [first + b"\0"], "damaged"
    yield "wrong-crc", [replace(FIRST, crcs=bytes(8)).as_sweep()], "damaged"
    yield "no-points", [planned([0], rows=0).as_sweep()], "damaged"
    yield "too-many-points", [planned([0], rows=2**21 + 1).as_sweep()], "limit"

    # An attribute of 56 bytes allows a plan 288 steps.
    wide = [Attribute("wide", np.dtype("<i8"), 7)]
    fields, parts = write_list(SCALING * 257 + ZEROS + [0] * 8), sized(b"") * 257
    plan = write_list(describe([step_of(Op.PREDICTED)] * 257))
    chunk = Chunk(wide, FIRST.grid, ROWS, [varint(1) + plan + fields, parts, b""])
    chunk.checked()
    building = replace(chunk, streams=[varint(3) + fields, parts, b""])
    yield "builds-with-too-many-steps", [chunk.as_sweep(), building.as_sweep(1)], "limit"

    steps = describe([step_of(Op.EARLIER), step_of(Op.MIXED, earlier0=1)])
    chunk = planned(steps, SCALING + showing(2), sized(b""))
    building = zeros(varint(3) + write_list(SCALING + showing(2)), sized(b""))
    yield "earlier-without-table", [chunk.as_sweep(), building.as_sweep(1)], "damaged"


def framing() -> Iterator[tuple[str, bytes, Reason]]:
    plain = plain_file(b"plain bytes")
    yield "future-content", replace(plain, content="future").join(), "unsupported"
    for name, format in {"path": "a/b", "dot": "a.", "long": "a" * 33}.items():
        yield f"format-{name}", replace(plain, format=format).join(), "damaged"
    head = sized(b"file") + bytes(4)
    yield "with-sections", Parts(head, [("future", [b""])], kind=3).join(), "damaged"
    yield "index-too-long", replace(plain, index=claiming(2**28 + 1)).join(), "limit"
    short = packed(sized(b"") + plain_file(b"").summary)
    yield "index-ends-early", replace(plain, own=varint(0), index=short).join(), "damaged"

    yield "file-cut", plain.join()[:-1], "damaged"
    yield "file-flipped", flipped(plain.join(), plain.join().index(b"plain")), "damaged"
    yield "file-wrong-hash", replace(plain, summary=bytes(32)).join(), "damaged"
    yield "file-wrong-size", replace(plain, own=varint(12)).join(), "damaged"
    yield "file-lacks-group", replace(plain, groups=[]).join(), "damaged"
    two = plain_file(bytes(2**23))
    yield "file-out-of-order", replace(two, groups=two.groups[::-1]).join(), "damaged"
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress(b"plain bytes")[4:]
    yield "packed-without-size", replace(plain, groups=[(1, [unsized])]).join(), "damaged"


def with_groups(*groups: Group) -> Draft:
    return replace(recording(NOTES, [TRACK]), groups=list(groups))


def definitions() -> Iterator[tuple[str, Draft, Reason]]:
    (tag, parts), second = recording(NOTES, [TRACK]).groups
    yield "parity-ragged", with_groups((tag, [*parts[:-1], b""]), second), "damaged"
    skipping = protected(DEFINITIONS, packed(varint(1) + b"".join(NOTES)))
    yield "definitions-skip", with_groups(skipping, second), "damaged"
    yield "packed-too-long", with_groups(protected(tag, claiming(2**31 + 1)), second), "limit"
    file, schema = NOTES[0], definition(SCHEMA, "type", "jsonschema")
    lists = {
        "definitions-without-file": [schema, NOTES[1]],
        "definition-role": [*NOTES, definition(4, "", "")],
        "schema-later": [*NOTES, definition(CHANNEL, "/a", "json", 3), schema],
        "schema-is-channel": [*NOTES, definition(CHANNEL, "/a", "json", 1)],
        "schema-of-other-file": [*NOTES, schema, file, definition(CHANNEL, "/a", "json", 2)],
    }
    for name, own in lists.items():
        yield name, recording(own, [TRACK]), "damaged"


def tables() -> Iterator[tuple[str, Draft, Reason]]:
    first, (_, (_, part)) = recording(NOTES, [TRACK]).groups
    table, (order, *rows, sizes) = table_of([TRACK])

    def with_table(content: bytes, *parts: bytes) -> Draft:
        return with_groups(first, (RECORDS, [packed(content), *parts]))

    right = planes(order, *rows, sizes)
    yield "table-too-long", with_table((table + right).ljust(2**27 + 1, b"\0"), part), "limit"
    yield "table-too-many-records", with_table(varints(2**20 + 1, 0), part), "limit"
    yield "table-no-records", with_table(varints(0, 0), part), "damaged"
    yield "table-more-tracks", with_table(varints(1, 2) + bytes(12 + 40), part), "damaged"
    yield "track-missing", with_table(table + planes([0, 1], *rows, sizes), part), "damaged"
    huge = planes(order, *rows, [6, 2**33])
    yield "record-too-large", with_table(table + huge, part), "damaged"
    yield "track-lacks-part", with_table(table + right), "damaged"
    yield "track-too-short", with_table(table + right, varint(0) + packed(b"onetw")), "damaged"
    yield "track-too-long", with_table(table + right, varint(0) + packed(b"onetwo!")), "damaged"
    empty = [TRACK, Track(2, [])]
    yield "track-empty", recording([*NOTES, NOTES[1]], empty), "damaged"
    yield "tracks-share-channel", recording(NOTES, [TRACK, TRACK]), "damaged"
    yield "track-of-file", recording(NOTES, [replace(TRACK, channel=0)]), "damaged"
    yield "track-undefined", recording(NOTES, [replace(TRACK, channel=2)]), "damaged"
    yield "filter-word", recording(NOTES, [replace(TRACK, period=9, word=10)]), "damaged"

    base = base_of(3, [TRACK])
    yield "base-missing", with_groups(first, records([TRACK], 3)), "damaged"
    line = [base_of(tag, [TRACK], tag - 1) for tag in range(4, 36)]
    yield "bases-too-many", with_groups(first, base, *line, records([TRACK], 35)), "limit"


def stubs() -> Iterator[tuple[str, Draft, Reason]]:
    def of(data: bytes, definitions: Sequence[bytes] = lidar()) -> Draft:
        draft = recording(definitions, [Track(2, [data], [FIRST.as_sweep()])])
        return replace(draft, origin=b"from a file")

    right = stub(ROWS)
    yield "stub-encoding", of(right, lidar(encoding="json")), "damaged"
    yield "stub-schema", of(right, lidar(schema="sensor_msgs/msg/Image")), "damaged"
    yield "stub-cdr", of(stub(ROWS, start=b"\0\3\0\0")), "damaged"
    yield "stub-cut", of(right[:-2]), "damaged"
    yield "stub-datatype", of(stub(ROWS, [*AXES[:2], ("z", 8, 12, 1)])), "damaged"
    yield "stub-field-outside", of(stub(ROWS, [*AXES[:2], ("z", 9, 7, 1)])), "damaged"
    many = right.replace(struct.pack("<II", ROWS, 3), struct.pack("<II", ROWS, 1025))
    yield "stub-too-many-fields", of(many), "limit"
    large = Track(2, [stub(2**21, point_step=513)], [planned([0], rows=2**21).as_sweep()])
    yield "stub-too-large", recording(lidar(), [large]), "limit"
    draft = of(right)
    first, (tag, parts) = draft.groups
    yield "sweep-missing", replace(draft, groups=[first, (tag, parts[:-1])]), "damaged"

    yield "stub-no-points", of(stub(0)), "damaged"
    yield "stub-no-axes", of(stub(ROWS, [*AXES[:2], ("w", 8, 7, 1)])), "damaged"
    yield "stub-does-not-fit", of(stub(ROWS + 1)), "damaged"
    yield "stub-too-many-points", of(stub(2**27)), "limit"
    misnamed = Track(2, [stub(3, [*AXES, ("ring", 12, 4, 1)], 14)], [sweep_of(3, line="<u2")])
    yield "stub-other-name", replace(recording(lidar(), [misnamed]), origin=draft.origin), "damaged"
    base = base_of(3, [Track(2, [stub(ROWS + 1)], [FIRST.as_sweep()])])
    groups = [first, base, records([Track(2, [right], [FIRST.as_sweep()])], 3)]
    yield "base-does-not-fit", replace(draft, groups=groups, origin=b""), "damaged"


def everything() -> Iterator[Fault]:
    for name, sweeps, reason in runs():
        yield (
            f"run-{name}",
            run_of(sweeps, [ROWS] * len(sweeps)).join(),
            reason,
            {"topic": "/points"},
        )
    for name, data, reason in framing():
        yield f"bundle-{name}", data, reason, {}
    for name, draft, reason in (*definitions(), *tables(), *stubs()):
        yield f"bundle-{name}", draft.join(), reason, {}
    data = recording(NOTES, [TRACK]).join()
    parts = recording(NOTES, [TRACK]).groups[0][1]
    for part in parts[0], parts[2]:
        data = flipped(data, data.index(part))
    yield "bundle-beyond-parity", data, "damaged", {}
