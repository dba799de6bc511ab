"""points.md, "Segments and steps": what passes from step to step, and the links between rows."""

import math
from dataclasses import dataclass

import numpy as np

from .arithmetic import PADDING, clamp, keys, mix, offsets, vector
from .fields import Column

NEAR, NEXT_NEAR, FAR, NEXT_FAR, OTHER_FAR = range(5)
Places = list[list[float]]


@dataclass
class Layout:
    """The defaults are those of a list."""

    segments: int = 1
    spacing: int = 0
    period: int = 0
    channel: int = 0
    return_number: int = 0
    returns: int = 0
    axes: tuple[int, ...] = (0, 0, 0)


def last_alike(values: list[int]) -> list[int]:
    """For each row, the last one before it with the same value, or 0."""
    rows, last = [], dict[int, int]()
    for i, value in enumerate(values):
        rows.append(last.get(value, 0))
        last[value] = i
    return rows


class Segment:
    """Every list has `rows` entries, the padding included."""

    def __init__(self, count: int, layout: Layout) -> None:
        self.layout = layout
        self.rows = rows = count + PADDING
        self.known: dict[int, tuple[list[int], list[float]]] = {}
        self.kind = [0] * rows
        self.akin = [max(i - 1, 0) for i in range(rows)]
        self.guide = [max(i - layout.period, 0) for i in range(rows)] if layout.period else None
        self.point = [[0.0] * rows] * 3
        self.link: list[list[int]] | None = None
        self.hint = [0] * rows
        self.mixed_hint = [vector(0)] * rows

    def codes(self, number: int) -> list[int]:
        return self.known[number][0] if number in self.known else [0] * self.rows

    def places(self, number: int) -> list[float]:
        return self.known[number][1] if number in self.known else [0.0] * self.rows

    def make_known(self, codes: dict[int, list[int]], columns: dict[int, Column]) -> None:
        """Takes codes without padding."""
        layout = self.layout
        for number, own in codes.items():
            places = columns[number].places(np.array(own, np.int64))
            self.known[number] = [0] * PADDING + own, [0.0] * PADDING + places
        if layout.return_number in codes:
            a, b = self.codes(layout.return_number), self.codes(layout.returns)
            followed = [int(a[i] < b[i]) for i in range(self.rows)]
            self.kind = [(a[i] > 1) + 2 * followed[i] for i in range(self.rows)]
            self.akin = last_alike(followed)
        if layout.channel in codes:
            self.guide = last_alike([code % 4096 for code in self.codes(layout.channel)])
        complete = all(axis == 0 or axis in self.known for axis in layout.axes)
        if complete and any(axis in codes for axis in layout.axes):
            self.point = [self.places(axis) for axis in layout.axes]
            if self.link is None:
                links = Links(self.point, layout.spacing)
                for i in range(PADDING, self.rows):
                    links.search(i)
                self.link = links.link


class Links:
    """An array of links with its hash. `p` holds just the axes that are searched."""

    def __init__(self, p: Places, spacing: int) -> None:
        self.p, self.spacing = p, spacing
        self.link = [[0] * 5] * len(p[0])
        self.hash = [0] * 65536

    def bucket(self, row: int, r: int) -> int:
        cells = (math.trunc(axis[row]) >> (self.spacing + 2 * r) for axis in self.p)
        return mix(0, r, *cells) >> 48 & 65535

    def window(self, start: int, i: int) -> list[int]:
        squares = vector(0)
        for axis in self.p:
            g = offsets(axis[start : start + 16], axis[i])
            squares = squares + g * g
        return sorted(keys(clamp(squares, 2**-20, 2.0**120)))

    def search(self, i: int) -> None:
        hashed, least = 0, math.inf
        for r in (0, 1, 2):
            self.hash[self.bucket(i - 17, r)] = i - 17
            other = self.hash[self.bucket(i, r)]
            d = distance(self.p, other, i)
            if d < least:
                hashed, least = other, d
        w = self.window(i - 16, i)
        near, next_near = i - 16 + w[0] % 16, i - 16 + w[1] % 16
        s = min(max(self.link[i - 1][FAR] - 7, 0), i - 32)
        t = min(max(hashed - 8, 0), i - 32)
        w, x = self.window(s, i), self.window(t, i)
        if x[0] < w[0]:
            s, w, t, x = t, x, s, w
        far, next_far, other_far = s + w[0] % 16, s + w[1] % 16, t + x[0] % 16
        if other_far == far:
            other_far = s + w[2] % 16
        self.link[i] = [near, next_near, far, next_far, other_far]


def distance(p: Places, i: int, j: int) -> float:
    d = 0.0
    for axis in p:  # not `sum`, which newer Pythons compensate for rounding
        d += abs(axis[i] - axis[j])
    return d
