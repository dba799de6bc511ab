"""points.md, "Notation": 64-bit integers, and floating point in a fixed order.

Scalars are Python floats and vectors are float32 arrays. NumPy 2 rounds such a scalar to float32
where it meets a vector, as the page asks.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from .basic import wrap

Vector = np.ndarray
Real = TypeVar("Real", float, np.ndarray)
PADDING = 32
LANE_NUMBERS = np.arange(16)


def mix(h: int, *values: int) -> int:
    for v in values:
        h = (h ^ v) * 0x2545F4914F6CDD1D % 2**64
    return wrap(h, 64)


def mirror(numbers: np.ndarray) -> np.ndarray:
    return np.where(numbers >= 0, numbers, numbers ^ np.iinfo(numbers.dtype).max)


def ordinals(floats: np.ndarray) -> np.ndarray:
    return mirror(floats.view(f"<i{floats.itemsize}")).astype(np.int64)


def floats_of(numbers: np.ndarray, kind: np.dtype) -> np.ndarray:
    return mirror(numbers.astype(f"<i{kind.itemsize}")).view(kind)


def low_bits(numbers: np.ndarray, kind: np.dtype) -> np.ndarray:
    return numbers.astype(f"<i{kind.itemsize}").view(kind)


def divide(a: float, b: float) -> float:
    """Python itself refuses to divide by zero."""
    return a / b if b else float(np.float64(a) / b)


def clamp(v: np.ndarray, a: float, b: float) -> np.ndarray:
    return np.fmin(np.fmax(v, a), b)


def clamp_scalar(v: float, a: float, b: float) -> float:
    return a if not v > a else b if not v < b else v


def coarse(v: Real, bulk: float) -> Real:
    return v + bulk - bulk


def vector(value: float, *shape: int) -> Vector:
    return np.full(shape or 16, value, np.float32)


def total(v: Vector) -> float:
    for half in (8, 4, 2):
        v = v[:half] + v[half:]
    return float(v[0] + v[1])


def add_in_order(start: Vector, rows: np.ndarray) -> Vector:
    """`start + rows[0] + rows[1] + ...`; a plain `sum` might add them in pairs."""
    return np.add.accumulate(np.concatenate([start[None], rows]))[-1]


def offsets(a: Sequence[float], o: float) -> Vector:
    return coarse(np.array(a, np.float64) - o, 2**22).astype(np.float32)


def log2(v: Vector) -> Vector:
    return (v.view(np.int32) - (127 << 23)).astype(np.float32) * 2**-23


def exp2(v: Vector) -> Vector:
    return ((v * 2**23).astype(np.int32) + (127 << 23)).view(np.float32)


def keys(v: Vector) -> list[int]:
    return (v.view(np.int32) & ~15 | LANE_NUMBERS).tolist()
