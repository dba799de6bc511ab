"""The Points section: cuts a cloud into chunks, by file order or by space, and codes each."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from osq.attributes.points import encode_points
from osq.cloud import PointCloud
from osq.codec import index
from osq.codec.branches import Plan
from osq.codec.head import tree_depth
from osq.codec.options import Work
from osq.codec.parking import Columns, ParkedCloud, cloud_of, columns_of, even_cuts
from osq.codec.sorting import Runs, distinct, key_columns, without_repeats
from osq.container import Blob, Spool
from osq.geometry import octree
from osq.geometry.grid import Grid
from osq.geometry.sensor import Sensor

# Where a cloud sorted by space carries each point's row in the input. No file can hold this name.
_ROW = "\ud800"
_ROOT = 0, np.zeros(1, np.int64)


class Chunk(NamedTuple):
    """Points, their rows in the input, and how many branches of the octree they fill."""

    cloud: PointCloud
    rows: np.ndarray | range
    branches: int


class CodedChunk(NamedTuple):
    entry: bytes
    streams: list[Blob]
    rows: np.ndarray | range


def leaves_of(cloud: PointCloud, grid: Grid) -> np.ndarray:
    """The sorted keys of the octree's deepest cells that hold these points."""
    return distinct(key_columns(grid.cells(cloud)[0], grid.depth)[:1])[0]


def by_order(cloud: ParkedCloud, limit: int, branches: int) -> Iterator[Chunk]:
    for start, stop in even_cuts(len(cloud), limit):
        yield Chunk(cloud.read(start, stop), range(start, stop), branches)


class SortedCloud:
    """A cloud in runs sorted by Morton key, apart from the points that have no cell."""

    def __init__(self, cloud: ParkedCloud, grid: Grid, run: int, spool: Spool) -> None:
        self._grid, self._like = grid, cloud.like
        self._unplaced = ParkedCloud(spool)
        self.runs = Runs(spool, map(self._sorted, by_order(cloud, run, 0)))

    def _sorted(self, chunk: Chunk) -> Columns:
        cells, placed = self._grid.cells(chunk.cloud)
        rows = np.arange(len(placed), dtype=np.uint32) + np.uint32(chunk.rows[0])
        unplaced = chunk.cloud.take(~placed)
        unplaced.attributes[_ROW] = rows[~placed]
        self._unplaced.add(unplaced)
        keys = octree.morton_keys(cells)
        order = np.argsort(keys, kind="stable")
        taken = np.flatnonzero(placed)[order]
        return [keys[order], rows[taken], *columns_of(chunk.cloud.take(taken))]

    def by_space(self, plan: Plan, limit: int) -> tuple[Iterator[Chunk], int]:
        """A chunk a branch, then chunks of `limit` points without a cell; and how many in all."""
        ranges = self.runs.ranges(plan.first_keys(self._grid.depth))
        placed = (Chunk(cloud_of(columns, self._like), rows, 1) for _, rows, *columns in ranges)
        rest = (
            Chunk(c, c.attributes.pop(_ROW), 0) for c, _, _ in by_order(self._unplaced, limit, 0)
        )
        return chain(placed, rest), len(plan.starts) + len(even_cuts(len(self._unplaced), limit))


class ChunkEncoder(NamedTuple):
    """`alone` says that the file has one chunk, which no box can then skip."""

    grid: Grid
    sensor: Sensor
    scan: bool
    ordered: bool
    effort: str
    alone: bool
    spool: Spool

    def encode(self, chunk: Chunk, work: Work) -> CodedChunk:
        leaves = None if self.scan and self.alone else leaves_of(chunk.cloud, self.grid)
        streams, decoded, permutation = encode_points(
            chunk.cloud,
            self.grid,
            None if self.scan else leaves,
            self.sensor,
            ordered=self.ordered,
            effort=self.effort,
            threads=work.threads,
        )
        level, cells = _ROOT if leaves is None or self.alone else self._coarse_cells(leaves)
        sums = index.checksums(decoded)
        entry = index.Entry(0, len(decoded), range(chunk.branches), *sums, level, cells)
        rows = chunk.rows if permutation is None else np.asarray(chunk.rows)[permutation]
        return CodedChunk(entry.to_bytes(), list(map(self.spool.keep, streams)), rows)

    def _coarse_cells(self, leaves: np.ndarray) -> tuple[int, np.ndarray]:
        """The finest level at which the chunk's cells cost next to nothing, and those cells."""
        depth = tree_depth(self.grid)
        affordable = min(index.MAX_CELLS, max(8, len(leaves) // 1000))
        level = int(np.count_nonzero(octree.level_counts(leaves, depth) <= affordable)) - 1
        return level, without_repeats(leaves >> 3 * (depth - level))
