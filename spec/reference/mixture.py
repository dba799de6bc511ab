"""points.md, "Decoding a value" and "The gate"."""

import math

import numpy as np

from .arithmetic import (
    Vector,
    add_in_order,
    clamp,
    clamp_scalar,
    coarse,
    floats_of,
    keys,
    offsets,
    ordinals,
    total,
    vector,
)
from .entropy import RangeDecoder
from .fields import FLOAT32, Column


class Ruler:
    """A column's `place` and `above`."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.table = column.places(np.arange(len(column.table)))
        self.lowest, self.highest = self.place(column.low), self.place(column.high)

    def place(self, code: int) -> float:
        if self.column.kind == 0:
            return float(code)
        if self.column.kind == 1:
            value = float(floats_of(np.array([code]), FLOAT32)[0]) * self.column.gain
            return clamp_scalar(coarse(value, 2**22), -(2.0**53), 2.0**53)
        return self.table[code]

    def above(self, y: float) -> int:
        if self.column.kind == 0:
            return math.floor(y) + 1
        if self.column.kind == 1:
            return 1 + int(ordinals(np.array([y / self.column.gain], FLOAT32))[0])
        f, n = 0, len(self.table)
        while n > 1:
            h = n >> 1
            f += h * (self.place(f + h) <= y)
            n -= h
        return f + 1


def decode_mixed(
    decoder: RangeDecoder, ruler: Ruler, guess: list[float], w: Vector, narrow: Vector
) -> tuple[int, Vector, Vector]:
    """The page's vectors A, B and C are `at_a`, `at_b` and `c`, as `a` and `b` are codes."""
    kind = ruler.column.kind
    best = min(keys(1 / w)) % 16
    centre = coarse(clamp_scalar(guess[best], ruler.lowest, ruler.highest), 2**22)
    split = ruler.above(centre)
    beyond = coarse(min(centre + 1 / float(narrow[best]), ruler.highest), 2**22)
    stride = max(ruler.above(beyond) - split, 1)
    a, b, growth = ruler.column.low, ruler.column.high + 1, 1
    at_a = fa = vector(-1)
    at_b = fb = vector(1)
    while b - a > 1:
        split = min(max(split, a + 1), b - 1)
        edge = (ruler.place(split - 1) + ruler.place(split)) * 0.5
        z = coarse(clamp(offsets(guess, edge) * narrow, -8192, 8192), 1)
        c = (0 - z) / np.sqrt(z * z + 1)
        fc = c * (1.5 - c * c * 0.5)
        under = abs(total(w * (fc - fa))) + 2**-48
        over = abs(total(w * (fb - fc))) + 2**-48
        if decoder.bit(math.trunc(over * 65534 / (under + over)) + 1):
            a, at_a, fa, mass, split = split, c, fc, over, split + stride
        else:
            b, at_b, fb, mass, split = split, c, fc, under, split - stride
        if b - a > 2 * stride:
            stride, growth = stride * growth, 3
            continue
        split = a + ((b - a) >> 1)
        even = kind == 0 or (kind == 1 and b - a <= 2**20)
        if even and b - a <= stride and total(w * (fb - fa) * (fb - fa)) < mass * 0.1875:
            a += any_of(decoder, b - a)
            break
    masses = w * (clamp(fb - fa, 0, 2) + 2**-24)
    o = 1 / total(masses)
    dw = masses * o - w * (1 / total(w))
    ds = clamp(w * (widen(at_a) - widen(at_b) + (at_a * at_b * 5 - 1) * 2**-24) * o, -1, 4)
    return a, dw, ds


def widen(c: Vector) -> Vector:
    return c * (1 - c * c) * (1 - c * c) * 1.5


def any_of(decoder: RangeDecoder, n: int) -> int:
    first = 0
    while n > 4096:
        size = (n + 4095) >> 12
        part = decoder.uniform((n + size - 1) // size)
        first, n = first + part * size, min(size, n - part * size)
    return first + decoder.uniform(n)


class Block:
    def __init__(self, k: int) -> None:
        n = 2560 * k + np.arange(80 * 32).reshape(80, 32) + 1
        self.first = (((n * n * 2654435761 % 2**32 >> 24) - 127.5) / 512).astype(np.float32)
        self.second = vector(0, 32, 32)
        self.unit_case = vector(0, 512, 32)
        self.h = vector(0, 32)


class Gate:
    def __init__(self, blocks: int) -> None:
        self.mean, self.by_clue = vector(0, 5, 16), vector(0)
        self.bias, self.direct, self.case = vector(0, 32), vector(0, 4, 32), vector(0, 512, 32)
        self.blocks = [Block(k) for k in range(blocks)]

    def predict(
        self, inputs: list[Vector], cases: tuple[int, int], count: int
    ) -> tuple[Vector, Vector]:
        given = np.array(inputs)
        self.mean = self.mean + (given - self.mean) * max(1 / count, 1 / 256)
        self.x = x = clamp((given - self.mean) * 0.25, -3, 3)
        self.twice = np.concatenate([x[:4], x[:4]], axis=1)
        out = self.case[cases[0]] + self.case[cases[1]] + self.bias
        out = add_in_order(out, self.direct * self.twice)
        out[16:] += total(self.by_clue * x[4])
        for block in self.blocks:
            h = block.unit_case[cases[0]] + block.unit_case[cases[1]]
            block.h = coarse(clamp(add_in_order(h, block.first * x.reshape(80, 1)), 0, 3), 1)
            out = add_in_order(out, block.second * block.h[:, None])
        return out[:16], out[16:]

    def learn(self, dw: Vector, ds: Vector, cases: tuple[int, int]) -> None:
        d = coarse(np.concatenate([dw, ds]), 2**-6)
        self.bias += d
        for c in cases:
            self.case[c] += d * 2
        self.direct += d * (self.twice * 2)
        self.by_clue += self.x[4] * (total(d[16:]) * 0.25)
        d = d * 0.5
        for block in self.blocks:
            e = add_in_order(vector(0, 32), block.second.T * d[:, None])
            e = coarse(clamp(e, -1 / 32, 1 / 32), 2**-6)
            e[(block.h == 0) | (block.h == 3)] = 0
            block.second += d * block.h[:, None]
            block.first += e * self.x.reshape(80, 1)
            for c in cases:
                block.unit_case[c] += e * 2
