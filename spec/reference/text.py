"""metadata.md, "Text": the recipe that spells columns of numbers."""

import json
import math
import zlib
from decimal import ROUND_HALF_EVEN, Context, Decimal
from typing import Any

import numpy as np

from .basic import Cursor, Refusal, at_most, require
from .frames import unpack

Form = dict[str, Any]
PATCH = 255
EXACT = Context(prec=2000, rounding=ROUND_HALF_EVEN)  # more digits than any float64 has

GAP: Form = {"text": " ", "left": 0, "right": 0}
NUMBER: Form = {
    "words": ["nan", "nan", "inf", "-inf"],
    "rounding": 0,
    "digits": 0,
    "low": -999,
    "high": 999,
    "lead": 1,
    "least": -1,
    "least_scientific": -1,
    "mark": 46,
    "plus": 0,
    "bare": 0,
    "width": 0,
    "letter": 101,
    "exponent_plus": 1,
    "exponent_digits": 2,
}
RANGES = {  # the other numbers are from 0 to 255
    "rounding": (0, 3),
    "exponent_digits": (1, 4),
    **dict.fromkeys(["digits", "width"], (0, 60)),
    **dict.fromkeys(["low", "high"], (-999, 999)),
    **dict.fromkeys(["least", "least_scientific"], (-1, 59)),
    **dict.fromkeys(["lead", "plus", "bare", "exponent_plus"], (0, 1)),
}


def rounded(value: float, form: Form) -> Decimal:
    """Of a value that is not negative; without zeros at the end."""
    rounding, digits = form["rounding"], form["digits"]
    if rounding == 1:
        number = Context(digits, ROUND_HALF_EVEN).plus(Decimal(float(value)))
    elif isinstance(value, int):
        number = Decimal(value)
    elif rounding == 0:
        number = EXACT.quantize(Decimal(value), Decimal(1).scaleb(-digits))
    else:
        number = Decimal(np.format_float_scientific(np.float32(value) if rounding == 3 else value))
    return EXACT.normalize(number)


def is_plain(value: float, number: Decimal, form: Form) -> bool:
    if not number:
        return bool(form["low"] < form["high"])
    if form["rounding"] < 2:
        return bool(form["low"] <= number.adjusted() < form["high"])
    low, high = (
        0.0 if power < -270 else math.inf if power > 270 else float(f"1e{power}")
        for power in (form["low"], form["high"])
    )
    return low <= value < high


def spell_number(value: float, form: Form) -> str:
    if form["rounding"] == 3 and isinstance(value, float) and np.isinf(np.float32(value)):
        value = math.copysign(math.inf, value)
    is_negative = math.copysign(1, value) < 0
    if not math.isfinite(value):
        return str(form["words"][2 * math.isinf(value) + is_negative])
    number = rounded(abs(value), form)
    if is_plain(abs(value), number, form):
        least, leading, ending = form["least"], number.adjusted() + 1, ""
    else:
        least, leading = form["least_scientific"], form["lead"]
        exponent = number.adjusted() + 1 - leading if number else 0
        number = EXACT.scaleb(number, -exponent)
        sign = "-" if exponent < 0 else "+" * form["exponent_plus"]
        ending = chr(form["letter"]) + sign + str(abs(exponent)).zfill(form["exponent_digits"])
    if least == -1:
        least = form["digits"] - leading * (form["rounding"] == 1)
    whole, _, decimals = f"{number:f}".partition(".")
    if decimals := decimals.ljust(least, "0"):
        whole = ("" if form["bare"] and whole == "0" else whole) + chr(form["mark"])
    sign = "-" if is_negative else "+" * form["plus"]
    return sign + (whole + decimals).rjust(form["width"] - len(sign), "0") + ending


def spell_gap(before: str, after: str, form: Form) -> str:
    return (
        " " * (form["left"] - len(before)) + str(form["text"]) + " " * (form["right"] - len(after))
    )


class Slot:
    """Its forms, and its exceptions in a block of that many rows."""

    def __init__(self, forms: list[Form], defaults: Form, exceptions: Cursor, rows: int) -> None:
        require(isinstance(forms, list) and 1 <= len(forms) <= 24, "a wrong number of forms")
        self.forms = [checked(form, defaults) for form in forms]
        self.choices = exceptions.sized().ljust(rows, b"\0")
        require(len(self.choices) == rows, "a slot has more exceptions than rows")
        require(set(self.choices) <= {*range(len(forms)), PATCH}, "a row's form is missing")
        patched = [row for row, choice in enumerate(self.choices) if choice == PATCH]
        kept = exceptions.take(len(patched))
        lengths = np.frombuffer(exceptions.take(4 * len(patched)), "<u4").tolist()
        endings = [exceptions.take(length).decode("latin-1") for length in lengths]
        self.patches = dict(zip(patched, zip(kept, endings, strict=True), strict=True))

    def form(self, row: int) -> Form:
        return self.forms[0 if row in self.patches else self.choices[row]]

    def patched(self, row: int, text: str) -> str:
        kept, ending = self.patches.get(row, (len(text), ""))
        require(kept <= len(text), "a patch keeps more than there is")
        return text[:kept] + ending


def checked(form: Form, defaults: Form) -> Form:
    require(isinstance(form, dict) and set(form) <= set(defaults), "a form has a wrong item")
    form = defaults | form
    for item, default in defaults.items():
        require(type(form[item]) is type(default), f"a form's {item} has the wrong type")
        low, high = RANGES.get(item, (0, 255))
        require(not isinstance(default, int) or low <= form[item] <= high, f"a wrong {item}")
    require(form.get("rounding") != 1 or form["digits"], "a form has no significant digits")
    require(len(form.get("words", "four")) == 4, "a form has not four words")
    for text in form.get("words") or [form["text"]]:
        is_bytes = isinstance(text, str) and max(text, default="") <= "\xff"
        require(is_bytes and len(text) <= 255, "a form has a wrong string")
    return form


def read_slots(cursor: Cursor, columns: int, rows: int) -> list[Slot]:
    try:
        forms = json.loads(cursor.sized())
    except ValueError:
        raise Refusal("damaged", "the forms are not JSON") from None
    require(isinstance(forms, list) and len(forms) == 2 * columns, "a wrong number of slots")
    frame = cursor.sized()
    exceptions = Cursor(unpack(frame, 2**26) if frame else bytes(2 * columns))
    defaults = [NUMBER] * columns + [GAP] * columns
    return [Slot(*each, exceptions, rows) for each in zip(forms, defaults, strict=True)]


def spell_block(cursor: Cursor, columns: list[list[float]]) -> str:
    width, rows = len(columns), len(columns[0])
    slots = read_slots(cursor, width, rows)
    places = [(row, column) for row in range(rows) for column in range(width)]
    cells = [slots[c].patched(r, spell_number(columns[c][r], slots[c].form(r))) for r, c in places]
    text = []
    for (row, column), cell, after in zip(places, cells, [*cells[1:], ""], strict=True):
        gap = slots[width + column]
        text += [cell, gap.patched(row, spell_gap(cell, after, gap.form(row)))]
    at_most(sum(map(len, text)), 2**24, "bytes of a block's rows")
    return "".join(text)


def spell(recipe: bytes, columns: list[np.ndarray]) -> bytes:
    cursor, text, start = Cursor(recipe), b"", 0
    crc = cursor.crc32()
    while not cursor.at_end:
        rows = cursor.varint()
        at_most(rows * len(columns), 2**22, "cells of a block")
        require(start + rows <= len(columns[0]), "a recipe has more rows than there are")
        text += cursor.sized()
        if rows:
            block = [column[start : start + rows].tolist() for column in columns]
            text += spell_block(cursor, block).encode("latin-1")
        start += rows
    require(start == len(columns[0]), "a recipe leaves rows over")
    require(zlib.crc32(text) == crc, "the text has a wrong CRC")
    return text
