"""NumPy's `.npy`: rows that start with x, y and z, or records that have those fields."""

import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud, Source
from osq.container import sized
from osq.errors import InputError, OptionError
from osq.formats import chunking, columns, names, precision
from osq.formats.columns import Columns
from osq.formats.npy.header import Array
from osq.formats.npy.storage import Filling, read_records, restore
from osq.formats.options import Reading, Writing
from osq.formats.protocol import Format


class Npy(Format):
    takes_fields = True

    def read(self, file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
        array = Array.read(file)
        start, count, record = file.tell(), math.prod(array.layout), array.record(reading.fields)
        labels = columns.names_of(record)
        if array.dtype.names and reading.fields not in ((), tuple(labels)):
            raise OptionError(
                f"--fields does not apply: this array names its own fields, {','.join(labels)}"
            )
        if any(not all(record[label].shape) for label in labels) or "b" in {
            record[axis].kind for axis in columns.axes_among(labels)
        }:
            raise InputError("the array has an empty field, or booleans for coordinates")
        if columns.end_of_records(file, start, count, record.itemsize) < columns.size_of(file):
            raise InputError(
                "more data follows the array, such as a second one: save one array per file"
            )
        plain_names = (
            b"" if array.dtype.names else "\n".join(reading.fields).encode(errors="replace")
        )
        source = Source(reading.format, array.to_bytes() + plain_names)
        opening, filling = columns.read_span(file, 0, start), Filling(array.gaps())

        def clouds() -> Iterator[PointCloud]:
            for records in read_records(file, start, array, record, reading):
                if reading.with_recipe:
                    filling.add(records)
                fields = {name: _as_numbers(v) for name, v in columns.split(records).items()}
                yield columns.to_cloud(fields, source)

        def recipe() -> bytes:
            rest = filling.packed()
            return sized(opening) + rest if rest or opening != array.to_bytes() else b""

        return chunking.as_asked(clouds(), count, reading, recipe)

    def write(
        self, file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
    ) -> None:
        metadata = template.source.metadata
        array, record = _original(metadata) if metadata else (None, np.dtype([]))
        order = columns.names_of(record) or columns.AXES
        if array and (recipe := writing.recipe_of(template.source)):
            blocks = (columns.pack(columns.from_cloud(c, order), record, writing) for c in chunks)
            restore(file, recipe, array, blocks)
            return

        def fields_of(chunk: PointCloud) -> Columns:
            given = columns.from_cloud(chunk, order)
            labels = (name or "field" for name in given)
            return dict(zip(columns.unique(labels), given.values(), strict=True))

        fields = fields_of(template)
        layout = (
            array.layout if array and math.prod(array.layout) == writing.count else [writing.count]
        )
        if array and columns.keeps_record(fields, record, writing.exact):
            dtype = array.dtype
        else:
            # Rows have no names, so a new array has them only where the columns go without saying.
            usual = tuple(fields) in (columns.AXES, names.of_columns(4, ()))
            dtype, record = _new_types(fields, as_rows=not array.dtype.names if array else usual)
        shape = (*layout,) if dtype.names else (*layout, len(fields))
        file.write(Array(shape, False, dtype).to_bytes())
        for chunk in chunks:
            columns.write_records(file, columns.pack(fields_of(chunk), record, writing))

    def count_points(self, file: BinaryIO, reading: Reading) -> int:
        return math.prod(Array.read(file).layout)

    def without_order(self, metadata: bytes) -> bytes:
        file = io.BytesIO(metadata)
        array = Array.read(file)
        shape = (math.prod(array.layout), *array.shape[len(array.layout) :])
        return replace(array, shape=shape).to_bytes() + file.read()

    def depends_on_order(self, metadata: bytes) -> None:
        return None


FORMAT = Npy()


def _as_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype != bool:
        return values
    if values.view(np.uint8).max(initial=0) > 1:
        raise InputError("a field of booleans holds bytes other than 0 and 1")
    return values.view(np.uint8)


def _original(metadata: bytes) -> tuple[Array, np.dtype]:
    file = io.BytesIO(metadata)
    array = Array.read(file)
    return array, array.record(file.read().decode(errors="replace").splitlines())


def _new_types(fields: Columns, *, as_rows: bool) -> tuple[np.dtype, np.dtype]:
    """The array's type and a point's record. Rows need a type that holds every column."""
    record = np.dtype([(n, precision.storable(v.dtype), v.shape[1:]) for n, v in fields.items()])
    types = [record[name] for name in fields]
    if as_rows and not any(dtype.shape for dtype in types):
        common = np.result_type(*types)
        if all(dtype == common or dtype.itemsize < 8 for dtype in types):
            return common, np.dtype([(name, common) for name in fields])
    return record, record
