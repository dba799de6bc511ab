"""Octree levels to streams and back, one branch at a time. Branches may run on threads."""

import numpy as np

from osq.entropy import range_coder
from osq.entropy.model import Model
from osq.entropy.range_coder import Coder
from osq.errors import DamagedFileError, ModelError
from osq.geometry import adaptation, ancestors, context, octree
from osq.geometry.context.scan import MAX_NODES
from osq.geometry.context.shape import COMMON_WIDTH, Shape
from osq.geometry.occupancy import OUTPUTS, Block, code_occupancy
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
        shape = Shape.of(model.settings)
        self._walk = context.Walk(depth, shape, sensor)
        self._model, self._device, self._adaptation = model, device, None
        if shape.adapts and not sensor.has_beams:
            hidden = len(model.networks["space"][-1].weights)
            self._adaptation = adaptation.untrained(hidden, COMMON_WIDTH + 32 * shape.near)

    @property
    def keys(self) -> np.ndarray:
        return self._walk.keys

    def descend(self, occupancy: np.ndarray) -> None:
        self._walk.descend(occupancy)

    skip = descend

    def code(self, coder: Coder, occupancy: np.ndarray, lone: np.ndarray) -> None:
        walk, state, sums = self._walk, self._adaptation, np.empty(9, np.int64)
        *body, head = self._model.runners(walk.network, self._device, cut=state is not None)
        if state is not None:
            state = state.for_level(len(occupancy))
        for nodes, rows in walk.blocks(occupancy):
            hidden = body[0](rows) if body else rows
            block, wedges = Block(nodes, rows, hidden, head(hidden)), walk.level.scan.wedges
            code_occupancy(coder, state, block, walk.keys, wedges, occupancy, sums)


def _coder_below(
    known: list[np.ndarray], depth: int, model: Model, sensor: Sensor, device: str
) -> _NeighbourCoder | ancestors.LevelCoder:
    """A coder for the levels under those whose occupancy bytes are `known`."""
    found = {k: (n[0].weights.shape[0], n[-1].weights.shape[1]) for k, n in model.networks.items()}
    too_shallow = model.context == context.NAME and any(len(n) < 2 for n in model.networks.values())
    if found != network_widths(model.context, dict(model.settings)) or too_shallow:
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
        coder.descend(occupancy)
        streams.append(range_coder.finish(stream))
    return streams


class LevelDecoder:
    """Decodes the levels under `roots`, the sorted keys of level `start`. Any bytes are safe."""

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

    def next_level(self, stream: bytes, most: int = MAX_NODES) -> np.ndarray:
        """The sorted keys of the next level, of which there may be `most`."""
        count = len(self._coder.keys)
        occupancy = np.zeros(count, np.uint8)
        self._coder.code(range_coder.decoder(stream), occupancy, np.zeros(count, bool))
        if octree.CHILD_COUNT[occupancy].sum() > most:
            raise DamagedFileError("a level decodes to more cells than the file says that it has")
        self._coder.descend(occupancy)
        return self._coder.keys
