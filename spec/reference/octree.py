"""octree.md: a walk, and how the `neighbours-1` design decodes a level."""

from collections import defaultdict

import numpy as np

from .adaptation import Adaptation
from .ancestors import Ancestors
from .basic import require
from .context import Level
from .entropy import Model, RangeDecoder, chance_of, run, softmax_chance
from .nodes import LANES, Node, children_of, unmirror
from .rows import make_row
from .sensor import Sensor

SETTINGS = {
    "effort": (0, 1, 2),
    "passes": (1, 2, 4, 8),
    "near": (1, 2, 3),
    "polar": (0, 1),
    "lines": (0, 1, 2),
    "along": (1, 2),
    "adjacent": (1, 2),
    "rays": (1, 2, 4),
    "sparse_growth": range(129),
    "adapts": (0, 1),
}
FIRST = {1: "0", 2: "01", 4: "0213", 8: "04261537"}
PASS_OF_CHILD = {1: "00000000", 2: "01101001", 4: "01233210", 8: "07523461"}


class Walk:
    def __init__(
        self, keys: list[int], start: int, last: int, model: Model, sensor: Sensor
    ) -> None:
        is_known = model.context in ("neighbours-1", "ancestors-1")
        require(is_known, f"the model design {model.context}", "model")
        design = Neighbours if model.context == "neighbours-1" else Ancestors
        self.design: Neighbours | Ancestors = design(model, sensor)
        self.nodes = [Node(0, (0, 0, 0), last, None)]
        for level in range(start):
            self.design.skip(self.nodes)
            known: dict[int, int] = defaultdict(int)
            for key in keys:
                child = key >> 3 * (start - level - 1)
                known[child >> 3] |= 1 << (child & 7)
            for node in self.nodes:
                node.byte = known[node.key]
            self.descend()

    def next_level(self, stream: bytes, most: int) -> list[int]:
        self.design.code(self.nodes, RangeDecoder(stream))
        require(sum(node.byte.bit_count() for node in self.nodes) <= most, "a level is too large")
        self.descend()
        return [node.key for node in self.nodes]

    def descend(self) -> None:
        for node in self.nodes:
            node.children = [
                Node(8 * node.key + c, node.child_cell(c), node.shift - 1, node)
                for c in children_of(node.byte)
            ]
        self.nodes = [child for node in self.nodes for child in node.children]


class Neighbours:
    def __init__(self, model: Model, sensor: Sensor) -> None:
        settings, networks = model.settings, model.networks
        valid = all(settings.get(name) in values for name, values in SETTINGS.items())
        require(valid, "the model's settings do not fit its design", "model")
        names = {"space", "both", "beams"} if settings["sparse_growth"] else {"space", "both"}
        shaped = all(len(layers) >= 2 and layers[-1].outputs == 64 for layers in networks.values())
        require(set(networks) == names and shaped, "the model's networks do not fit", "model")
        self.model, self.sensor = model, sensor
        self.level: Level | None = None
        self.adaptation = None
        if settings["adapts"] and not sensor.beams:
            self.adaptation = Adaptation(networks["space"][-1].inputs, settings["near"])

    def skip(self, nodes: list[Node]) -> None:
        self.level = Level(nodes, self.level, self.model.settings, self.sensor, coded=False)

    def code(self, nodes: list[Node], decoder: RangeDecoder) -> None:
        self.level = level = Level(nodes, self.level, self.model.settings, self.sensor, coded=True)
        layers = self.model.networks[level.network]
        if self.adaptation:
            self.adaptation.start_level(len(nodes))
        for p, members in enumerate(self.passes(level)):
            stage = 8 * p // self.model.settings["passes"]
            for start in range(0, len(members), 2048):
                block = members[start : start + 2048]
                rows = np.array([make_row(level, node, stage) for node in block]) & 255
                hidden = run(layers[:-1], rows)
                for i, o in enumerate(run(layers[-1:], hidden).tolist()):
                    node = block[i]
                    if self.adaptation:
                        self.adaptation.start_node(node, rows[i], hidden[i])
                    m = self.mirrored_byte(o, decoder)
                    if self.adaptation:
                        self.adaptation.end_node(m)
                    node.byte = sum(1 << unmirror(c, node.wedge) for c in children_of(m))
                for node in block:
                    level.learn(node)

    def passes(self, level: Level) -> list[list[Node]]:
        count = self.model.settings["passes"] if len(level.nodes) >= 64 else 1
        if self.sensor.beams:
            return [level.line[int(first) :: count] for first in FIRST[count]]
        return [
            [node for node in level.nodes if int(PASS_OF_CHILD[count][node.key & 7]) == p]
            for p in range(count)
        ]

    def mirrored_byte(self, o: list[int], decoder: RangeDecoder) -> int:
        adapted = self.adaptation

        def decide(logit: int) -> int:
            return decoder.bit(chance_of(logit))

        logit = 4 * (o[60] + o[61] - 256)
        if not (adapted.several(decoder, logit) if adapted else decide(logit)):
            symbol = 0
            for place in (2, 1, 0):
                chance = softmax_chance(o, symbol, place)
                d = (8 + symbol) >> place + 1
                bit = adapted.lone(decoder, chance, d) if adapted else decoder.bit(chance)
                symbol += bit << place
            return 1 << symbol

        m = count = 0
        for c in LANES:
            occupied = 1
            if count + 8 - c > 2:
                t = o[8 + 8 * min(count, 2) + c] - 128
                t += sum(o[32 + c * (c - 1) // 2 + j] - 128 for j in children_of(m))
                occupied = adapted.child(decoder, 4 * t, c, m) if adapted else decide(4 * t)
            m |= occupied << c
            count += occupied
        return m
