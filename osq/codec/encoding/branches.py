"""Cuts an octree into a trunk and branches. The cut depends on the data, not the machine."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from osq.codec.encoding.job import Job
from osq.entropy.effort import Effort
from osq.geometry import octree
from osq.geometry.designs import design_of
from osq.geometry.grid import MAX_NODES
from osq.geometry.sensor import Sensor
from osq.io.sorting import Runs, without_repeats

# Below this many cells a second thread saves less time than a second stream costs bytes.
_FEWEST_TO_SPLIT = 20_000
# A cut costs a sweep about 500 bytes, which is over 1% of a file with fewer nodes than this.
_FEWEST_NODES_AT_BEST = 160_000
_USUAL_CELLS = 1 << 18
_ADAPTING_CELLS = 1 << 20
_FEWEST_ROOTS = 256
#: From rows of node counts, one for each level, to the time that each row takes to code.
Cost = Callable[[np.ndarray], np.ndarray]


class Cut(NamedTuple):
    """The trunk's last level, its keys, and the index among them at which each branch starts."""

    split: int
    roots: np.ndarray
    starts: np.ndarray

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(np.diff(self.starts, append=len(self.roots)).tolist())

    def first_keys(self, level: int) -> np.ndarray:
        return self.roots[self.starts] << (3 * (level - self.split))


NO_TREE = Cut(0, np.empty(0, np.int64), np.empty(0, np.intp))


def _all_nodes(nodes: np.ndarray) -> np.ndarray:
    return np.sum(nodes, axis=1)


def cut_leaves(job: Job, leaves: Runs, nodes: tuple[int, ...], sensor: Sensor) -> Cut | None:
    """Branches of the size that suits the model."""
    usual, fewest, model = _USUAL_CELLS, _FEWEST_TO_SPLIT, job.level_model
    cost: Cost = _all_nodes
    # A model that adapts learns afresh in each branch, which costs a small cloud up to 5%.
    adapts = model is None or design_of(model).adapts(model, sensor)
    if adapts and len(leaves) <= _ADAPTING_CELLS:
        usual, fewest = 2 * usual, 10 * fewest
    if model:
        cost = partial(design_of(model).cost, model=model, sensor=sensor)
        if model.effort == Effort.BEST and sum(nodes[:-1]) < _FEWEST_NODES_AT_BEST:
            fewest = usual
    return cut_branches(leaves, nodes, min(job.chunk_points, usual), MAX_NODES, fewest, cost)


def cut_branches(
    runs: Runs,
    nodes: tuple[int, ...],
    usual: int,
    most: int,
    fewest: int,
    cost: Cost = _all_nodes,
) -> Cut | None:
    """Branches of about `usual` rows of `runs`, or None if one would exceed `most`.

    The runs' keys belong to the last level that `nodes` counts. Up to `fewest` stay together.
    """
    depth, rows = len(nodes) - 1, len(runs)
    if not rows or not depth:
        return NO_TREE
    if rows <= min(usual, fewest):
        return Cut(0, np.zeros(1, np.int64), np.zeros(1, np.intp))
    count = 2 * -(-rows // (2 * usual))
    split = next((level for level, n in enumerate(nodes) if n >= _FEWEST_ROOTS), depth)
    if count == 2 and len(runs.pieces) == 1 and rows <= most:
        return _halves(runs.pieces[0].column(0), depth, split, cost)
    while True:
        roots, weights = runs.histogram(3 * (depth - split))
        if weights.max() <= usual // 2 or split == depth or nodes[split + 1] > MAX_NODES:
            break
        split += 1
    middles = np.cumsum(weights) - weights / 2
    starts = without_repeats(np.searchsorted(middles, np.arange(count) * (rows / count)))
    starts = starts[starts < len(roots)]
    return Cut(split, roots, starts) if np.add.reduceat(weights, starts).max() <= most else None


def _halves(keys: np.ndarray, depth: int, split: int, cost: Cost) -> Cut:
    """The two branches of which the slower is fastest."""
    roots = without_repeats(keys >> 3 * (depth - split))
    before = octree.nodes_before_roots(keys, depth - split, len(roots))
    middle = int(np.maximum(cost(before[:-1]), cost(before[-1] - before[:-1])).argmin())
    return Cut(split, roots, np.array([0, middle] if middle else [0]))
