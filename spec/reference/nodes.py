"""octree.md, "Nodes" and "Mirroring", and context.md, "Notation"."""

from __future__ import annotations

from functools import cache

import numpy as np

from .grid import Cell
from .sensor import limit, signed

LANES = range(8)
BITS = [(i >> 2, i >> 1 & 1, i & 1) for i in LANES]
NOT_CODED = 32


class Node:
    # A sight, in context.md's names. Only `wedge` means anything without a sensor.
    radius = azimuth = wedge = height = sin = cos = hand = own_range = beam = other_beam = 0
    # The guesses RANGE, AZIMUTH and CONE, and the place on the line.
    range_guess = azimuth_guess = cone_guess = at = 0
    byte = 0
    state = NOT_CODED
    ended = False
    h: np.ndarray  # for `ancestors-1`

    def __init__(self, key: int, cell: Cell, shift: int, parent: Node | None) -> None:
        self.key, self.cell, self.shift, self.parent = key, cell, shift, parent
        self.siblings: int = parent.byte if parent else 0
        self.lone: int = min(parent.lone + 1, 7) if parent and parent.byte.bit_count() == 1 else 0
        self.place = [128 * number + 64 for number in cell]
        self.children: list[Node] = []
        self.near: list[Node] = []
        self.nudges: list[int] = []

    @property
    def centre(self) -> list[int]:
        return [(number << self.shift + 8) + (128 << self.shift) - 128 for number in self.cell]

    def child_cell(self, c: int) -> Cell:
        (x, y, z), (bx, by, bz) = self.cell, BITS[c]
        return 2 * x + bx, 2 * y + by, 2 * z + bz

    def arc(self, a: int) -> int:
        return scale(a, self.radius * 201 >> 9, 29 + self.shift)


@cache
def children_of(byte: int) -> list[int]:
    return [c for c in LANES if byte >> c & 1]


@cache
def mirror(c: int, wedge: int) -> int:
    x, y, z = BITS[c]
    x, y = x ^ (wedge & 1), y ^ (wedge >> 1 & 1)
    return 4 * y + 2 * x + z if wedge & 4 else 4 * x + 2 * y + z


@cache
def unmirror(lane: int, wedge: int) -> int:
    return next(c for c in LANES if mirror(c, wedge) == lane)


@cache
def mirror_byte(byte: int, wedge: int) -> int:
    return sum(1 << mirror(c, wedge) for c in children_of(byte))


def log2(v: int) -> int:
    e = v.bit_length() - 1
    return 16 * e + ((v << 4 >> e) & 15)


SIZE_BYTES = [log2(v + 64) - 96 for v in range(16320)]


def size_byte(v: int) -> int:
    return SIZE_BYTES[abs(v) if -16319 < v < 16319 else 16319]


def signed_byte(v: int) -> int:
    return 128 - size_byte(v) if v < 0 else 128 + size_byte(v)


def scale_byte(v: int) -> int:
    return log2(min(max(v, 0), 2**24 - 1) + 1) >> 1


def scale(v: int, f: int, n: int) -> int:
    return limit(signed(v) * f >> n, 2**24)


def reciprocal(v: int) -> int:
    return 65536 // max(v, 1)


def state(byte: int) -> int:
    return [NOT_CODED, 128, 160, 184, 200, 212, 222, 230, 236][byte.bit_count()]


@cache
def mean(byte: int) -> list[int]:
    children = children_of(byte)
    return [sum(64 * BITS[c][axis] - 32 for c in children) // len(children) for axis in range(3)]
