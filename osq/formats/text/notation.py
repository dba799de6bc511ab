"""Writes numbers as cells, in any of the ways that programs do."""

from typing import NamedTuple

import numpy as np

from osq.formats.text.cells import Cells, as_array
from osq.formats.text.powers import REACH, power
from osq.formats.text.rounding import (
    DECIMALS,
    ROUNDINGS,
    SHORTEST_DOUBLE,
    SHORTEST_SINGLE,
    SIGNIFICANT,
    rounded,
)
from osq.runtime.compiling import inlined, kernel

#: For `least`: every digit of the rounded value is written, zeros too.
EVERY_DIGIT = -1
#: For `low` and `high`: no bound.
NEVER = 999
MOST_DIGITS = 60
#: NaN, NaN with its sign bit set, and the two infinities.
USUAL_WORDS = ("nan", "nan", "inf", "-inf")
_ZERO, _PLUS, _MINUS = ord("0"), ord("+"), ord("-")
_LONGEST_DIGITS = 310 + MOST_DIGITS
_SPARE = 40  # A sign, 20 digits, a mark and an exponent.


class Notation(NamedTuple):
    """spec/metadata.md describes each field. The defaults are printf's `%.0f`."""

    rounding: int = DECIMALS
    digits: int = 0
    least: int = EVERY_DIGIT
    low: int = -NEVER
    high: int = NEVER
    mark: int = ord(".")
    plus: int = 0
    bare: int = 0
    width: int = 0
    lead: int = 1
    least_scientific: int = EVERY_DIGIT
    letter: int = ord("e")
    exponent_plus: int = 1
    exponent_digits: int = 2

    @property
    def is_valid(self) -> bool:
        counts = self.digits, self.least + 1, self.least_scientific + 1, self.width
        return (
            all(type(value) is int and abs(value) <= NEVER for value in self)
            and self.rounding in ROUNDINGS
            and all(0 <= count <= MOST_DIGITS for count in counts)
            and (self.digits > 0 or self.rounding != SIGNIFICANT)
            and {self.lead, self.plus, self.bare, self.exponent_plus} <= {0, 1}
            and all(0 <= byte <= 255 for byte in (self.mark, self.letter))
            and 1 <= self.exponent_digits <= 4
        )


def shortest(dtype: np.dtype, mark: str = ".") -> Notation:
    """As NumPy prints a type, but without `.0` after whole numbers."""
    if dtype.kind != "f":
        return Notation()
    rounding, high = (SHORTEST_SINGLE, 6) if dtype.itemsize <= 4 else (SHORTEST_DOUBLE, 16)
    return Notation(rounding, 0, 0, -4, high, ord(mark), least_scientific=0)


def spell(values: np.ndarray, notation: Notation, words: tuple[str, ...] = USUAL_WORDS) -> Cells:
    with np.errstate(all="ignore"):
        is_single = notation.rounding == SHORTEST_SINGLE and values.dtype.kind == "f"
        doubles = (values.astype(np.float32) if is_single else values).astype(np.float64)
    if values.dtype.kind == "f" or notation.rounding == SIGNIFICANT:
        digits, exponents, in_text, text = rounded(doubles, notation.rounding, notation.digits)
    else:
        digits = values.astype(np.uint64)
        np.negative(digits, out=digits, where=doubles < 0)
        exponents, in_text, text = np.zeros(len(values), np.int64), np.zeros(len(values), bool), b""
    padding = notation.width + max(notation.digits, notation.least, notation.least_scientific)
    room = len(values) * (_SPARE + padding) + int(np.abs(exponents).sum()) + len(text)
    data, ends = np.empty(room, np.uint8), np.zeros(len(values) + 1, np.int64)
    scratch = np.empty(_LONGEST_DIGITS, np.uint8)
    _lay_out(doubles, digits, exponents, in_text, as_array(text), notation, scratch, data, ends)
    cells = Cells(data[: ends[-1]], ends[:-1], ends[1:])
    others = np.flatnonzero(~np.isfinite(doubles))
    if not len(others):
        return cells
    kinds = 2 * np.isinf(doubles[others]) + np.signbit(doubles[others])
    return cells.replaced(others, Cells.of([word.encode("latin-1") for word in words])[kinds])


@inlined
def _write_backwards(number: np.uint64, out: np.ndarray, end: int, least: int) -> int:
    """Writes at least `least` digits that stop at `end`, and returns where they start."""
    at = end
    while number or end - at < least:
        at -= 1
        out[np.uint64(at)] = np.uint64(_ZERO) + number % np.uint64(10)
        number //= np.uint64(10)
    return at


@inlined
def _bound(exponent: int) -> float:
    return power(exponent) if abs(exponent) <= REACH else np.inf if exponent > 0 else 0.0


@inlined
def _decimals(notation: Notation, is_plain: bool, needed: int, point: int) -> int:
    least = notation.least if is_plain else notation.least_scientific
    if least == EVERY_DIGIT:
        least = notation.digits - (point if notation.rounding == SIGNIFICANT else 0)
    return max(needed, least, 0)


@kernel
def _lay_out(
    values: np.ndarray,
    digits: np.ndarray,
    exponents: np.ndarray,
    in_text: np.ndarray,
    text: np.ndarray,
    notation: Notation,
    scratch: np.ndarray,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    at = read = 0
    low, high = _bound(notation.low), _bound(notation.high)
    for row in range(len(values)):
        value, first, stop = values[row], 0, 0
        if in_text[row]:
            while text[read + stop]:
                scratch[stop] = text[read + stop]
                stop += 1
            read += stop + 1
        else:
            stop = 20
            first = _write_backwards(digits[row], scratch, stop, 1)
        is_zero = scratch[first] == _ZERO
        top = 0 if is_zero else exponents[row] + stop - first - 1
        while stop > first and scratch[stop - 1] == _ZERO:
            stop -= 1
        if is_zero:
            is_plain = notation.low < notation.high
        elif notation.rounding >= SHORTEST_DOUBLE:
            is_plain = low <= abs(value) < high
        else:
            is_plain = notation.low <= top < notation.high

        # How many digits stand before the mark; below zero, how many zeros follow it.
        point = top + 1 if is_plain else notation.lead
        decimals = _decimals(notation, is_plain, stop - first - point, point)
        places = max(point, 1)
        if notation.bare and decimals and (is_zero or point <= 0):
            places = 0
        is_negative = np.signbit(value)
        if is_negative or notation.plus:
            out[at] = _MINUS if is_negative else _PLUS
            at += 1
        used = (is_negative or notation.plus != 0) + decimals + (decimals > 0)
        places = max(places, notation.width - used)
        for index in range(first + point - places, first + point + decimals):
            if index == first + point:
                out[np.uint64(at)] = notation.mark
                at += 1
            out[np.uint64(at)] = scratch[np.uint64(index)] if first <= index < stop else _ZERO
            at += 1

        if not is_plain:
            exponent = 0 if is_zero else top + 1 - point
            out[at] = notation.letter
            at += 1
            if exponent < 0 or notation.exponent_plus:
                out[at] = _MINUS if exponent < 0 else _PLUS
                at += 1
            length = 1 + (abs(exponent) >= 10) + (abs(exponent) >= 100)
            length = max(length, notation.exponent_digits)
            at += length
            _write_backwards(np.uint64(abs(exponent)), out, at, length)
        ends[row + 1] = at
