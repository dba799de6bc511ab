"""Octree levels to streams and back, one branch at a time. Branches may run on threads."""

import numpy as np

from osq.entropy import range_coder
from osq.entropy.model import Model
from osq.entropy.range_coder import Coder
from osq.errors import ModelError
from osq.geometry import ancestors, context, octree
from osq.geometry.context.shape import Shape
from osq.geometry.occupancy import OUTPUTS, code_occupancy
from osq.geometry.sensor import Sensor

# Nine decisions of two bytes each, and a leaf's offset.
_MOST_BYTES_A_NODE = 19


def network_widths(name: str, settings: dict[str, int]) -> dict[str, tuple[int, int]]:
    """The networks that a context needs, each with its inputs and outputs."""
    if name == context.NAME:
        return {network: (width, OUTPUTS) for network, width in Shape.of(settings).widths.items()}
    if name == ancestors.NAME:
        return ancestors.widths(settings)
    raise ModelError(f"the model needs the context {name!r}, which this release does not have")


class _NeighbourCoder:
    def __init__(self, depth: int, model: Model, sensor: Sensor, device: str) -> None:
        self._walk = context.Walk(depth, Shape.of(model.settings), sensor)
        self._model, self._device = model, device

    @property
    def keys(self) -> np.ndarray:
        return self._walk.keys

    def skip(self, occupancy: np.ndarray) -> None:
        self._walk.descend(occupancy)

    def code(self, coder: Coder, occupancy: np.ndarray, lone: np.ndarray) -> None:
        walk, sums = self._walk, np.empty(9, np.int64)
        run = self._model.runner(walk.network, self._device)
        for nodes, rows in walk.blocks(occupancy):
            code_occupancy(coder, run(rows), nodes, walk.level.scan.wedges, occupancy, sums)
        walk.descend(occupancy)


def _coder_below(
    known: list[np.ndarray], depth: int, model: Model, sensor: Sensor, device: str
) -> _NeighbourCoder | ancestors.LevelCoder:
    """A coder for the levels under those whose occupancy bytes are `known`."""
    found = {k: (n[0].weights.shape[0], n[-1].weights.shape[1]) for k, n in model.networks.items()}
    if found != network_widths(model.context, dict(model.settings)):
        raise ModelError("the model's networks do not fit its context")
    kind = _NeighbourCoder if model.context == context.NAME else ancestors.LevelCoder
    coder = kind(depth, model, sensor, device)
    for occupancy in known:
        coder.skip(occupancy)
    return coder


def encode_levels(
    keys: np.ndarray,
    depth: int,
    start: int,
    stop: int,
    model: Model,
    sensor: Sensor,
    device: str = "cpu",
) -> list[bytes]:
    """The streams of levels `start` + 1 to `stop`, from sorted unique keys of level `depth`."""
    if start == stop or not len(keys):
        return [b""] * (stop - start)
    levels = octree.occupancy_levels(keys >> 3 * (depth - stop) if stop < depth else keys, stop)
    coder = _coder_below(levels[:start], depth, model, sensor, device)
    levels = levels[start:]
    lone = ancestors.lone_nodes(levels) if model.context == ancestors.NAME else levels
    streams = []
    for occupancy, may_end in zip(levels, lone, strict=True):
        stream = range_coder.encoder(_MOST_BYTES_A_NODE * len(occupancy))
        coder.code(stream, occupancy, may_end)
        streams.append(range_coder.finish(stream))
    return streams


class LevelDecoder:
    """Decodes the levels under `roots`, the sorted keys of level `start`. Any bytes decode safely."""

    def __init__(
        self,
        roots: np.ndarray,
        depth: int,
        start: int,
        model: Model,
        sensor: Sensor,
        device: str = "cpu",
    ) -> None:
        known = octree.occupancy_levels(roots, start)
        self._coder = _coder_below(known, depth, model, sensor, device)

    def next_level(self, stream: bytes) -> np.ndarray:
        """The sorted keys of the next level."""
        count = len(self._coder.keys)
        occupancy = np.zeros(count, np.uint8)
        self._coder.code(range_coder.decoder(stream), occupancy, np.zeros(count, bool))
        return self._coder.keys
