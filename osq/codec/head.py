"""The part of the header that describes a cloud."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from osq.cloud import PointCloud
from osq.codec import limits
from osq.container import Cursor, Kind, Reader, sized, varint
from osq.errors import DamagedFileError, InputError, LimitError, UnsupportedError
from osq.fields import Schema
from osq.geometry.grid import MAX_NODES, MAX_TREE_DEPTH, POSITION_TYPES, Grid
from osq.points import ADAPTIVE, CODERS

#: The sections, besides that of the point coder.
MODEL, FRAME, LEVEL, INDEX, SOURCE = "Model", "Frame", "Level", "Index", "Source"
RECIPE = "Recipe"
BOUNDS, PALETTES, SHADES = "bounds", "palettes", "shades"
#: A chunk has these streams, then one for each attribute.
LEADING_STREAMS = ("order", "positions")
MODEL_LABELS = ("custom", "fast", "default", "best", "octsqueeze")
FIELD_TYPES = (*POSITION_TYPES, "b1")
_HASH_BYTES = 8
_SCAN, _GEOMETRY_ONLY, _UNORDERED = 1, 2, 4


@dataclass(frozen=True)
class Head:
    """spec/container.md describes each field.

    Attributes
    ----------
    scan
        Chunks hold the positions, and the octree is only a preview.
    nodes
        Occupied cells at levels 0 to `tree_depth`, whether a level is stored or not.
    split, branches
        The trunk's last level, and how many of that level's cells each branch starts from.
    origin
        A fingerprint of the input and the options, or nothing.
    coder
        The point coder, which the name of the chunks' section gives.
    """

    points: int
    grid: Grid
    scan: bool
    geometry_only: bool
    unordered: bool
    model_label: str
    model_hash: bytes
    sensor: bytes
    nodes: tuple[int, ...]
    split: int
    branches: tuple[int, ...]
    format: str
    schema: Schema
    dropped: tuple[str, ...]
    origin: bytes
    coder: str

    @property
    def has_chunks(self) -> bool:
        return self.points > 0 and (self.scan or not self.geometry_only)

    @property
    def streams_per_chunk(self) -> int:
        return len(LEADING_STREAMS) + len(self.schema)

    @property
    def lossless(self) -> bool:
        return not (self.grid.lossy or self.geometry_only or self.unordered or self.dropped)

    @property
    def is_a_copy(self) -> bool:
        """The points are the source file's own. A cloud from Python may have been edited."""
        return self.lossless and bool(self.origin)

    def to_bytes(self) -> bytes:
        flags = (
            (_SCAN * self.scan)
            | (_GEOMETRY_ONLY * self.geometry_only)
            | (_UNORDERED * self.unordered)
        )
        return b"".join(
            [
                varint(flags, self.points) + sized(self.grid.to_bytes()),
                varint(MODEL_LABELS.index(self.model_label)) + self.model_hash + sized(self.sensor),
                varint(*self.nodes[1:], self.split, len(self.branches), *self.branches),
                sized(self.format) + schema_bytes(self.schema),
                varint(len(self.dropped)),
                *map(sized, self.dropped),
                sized(self.origin),
            ]
        )


def schema_of(cloud: PointCloud) -> Schema:
    """The cloud's fields, if a file can hold them."""
    for name, values in cloud.attributes.items():
        if not isinstance(name, str) or name != name.encode(errors="replace").decode():
            raise InputError(f"the attribute name {name!r} is not text")
        if values.dtype.str[1:] not in FIELD_TYPES or values.ndim > 2 or 0 in values.shape[1:]:
            raise InputError(
                f"attribute {name!r} holds {values.dtype} of shape {values.shape}; "
                "osq stores one number per point, or one row of numbers"
            )
    if len(cloud.attributes) > limits.MAX_FIELDS:
        raise LimitError(f"{len(cloud.attributes)} attributes; the limit is {limits.MAX_FIELDS}")
    return {n: (v.dtype.newbyteorder("="), v.shape[1:]) for n, v in cloud.attributes.items()}


def point_bytes(schema: Schema) -> int:
    """The memory of one point, with positions as doubles."""
    size = 24 + sum(dtype.itemsize * math.prod(shape) for dtype, shape in schema.values())
    if size > limits.MAX_POINT_BYTES:
        raise LimitError(f"a point has {size:,} bytes; the limit is {limits.MAX_POINT_BYTES:,}")
    return size


def most_chunk_points(schema: Schema) -> int:
    return min(limits.MAX_CHUNK_POINTS, limits.MAX_CHUNK_BYTES // point_bytes(schema))


def most_tabled_points(schema: Schema) -> int:
    return limits.TABLED_CHUNK_BYTES // point_bytes(schema)


def chunks_at_once(schema: Schema, chunk_points: int) -> int:
    points = min(limits.POINTS_AT_ONCE, limits.BYTES_AT_ONCE // point_bytes(schema))
    return points // max(chunk_points, 1)


def read_head(reader: Reader) -> Head:
    """The head of a file, checked against the limits and against the file's sections."""
    if reader.kind == Kind.FEATURES:
        raise InputError(
            "the file holds classification codes, not points: "
            "use 'osq features classify' or 'osq features reconstruct'"
        )
    reader.refuse_unknown({MODEL, FRAME, LEVEL, INDEX, SOURCE, RECIPE, *CODERS})
    cursor = Cursor(reader.head, "the header")
    flags = cursor.varint()
    if flags > (_SCAN | _GEOMETRY_ONLY | _UNORDERED):
        raise UnsupportedError(f"the file sets unknown flags ({flags}); upgrade osq")
    points = cursor.count("points", limits.MAX_POINTS)
    grid = Grid.from_bytes(cursor.sized())
    label = cursor.varint()
    model_hash, sensor = cursor.take(_HASH_BYTES), cursor.sized()
    nodes = [cursor.count("cells", limits.MAX_POINTS) for _ in range(grid.tree_depth)]
    split = cursor.varint()
    branches = [cursor.varint() for _ in range(cursor.count("branches", limits.MAX_BRANCHES))]
    format = cursor.text()
    schema = read_schema(cursor)
    dropped = [cursor.text() for _ in range(cursor.varint())]
    head = Head(
        points=points,
        grid=grid,
        scan=bool(flags & _SCAN),
        geometry_only=bool(flags & _GEOMETRY_ONLY),
        unordered=bool(flags & _UNORDERED),
        model_label=MODEL_LABELS[label if label < len(MODEL_LABELS) else 0],
        model_hash=model_hash,
        sensor=sensor,
        nodes=(min(nodes[0], 1), *nodes),
        split=split,
        branches=tuple(branches),
        format=format,
        schema=schema,
        dropped=tuple(dropped),
        origin=cursor.sized(),
        coder=next((name for name in CODERS if reader.named(name)), ADAPTIVE),
    )
    if not (_counts_agree(head) and _sections_agree(head, reader)):
        raise DamagedFileError("the header contradicts itself")
    return head


def schema_bytes(schema: Schema) -> bytes:
    return varint(len(schema)) + b"".join(
        sized(name) + varint(FIELD_TYPES.index(dtype.str[1:]), *shape or [0])
        for name, (dtype, shape) in schema.items()
    )


def read_schema(cursor: Cursor) -> Schema:
    schema: Schema = {}
    for _ in range(cursor.count("attributes", limits.MAX_FIELDS)):
        name, code, columns = cursor.text(), cursor.varint(), cursor.varint()
        if name in schema or code >= len(FIELD_TYPES):
            raise DamagedFileError(f"the header describes attribute {name!r} wrongly")
        schema[name] = np.dtype(FIELD_TYPES[code]), (columns,) if columns else ()
    point_bytes(schema)
    return schema


def _counts_agree(head: Head) -> bool:
    nodes = head.nodes
    if not all(above <= below <= 8 * above for above, below in pairwise(nodes)):
        return False
    if head.geometry_only and (head.schema or not (head.scan or head.points == nodes[-1])):
        return False
    return nodes[-1] <= head.points and (head.scan or head.grid.depth <= MAX_TREE_DEPTH)


def _sections_agree(head: Head, reader: Reader) -> bool:
    levels = [section.streams for section in reader.named(LEVEL)]
    most = head.grid.tree_depth if head.nodes[0] else 0
    if not head.split <= len(levels) <= most or not (head.scan or len(levels) == most):
        return False
    if levels != [1] * head.split + [len(head.branches)] * (len(levels) - head.split):
        return False
    roots = head.nodes[head.split] if levels else 0
    if sum(head.branches) != roots or 0 in head.branches:
        return False
    if max(roots, head.nodes[len(levels)] / max(len(head.branches), 1)) > MAX_NODES:
        raise LimitError(f"the header claims over {MAX_NODES:,} cells in one stream")
    chunks = [section for section in reader.sections if section.name in CODERS]
    shades = [section.streams for section in reader.named(SHADES)]
    if shades != levels[: len(shades)] or len(reader.named(PALETTES)) != bool(shades):
        return False
    if any(section.streams % head.streams_per_chunk for section in chunks):
        return False
    singles = all(len(reader.named(name)) <= 1 for name in (MODEL, FRAME, SOURCE, RECIPE, BOUNDS))
    return singles and len(reader.named(INDEX)) == len(chunks) == head.has_chunks
