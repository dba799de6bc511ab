"""A field of any numeric type as columns of integers, and back, bit for bit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from osq.attributes.columns import MAX_EXPONENT, from_ordinals, ordinals
from osq.attributes.description import Description

#: How values become numbers: their bits, each of their bytes, or a whole count of decimal or
#: binary units followed by a correction in ordinals.
BITS, BYTES, DIVIDED, MULTIPLIED, BINARY = range(5)
_SINGLE, _DOUBLE = np.dtype("f4"), np.dtype("f8")
_MOST_DECIMALS = 9
_SAMPLE = 1024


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
        return _SINGLE if self.narrowed else self.dtype

    @property
    def columns_a_value(self) -> int:
        return {BITS: 1, BYTES: self.working_type.itemsize}.get(self.method, 2)

    @property
    def exponent(self) -> int | None:
        """What `Column.exponent` is for this form's leading columns."""
        return self.power if self.method == BITS and self.working_type == _SINGLE else None

    def leading(self, values: np.ndarray) -> np.ndarray:
        """The number that carries the size of each of a component's values."""
        values = values.astype(self.working_type, copy=False)
        if self.method == BITS:
            return ordinals(values) if values.dtype.kind == "f" else values.astype(np.int64)
        units = np.rint(values.astype(np.float64) * self._units)
        return np.clip(units, -(2.0**62), 2.0**62, out=units).astype(np.int64)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One component's columns."""
        values = np.ascontiguousarray(values, self.working_type)
        if self.method == BYTES:
            bits = values.view(f"i{values.itemsize}").astype(np.int64)
            return [bits >> 8 * place & 255 for place in range(values.itemsize)]
        leading = self.leading(values)
        if self.method == BITS:
            return [leading]
        return [leading, ordinals(values) - ordinals(self._approximate(leading))]

    def join(self, columns: list[np.ndarray]) -> np.ndarray:
        """The inverse of `split`."""
        dtype, leading = self.working_type, columns[0]
        if self.method == BYTES:
            bits = np.bitwise_or.reduce([byte << 8 * place for place, byte in enumerate(columns)])
            return from_bits(bits, dtype)
        if self.method != BITS:
            return from_ordinals(ordinals(self._approximate(leading)) + columns[1], dtype)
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
        method = description.take(0, BINARY if dtype in (_SINGLE, _DOUBLE) else BYTES)
        narrowed = bool(description.take(0, int(dtype == _DOUBLE)))
        decimal = method in (DIVIDED, MULTIPLIED)
        limits = (0, _MOST_DECIMALS) if decimal else (-MAX_EXPONENT, MAX_EXPONENT)
        power = description.take(*limits)
        patterns = from_bits(description.take_many(description.take(0) * width), stored)
        return cls(dtype, patterns.reshape(-1, width), method, narrowed, power)


def bits_of(values: np.ndarray) -> list[int]:
    """Each value's bits as a signed integer."""
    return values.view(f"i{values.itemsize}").ravel().tolist()


def from_bits(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The values whose bits are the numbers' low ones."""
    return numbers.astype(f"i{dtype.itemsize}").view(dtype)


def _fit_singles(doubles: np.ndarray) -> bool:
    """Whether every value is zero or a normal float32, judged by its bits."""
    bits = doubles.view(np.int64) & 2**63 - 1
    return not ((bits & 2**29 - 1).any() or ((bits > 0) & (bits < 897 << 52)).any())


def choose_form(values: np.ndarray, patterns: np.ndarray, is_packed: bool) -> Form:
    """The form for N x k values with no odd rows. `is_packed` says that each holds four bytes."""
    form = Form(values.dtype, patterns)
    if is_packed:
        return replace(form, method=BYTES)
    if values.dtype not in (_SINGLE, _DOUBLE) or not values.size:
        return form
    sample = values[:: len(values) // _SAMPLE + 1].ravel()
    if values.dtype == _DOUBLE and _fit_singles(sample) and _fit_singles(values):
        form = replace(form, narrowed=True)
    sample = sample.astype(form.working_type)
    reach = max(float(values.max()), -float(values.min()))
    # A unit vector's components get the same scale, though one of them may reach 1.
    leading_bit = math.frexp(reach * (1 - 2.0**-20))[1]
    if form.working_type == _SINGLE:
        best = replace(form, power=min(24 - leading_bit, MAX_EXPONENT))
    else:
        best = replace(form, method=BINARY, power=min(53 - leading_bit, MAX_EXPONENT))

    spacing = np.spacing(np.abs(sample[sample != 0])).astype(np.float64)
    most_saved = 0.25
    for power in range(_MOST_DECIMALS + 1 if len(spacing) else 0):
        saved = -float(np.log2(spacing * 10**power).mean())
        if saved <= most_saved or reach * 10**power > 2**52:
            break
        for method in (DIVIDED, MULTIPLIED):
            decimal = replace(form, method=method, power=power)
            corrections = np.abs(decimal.split(sample)[1][sample != 0])
            cost = 2 * float(np.log2(1 + corrections).mean())
            if saved - cost > most_saved:
                best, most_saved = decimal, saved - cost
            if cost > 4:
                break
    return best
