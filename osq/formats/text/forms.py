"""The forms that a recipe gives the cells of a column, and the gaps that follow them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from osq.formats.text.cells import Cells, as_array
from osq.formats.text.notation import EVERY_DIGIT, NEVER, USUAL_WORDS, Notation, spell
from osq.formats.text.rounding import DECIMALS, SHORTEST_DOUBLE, SHORTEST_SINGLE, SIGNIFICANT

#: As JSON holds it, without the items that have their default.
Form = dict[str, Any]
_LONGEST_TEXT = 255
_NUMBER = re.compile(r"([-+]?)([0-9]*)([.,]?)([0-9]*)(?:([eE])([-+]?)([0-9]{1,4}))?")


class Slot(Protocol):
    """One piece of text in each row of a block."""

    def spelled(self, form: Form, rows: np.ndarray | slice) -> Cells:
        """Raises ValueError or TypeError for a form that is not valid."""

    def guesses(self, texts: list[bytes], rows: np.ndarray) -> Iterator[Form]:
        """At least one form that may give these rows these texts, the likeliest first."""


@dataclass(frozen=True)
class Words:
    cells: Cells

    def spelled(self, form: Form, rows: np.ndarray | slice) -> Cells:
        if form != {}:
            raise ValueError("an unknown item")
        return self.cells[rows]

    def guesses(self, texts: list[bytes], rows: np.ndarray) -> Iterator[Form]:
        yield {}


class _Gap(NamedTuple):
    text: str = " "
    left: int = 0
    right: int = 0


@dataclass(frozen=True)
class Gaps:
    """Separators, quotes, padding and line ends, between cells of known lengths."""

    before: np.ndarray
    after: np.ndarray

    def spelled(self, form: Form, rows: np.ndarray | slice) -> Cells:
        text, left, right = _Gap(**form)
        if not all(type(n) is int and 0 <= n <= _LONGEST_TEXT for n in (len(text), left, right)):
            raise ValueError("out of range")
        data = as_array((" " * left + text + " " * right).encode("latin-1"))
        starts = np.minimum(self.before[rows], left)
        return Cells(data, starts, len(data) - np.minimum(self.after[rows], right))

    def guesses(self, texts: list[bytes], rows: np.ndarray) -> Iterator[Form]:
        common = Counter(texts).most_common(1)[0][0]
        yield {"text": common[:_LONGEST_TEXT].decode("latin-1")} if common != b" " else {}
        sides = ("right", self.after, bytes.rstrip), ("left", self.before, bytes.lstrip)
        for side, lengths, strip in sides:
            pairs = zip(texts, lengths[rows].tolist(), strict=True)
            alike = [pair for pair in pairs if strip(pair[0], b" ") == strip(common, b" ")]
            least = min((text for text, _ in alike), key=len)
            widths = Counter(len(text) - len(least) + length for text, length in alike)
            width = widths.most_common(1)[0][0]
            if max(len(least), width) <= _LONGEST_TEXT:
                yield {"text": least.decode("latin-1"), side: width}


@dataclass(frozen=True)
class Values:
    values: np.ndarray

    def spelled(self, form: Form, rows: np.ndarray | slice) -> Cells:
        items = {**form}
        words, notation = items.pop("words", list(USUAL_WORDS)), Notation(**items)
        fitting = [len(str.encode(word, "latin-1")) <= _LONGEST_TEXT for word in words]
        if not (notation.is_valid and isinstance(words, list) and fitting == [True] * 4):
            raise ValueError("out of range")
        return spell(self.values[rows], notation, tuple(words))

    def guesses(self, texts: list[bytes], rows: np.ndarray) -> Iterator[Form]:
        words, numbers = list(USUAL_WORDS), []
        for text, value in zip(texts, self.values[rows].tolist(), strict=True):
            if value - value != 0:
                words[2 * (value == value) + int(np.signbit(value))] = text[:20].decode("latin-1")
            elif text and (number := _NUMBER.fullmatch(text.decode("latin-1"))):
                numbers.append(_Number(*number.groups("")))
        special = {"words": words} if tuple(words) != USUAL_WORDS else {}
        for notation in _notations(numbers, self.values.dtype) if numbers else ():
            if notation.is_valid:
                items = zip(notation._fields, notation, Notation(), strict=True)
                yield {name: value for name, value, usual in items if value != usual} | special
        yield special


@dataclass(frozen=True)
class _Number:
    sign: str
    whole: str
    mark: str
    fraction: str
    letter: str
    exponent_sign: str
    exponent: str

    @property
    def digits(self) -> int:
        return len((self.whole + self.fraction).lstrip("0"))

    @property
    def top(self) -> int:
        """The power of ten of the first digit that is not zero."""
        return self.digits - len(self.fraction) - 1 + int(self.exponent_sign + self.exponent or 0)


def _notations(numbers: list[_Number], dtype: np.dtype) -> Iterator[Notation]:
    plain, scientific = [n for n in numbers if not n.letter], [n for n in numbers if n.letter]
    base = _manner(numbers, scientific)
    decimals = Counter(len(number.fraction) for number in plain)
    if plain:
        yield base._replace(digits=decimals.most_common(1)[0][0])
    if scientific:
        digits = Counter(len(number.fraction) for number in scientific).most_common(1)[0][0]
        yield base._replace(rounding=SIGNIFICANT, digits=digits + base.lead, low=0, high=0)

    least = min(decimals, default=0)
    tops, others = (
        [number.top for number in part if number.digits] for part in (plain, scientific)
    )
    low = max((top + 1 for top in others if top < 0), default=min([-4, *tops]))
    high = min((top for top in others if top >= 0), default=NEVER)
    trimmed = base._replace(
        least=min(least, 1),
        least_scientific=int(bool(scientific) and any(n.fraction == "0" for n in scientific)),
        low=low if plain else 0,
        high=high if plain else 0,
    )
    if dtype.itemsize <= 4:
        yield trimmed._replace(rounding=SHORTEST_SINGLE)
    yield trimmed._replace(rounding=SHORTEST_DOUBLE)
    longest = max(number.digits for number in numbers)
    significant = trimmed._replace(rounding=SIGNIFICANT, digits=longest)
    yield significant
    yield significant._replace(least=EVERY_DIGIT, least_scientific=EVERY_DIGIT)
    yield base._replace(digits=max(decimals, default=0), least=least)


def _manner(numbers: list[_Number], scientific: list[_Number]) -> Notation:
    """All that does not depend on the rounding."""
    padded = (n for n in numbers if len(n.whole) > 1 and n.whole[0] == "0")
    manner = Notation(
        DECIMALS,
        mark=ord(next((number.mark for number in numbers if number.mark), ".")),
        plus=int(sum((n.sign == "+") - (not n.sign) for n in numbers) > 0),
        bare=int(any(not number.whole for number in numbers)),
        width=next((len(n.sign + n.whole + n.mark + n.fraction) for n in padded), 0),
    )
    if not scientific:
        return manner
    return manner._replace(
        lead=int(any(number.whole.strip("0") for number in scientific)),
        letter=ord(scientific[0].letter),
        exponent_plus=int(all(number.exponent_sign for number in scientific)),
        exponent_digits=min(len(number.exponent) for number in scientific),
    )
