"""container.md, "Point clouds": from the sections to a whole cloud or a coarse level."""

import lzma
import zlib
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .basic import Cursor, Refusal, at_most, require
from .entropy import find_model
from .grid import cell_of_key, key_of_cell
from .head import MOST_CELLS, Head
from .octree import Walk
from .points import decode_chunk
from .sections import File


@dataclass
class Cloud:
    positions: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    attributes: dict[str, np.ndarray]
    format: str
    crs: str
    metadata: bytes


def decode_cloud(file: File, level: int | None = None) -> Cloud:
    """The centres of `level`; or the whole cloud, if that is None or not under the depth."""
    file.refuse_unknown("Model", "Frame", "Level", "Index", "Points", "Source")
    head = Head(file)
    grid, stored = head.grid, len(file.named("Level"))
    record = read_record(file.first_stream("Frame"), b"\0")
    attributes: dict[str, np.ndarray] = {}

    if level is None or level >= grid.depth:
        level = grid.depth
        require(file.is_whole, "the file is not as long as its header says")
        record = read_record(file.first_stream("Source"), record)
        if head.has_chunks or not head.points:
            positions, attributes = decode_chunks(file, head)
            scale, offset = grid.scale_of_points()
        else:
            positions, scale, offset = centres(head, decode_levels(file, head, stored), level)
    elif level <= stored or not head.has_chunks:
        positions, scale, offset = centres(head, decode_levels(file, head, level), level)
    else:
        cells = grid.cells_of_points(decode_chunks(file, head)[0]) >> grid.depth - level
        keys = sorted({key_of_cell(cell) for cell in cells.tolist()})
        positions, scale, offset = centres(head, [keys], level)

    source = Cursor(record)
    return Cloud(positions, scale, offset, attributes, head.format, source.text(), source.rest())


def centres(
    head: Head, branches: list[list[int]], level: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells = [cell_of_key(key) for keys in branches for key in keys]
    return head.grid.stored_centres(np.array(cells, np.int64).reshape(-1, 3), level)


def decode_levels(file: File, head: Head, last: int) -> list[list[int]]:
    """The keys of level `last`: one list for each branch, or one in all within the trunk."""
    sections = file.named("Level")
    if not sections or not last:
        return [[0]] if head.nodes[0] else []
    model = find_model(head.model_hash, file.first_stream("Model"))

    def descend(starts: list[list[int]], start: int, stop: int) -> list[list[int]]:
        walks = [Walk(keys, start, head.last_level, model, head.sensor) for keys in starts]
        branches = starts
        for level in range(start + 1, stop + 1):
            branches = []
            for walk, stream in zip(walks, sections[level - 1].streams(), strict=True):
                cursor = Cursor(stream)
                check = cursor.take(4 if level == len(sections) else 1)
                keys = walk.next_level(cursor.rest(), min(head.nodes[level], MOST_CELLS))
                expected = (sum(keys) % 2**64 % 4294967291).to_bytes(4, "little")
                require(expected.startswith(check), f"the check of level {level} fails")
                branches.append(keys)
            require(sum(map(len, branches)) == head.nodes[level], f"level {level} is miscounted")
        return branches

    trunk = descend([[0]], 0, min(last, head.split))
    if last < head.split:
        return trunk
    roots = iter(trunk[0])
    return descend([list(islice(roots, count)) for count in head.roots], head.split, last)


@dataclass
class Chunk:
    count: int
    branches: int
    positions_crc: int
    attributes_crc: int


def read_index(file: File, head: Head) -> list[Chunk]:
    chunks, left_over = divmod(file.named("Points")[0].count, 2 + len(head.attributes))
    require(not left_over, "Points has a wrong number of streams")
    cursor = Cursor(file.first_stream("Index") or b"")
    index = []
    for _ in range(chunks):
        count = at_most(cursor.varint(), min(2**21, 2**26 // head.point_bytes), "a chunk's points")
        index.append(Chunk(count, cursor.varint(), cursor.crc32(), cursor.crc32()))
        level, cells = cursor.varint(), cursor.varint()
        require(count >= 1 and level <= head.last_level and cells <= 256, "a bad index entry")
        require(sum(cursor.varint() for _ in range(cells)) < 8**level, "a bad cell in the index")
    require(sum(chunk.count for chunk in index) == head.points, "the chunks' counts are wrong")
    branches = 0 if head.scan_mode else len(head.roots)
    require(sum(chunk.branches for chunk in index) == branches, "the chunks' branches are wrong")
    return index


def decode_chunks(file: File, head: Head) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The positions and the attributes of all chunks; arrays of no rows if there are none."""
    fields = [[np.empty((0, 3), head.grid.type_of_points())]]
    fields += [[np.empty((0, max(each.columns, 1)), each.type)] for each in head.attributes]
    if head.has_chunks:
        index = read_index(file, head)
        streams = iter(file.named("Points")[0].streams())
        branches = iter([] if head.scan_mode else decode_levels(file, head, head.last_level))
        for chunk in index:
            leaves = [key for keys in islice(branches, chunk.branches) for key in keys]
            require(len(leaves) <= chunk.count, "a chunk has more leaves than points")
            own = list(islice(streams, 1 + len(fields)))
            arrays = decode_chunk(own, chunk.count, head, None if head.scan_mode else leaves)
            positions, *others = (array.tobytes() for array in arrays)
            require(zlib.crc32(positions) == chunk.positions_crc, "the positions' CRC is wrong")
            require(zlib.crc32(b"".join(others)) == chunk.attributes_crc, "a wrong attribute CRC")
            for parts, array in zip(fields, arrays, strict=True):
                parts.append(array)
    joined = [np.concatenate(parts) for parts in fields]
    return joined[0], {
        each.name: values if each.columns else values[:, 0]
        for each, values in zip(head.attributes, joined[1:], strict=True)
    }


def read_record(stream: bytes | None, before: bytes) -> bytes:
    """`before` is both the preset dictionary and what an absent section stands for."""
    if stream is None:
        return before
    cursor = Cursor(stream)
    length = at_most(cursor.varint(), 2**29, "bytes of a record")
    try:
        if length <= 32768:
            record = zlib.decompressobj(-15, before).decompress(cursor.rest(), length + 1)
        else:
            filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 2**23}]
            decompressor = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=filters)
            record = decompressor.decompress(cursor.rest(), length + 1)
    except (zlib.error, lzma.LZMAError):
        raise Refusal("damaged", "a record does not decompress") from None
    require(len(record) == length, "a record has the wrong length")
    return record
