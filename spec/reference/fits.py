"""points.md, "Running fits"."""

import numpy as np

from .arithmetic import Vector, clamp, coarse, divide, total, vector
from .segments import Places


def terms(v: Places, axis: int, i: int, j: int, moved: int) -> list[float]:
    return [float(moved), *(v[a][i] - v[a][j] if axis > a else 0.0 for a in range(3))]


class ShortFit:
    def __init__(self) -> None:
        self.m = [[0.0] * 5 for _ in range(4)]
        self.w = [0.0] * 4
        self.usual = 0.0

    def predict(self, t: list[float]) -> float:
        w = self.w
        s = w[0] * t[0] + w[1] * t[1] + w[2] * t[2] + w[3] * t[3]
        return s if abs(s) < 2**60 else 0.0

    def learn(self, t: list[float], target: float, miss: float) -> None:
        m, w = self.m, self.w
        u = self.usual + 0.5
        self.usual = self.usual + (min(abs(miss), 4 * u) + 0.01 - self.usual) * 0.125
        weight = 1 / (u * u + miss * miss)
        r = [*t, target]
        for i in range(4):
            for j in range(i, 5):
                m[i][j] = m[i][j] * 0.8125 + (r[i] * weight * r[j] + 1e-60)
        d0, d1, d2, d3 = (m[i][i] * 1.00001 + 1e-40 for i in range(4))
        o = divide(1, d0)
        a1, a2, a3, a4 = (m[0][j] * o for j in (1, 2, 3, 4))
        e2, e3, e4 = m[1][2] - m[0][1] * a2, m[1][3] - m[0][1] * a3, m[1][4] - m[0][1] * a4
        o = divide(1, d1 - m[0][1] * a1)
        b2, b3, b4 = e2 * o, e3 * o, e4 * o
        f3, f4 = m[2][3] - m[0][2] * a3 - e2 * b3, m[2][4] - m[0][2] * a4 - e2 * b4
        o = divide(1, d2 - m[0][2] * a2 - e2 * b2)
        c3, c4 = f3 * o, f4 * o
        w[3] = divide(
            m[3][4] - m[0][3] * a4 - e3 * b4 - f3 * c4, d3 - m[0][3] * a3 - e3 * b3 - f3 * c3
        )
        w[2] = c4 - c3 * w[3]
        w[1] = b4 - b3 * w[3] - b2 * w[2]
        w[0] = a4 - a3 * w[3] - a2 * w[2] - a1 * w[1]


class LongFit:
    def __init__(self) -> None:
        self.m = vector(0, 15, 16)
        self.w = vector(0)
        self.usual = 0.0
        self.calls = 0

    def predict(self, t: Vector) -> float:
        return total(self.w * t)

    def learn(self, t: Vector, target: float, miss: float) -> None:
        t[15] = target
        u = self.usual + 0.25
        self.usual = float(np.float32(u - 0.25 + (min(abs(miss), 4 * u) + 0.26 - u) * 0.125))
        t = coarse(clamp(t * (1 / (u + abs(miss))), -4096, 4096), 1)
        self.m = self.m + np.outer(t[:15], t)
        self.calls += 1
        if self.calls % 32:
            return
        a = self.m.copy()
        for i in range(15):
            a[i, i] = float(a[i, i]) * 1.00002 + 0.5
        self.m = self.m * 0.8125 + 2**-20
        for i in range(15):
            p = coarse(a[i] / a[i, i], 1)
            a = coarse(a - np.outer(a[:, i], p), 1)
            a[i] = p
        self.w[:15] = clamp(a[:, 15], -(2**20), 2**20)
