"""One chunk of points to streams and back."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from osq.cloud import PointCloud
from osq.geometry.grid import Grid

Schema = dict[str, tuple[np.dtype, tuple[int, ...]]]
LEADING_STREAMS = ("order", "positions")


class EncodedPoints(NamedTuple):
    streams: list[bytes]
    decoded: PointCloud
    permutation: np.ndarray | None


def choose_tree_mode(cloud: PointCloud, grid: Grid, sensor: Any) -> bool:
    return bool(sensor.has_beams) and grid.depth <= 21


def _centres(grid: Grid, positions: np.ndarray) -> PointCloud:
    cells, placed = grid.cells(PointCloud(positions, {}, grid.scale, grid.offset))
    moved = grid.cloud(cells, grid.depth)
    stored = positions.astype(moved.positions.dtype)
    stored[placed] = moved.positions
    return PointCloud(stored, {}, moved.scale, moved.offset)


def encode_points(
    cloud: PointCloud,
    grid: Grid,
    leaves: np.ndarray | None,
    sensor: Any,
    *,
    ordered: bool,
    effort: str,
    threads: int,
) -> EncodedPoints:
    like = _centres(grid, cloud.positions) if grid.lossy else cloud
    decoded = PointCloud(like.positions, cloud.attributes, like.scale, like.offset)
    arrays = [like.positions, *cloud.attributes.values()]
    streams = [b"", *(zlib.compress(array.tobytes(), 1) for array in arrays)]
    return EncodedPoints(streams, decoded, None if ordered else np.arange(len(cloud)))


def decode_points(
    streams: list[bytes],
    schema: Schema,
    count: int,
    grid: Grid,
    leaves: np.ndarray | None,
    sensor: Any,
    *,
    threads: int,
    positions_only: bool = False,
) -> PointCloud:
    def read(stream: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        return np.frombuffer(zlib.decompress(stream), dtype).reshape(count, *shape).copy()

    like = PointCloud(np.empty((0, 3), grid.dtype), {}, grid.scale, grid.offset)
    if grid.lossy:
        like = grid.cloud(np.empty((0, 3), np.int64), grid.depth)
    fields = (
        {}
        if positions_only
        else {n: read(s, *schema[n]) for n, s in zip(schema, streams[2:], strict=True)}
    )
    return PointCloud(read(streams[1], like.positions.dtype, (3,)), fields, like.scale, like.offset)
