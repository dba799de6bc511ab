"""octree.md, "Adaptation": corrections to the logits, learnt as a walk goes."""

from collections import defaultdict

import numpy as np

from .basic import wrap
from .entropy import RangeDecoder, chance_of, logit_of
from .nodes import BITS, LANES, Node, children_of, log2, unmirror


class Adaptation:
    """The arrays are int32, whose arithmetic wraps as the page asks."""

    def __init__(self, hidden_width: int, near: int) -> None:
        self.touching_at = 24 + 32 * near
        self.seen = 0
        self.means = np.zeros(144 + hidden_width, np.int32)
        self.weights = np.zeros((32, 144 + hidden_width), np.int32)
        self.biases: dict[tuple[str, int, int], int] = defaultdict(int)

    def start_level(self, nodes: int) -> None:
        self.aligned = [0] * min(16 << nodes.bit_length(), 2**22)

    def start_node(self, node: Node, row: np.ndarray, hidden: np.ndarray) -> None:
        self.touching = row[self.touching_at : self.touching_at + 96].tolist()
        self.slots = []  # by child, then by i
        for c in LANES:
            x, y, z = node.child_cell(unmirror(c, node.wedge))
            values = (x + 40507 * y, x + 77641 * z, y + 112909 * z, x, y, z)
            self.slots.append([(v + 2654435 * i) % len(self.aligned) for i, v in enumerate(values)])
        inputs = list(self.touching)
        for i in (0, 1, 2):
            inputs += [min(3 * log2(4 * self.aligned[slot[i]] + 1), 255) for slot in self.slots]
        for i in (3, 4, 5):
            sizes = [log2(self.aligned[slot[i]] + 1) for slot in self.slots]
            inputs += [size - (sum(sizes) >> 3) for size in sizes]
        self.inputs = np.array(inputs + hidden.tolist(), np.int32)

        self.seen = min(self.seen + 1, 512)
        self.means += ((self.inputs << 8) - self.means) * (4096 // self.seen) >> 12
        self.inputs -= self.means >> 8
        self.rate = 687000000 // (4096 + int(self.inputs @ self.inputs))
        self.neighbours = 0
        for k in (4, 22, 10, 16, 12, 14):
            self.neighbours = 2 * self.neighbours + (self.touching[64 + k] > 128)

    def several(self, decoder: RangeDecoder, logit: int) -> int:
        return self.decide(decoder, logit, 0, 0, 27)

    def lone(self, decoder: RangeDecoder, chance: int, d: int) -> int:
        return self.decide(decoder, logit_of(chance), d, d, 27)

    def child(self, decoder: RangeDecoder, logit: int, c: int, m: int) -> int:
        x, y, z = BITS[c]

        def f(offset: int) -> int:
            b = self.touching[21 + 16 * x + 4 * y + z + offset]
            return 1 if b > 128 else 2 if b < 128 else 0

        faces = 9 * f(32 * x - 16) + 3 * f(8 * y - 4) + f(2 * z - 1)
        d = 8 + 8 * min(m.bit_count(), 2) + c
        return self.decide(decoder, logit, d, 256 + (1 << c) + m, faces)

    def decide(self, decoder: RangeDecoder, logit: int, d: int, path: int, faces: int) -> int:
        used = [
            ("by_path", 0, path),
            ("by_neighbours", self.neighbours, path),
            ("by_faces", faces, path % 256),
        ]
        bias = sum(self.biases[key] for key in used)
        chance = chance_of(logit + (((int(self.weights[d] @ self.inputs) >> 9) + bias + 512) >> 10))
        result = decoder.bit(chance)
        error = 65536 * result - chance
        step = error * self.rate >> 16
        self.weights[d] += (self.inputs * step + 128) >> 8
        for key in used:
            change = (error + 16) >> (6 if faces == 27 else 5)
            self.biases[key] = wrap(self.biases[key] + change, 32)
        return result

    def end_node(self, m: int) -> None:
        for c in children_of(m):
            for slot in self.slots[c]:
                self.aligned[slot] += 1
