"""The conformance files that no encoder writes: valid ones, taken apart and changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..reference.basic import Cursor, Reason, checksum, sized, varint
from ..reference.entropy import hash_of
from ..reference.head import Head
from ..reference.sections import MAGIC, File


@dataclass
class Parts:
    """A file whose checksums are computed when it is joined."""

    head: bytes
    sections: list[tuple[str, list[bytes]]]
    kind: int = 0
    version: int = 1

    def join(self) -> bytes:
        header, body = varint(self.kind) + sized(self.head), b""
        for name, streams in self.sections:
            lengths = [varint(len(stream)) for stream in streams[:-1]]
            section = b"".join([*map(checksum, streams), *lengths, *streams])
            header += sized(name.encode()) + varint(len(streams)) + varint(len(section))
            body += section
        return MAGIC + varint(self.version) + sized(header) + checksum(header) + body


def parts_of(data: bytes) -> Parts:
    file = File(data)
    return Parts(file.head, [(each.name, each.streams()) for each in file.sections], file.kind)


def flipped(data: bytes, at: int) -> bytes:
    changed = bytearray(data)
    changed[at] ^= 16
    return bytes(changed)


def with_head(data: bytes, old: bytes, new: bytes) -> bytes:
    """Replaces the first occurrence."""
    parts = parts_of(data)
    assert old in parts.head
    return replace(parts, head=parts.head.replace(old, new, 1)).join()


def with_section(data: bytes, name: str) -> bytes:
    parts = parts_of(data)
    parts.sections.insert(1, (name, [b"from a later release", b""]))
    return parts.join()


def with_flip(data: bytes, name: str, at: int, stream: int = 0) -> bytes:
    """Changes a byte in the last section of that name, and repairs its checksum."""
    parts = parts_of(data)
    streams = dict(parts.sections)[name]
    streams[stream] = flipped(streams[stream], at)
    return parts.join()


def with_model(data: bytes, old: bytes, new: bytes) -> bytes:
    """Changes the embedded model, and repairs its hash."""
    parts = parts_of(data)
    streams = dict(parts.sections)["Model"]
    form = streams[0]
    assert old in form
    streams[0] = form.replace(old, new, 1)
    return with_head(parts.join(), hash_of(form), hash_of(streams[0]))


def prefix(data: bytes, level: int) -> bytes:
    """Up to the end of that level."""
    file = File(data)
    last = file.sections.index(file.named("Level")[level - 1])
    return data[: -sum(section.size for section in file.sections[last + 1 :])]


def valid(files: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    las = files["source-las"]
    yield "optional-section", with_section(las, "future")
    parts = parts_of(las)
    dict(parts.sections)["Index"][0] += b"later"
    yield "longer-head", replace(parts, head=parts.head + b"later").join()


def invalid(files: dict[str, bytes]) -> Iterator[tuple[str, bytes, Reason]]:
    tree, scan, codes = files["fast-survey"], files["source-las"], files["codes-micro-80"]
    head = Head(File(tree))

    yield "bad-magic", flipped(tree, 1), "foreign"
    yield "future-version", replace(parts_of(tree), version=2).join(), "unsupported"
    yield "future-kind", replace(parts_of(tree), kind=2).join(), "unsupported"
    flags = File(tree).head[:1]
    yield "future-flag", with_head(tree, flags, varint(flags[0] | 8)), "unsupported"
    yield "required-section", with_section(tree, "Future"), "unsupported"
    yield "missing-model", with_head(tree, head.model_hash, bytes(8)), "model"

    embedded = files["embedded-model"]
    yield "future-design", with_model(embedded, b"neighbours-1", b"neighbours-2"), "model"
    passes = sized(b"passes")
    yield "wrong-setting", with_model(embedded, passes + b"\2", passes + b"\3"), "model"

    yield "cut-header", tree[:20], "damaged"
    yield "cut-points", scan[:-100], "damaged"
    yield "prefix", prefix(tree, 5), "damaged"
    yield "too-long", tree + b"\0", "damaged"
    yield "flipped-header", flipped(tree, 12), "damaged"
    yield "flipped-level", flipped(tree, -20), "damaged"

    yield "wrong-level-check", with_flip(tree, "Level", 3), "damaged"
    yield "wrong-level-data", with_flip(tree, "Level", 30), "damaged"
    nodes = b"".join(map(varint, head.nodes[1:]))
    fewer = b"".join(map(varint, [*head.nodes[1:-2], head.nodes[-2] - 1, head.nodes[-1]]))
    yield "wrong-node-count", with_head(tree, nodes, fewer), "damaged"
    parts = parts_of(tree)
    yield "missing-level", replace(parts, sections=parts.sections[:-1]).join(), "damaged"
    grid = grid_of(tree)
    yield "wrong-grid-flags", with_head(tree, grid, grid[:1] + b"\x0f" + grid[2:]), "damaged"
    yield "wrong-positions-crc", with_flip(scan, "Index", 2), "damaged"
    yield "wrong-attributes-crc", with_flip(scan, "Index", 6), "damaged"
    yield "wrong-positions", with_flip(scan, "Points", -40, stream=1), "damaged"

    points = varint(head.points)
    yield "too-many-points", with_head(tree, points, varint(2**32 + 1)), "limit"
    yield "header-too-long", MAGIC + varint(1) + varint(2**20 + 1) + tree[6:], "limit"
    column = sized(b"intensity") + varint(3)
    yield "point-too-wide", with_head(scan, column + varint(0), column + varint(2**14)), "limit"
    parts = parts_of(scan)
    dict(parts.sections)["Source"][0] = varint(2**29 + 1)
    yield "record-too-long", parts.join(), "limit"

    yield "codes-cut", codes[:-1], "damaged"
    yield "codes-missing-model", with_head(codes, File(codes).head[:8], bytes(8)), "model"
    start = File(codes).head[:9]
    yield "codes-too-many", with_head(codes, start, start[:8] + varint(2**20 + 1)), "limit"


def grid_of(data: bytes) -> bytes:
    head = Cursor(File(data).head)
    head.varint()  # flags
    head.varint()  # points
    return head.sized()
