"""Runs a model's networks on the nodes' rows, and codes each level by their outputs."""

from collections.abc import Mapping

import numpy as np

from osq.entropy import range_coder
from osq.entropy.logits import EXPONENTIAL
from osq.entropy.model import Model
from osq.entropy.range_coder import Coder
from osq.errors import ModelError
from osq.geometry import octree
from osq.geometry.designs import Design, Widths
from osq.geometry.neighbours import adaptation
from osq.geometry.neighbours.mirrors import MIRRORED_CHILD
from osq.geometry.neighbours.occupancy import OUTPUTS, Block, code_occupancy
from osq.geometry.neighbours.shape import COMMON_WIDTH, Shape
from osq.geometry.neighbours.space import NEAR_GROUP_WIDTH
from osq.geometry.neighbours.walk import NeighbourWalk, is_sparse
from osq.geometry.sensor import Sensor

_MOST_BYTES_PER_NODE = 18  # Nine decisions of two bytes each.
_SPARSE_SAVING = 0.5  # The share of a node's time that its nearest nodes take.
_CHILD_SIDES = 2 * ((np.arange(8)[:, None] >> [2, 1, 0]) & 1) - 1


class _LevelCoder:
    def __init__(self, depth: int, model: Model, sensor: Sensor, device: str) -> None:
        if any(len(network) < 2 for network in model.networks.values()):
            raise ModelError("the model's networks do not fit its context")
        shape = Shape.of(model.settings)
        self._walk = NeighbourWalk(depth, shape, sensor)
        self._model, self._device, self._adaptation = model, device, None
        if DESIGN.adapts(model, sensor):
            hidden = len(model.networks["space"][-1].weights)
            touching_at = COMMON_WIDTH + NEAR_GROUP_WIDTH * shape.near
            self._adaptation = adaptation.untrained(hidden, touching_at)

    @property
    def keys(self) -> np.ndarray:
        return self._walk.keys

    def descend(self, occupancy: np.ndarray) -> None:
        self._walk.descend(occupancy)

    skip = descend

    def encode(self, levels: list[np.ndarray]) -> list[bytes]:
        streams = []
        for occupancy in levels:
            coder = range_coder.encoder(_MOST_BYTES_PER_NODE * len(occupancy))
            self.descend(self._code(coder, occupancy))
            streams.append(range_coder.finish(coder))
        return streams

    def decode(self, stream: bytes) -> np.ndarray:
        return self._code(range_coder.decoder(stream), np.zeros(len(self.keys), np.uint8))

    def _code(self, coder: Coder, occupancy: np.ndarray) -> np.ndarray:
        walk, state, sums = self._walk, self._adaptation, np.empty(9, np.int64)
        *body, head = self._model.runners(walk.network, self._device, cut=state is not None)
        if state is not None:
            state = state.for_level(len(occupancy))
        for nodes, rows in walk.blocks(occupancy):
            hidden = body[0](rows) if body else rows
            block, wedges = Block(nodes, rows, hidden, head(hidden)), walk.level.scan.wedges
            code_occupancy(coder, state, block, walk.keys, wedges, occupancy, sums)
        return occupancy


class _Neighbours:
    uses_beams = True

    def widths(self, settings: Mapping[str, int]) -> Widths:
        return {name: (width, OUTPUTS) for name, width in Shape.of(settings).widths.items()}

    def level_coder(self, depth: int, model: Model, sensor: Sensor, device: str) -> _LevelCoder:
        return _LevelCoder(depth, model, sensor, device)

    def adapts(self, model: Model, sensor: Sensor) -> bool:
        return bool(Shape.of(model.settings).adapts) and not sensor.has_beams

    def cost(self, nodes: np.ndarray, model: Model, sensor: Sensor) -> np.ndarray:
        above, below = np.maximum(nodes[:, :-1], 1), nodes[:, 1:]
        sparse = is_sparse(Shape.of(model.settings), sensor, below, 16 * below // above)
        sparse = np.logical_or.accumulate(sparse, axis=1)
        return np.sum(nodes, axis=1) - _SPARSE_SAVING * np.sum(below * sparse, axis=1)

    def offsets(
        self, keys: np.ndarray, depth: int, level: int, model: Model, sensor: Sensor, device: str
    ) -> np.ndarray:
        """The mean of the children's centres, weighted by the model's guess at a lone child."""
        if level == depth:  # The children of leaves need a grid twice as fine.
            depth, sensor = depth + 1, sensor.on_finer_grid()
        walk = NeighbourWalk(depth, Shape.of(model.settings), sensor)
        for occupancy in octree.occupancy_levels(keys, level):
            walk.descend(occupancy)
        run, offsets = model.runner(walk.network, device), np.empty((len(keys), 3), np.float32)
        for nodes, rows in walk.blocks(None):
            children = MIRRORED_CHILD[walk.level.scan.wedges[nodes]]
            weights = np.take_along_axis(EXPONENTIAL[run(rows)[:, :8]], children, axis=1)
            offsets[nodes] = weights @ _CHILD_SIDES / (4 * weights.sum(axis=1, keepdims=True))
        return offsets


DESIGN: Design = _Neighbours()
