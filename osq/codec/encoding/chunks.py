"""Cuts a cloud into chunks, by file order or by space, and codes each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from osq.cloud import PointCloud
from osq.codec import index
from osq.codec.encoding.branches import Cut
from osq.codec.encoding.cells import leaves_of, sorted_keys
from osq.codec.encoding.job import Job, without_dropped
from osq.codec.head import chunks_at_once
from osq.geometry import octree
from osq.geometry.grid import Grid
from osq.geometry.sensor import Sensor
from osq.io.parking import Columns, ParkedCloud, cloud_of, columns_of, even_cuts
from osq.io.sorting import Runs, novel_rows, without_repeats
from osq.io.spool import Blob, Spool
from osq.points import TABLED, Placing, PointEncoder, new_encoder
from osq.runtime.threads import one_blas_thread
from osq.runtime.work import Work

# Where a cloud sorted by space carries each point's row in the input. No file can hold this name.
_ROW = "\ud800"
_ROOT = 0, np.zeros(1, np.int64)
# Planning holds the interpreter's lock, so a large cloud's chunks share plans.
_CHUNKS_PER_PLAN = 4
_FINEST_INDEX_LEVEL = 9


class Chunk(NamedTuple):
    """How to get points, their rows in the input, and how many branches of the octree they fill."""

    read: Callable[[], PointCloud]
    rows: np.ndarray | range
    branches: int


class CodedChunk(NamedTuple):
    entry: bytes
    streams: list[Blob]
    rows: np.ndarray | range


def by_order(cloud: ParkedCloud, limit: int, branches: int) -> Iterator[Chunk]:
    for start, stop in even_cuts(len(cloud), limit):
        yield Chunk(partial(cloud.read, start, stop), range(start, stop), branches)


class SortedCloud:
    """A cloud in runs sorted by Morton key, apart from the points that have no cell."""

    def __init__(self, cloud: ParkedCloud, grid: Grid, run: int, spool: Spool) -> None:
        self._grid, self._like = grid, cloud.like
        self._unplaced = ParkedCloud(spool)
        self.runs = Runs(spool, map(self._sorted, by_order(cloud, run, 0)))

    def _sorted(self, chunk: Chunk) -> Columns:
        cells, placed = self._grid.cells(cloud := chunk.read())
        rows = np.arange(len(placed), dtype=np.uint32) + np.uint32(chunk.rows[0])
        unplaced = cloud.take(~placed)
        unplaced.attributes[_ROW] = rows[~placed]
        self._unplaced.add(unplaced)
        keys = octree.morton_keys(cells)
        order = np.argsort(keys, kind="stable")
        taken = np.flatnonzero(placed)[order]
        return [keys[order], rows[taken], *columns_of(cloud.take(taken))]

    def by_space(self, cut: Cut, limit: int, in_order: bool) -> tuple[Iterator[Chunk], int]:
        """A chunk a branch, then chunks of `limit` points without a cell; and how many in all.

        `in_order`, each is sorted by its keys, and does not refer to the octree.
        """
        ranges = self.runs.ranges(cut.first_keys(self._grid.depth))
        if in_order:
            ranges = (
                [c[order] for c in r] for r in ranges for order in [r[0].argsort(kind="stable")]
            )
        placed = (
            Chunk(partial(cloud_of, c, self._like), rows, int(not in_order))
            for _, rows, *c in ranges
        )
        unplaced = (chunk.read() for chunk in by_order(self._unplaced, limit, 0))
        rest = (Chunk(partial(replace, c), c.attributes.pop(_ROW), 0) for c in unplaced)
        return chain(placed, rest), len(cut.starts) + len(even_cuts(len(self._unplaced), limit))


def encode_chunks(
    job: Job, chunks: Iterable[Chunk], count: int, sensor: Sensor, scan: bool
) -> list[CodedChunk]:
    """With `scan`, the chunks hold the positions themselves."""
    alone = count == 1  # No box can skip a file's only chunk.
    ordered = scan or not job.options.unordered

    def encode(chunk: Chunk, encoder: PointEncoder, work: Work) -> CodedChunk:
        cloud = chunk.read()
        leaves = None if scan else leaves_of(cloud, job.grid)
        kept, ring = without_dropped(cloud, job.options)
        placing = Placing(job.grid, leaves, sensor, ring)
        streams, decoded, permutation = encoder(kept, placing, work.threads)
        level, cells = _ROOT if alone else _coarse_cells(cloud, job.grid)
        sums = index.checksums(decoded)
        entry = index.Entry(0, 0, len(decoded), range(chunk.branches), *sums, level, cells)
        rows = chunk.rows if permutation is None else np.asarray(chunk.rows)[permutation]
        blobs = list(map(job.spool.keep, streams))
        return CodedChunk(entry.to_bytes(), blobs, rows if job.keep_rows else range(0))

    def encode_batch(batch: list[Chunk], work: Work) -> list[CodedChunk]:
        encoder = new_encoder(job.coder, job.model.effort, ordered=ordered, alone=alone)
        with one_blas_thread():
            return [encode(chunk, encoder, work) for chunk in batch]

    size = _CHUNKS_PER_PLAN if job.coder == TABLED and not job.is_small else 1
    waiting, at_once = (
        iter(chunks),
        chunks_at_once(job.schema, job.piece_points if scan else job.chunk_points),
    )
    batches = iter(lambda: list(islice(waiting, size)), [])
    coded = job.work.each(encode_batch, batches, -(-count // size), "points", at_once)
    return list(chain.from_iterable(coded))


def _coarse_cells(cloud: PointCloud, grid: Grid) -> tuple[int, np.ndarray]:
    """The finest level at which a chunk's cells cost next to nothing, and those cells."""
    depth = min(grid.tree_depth, _FINEST_INDEX_LEVEL)
    keys = grid.keys(cloud, depth)
    keys = sorted_keys(keys[novel_rows(keys)])
    affordable = min(index.MAX_CELLS, max(8, len(cloud) // 1000))
    level = int(np.count_nonzero(octree.level_counts(keys, depth) <= affordable)) - 1
    return level, without_repeats(keys >> (3 * (depth - level)))
