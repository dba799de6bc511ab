"""Reads fields' streams, runs their steps and puts their values back together."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

import numpy as np

from osq.cloud import PointCloud
from osq.container import Cursor
from osq.entropy import range_coder
from osq.errors import DamagedFileError, LimitError
from osq.fields import Schema
from osq.geometry import octree
from osq.points import Keep, Placing
from osq.points.adaptive import chunk
from osq.points.adaptive.chunk import FIRST_COLUMN, MAX_POINTS, FieldColumns
from osq.points.adaptive.description import read_description
from osq.points.adaptive.labels import with_labelled
from osq.points.adaptive.order import decode_order
from osq.points.adaptive.steps import Layout
from osq.points.forms import BYTES, Form, from_bits
from osq.points.values import coded_type, no_positions, positions_of, table_type, table_width
from osq.runtime.threads import in_order

# For each component: two tables of a number per row, and its columns and steps.
_NUMBERS_PER_ROW, _NUMBERS_BESIDES = 2, 256
_LAYOUT_NUMBERS = 9


class FieldReader:
    """Reads the streams of a chunk's fields in turn, and then decodes those that are wanted."""

    def __init__(self, layout: Layout, count: int, given: dict[int, np.ndarray]) -> None:
        self._layout, self._count = layout, count
        self._codes = dict(given)
        self._coders: dict[FieldColumns, list[range_coder.Coder]] = {}
        self._first = FIRST_COLUMN

    def read(
        self, stream: bytes, dtype: np.dtype, stored: np.dtype, width: int
    ) -> FieldColumns | np.ndarray:
        """The next field, or its one row if it is constant. `stored` is the type of whole rows."""
        if not stream:
            return np.zeros(width, stored)
        cursor = Cursor(stream, "a field of the points")
        most = width * (_NUMBERS_PER_ROW * self._count + _NUMBERS_BESIDES)
        description = read_description(cursor, most)
        if not (rank := description.take(0)):
            return from_bits(description.take_many(width), stored)
        form = Form.read(description, dtype, stored, width)
        field = FieldColumns.read(description, rank - 1, form, self._first)
        self._first += 1 + len(field.columns)
        segments = range(self._layout.segments)
        self._coders[field] = [range_coder.decoder(cursor.sized()) for _ in segments]
        return field

    def run(self, threads: int, last_rank: int) -> None:
        """Decodes the columns of the fields up to that rank."""
        ranked = sorted(self._coders, key=lambda field: field.rank)
        ranked = [field for field in ranked if field.rank <= last_rank]
        for field in ranked:
            for step in field.steps:
                self._codes |= {n: np.zeros(self._count, np.int64) for n in step.columns}
        coders = [self._coders[field] for field in ranked]
        chunk.code_segments(self._layout, ranked, coders, self._codes, self._count, threads)

    def kept(self, field: FieldColumns) -> np.ndarray | slice:
        """The rows that the field's columns hold."""
        return self._codes[field.first] == 0 if field.first in self._codes else slice(None)

    def values(self, field: FieldColumns, anchors: list[np.ndarray] | None = None) -> np.ndarray:
        """The values of the kept rows."""
        form, kept = field.form, self.kept(field)
        count = self._count if isinstance(kept, slice) else np.count_nonzero(kept)
        values = np.empty((count, len(field.leading)), form.dtype)
        for component, first in enumerate(field.leading):
            numbers = []
            for number in range(first, first + form.columns_per_value):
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

    def all_rows(self, field: FieldColumns, values: np.ndarray) -> np.ndarray:
        """All rows, from the kept ones."""
        if field.first not in self._codes:
            return values
        return with_labelled(values, self._codes[field.first], field.form.patterns)


def decode_points(
    streams: list[bytes], schema: Schema, count: int, placing: Placing, *,
    threads: int, keep: Keep = None,
) -> PointCloud:  # fmt: skip
    """The inverse of the encoder. It needs every stream, whatever it is to `keep`."""
    grid, leaves, sensor, _ = placing
    if count > MAX_POINTS or (leaves is not None and len(leaves) > count):
        raise LimitError(f"a chunk holds at most {MAX_POINTS:,} points, and a point for each cell")
    cursor = Cursor(streams[0], "the points' order")
    layout, given = Layout.read(read_description(cursor, _LAYOUT_NUMBERS)), {}
    if leaves is not None and sensor is not None:
        cells = octree.cells_of(leaves)
        given = chunk.given_columns(grid, cells, decode_order(cursor, cells, sensor, count))

    reader = FieldReader(layout, count, given)
    like = no_positions(grid)
    located = reader.read(streams[1], coded_type(grid), like.positions.dtype, 3)
    if not isinstance(located, FieldColumns) or located.form.method == BYTES:
        raise DamagedFileError("the points' positions are described wrongly")
    fields = {}
    for (name, (dtype, shape)), stream in zip(schema.items(), streams[2:], strict=True):
        own, width = table_type(dtype), table_width(dtype, shape)
        fields[name] = reader.read(stream if width else b"", own, own, width)
    names = [name for name in schema if keep is None or name in keep]
    wanted = [one for one in (located, *map(fields.get, names)) if isinstance(one, FieldColumns)]
    reader.run(threads, max(field.rank for field in wanted))

    def restore_positions() -> np.ndarray:
        with np.errstate(all="ignore"):
            kept = reader.kept(located)
            values = reader.values(
                located, chunk.anchors(located.form, grid, given, kept) if given else None
            )
        return reader.all_rows(located, positions_of(values, grid))

    def restore(name: str) -> np.ndarray:
        field, (dtype, shape) = fields[name], schema[name]
        if isinstance(field, FieldColumns):
            table = reader.all_rows(field, reader.values(field))
        else:
            table = np.full((count, len(field)), field)
        return table.view(dtype).reshape(count, *shape)

    work: list[Callable[[], Any]] = [restore_positions, *(partial(restore, name) for name in names)]
    positions, *arrays = in_order(call, work, threads)
    return PointCloud(positions, dict(zip(names, arrays, strict=True)), like.scale, like.offset)
