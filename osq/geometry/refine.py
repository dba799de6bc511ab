"""Moves decoded points off their cells' centres, to where the model expects them."""

import numpy as np

from osq.entropy.logits import EXPONENTIAL
from osq.entropy.model import Model
from osq.errors import OptionError
from osq.geometry import context, octree
from osq.geometry.context.shape import Shape
from osq.geometry.mirrors import MIRRORED_CHILD
from osq.geometry.sensor import Sensor

_CHILD_SIDES = 2 * (np.arange(8)[:, None] >> [2, 1, 0] & 1) - 1


def refined_offsets(
    keys: np.ndarray, depth: int, level: int, model: Model, sensor: Sensor, device: str = "cpu"
) -> np.ndarray:
    """For each of a level's sorted keys, an offset of at most a quarter cell on each axis.

    It is the mean of the children's centres, weighted by the model's guess at a lone child.
    """
    if model.context != context.NAME:
        raise OptionError("refining needs a file made with the model fast, default or best")
    if level == depth:  # The children of leaves need a grid twice as fine.
        depth, sensor = depth + 1, sensor.on_finer_grid()
    walk = context.Walk(depth, Shape.of(model.settings), sensor)
    for occupancy in octree.occupancy_levels(keys, level):
        walk.descend(occupancy)
    run, offsets = model.runner(walk.network, device), np.empty((len(keys), 3), np.float32)
    for nodes, rows in walk.blocks(None):
        children = MIRRORED_CHILD[walk.level.scan.wedges[nodes]]
        weights = np.take_along_axis(EXPONENTIAL[run(rows)[:, :8]], children, axis=1)
        offsets[nodes] = weights @ _CHILD_SIDES / (4 * weights.sum(axis=1, keepdims=True))
    return offsets
