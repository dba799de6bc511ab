"""A column of integers, and the denser codes that stand for them."""

from dataclasses import dataclass, field

import numpy as np

from osq.attributes.description import Description
from osq.attributes.lanes import BULK
from osq.attributes.mixture import FARTHEST_PLACE, LISTED, SINGLE, WHOLE

#: With this gain a subnormal float32 is still too small to have a place other than zero.
MAX_EXPONENT = 90
_SAMPLE = 2048


@dataclass(frozen=True, eq=False)
class Column:
    """How the codes `low` to `high` turn into numbers.

    A code is looked up in `table`, if there is one; summed over the rows so far, if the column is
    `differenced`; multiplied by `pitch`, and added to `base`.

    Attributes
    ----------
    kind
        How the mixture places codes on a line.
    exponent
        Places of float32 ordinals are their values times 2**exponent. None for other numbers.
    """

    low: int = 0
    high: int = 0
    base: int = 0
    pitch: int = 1
    differenced: bool = False
    table: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    kind: int = WHOLE
    exponent: int | None = None

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def has_places(self) -> bool:
        return self.low >= -FARTHEST_PLACE and self.high <= FARTHEST_PLACE

    @property
    def gain(self) -> float:
        return 2.0 ** (self.exponent or 0)

    def numbers(self, codes: np.ndarray) -> np.ndarray:
        numbers = self._summed(codes)
        return numbers if (self.pitch, self.base) == (1, 0) else numbers * self.pitch + self.base

    def places(self, codes: np.ndarray) -> np.ndarray:
        """The values as other columns' predictions see them."""
        if self.kind != WHOLE or self.differenced:
            codes = self._summed(codes)
        if self.kind != WHOLE and self.exponent is not None:
            with np.errstate(invalid="ignore"):
                places = from_ordinals(codes, np.dtype("f4")).astype(np.float64) * self.gain
                places = places + BULK - BULK
        else:
            places = codes.astype(np.float64)
        return np.fmin(np.fmax(places, -FARTHEST_PLACE, out=places), FARTHEST_PLACE, out=places)

    def _summed(self, codes: np.ndarray) -> np.ndarray:
        if len(self.table):
            codes = self.table.take(codes, mode="clip")
        return np.cumsum(codes) if self.differenced else codes

    def describe(self) -> list[int]:
        if self.is_constant:
            return [0, int(self.numbers(np.array([self.low]))[0])]
        flags = 1 + self.differenced + 2 * (self.exponent is not None) + 4 * self.kind
        head = [flags, self.base, self.pitch, *([] if self.exponent is None else [self.exponent])]
        if len(self.table):
            return [*head, len(self.table), *np.diff(self.table, prepend=0).tolist()]
        return [*head, 0, self.low, self.high]

    @classmethod
    def read(cls, description: Description) -> "Column":
        flags, base = description.take(0, 12) - 1, description.take()
        if flags < 0:
            return cls(base=base)
        pitch, kind = description.take(), flags >> 2
        exponent = description.take(-MAX_EXPONENT, MAX_EXPONENT) if flags & 2 else None
        entries = description.take(2 if kind == LISTED else 0)
        table = np.cumsum(description.take_many(entries))
        low, high = 0, entries - 1
        if not entries:
            limit = 0x7F7FFFFF if kind == SINGLE else 2**63
            low = description.take(-limit, limit)
            high = description.take(low, limit)
        return cls(low, high, base, pitch, bool(flags & 1), table, kind, exponent)


def ordinals(floats: np.ndarray) -> np.ndarray:
    """Integers that rise with the floats: 0.0 is 0, and -0.0 is -1."""
    return _mirrored(floats.view(f"i{floats.itemsize}")).astype(np.int64, copy=False)


def from_ordinals(numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return _mirrored(numbers.astype(f"i{dtype.itemsize}", copy=False)).view(dtype)


def _mirrored(bits: np.ndarray) -> np.ndarray:
    """Negative integers with all their other bits inverted."""
    flips = bits >> 8 * bits.itemsize - 1
    flips &= np.iinfo(bits.dtype).max
    flips ^= bits
    return flips


def choose_column(
    numbers: np.ndarray, exponent: int | None = None, is_axis: bool = False
) -> tuple[Column, np.ndarray]:
    """The column that suits int64 `numbers`, and their codes."""
    low, high = (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, 0)
    if low == high:
        return Column(base=low), numbers[:0]
    base, pitch = 0, 1
    if exponent is None and high - low < 2**63:
        pitch = _common_divisor(numbers, low)
        # Small numbers keep their zero: return numbers and rays from a sensor count on it.
        base = low % pitch if max(-low, high) < 2**40 else low
        if (base, pitch) != (0, 1):
            numbers = (numbers - base) // pitch
            low, high = (low - base) // pitch, (high - base) // pitch
    # Gaps between the values must save more than the table costs.
    most = min(len(numbers) // 8, (high - low) * 3 // 4 if high - low > 16 else 0)
    listed = _tabulate(numbers, most // 4 if is_axis else most)
    if listed is None and exponent is not None:
        listed = _tabulate(numbers, len(numbers) * 3 // 4)
        listed = listed if listed is not None and _is_regular(listed[0]) else None
    if high - low > 2**12 and not is_axis and (listed is None or len(listed[0]) > 256):
        steps = np.diff(numbers, prepend=numbers[0])
        stepped = _tabulate(steps, min(len(numbers) // 12, (high - low) // 64, 2**14))
        if stepped is not None and (listed is None or len(stepped[0]) < len(listed[0])):
            table, codes = stepped
            start = int((numbers[:1] * pitch + base)[0])
            return Column(0, len(table) - 1, start, pitch, True, table), codes
    if listed is not None:
        table, codes = listed
        kind = LISTED if is_axis else WHOLE
        return Column(0, len(table) - 1, base, pitch, False, table, kind, exponent), codes
    kind = WHOLE if exponent is None else SINGLE
    return Column(low, high, base, pitch, kind=kind, exponent=exponent), numbers


def _common_divisor(numbers: np.ndarray, low: int) -> int:
    sample = numbers[:: len(numbers) // 256 + 1]
    divisor = int(np.gcd.reduce(sample - low)) or int(numbers.max()) - low
    if divisor > 1:
        steps = numbers - low
        divisor = int(np.gcd.reduce(steps[steps // divisor * divisor != steps], initial=divisor))
    return divisor


def _is_regular(ordinals: np.ndarray) -> bool:
    """Whether floats are spaced as a shifted lattice is, or a shorter type."""
    gaps = np.diff(ordinals)
    return bool(np.count_nonzero(np.abs(np.diff(gaps)) < gaps[1:] // 8) > len(gaps) // 3)


def _tabulate(numbers: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct numbers and each one's index, if there are at least two and at most `most`."""
    sample = np.sort(numbers[:: len(numbers) // _SAMPLE + 1])
    seen = 1 + np.count_nonzero(np.diff(sample))
    # Repeats in a sample are about its size squared over twice the number of distinct values.
    if seen > most or len(sample) ** 2 > 8 * most * (len(sample) - seen + 1):
        return None
    low, high = int(numbers.min()), int(numbers.max())
    if high - low < 2**17:
        steps = numbers - low
        used = np.bincount(steps) > 0
        table = np.flatnonzero(used) + low
        return (table, (np.cumsum(used) - 1)[steps]) if 2 <= len(table) <= most else None
    rising = np.sort(numbers)
    table = rising[np.r_[True, rising[1:] != rising[:-1]]]
    return (table, np.searchsorted(table, numbers)) if len(table) <= most else None
