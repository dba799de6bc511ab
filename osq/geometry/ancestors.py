"""The OctSqueeze paper's model: a node's own context, mixed with that of its ancestors.

A point that has long been alone may end its leaf early. It then takes three plain bits per level.
"""

from collections.abc import Mapping

import numpy as np

from osq.entropy import range_coder
from osq.entropy.integers import code_tallied
from osq.entropy.logits import softmax_chance, sum_softmax
from osq.entropy.model import Model
from osq.entropy.range_coder import Coder, code_bit, code_uniform
from osq.errors import ModelError, OptionError
from osq.geometry import octree, polar
from osq.geometry.designs import Design, Widths
from osq.geometry.neighbours.rows import hand_down
from osq.geometry.neighbours.shape import scale_byte, signed_byte
from osq.geometry.sensor import Sensor
from osq.runtime.compiling import as_int, compiled, kernel
from osq.runtime.integer_lanes import least, most, numbered, pack, store

#: The inputs in the order in which the paper's ablation adds them, and where each ends in a row.
INPUTS = {"level": 16, "parent": 24, "octant": 32, "location": 48}
WIDTH, HIDDEN, SYMBOLS = 48, 128, 256
_BATCH = 2048
_LONE_LEVELS = 5
_MOST_BYTES_PER_NODE = 19  # Nine decisions of two bytes each, and a leaf's offset.


@compiled
def _describe(
    settings: np.ndarray, keys: np.ndarray, lineage: np.ndarray, shift: int
) -> np.ndarray:
    rows, pose = np.empty((len(keys), WIDTH), np.uint8), settings[0]
    size = pose["cell_scale"] + 4 * shift + 40 if pose["interval"] else 4 * shift
    for node, key in enumerate(keys):
        row = rows[node]
        for at in (0, 8):
            store(row, at, least(most(size - ((numbered() + at) << 2), 0), 4) * 16 + 96)
        store(row, 16, ((lineage[node] >> 3 >> numbered()) & 1) * 64 + 96)
        store(row, 24, ((numbered() == (key & 7)) & 64) + 96)
        x, y, z = octree.centre_of(key, shift)
        radius, _, _, _, z = polar.sight(pose, x, y, z)
        x, y, far = x - pose["x"], y - pose["y"], max(radius, abs(z))
        direction = pack((x << 9) // far, (y << 9) // far, (z << 12) // far, 0, 0, 0, 0, 0)
        store(row, 32, signed_byte(direction + (pack(0, 0, 0, x, y, z, 0, 0) >> (shift + 5))))
        store(row, 40, scale_byte(pack(abs(x), abs(y), abs(z), radius, 0, 0, 0, 0) >> (shift + 1)))
        if not pose["interval"]:
            row[32:] = 128
    return rows


@kernel
def _code_symbols(coder: Coder, logits: np.ndarray, symbols: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(symbols)):
        sum_softmax(logits[i], SYMBOLS, sums)
        byte = 0
        for place in range(7, -1, -1):
            bit = (as_int(symbols[i]) >> place) & 1
            byte += code_bit(coder, bit, softmax_chance(sums, byte, place)) << place
        symbols[i] = max(byte, 1)


@compiled
def _code_leaves(
    coder: Coder, occupancy: np.ndarray, lone: np.ndarray, may_end: np.ndarray, ended: np.ndarray
) -> None:
    counts = np.zeros(2, np.int64)
    for node in range(len(ended)):
        if may_end[node]:
            ended[node] = code_tallied(coder, as_int(lone[node]), counts)
        if ended[node]:
            child = octree.lowest_child(as_int(occupancy[node]) | 128)
            occupancy[node] = 1 << code_uniform(coder, child, 8)


def lone_nodes(levels: list[np.ndarray]) -> list[np.ndarray]:
    """For each of these levels, the nodes that have one child there and on all levels below."""
    lone = [octree.CHILD_COUNT[levels[-1]] == 1] if levels else []
    for occupancy in levels[-2::-1]:
        counts = octree.CHILD_COUNT[occupancy]
        lone.append((counts == 1) & lone[-1][np.cumsum(counts, dtype=np.int64) - 1])
    return lone[::-1]


class AncestorWalk:
    """Goes down an octree from its root, one level at a time."""

    def __init__(self, depth: int, inputs: int, sensor: Sensor) -> None:
        self.keys, self.shift = np.zeros(1, np.int64), depth
        #: The nodes that are leaves with offsets. Set it for a level before asking for its rows.
        self.ended = np.zeros(1, bool)
        self._parents = np.zeros(1, np.int64)
        self._lineage, self._settings = np.zeros(1, np.int32), sensor.tables.settings
        self._width = list(INPUTS.values())[inputs - 1]

    @property
    def may_end(self) -> np.ndarray:
        return ~self.ended & ((self._lineage >> 11) >= _LONE_LEVELS)

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The contexts of the nodes that have not ended, and each one's parent among such nodes."""
        live = ~self.ended
        rows = _describe(self._settings, self.keys[live], self._lineage[live], self.shift)
        rows[:, self._width :] = 128
        return rows, self._parents[live]

    def descend(self, occupancy: np.ndarray) -> None:
        self.keys, parents = octree.children(self.keys, occupancy)
        self._lineage = hand_down(self._lineage, occupancy, self.keys, parents)
        self._parents = (np.cumsum(~self.ended) - 1)[parents]
        self.ended, self.shift = self.ended[parents], self.shift - 1


class _LevelCoder:
    def __init__(self, depth: int, model: Model, sensor: Sensor, device: str) -> None:
        self._walk = AncestorWalk(depth, model.settings["inputs"], sensor)
        self._run = {name: model.runner(name, device) for name in model.networks}
        self._states = [np.zeros((1, HIDDEN), np.uint8)] * model.settings["aggregations"]

    @property
    def keys(self) -> np.ndarray:
        return self._walk.keys

    def skip(self, occupancy: np.ndarray) -> None:
        self._advance(None, occupancy)
        self._walk.descend(occupancy)

    def encode(self, levels: list[np.ndarray]) -> list[bytes]:
        streams = []
        for occupancy, lone in zip(levels, lone_nodes(levels), strict=True):
            coder = range_coder.encoder(_MOST_BYTES_PER_NODE * len(occupancy))
            self.descend(self._code(coder, occupancy, lone))
            streams.append(range_coder.finish(coder))
        return streams

    def decode(self, stream: bytes) -> np.ndarray:
        blank = np.zeros(len(self.keys), np.uint8)
        return self._code(range_coder.decoder(stream), blank, blank.astype(bool))

    def _code(self, coder: Coder, occupancy: np.ndarray, lone: np.ndarray) -> np.ndarray:
        walk = self._walk
        _code_leaves(coder, occupancy, lone, walk.may_end, walk.ended)
        symbols = occupancy[~walk.ended]
        self._advance(coder, symbols)
        occupancy[~walk.ended] = symbols
        return occupancy

    def descend(self, occupancy: np.ndarray) -> None:
        self._walk.descend(occupancy)

    def _advance(self, coder: Coder | None, symbols: np.ndarray) -> None:
        (rows, parents), sums = self._walk.rows(), np.empty(SYMBOLS + 1, np.int64)
        states = [np.empty((len(rows), HIDDEN), np.uint8) for _ in self._states]
        for start in range(0, len(rows), _BATCH):
            batch = slice(start, start + _BATCH)
            hidden = self._run["embed"](rows[batch])
            for k, (above, here) in enumerate(zip(self._states, states, strict=True)):
                here[batch] = hidden
                change = self._run[f"mix{k}"](np.hstack([hidden, above[parents[batch]]]))
                hidden = np.clip(change.astype(np.int16) + hidden - 128, 0, 255).astype(np.uint8)
            if coder is not None:
                _code_symbols(coder, self._run["predict"](hidden), symbols[batch], sums)
        self._states = states


class _Ancestors:
    uses_beams = False

    def widths(self, settings: Mapping[str, int]) -> Widths:
        aggregations = settings.get("aggregations", -1)
        if aggregations not in range(9) or settings.get("inputs") not in range(1, len(INPUTS) + 1):
            raise ModelError("the model's inputs or aggregations are out of range")
        mixers = {f"mix{k}": (2 * HIDDEN, HIDDEN) for k in range(aggregations)}
        return {"embed": (WIDTH, HIDDEN), **mixers, "predict": (HIDDEN, SYMBOLS)}

    def level_coder(self, depth: int, model: Model, sensor: Sensor, device: str) -> _LevelCoder:
        return _LevelCoder(depth, model, sensor, device)

    def adapts(self, model: Model, sensor: Sensor) -> bool:
        return False

    def cost(self, nodes: np.ndarray, model: Model, sensor: Sensor) -> np.ndarray:
        return np.sum(nodes, axis=1)

    def offsets(
        self, keys: np.ndarray, depth: int, level: int, model: Model, sensor: Sensor, device: str
    ) -> np.ndarray:
        raise OptionError("refining needs a file made with the model fast, default or best")


DESIGN: Design = _Ancestors()
