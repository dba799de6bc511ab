"""The steps that take one cloud on one grid to streams."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from osq.attributes.mode import choose_tree_mode
from osq.cloud import PointCloud
from osq.codec.branches import FEWEST_TO_SPLIT, NO_TREE, Plan, count_nodes, plan_branches
from osq.codec.chunks import Chunk, ChunkEncoder, CodedChunk, SortedCloud, by_order
from osq.codec.head import Schema, chunks_at_once, most_chunk_points, schema_of, tree_depth
from osq.codec.limits import MAX_NODES, RUNS_AT_ONCE
from osq.codec.options import Options, Work
from osq.codec.parking import ParkedCloud, even_cuts
from osq.codec.sorting import Runs, cells_of, distinct, key_columns, merged, without_repeats
from osq.codec.tree import encode_tree
from osq.container import Blob, Spool
from osq.entropy.model import Model
from osq.geometry import ancestors
from osq.geometry.fitting import fit_sensor
from osq.geometry.grid import Grid, placed_columns
from osq.geometry.sensor import Sensor

#: A cloud up to this size stays whole. A larger one is cut finer, for boxes and for memory.
ONE_CHUNK = 1 << 20
_BRANCH_CELLS = 1 << 18
_TRIAL_POINTS = 100_000
# A preview may take this share of the file; one too coarse to show much, a larger share.
_PREVIEW_SHARE, _COARSE_SHARE, _COARSE_LEVELS = 0.01, 0.04, 6
# What a level and a cell of a preview cost, roughly.
_LEVEL_BYTES, _CELL_BYTES = 12, 0.3


class Cells(NamedTuple):
    """The occupied cells' keys, those of the octree's last level, and each level's count."""

    keys: Runs
    leaves: Runs
    nodes: tuple[int, ...]


class Coded(NamedTuple):
    scan: bool
    sensor: Sensor
    plan: Plan
    levels: list[list[Blob]]
    chunks: list[CodedChunk]

    def size(self) -> int:
        groups = [*self.levels, *(chunk.streams for chunk in self.chunks)]
        return sum(len(stream) for streams in groups for stream in streams)


@dataclass(frozen=True)
class Stages:
    """`keep_rows` keeps each chunk's rows in the input, which takes memory."""

    cloud: ParkedCloud
    grid: Grid
    options: Options
    model: Model
    spool: Spool
    work: Work
    keep_rows: bool

    @cached_property
    def schema(self) -> Schema:
        return {} if self.options.geometry_only else schema_of(self.cloud.like)

    @cached_property
    def _depth(self) -> int:
        return tree_depth(self.grid)

    @cached_property
    def _chunk_points(self) -> int:
        usual = ONE_CHUNK if len(self.cloud) <= ONE_CHUNK else ONE_CHUNK // 2
        return min(self.options.chunk_points or usual, most_chunk_points(self.schema))

    @cached_property
    def _points_at_once(self) -> int:
        return min(ONE_CHUNK, most_chunk_points(self.schema))

    def fit_sensor(self) -> Sensor:
        grid, zero = self.grid, self.grid.to_grid(np.zeros(3))
        if not 0 < len(self.cloud) <= ONE_CHUNK or grid.depth > self._depth:
            return Sensor()
        # Far from its origin, a cloud is a survey, and a search takes longer than coding it.
        if not self.options.geometry_only and np.abs(zero).max() > 2 << grid.depth:
            return Sensor()
        cloud = self.cloud.read(0, len(self.cloud))
        # The same as grid.to_grid, in place and an axis at a time, which is several times faster.
        columns, placed = placed_columns(cloud.positions)
        columns *= (10**grid.digits / np.array(grid.width))[:, None]
        columns -= np.divide(grid.first, grid.width)[:, None]
        ring = cloud.attributes.get("ring")
        ring = ring[placed] if ring is not None and ring.ndim == 1 else None
        beams = not self.options.geometry_only or self.model.context != ancestors.NAME
        return fit_sensor(
            columns.T, zero, grid.step[0], ring, effort=self.model.effort, beams=beams
        )

    def occupied_cells(self) -> Cells:
        """Keys below the octree's depth matter only where the cells are all that is kept."""

        def sort(chunk: PointCloud, _: Work) -> list[np.ndarray]:
            keys = key_columns(self.grid.cells(chunk)[0], self.grid.depth)
            return distinct(keys if self.options.geometry_only else keys[:1])

        count = -(-len(self.cloud) // ONE_CHUNK)
        runs = self.work.each(sort, self.cloud.chunks(ONE_CHUNK), count, "sorting", RUNS_AT_ONCE)
        keys = merged(Runs(self.spool, runs), self.spool)
        leaves = keys if self._depth == self.grid.depth else self._coarsened(keys, self._depth)
        return Cells(keys, leaves, count_nodes(leaves, self._depth))

    def as_tree(self, cells: Cells, sensor: Sensor) -> Coded | None:
        """An octree of full depth and chunks that refer to its leaves, where that is best."""
        if self.grid.depth > self._depth:
            return None
        if self.options.geometry_only or not len(self.cloud):
            return self._tree(cells, sensor, self._plan(cells.leaves, cells.nodes, sensor), [], 0)
        whole = len(self.cloud) <= self._chunk_points
        if not (whole or self.options.unordered) or not self._tree_pays(sensor):
            return None
        if whole:
            return self._one_chunk_tree(cells, sensor)
        cloud = SortedCloud(self.cloud, self.grid, self._points_at_once, self.spool)
        most = min(most_chunk_points(self.schema), MAX_NODES)
        plan = plan_branches(cloud.runs, cells.nodes, min(self._chunk_points, most // 2), most)
        if plan is None:
            return None
        return self._tree(cells, sensor, plan, *cloud.by_space(plan, self._chunk_points))

    def as_scan(self, cells: Cells, sensor: Sensor) -> Coded:
        """Chunks that hold the positions in the cloud's order, and as much octree as is cheap."""
        if not self.grid.lossy:  # Then only the preview would use it, and gain less than it costs.
            sensor = Sensor()
        cloud = self._centres(cells.keys) if self.options.geometry_only else self.cloud
        count = len(even_cuts(len(cloud), self._chunk_points))
        chunks = self._chunks(by_order(cloud, self._chunk_points, 0), count, sensor, scan=True)
        stored = _preview_depth(cells.nodes, Coded(True, sensor, NO_TREE, [], chunks).size())
        preview = self._coarsened(cells.leaves, stored)
        plan = self._plan(preview, cells.nodes[: stored + 1], sensor) or NO_TREE
        return Coded(True, sensor, plan, self._levels(preview, plan, stored, sensor), chunks)

    def _tree_pays(self, sensor: Sensor) -> bool:
        """Even where any order will do, a survey's own is often the cheapest to code."""
        first = self.cloud.read(0, min(len(self.cloud), self._points_at_once))
        if choose_tree_mode(first, self.grid, sensor, self.model):
            return True
        if not self.options.unordered:
            return False
        trial = replace(
            self,
            cloud=ParkedCloud(self.spool, [first.take(slice(_TRIAL_POINTS))]),
            options=replace(self.options, chunk_points=None),
            work=replace(self.work, progress=None),
        )
        cells = trial.occupied_cells()
        tree = trial._one_chunk_tree(cells, sensor)
        return tree is not None and tree.size() < trial.as_scan(cells, sensor).size()

    def _one_chunk_tree(self, cells: Cells, sensor: Sensor) -> Coded | None:
        plan = self._plan(cells.leaves, cells.nodes, sensor)
        chunks = by_order(self.cloud, len(self.cloud), len(plan.starts) if plan else 0)
        return self._tree(cells, sensor, plan, chunks, 1)

    def _tree(
        self, cells: Cells, sensor: Sensor, plan: Plan | None, chunks: Iterable[Chunk], count: int
    ) -> Coded | None:
        if plan is None:
            return None
        levels = self._levels(cells.leaves, plan, self._depth, sensor)
        return Coded(False, sensor, plan, levels, self._chunks(chunks, count, sensor, scan=False))

    def _plan(self, leaves: Runs, nodes: tuple[int, ...], sensor: Sensor) -> Plan | None:
        usual, fewest = _BRANCH_CELLS, FEWEST_TO_SPLIT
        # A model that adapts learns afresh in each branch, which costs a small cloud up to 5%.
        if self.model.settings.get("adapts") and not sensor.has_beams and len(leaves) <= ONE_CHUNK:
            usual, fewest = 2 * usual, 10 * fewest
        return plan_branches(leaves, nodes, min(self._chunk_points, usual), MAX_NODES, fewest)

    def _levels(self, leaves: Runs, plan: Plan, stored: int, sensor: Sensor) -> list[list[Blob]]:
        if plan is NO_TREE:
            return []
        return encode_tree(
            leaves, plan, stored, self._depth, self.model, sensor, self.spool, self.work
        )

    def _chunks(
        self, chunks: Iterable[Chunk], count: int, sensor: Sensor, scan: bool
    ) -> list[CodedChunk]:
        ordered, effort = scan or not self.options.unordered, self.model.effort
        encoder = ChunkEncoder(self.grid, sensor, scan, ordered, effort, count == 1, self.spool)
        at_once = chunks_at_once(self.schema, self._chunk_points)
        coded = self.work.each(encoder.encode, chunks, count, "points", at_once)
        return [chunk if self.keep_rows else chunk._replace(rows=range(0)) for chunk in coded]

    def _coarsened(self, leaves: Runs, level: int) -> Runs:
        shift = 3 * (self._depth - level)
        runs = ([without_repeats(keys >> shift)] for keys in leaves.key_arrays())
        return merged(Runs(self.spool, runs), self.spool)

    def _centres(self, keys: Runs) -> ParkedCloud:
        depth = self.grid.depth
        clouds = (self.grid.cloud(cells_of(piece.read(), depth), depth) for piece in keys.pieces)
        return ParkedCloud(self.spool, clouds)


def _preview_depth(nodes: tuple[int, ...], chunk_bytes: int) -> int:
    cells = np.array(nodes[1:])
    shares = np.where(np.arange(len(cells)) < _COARSE_LEVELS, _COARSE_SHARE, _PREVIEW_SHARE)
    cheap = np.cumsum(_LEVEL_BYTES + _CELL_BYTES * cells) <= shares * chunk_bytes
    return int(np.count_nonzero(cheap & (cells > 0) & (cells <= MAX_NODES)))
