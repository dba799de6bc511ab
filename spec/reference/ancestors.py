"""octree.md, "`ancestors-1`": the design of `octsqueeze`."""

import numpy as np

from .basic import require
from .entropy import Model, RangeDecoder, run, softmax_chance
from .nodes import LANES, Node, scale_byte, signed_byte
from .sensor import Sensor


class Ancestors:
    def __init__(self, model: Model, sensor: Sensor) -> None:
        self.inputs = model.settings.get("inputs", 0)
        self.aggregations = model.settings.get("aggregations", -1)
        valid = 1 <= self.inputs <= 4 and 0 <= self.aggregations <= 8
        require(valid, "the model's settings do not fit its design", "model")
        wanted = {"embed": (48, 128), "predict": (128, 256)}
        wanted |= {f"mix{k}": (256, 128) for k in range(self.aggregations)}
        shapes = {name: (net[0].inputs, net[-1].outputs) for name, net in model.networks.items()}
        require(shapes == wanted, "the model's networks do not fit", "model")
        self.networks, self.sensor = model.networks, sensor

    def skip(self, nodes: list[Node]) -> None:
        """Gives each node its `h`."""
        none = np.zeros((self.aggregations + 1, 128), np.int64)
        parents = np.array([node.parent.h if node.parent else none for node in nodes])
        h = [run(self.networks["embed"], np.array([self.row(node) for node in nodes]))]
        for k in range(self.aggregations):
            mixed = run(self.networks[f"mix{k}"], np.hstack([h[k], parents[:, k]]))
            h.append(np.clip(h[k] + mixed - 128, 0, 255))
        for node, own in zip(nodes, np.stack(h, axis=1), strict=True):
            node.h = own

    def code(self, nodes: list[Node], decoder: RangeDecoder) -> None:
        counter = [0, 0]
        for node in nodes:
            node.ended = bool(node.parent and node.parent.ended)
            if not node.ended and node.lone >= 5:
                node.ended = bool(decoder.counted(counter))
            if node.ended:
                node.byte = 1 << decoder.uniform(8)

        others = [node for node in nodes if not node.ended]
        if not others:
            return
        self.skip(others)
        outputs = run(self.networks["predict"], np.array([node.h[-1] for node in others]))
        for node, o in zip(others, outputs.tolist(), strict=True):
            symbol = 0
            for place in reversed(range(8)):
                symbol += decoder.bit(softmax_chance(o, symbol, place)) << place
            node.byte = symbol or 1

    def row(self, node: Node) -> list[int]:
        sensor, shift = self.sensor, node.shift
        size = sensor.cell_scale + 4 * shift + 40 if sensor.present else 4 * shift
        groups = [
            [96 + 16 * min(max(size - 4 * i, 0), 4) for i in range(16)],
            [96 + 64 * (node.siblings >> i & 1) for i in LANES],
            [96 + 64 * (node.key & 7 == i) for i in LANES],
            self.location(node) if sensor.present else [],
        ]
        row = [byte for group in groups[: self.inputs] for byte in group]
        return row + [128] * (48 - len(row))

    def location(self, node: Node) -> list[int]:
        radius, _, _, _, w = self.sensor.sight(node.centre)
        u, v = (node.centre[axis] - self.sensor.place[axis] for axis in range(2))
        far = max(radius, abs(w))
        sides = [(u << 9) // far, (v << 9) // far, (w << 12) // far]
        sides += [u >> node.shift + 5, v >> node.shift + 5, w >> node.shift + 5, 0, 0]
        sizes = [abs(u), abs(v), abs(w), radius, 0, 0, 0, 0]
        return [*map(signed_byte, sides), *(scale_byte(size >> node.shift + 1) for size in sizes)]
