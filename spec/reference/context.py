"""context.md, "What a level keeps" and "Learning"."""

from __future__ import annotations

import math
from bisect import bisect_left

from .nodes import Node, children_of, mean, mirror, mirror_byte, reciprocal, state
from .sensor import Sensor, inverse, limit, signed


class Level:
    def __init__(
        self,
        nodes: list[Node],
        above: Level | None,
        settings: dict[str, int],
        sensor: Sensor,
        *,
        coded: bool,
    ) -> None:
        self.nodes, self.settings, self.sensor = nodes, settings, sensor
        self.growth: int = 16 * len(nodes) // len(above.nodes) if above else 16
        self.growth_before: int = above.growth if above else 16
        self.sparse: bool = bool(above and above.sparse) or (
            sensor.beams > 0
            and sensor.coverage >= 15
            and len(nodes) >= 2048
            and self.growth < settings["sparse_growth"]
        )
        self.network = "space" if not sensor.beams else "beams" if self.sparse else "both"

        self.planes = [[0] * 16384 for _ in range(3)]
        for node in nodes:
            if not self.sparse:
                node.near = nearest(node, 8 * settings["near"])
            if coded and sensor.present:
                self.look_at(node)
        if coded and sensor.beams:
            self.sort_line()

    def look_at(self, node: Node) -> None:
        """The node's sight, and its first guesses."""
        sensor, parent = self.sensor, node.parent
        node.radius, node.azimuth, node.wedge, sine, node.height = sensor.sight(node.centre)
        node.sin = (sine + 2**18) >> 19
        node.cos = math.isqrt(65536 - node.sin * node.sin)
        node.hand = -1 if node.wedge.bit_count() % 2 else 1
        node.own_range = node.range_guess = node.radius >> node.shift + 1
        node.azimuth_guess = signed(node.azimuth)
        if not sensor.beams:
            return
        guess = 0
        if parent and parent.nudges:  # the parent's level was coded, not skipped
            guess = parent.beam
            node.range_guess += 2 * parent.nudges[mirror(node.key & 7, parent.wedge)]
        node.beam, node.other_beam = sensor.nearest_beams(node.radius, node.height, guess)
        node.azimuth_guess = signed(sensor.ray(node.beam, node.azimuth, node.radius))
        above = sensor.above(node.beam, node.radius, node.height)
        node.cone_guess = limit(above >> node.shift + 1, 2**14)

    def sort_line(self) -> None:
        self.line = sorted(self.nodes, key=lambda node: (node.beam, node.azimuth_guess, node.key))
        for at, node in enumerate(self.line):
            node.at = at
        coarseness = 28
        while (self.sensor.beams << 32 - coarseness) < 4 * len(self.line) and coarseness > 19:
            coarseness -= 1
        self.coarseness = coarseness
        self.buckets = [self.bucket(node.beam, node.azimuth_guess) for node in self.line]

    def bucket(self, b: int, a: int) -> int:
        return ((b << 32) + signed(a) + 2**31) >> self.coarseness

    def start(self, b: int, a: int) -> int:
        return bisect_left(self.buckets, self.bucket(b, a))

    def on_beam(self, place: int, b: int) -> Node | None:
        found = 0 <= place < len(self.line) and self.line[place].beam == b
        return self.line[place] if found else None

    def range_at(self, place: int) -> int:
        return self.line[place].range_guess if 0 <= place < len(self.line) else -256

    def learn(self, node: Node) -> None:
        node.state = state(node.byte)
        if not self.sparse:
            for axis in range(3):
                for c in children_of(node.byte):
                    self.planes[axis][node.child_cell(c)[axis] % 16384] += 1
                node.place[axis] += mean(node.byte)[axis]
        if not self.sensor.present:
            return
        mirrored = mirror_byte(node.byte, node.wedge)
        mx, my, mz = mean(mirrored)
        outward = (mx * node.cos + my * node.sin) >> 8
        across = (my * node.cos - mx * node.sin) >> 8
        node.range_guess = node.own_range + outward
        turn = (across << node.shift + 1) * inverse(max(node.radius, 128 << node.shift)) >> 16
        node.azimuth_guess = signed(node.azimuth_guess + node.hand * turn)
        if self.sensor.beams:
            nudges = [node.nudges[lane] for lane in children_of(mirrored)]
            node.range_guess += sum(nudges) * reciprocal(len(nudges)) >> 16
            node.cone_guess += (self.sensor.slope[node.beam] * outward >> 24) - mz


def nearest(node: Node, count: int) -> list[Node]:
    parent = node.parent
    families = [parent, *(entry for entry in parent.near if entry is not parent)] if parent else []
    candidates = [child for family in families for child in family.children if child is not node]
    x, y, z = node.cell

    def distance(other: Node) -> int:
        ox, oy, oz = other.cell
        return limit(ox - x, 1600) ** 2 + limit(oy - y, 1600) ** 2 + limit(oz - z, 1600) ** 2

    return (sorted(candidates, key=distance) + [node] * count)[:count]
