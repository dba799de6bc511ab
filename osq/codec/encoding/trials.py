"""Tries both on samples: a full octree with the points' order, and positions in that order."""

import numpy as np

from osq.cloud import PointCloud
from osq.codec.encoding.cells import leaves_of
from osq.entropy.model import Model
from osq.geometry.grid import MAX_TREE_DEPTH, Grid
from osq.geometry.levels import encode_levels
from osq.geometry.sensor import Sensor
from osq.points import ADAPTIVE, Placing, new_encoder

# Samples this small overstate the cost of either mode by about a tenth.
_RUNS = 16
_ROWS_PER_RUN, _LEAVES_PER_RUN = 384, 192


def octree_pays(cloud: PointCloud, grid: Grid, sensor: Sensor, model: Model) -> bool:
    """Whether the octree is the cheaper way, judged by coding samples. Only beams make it so."""
    if not sensor.has_beams or grid.depth > MAX_TREE_DEPTH:
        return False
    leaves = leaves_of(cloud, grid)
    if not len(leaves):
        return False
    some_leaves = _runs(leaves, _LEAVES_PER_RUN)
    levels = encode_levels(some_leaves, grid.depth, 0, grid.depth, model, sensor)
    octree_bytes = sum(map(len, levels)) / len(some_leaves) * len(leaves)

    sample = PointCloud(_runs(cloud.positions, _ROWS_PER_RUN), {}, cloud.scale, cloud.offset)

    def cost(keys: np.ndarray | None) -> float:
        encoder = new_encoder(ADAPTIVE, model.effort, ordered=True, alone=True)
        coded = encoder(sample, Placing(grid, keys, sensor), 1)
        return sum(map(len, coded.streams)) / len(sample) * len(cloud)

    return octree_bytes + cost(leaves_of(sample, grid)) < cost(None)


def _runs(values: np.ndarray, length: int) -> np.ndarray:
    """A run of consecutive entries from the middle of each of a few equal parts."""
    parts = np.array_split(values, _RUNS)
    return np.concatenate([part[max(len(part) - length, 0) // 2 :][:length] for part in parts])
