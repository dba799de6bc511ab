"""One chunk of points to streams and back."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from osq.attributes import chunk, encoding
from osq.attributes.chunk import Field
from osq.attributes.decoding import FieldReader
from osq.attributes.description import Description, pack
from osq.attributes.fields import BYTES, DIVIDED, MULTIPLIED, choose_form
from osq.attributes.labels import label_copies, label_patterns, odd_rows
from osq.attributes.order import decode_order, encode_order
from osq.attributes.plan import Layout
from osq.attributes.planning import EFFORTS
from osq.cloud import PointCloud
from osq.container import Cursor
from osq.errors import DamagedFileError, InputError, LimitError
from osq.geometry import octree
from osq.geometry.grid import Grid
from osq.geometry.sensor import Sensor
from osq.parallel import in_order

#: Each attribute's type, and its shape after the points' axis.
Schema = dict[str, tuple[np.dtype, tuple[int, ...]]]
MAX_POINTS = 2**22 - 1
_LAYOUT_NUMBERS = 9


class EncodedPoints(NamedTuple):
    """A chunk's streams, and the cloud that they decode to.

    Row i of `decoded` is row ``permutation[i]`` of the input; None says that the order is kept.
    """

    streams: list[bytes]
    decoded: PointCloud
    permutation: np.ndarray | None


def encode_points(
    cloud: PointCloud, grid: Grid, leaves: np.ndarray | None, sensor: Sensor, *, ordered: bool,
    effort: str, threads: int,
) -> EncodedPoints:  # fmt: skip
    """Codes a chunk's positions, moved to their cells' centres on a lossy grid, and attributes.

    `leaves` are the sorted Morton keys of the chunk's cells if the file holds them all, which an
    unordered file must; else None.
    """
    if len(cloud) > MAX_POINTS:
        raise LimitError(f"a chunk holds at most {MAX_POINTS:,} points")
    cloud = replace(cloud, positions=cloud.positions.astype(grid.dtype, copy=False))
    odd = odd_rows(cloud.positions, are_positions=True)
    order, permutation, given = b"", None, {}
    if leaves is not None:
        cells, row_leaves = octree.cells_of(leaves), np.full(len(cloud), len(leaves))
        keys = octree.morton_keys(grid.cells(_kept(cloud, odd))[0])
        row_leaves[~odd] = np.searchsorted(leaves, keys)
        order, rows = encode_order(row_leaves, cells, sensor, ordered)
        if not ordered:
            permutation = rows
            cloud, odd, row_leaves = cloud.take(rows), odd[rows], row_leaves[rows]
        given = chunk.given_columns(grid, cells, row_leaves)

    arrays = {name: _as_table(name, values) for name, values in cloud.attributes.items()}
    work: list[Callable[[], Any]] = [partial(_split_positions, cloud, odd, grid, given)]
    work += [partial(encoding.split_attribute, name, values) for name, values in arrays.items()]
    (positions, decoded), *splits = _run_all(work, threads)
    varying = {name: split for name, split in zip(arrays, splits, strict=True) if split}
    layout, (positions_stream, *others) = encoding.encode_fields(
        positions, varying, given, EFFORTS[effort], threads
    )
    coded = dict(zip(varying, others, strict=True))
    streams = [coded.get(name) or encoding.constant_stream(arrays[name]) for name in arrays]
    streams = [pack(layout.describe()) + order, positions_stream, *streams]
    return EncodedPoints(streams, decoded, permutation)


def _run_all(tasks: list[Callable[[], Any]], threads: int) -> list[Any]:
    return list(in_order(lambda task: task(), tasks, threads))


def _kept(cloud: PointCloud, odd: np.ndarray) -> PointCloud:
    positions = cloud.positions[~odd] if odd.any() else cloud.positions
    return PointCloud(positions, {}, cloud.scale, cloud.offset)


def _split_positions(
    cloud: PointCloud, odd: np.ndarray, grid: Grid, given: dict[int, np.ndarray]
) -> tuple[encoding.Split, PointCloud]:
    """The positions' field, and the cloud as it will decode."""
    kept = _kept(cloud, odd)
    values, positions, like = kept.positions, cloud.positions, kept
    with np.errstate(all="ignore"):
        if grid.lossy:
            cells, _ = grid.cells(kept)
            values, like = cells + chunk.origin_cell(grid), grid.cloud(cells, grid.depth)
            positions = positions.astype(like.positions.dtype)
            positions[~odd] = like.positions
        patterns, labels = label_patterns(positions, odd)
        form = choose_form(values, patterns, is_packed=False)
        anchors = chunk.anchors(form, grid, given, ~odd) if given else None
        if values.dtype.kind == "f" and not given:
            label_copies(positions, labels, only_runs=form.method in (DIVIDED, MULTIPLIED))
            values = values[labels[~odd] == 0] if (labels < 0).any() else values
        split = encoding.split_field(form, values, labels, anchors, are_positions=True)
    return split, PointCloud(positions, cloud.attributes, like.scale, like.offset)


def _table_type(dtype: np.dtype) -> np.dtype:
    """The type that an attribute is coded as: its own, or bytes."""
    is_number = dtype.kind in "iuf" and dtype.itemsize <= 8 and dtype.isnative
    return dtype if is_number else np.dtype("u1")


def _as_table(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.hasobject:
        raise InputError(f"attribute {name!r} holds Python objects, not numbers")
    table = np.ascontiguousarray(values).reshape(len(values), math.prod(values.shape[1:]))
    return table.view(_table_type(values.dtype))


def decode_points(
    streams: list[bytes], schema: Schema, count: int, grid: Grid, leaves: np.ndarray | None,
    sensor: Sensor, *, threads: int, positions_only: bool = False,
) -> PointCloud:  # fmt: skip
    """The inverse of `encode_points`. It needs every stream, even for `positions_only`."""
    if count > MAX_POINTS or (leaves is not None and len(leaves) > count):
        raise LimitError(f"a chunk holds at most {MAX_POINTS:,} points, and a point for each cell")
    cursor = Cursor(streams[0], "the points' order")
    layout, given = Layout.read(Description(cursor, _LAYOUT_NUMBERS)), {}
    if leaves is not None:
        cells = octree.cells_of(leaves)
        given = chunk.given_columns(grid, cells, decode_order(cursor, cells, sensor, count))

    reader = FieldReader(layout, count, given)
    like = PointCloud(np.empty((0, 3), grid.dtype), {}, grid.scale, grid.offset)
    if grid.lossy:
        like = grid.cloud(np.empty((0, 3), np.int64), grid.depth)
    coded_type = np.dtype(np.int64) if grid.lossy else grid.dtype
    located = reader.read(streams[1], coded_type, like.positions.dtype, 3)
    if not isinstance(located, Field) or located.form.method == BYTES:
        raise DamagedFileError("the points' positions are described wrongly")
    fields = {}
    for (name, (dtype, shape)), stream in zip(schema.items(), streams[2:], strict=True):
        coded_type = _table_type(dtype)
        width = math.prod(shape) * dtype.itemsize // coded_type.itemsize
        fields[name] = reader.read(stream if width else b"", coded_type, coded_type, width)
    reader.run(threads, located if positions_only else None)

    def restore_positions() -> np.ndarray:
        with np.errstate(all="ignore"):
            kept = reader.kept(located)
            values = reader.values(
                located, chunk.anchors(located.form, grid, given, kept) if given else None
            )
            if grid.lossy:
                values = grid.cloud(values - chunk.origin_cell(grid), grid.depth).positions
        return reader.all_rows(located, values)

    def restore(name: str) -> np.ndarray:
        field, (dtype, shape) = fields[name], schema[name]
        if isinstance(field, Field):
            table = reader.all_rows(field, reader.values(field))
        else:
            table = np.full((count, len(field)), field)
        return table.view(dtype).reshape(count, *shape)

    names = [] if positions_only else list(schema)
    work: list[Callable[[], Any]] = [restore_positions, *(partial(restore, name) for name in names)]
    positions, *arrays = _run_all(work, threads)
    return PointCloud(positions, dict(zip(names, arrays, strict=True)), like.scale, like.offset)
