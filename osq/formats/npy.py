"""NumPy's `.npy`: rows that start with x, y and z, or records that have those fields."""

import io
import math
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from osq.cloud import PointCloud, Source
from osq.errors import InputError
from osq.formats import columns, names, precision
from osq.formats.columns import Columns
from osq.formats.options import Reading, Writing


@dataclass(frozen=True)
class _Array:
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype

    @classmethod
    def read(cls, file: BinaryIO) -> "_Array":
        try:
            version = npy_format.read_magic(file)
            if version not in ((1, 0), (2, 0)):
                raise ValueError(f"version {version[0]} is not supported")
            first = version == (1, 0)
            parse = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
            # Not the file itself: NumPy would allocate whatever length the header claims.
            start, head = file.tell(), io.BytesIO(file.read(columns.MAX_HEADER_BYTES))
            array = cls(*parse(head))
            file.seek(start + head.tell())
        except (ValueError, TypeError, IndexError, SyntaxError, tokenize.TokenError) as error:
            cause = " ".join(str(error).split())[:100]
            raise InputError(f"not a readable .npy file: {cause}") from error
        types = [array.dtype[name].base for name in columns.names_of(array.dtype)] or [array.dtype]
        if any(dtype.kind not in "biuf" or dtype.itemsize > 8 for dtype in types):
            raise InputError(f"the array holds {str(array.dtype)[:80]}, not plain numbers")
        rows = len(array.shape) >= 2 and array.shape[-1] >= 3 and not array.dtype.shape
        if min(array.shape, default=-1) < 0 or not (array.dtype.names or rows):
            raise InputError(f"an array of shape {array.shape} is not rows of x, y and z")
        if array.by_columns and len(array.layout) > 1:
            raise InputError("an organised array in Fortran order is not supported: save it in C's")
        return array

    @property
    def layout(self) -> tuple[int, ...]:
        """The shape without the axis that runs over a point's values."""
        return self.shape if self.dtype.names else self.shape[:-1]

    def record(self, fields: Sequence[str]) -> np.dtype:
        if self.dtype.names:
            columns.check_record_size(self.dtype.itemsize)
            return self.dtype
        columns.check_record_size(self.dtype.itemsize * self.shape[-1])
        labels = names.of_columns(self.shape[-1], fields)
        return columns.record_type((label, self.dtype, None) for label in labels)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        description = npy_format.dtype_to_descr(self.dtype)
        header = {"descr": description, "fortran_order": False, "shape": self.shape}
        npy_format.write_array_header_1_0(file, header)
        return file.getvalue()


def read(file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
    array = _Array.read(file)
    start, count, record = file.tell(), math.prod(array.layout), array.record(reading.fields)
    labels = columns.names_of(record)
    if any(not all(record[label].shape) for label in labels) or "b" in {
        record[axis].kind for axis in columns.axes_among(labels)
    }:
        raise InputError("the array has an empty field, or booleans for coordinates")
    columns.end_of_records(file, start, count, record.itemsize)
    plain_names = b"" if array.dtype.names else "\n".join(reading.fields).encode(errors="replace")
    source = Source(reading.format, array.to_bytes() + plain_names)
    chunks: Iterable[Columns]
    if array.by_columns and count and not array.dtype.names:
        whole = np.memmap(file, array.dtype, "r", start, (len(labels), count))
        parts = np.split(whole, range(reading.chunk_points, count, reading.chunk_points), axis=1)
        chunks = (dict(zip(labels, np.asarray(part), strict=True)) for part in parts)
    else:
        chunks = map(columns.split, columns.read_records(file, start, count, record, reading))
    for chunk in chunks:
        numbers = {n: v.astype(np.uint8) if v.dtype == bool else v for n, v in chunk.items()}
        yield columns.to_cloud(numbers, source)


def write(
    file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
) -> None:
    array, record = (
        _original(template.source.metadata) if template.source.metadata else (None, None)
    )
    order = columns.names_of(record) if record is not None else columns.AXES

    def fields_of(chunk: PointCloud) -> Columns:
        given = columns.from_cloud(chunk, order)
        return {name.encode("latin-1", "replace").decode("latin-1"): v for name, v in given.items()}

    fields = fields_of(template)
    same_count = array is not None and math.prod(array.layout) == writing.count
    layout = array.layout if array and same_count else (writing.count,)
    if record is None or not _keeps_record(fields, record, writing.exact):
        own = [(name, precision.storable(v.dtype), v.shape[1:]) for name, v in fields.items()]
        # Rows have no names, so a fresh array has them only where the columns go without saying.
        rows = not array.dtype.names if array else tuple(fields) == names.of_columns(len(own), ())
        rows = rows and (array or len(own) <= 4) and not any(shape for _, _, shape in own)
        common = np.result_type(*(dtype for _, dtype, _ in own))
        if rows and (common.kind != "f" or all(d.kind == "f" or d.itemsize < 8 for _, d, _ in own)):
            array, record = _Array((), False, common), np.dtype([(n, common) for n in fields])
        else:
            array, record = _Array((), False, np.dtype(own)), np.dtype(own)
    assert array is not None
    shape = layout if array.dtype.names else (*layout, len(fields))
    file.write(replace(array, shape=shape).to_bytes())
    for chunk in chunks:
        columns.write_records(file, columns.pack(fields_of(chunk), record, writing))


def without_order(metadata: bytes) -> bytes:
    file = io.BytesIO(metadata)
    array = _Array.read(file)
    shape = (math.prod(array.layout), *array.shape[len(array.layout) :])
    return replace(array, shape=shape).to_bytes() + file.read()


def _original(metadata: bytes) -> tuple[_Array, np.dtype]:
    file = io.BytesIO(metadata)
    array = _Array.read(file)
    return array, array.record(file.read().decode(errors="replace").splitlines())


def _keeps_record(fields: Columns, record: np.dtype, exact: bool) -> bool:
    return tuple(fields) == columns.names_of(record) and all(
        values.shape[1:] == record[name].shape
        and columns.keeps_type(name, values.dtype, record[name].base, exact, is_text=False)
        for name, values in fields.items()
    )
