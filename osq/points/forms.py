"""A field of any numeric type as columns of integers, and back, bit for bit."""

import math
from dataclasses import dataclass

import numpy as np

from osq.points.columns import MAX_EXPONENT, from_ordinals, ordinals
from osq.points.description import Description

#: How values become numbers: their bits, each of their bytes, or a whole count of decimal or
#: binary units followed by a correction in ordinals.
BITS, BYTES, DIVIDED, MULTIPLIED, BINARY = range(5)
FLOAT32, FLOAT64 = np.dtype("f4"), np.dtype("f8")
MOST_DECIMALS = 9


@dataclass(frozen=True, eq=False)
class Form:
    """How an N x k array turns into columns.

    Attributes
    ----------
    narrowed
        Float64 values that are all float32 ones are treated as such.
    power
        The number of decimals, or of binary places.
    patterns
        Whole rows that stand apart, such as NaN.
    """

    dtype: np.dtype
    patterns: np.ndarray
    method: int = BITS
    narrowed: bool = False
    power: int = 0

    @property
    def working_type(self) -> np.dtype:
        return FLOAT32 if self.narrowed else self.dtype

    @property
    def columns_per_value(self) -> int:
        return {BITS: 1, BYTES: self.working_type.itemsize}.get(self.method, 2)

    @property
    def exponent(self) -> int | None:
        """What `Column.exponent` is for this form's leading columns."""
        return self.power if self.method == BITS and self.working_type == FLOAT32 else None

    def leading(self, values: np.ndarray) -> np.ndarray:
        """The number that carries the size of each of a component's values."""
        values = values.astype(self.working_type, copy=False)
        if self.method == BITS:
            return ordinals(values) if values.dtype.kind == "f" else values.astype(np.int64)
        units = np.rint(values.astype(np.float64) * self._units)
        return np.clip(units, -(2.0**62), 2.0**62, out=units).astype(np.int64)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One component's columns."""
        if self.method == BITS and self.dtype.kind != "f":
            return [self.leading(values)]
        values = np.ascontiguousarray(values, self.working_type)
        if self.method == BYTES:
            bits = values.view(f"i{values.itemsize}").astype(np.int64)
            return [(bits >> (8 * place)) & 255 for place in range(values.itemsize)]
        leading = self.leading(values)
        if self.method == BITS:
            return [leading]
        return [leading, ordinals(values) - ordinals(self._approximate(leading))]

    def join(self, columns: list[np.ndarray]) -> np.ndarray:
        """The inverse of `split`."""
        dtype, leading = self.working_type, columns[0]
        if self.method == BYTES:
            bits = np.bitwise_or.reduce([byte << (8 * place) for place, byte in enumerate(columns)])
            return from_bits(bits, dtype)
        if self.method != BITS:
            values, corrections = self._approximate(leading), columns[1]
            return (
                from_ordinals(ordinals(values) + corrections, dtype)
                if corrections.any()
                else values
            )
        return from_ordinals(leading, dtype) if dtype.kind == "f" else leading.astype(dtype)

    @property
    def _units(self) -> float:
        return math.ldexp(1, self.power) if self.method == BINARY else float(10**self.power)

    def _approximate(self, leading: np.ndarray) -> np.ndarray:
        dtype = self.working_type
        if self.method == MULTIPLIED:
            return leading.astype(np.float64).astype(dtype) * dtype.type(1 / self._units)
        return (leading / self._units).astype(dtype, copy=False)

    def describe(self) -> list[int]:
        return [self.method, self.narrowed, self.power, len(self.patterns), *bits_of(self.patterns)]

    @classmethod
    def read(
        cls, description: Description, dtype: np.dtype, stored: np.dtype, width: int
    ) -> "Form":
        """`stored` is the type of the patterns."""
        method = description.take(0, BINARY if dtype in (FLOAT32, FLOAT64) else BYTES)
        narrowed = bool(description.take(0, int(dtype == FLOAT64)))
        decimal = method in (DIVIDED, MULTIPLIED)
        limits = (0, MOST_DECIMALS) if decimal else (-MAX_EXPONENT, MAX_EXPONENT)
        power = description.take(*limits)
        patterns = from_bits(description.take_many(description.take(0) * width), stored)
        return cls(dtype, patterns.reshape(-1, width), method, narrowed, power)


def bits_of(values: np.ndarray) -> list[int]:
    """Each value's bits as a signed integer."""
    return values.view(f"i{values.itemsize}").ravel().tolist()


def from_bits(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The values whose bits are the numbers' low ones."""
    return numbers.astype(f"i{dtype.itemsize}").view(dtype)
