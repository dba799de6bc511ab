"""Describes the nodes of an octree, level by level and a block at a time."""

from collections.abc import Iterator

import numpy as np

from osq.errors import LimitError
from osq.geometry import octree
from osq.geometry.grid import MAX_NODES
from osq.geometry.neighbours import lines, rows, scan, space
from osq.geometry.neighbours.shape import Shape
from osq.geometry.sensor import Sensor

#: Nodes that are described at once, and so cannot see each other's children.
BLOCK = 2048
# The pass of each child, without beams; and of each place along a beam.
_PASS_OF_CHILD = {
    1: [0, 0, 0, 0, 0, 0, 0, 0],
    2: [0, 1, 1, 0, 1, 0, 0, 1],
    4: [0, 1, 2, 3, 3, 2, 1, 0],
    8: [0, 7, 5, 2, 3, 4, 6, 1],
}
_FIRST_PLACES = {1: [0], 2: [0, 1], 4: [0, 2, 1, 3], 8: [0, 4, 2, 6, 1, 5, 3, 7]}
Counts = int | np.ndarray
_NO_SPACE = space.Space(*(np.zeros((0, 0), np.int32) for _ in space.Space._fields))


class NeighbourWalk:
    """Goes down an octree from its root, one level at a time."""

    def __init__(self, depth: int, shape: Shape, sensor: Sensor) -> None:
        self.keys = np.zeros(1, np.int64)
        self._shape, self._sensor = shape, sensor
        self._parents, self._scan_above = np.zeros(1, np.int32), scan.blank(0)
        lineage = np.zeros(1, np.int32)
        self.level = rows.Level(depth, 16, 16, lineage, space.root(shape.near), scan.blank(1))

    @property
    def network(self) -> str:
        """Which of the model's networks reads this level's rows."""
        if not self._sensor.has_beams:
            return "space"
        return "both" if len(self.level.space.near) else "beams"

    def blocks(self, occupancy: np.ndarray | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The level's nodes and their rows, a block at a time.

        `occupancy` must hold a block's bytes before the next block is asked for. Without it, no
        node is taken as coded.
        """
        tables, shape, work = self._sensor.tables, self._shape, np.empty(lines.WORK, np.int32)
        if self._sensor.has_origin:
            shift = self.level.shift
            seen = scan.scan_level(tables, self.keys, shift, self._scan_above, self._parents)
            self.level = self.level._replace(scan=seen)
        room = np.empty((min(BLOCK, len(self.keys)), shape.widths[self.network]), np.uint8)
        for number, members in enumerate(self._passes()):
            for start in range(0, len(members), BLOCK):
                nodes = members[start : start + BLOCK]
                stage = number * 8 // shape.passes if occupancy is not None else 0
                described = room[: len(nodes)]
                rows.describe(tables, shape, self.level, nodes, stage, described, work)
                yield nodes, described
                if occupancy is not None:
                    rows.learn(tables, self.level, nodes, occupancy)

    def _passes(self) -> list[np.ndarray]:
        # The top levels are too small to repay a network call for each pass.
        count = self._shape.passes if len(self.keys) >= 64 else 1
        if self._sensor.has_beams:
            return [self.level.scan.nodes[first::count].copy() for first in _FIRST_PLACES[count]]
        passes = np.array(_PASS_OF_CHILD[count], np.uint8)[self.keys & 7]
        return [np.flatnonzero(passes == number).astype(np.int32) for number in range(count)]

    def descend(self, occupancy: np.ndarray) -> None:
        above = self.level
        self.keys, self._parents = octree.children(self.keys, occupancy)
        if above.shift == 1:
            return
        if len(self.keys) > MAX_NODES:
            raise LimitError(f"a level of one branch may have {MAX_NODES} nodes")
        growth = 16 * len(self.keys) // len(occupancy)
        near = _NO_SPACE
        if len(above.space.near) and not is_sparse(
            self._shape, self._sensor, len(self.keys), growth
        ):
            near = space.descend(above.space, occupancy, self.keys)
        lineage = rows.hand_down(above.lineage, occupancy, self.keys, self._parents)
        self._scan_above, unseen = above.scan, scan.blank(len(self.keys))
        self.level = rows.Level(above.shift - 1, growth, above.growth, lineage, near, unseen)


def is_sparse(shape: Shape, sensor: Sensor, nodes: Counts, growth: Counts) -> np.ndarray:
    """Whether only beams are looked at, from a level of so many `nodes` on."""
    on_beams = sensor.has_beams and sensor.settings["coverage"][0] >= 15
    return np.asarray(on_beams & (nodes >= BLOCK) & (growth < shape.sparse_growth))
