"""Reads fields' streams, runs their steps and puts their values back together."""

import numpy as np

from osq.attributes import chunk
from osq.attributes.chunk import FIRST_COLUMN, Field
from osq.attributes.description import Description
from osq.attributes.fields import Form, from_bits
from osq.attributes.labels import with_labelled
from osq.attributes.plan import Layout
from osq.container import Cursor
from osq.entropy import range_coder

# For each component: two tables of a number a row, and its columns and steps.
_NUMBERS_A_ROW, _NUMBERS_BESIDES = 2, 256


class FieldReader:
    """Reads the streams of a chunk's fields in turn, and then decodes those that are wanted."""

    def __init__(self, layout: Layout, count: int, given: dict[int, np.ndarray]) -> None:
        self._layout, self._count = layout, count
        self._codes = dict(given)
        self._coders: dict[Field, list[range_coder.Coder]] = {}
        self._first = FIRST_COLUMN

    def read(
        self, stream: bytes, dtype: np.dtype, stored: np.dtype, width: int
    ) -> Field | np.ndarray:
        """The next field, or its one row if it is constant. `stored` is the type of whole rows."""
        if not stream:
            return np.zeros(width, stored)
        cursor = Cursor(stream, "a field of the points")
        most = width * (_NUMBERS_A_ROW * self._count + _NUMBERS_BESIDES)
        description = Description(cursor, most)
        if not (rank := description.take(0)):
            return from_bits(description.take_many(width), stored)
        form = Form.read(description, dtype, stored, width)
        field = Field.read(description, rank - 1, form, self._first)
        self._first += 1 + len(field.columns)
        segments = range(self._layout.segments)
        self._coders[field] = [range_coder.decoder(cursor.sized()) for _ in segments]
        return field

    def run(self, threads: int, last: Field | None = None) -> None:
        """Decodes the columns of every field, or of those up to `last`."""
        ranked = sorted(self._coders, key=lambda field: field.rank)
        ranked = ranked[: ranked.index(last) + 1] if last else ranked
        for field in ranked:
            for step in field.steps:
                self._codes |= {n: np.zeros(self._count, np.int64) for n in step.columns}
        coders = [self._coders[field] for field in ranked]
        chunk.code_segments(self._layout, ranked, coders, self._codes, self._count, threads)

    def kept(self, field: Field) -> np.ndarray | slice:
        """The rows that the field's columns hold."""
        return self._codes[field.first] == 0 if field.first in self._codes else slice(None)

    def values(self, field: Field, anchors: list[np.ndarray] | None = None) -> np.ndarray:
        """The values of the kept rows."""
        form, kept = field.form, self.kept(field)
        count = self._count if isinstance(kept, slice) else np.count_nonzero(kept)
        values = np.empty((count, len(field.leading)), form.dtype)
        for component, first in enumerate(field.leading):
            numbers = []
            for number in range(first, first + form.columns_a_value):
                column = field.columns[number - field.first - 1]
                if number in self._codes:
                    numbers.append(column.numbers(self._codes[number][kept]))
                else:
                    numbers.append(np.full(count, column.base))
            if anchors is not None:
                numbers[0] = numbers[0] + anchors[component]
            with np.errstate(all="ignore"):
                values[:, component] = form.join(numbers)
        return values

    def all_rows(self, field: Field, values: np.ndarray) -> np.ndarray:
        """All rows, from the kept ones."""
        if field.first not in self._codes:
            return values
        return with_labelled(values, self._codes[field.first], field.form.patterns)
