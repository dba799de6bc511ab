"""Rows of numbers in text whose types a header declares, as in PLY and PCD."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import InputError
from osq.formats import chunking, columns, limits, precision
from osq.formats.options import Reading
from osq.formats.text import notation, numbers, recipe, splitting
from osq.formats.text.cells import Cells, as_lines
from osq.formats.text.splitting import Rows

BLOCK_ROWS = 100_000  # Text takes many times the memory of its numbers.
_WINDOWS_NAN = re.compile(rb"-?(?:nan\((?:ind|snan)\)|1\.#(?:IND|QNAN|SNAN)0*)")


class TypedRows:
    """`count` rows from `start`, which are read once here, for their types and their end.

    `cells_of` gives the columns of rows that differ in length. Its empty cells are zero.
    """

    def __init__(
        self,
        file: BinaryIO,
        start: int,
        count: int,
        declared: np.dtype,
        cells_of: Callable[[Rows], list[Cells]] | None = None,
    ) -> None:
        self._file, self._start, self._count, self._declared = file, start, count, declared
        self._cells_of = cells_of
        self.end, self._checksum = start, 0
        self.record = holding((records for _, _, records in self._blocks()), declared)

    def chunks(self, source: Source, reading: Reading) -> Iterator[PointCloud]:
        recorder, checksum = recipe.Recorder(), self._checksum

        def clouds() -> Iterator[PointCloud]:
            for rows, cells, records in self._blocks():
                with np.errstate(all="ignore"):
                    cloud = columns.to_cloud(columns.split(records.astype(self.record)), source)
                if reading.with_recipe:
                    recorder.add(
                        rows.cells.data, cells, contents(cloud, self._declared.names or ())
                    )
                yield cloud
            if self._checksum != checksum:
                raise columns.changed()

        return chunking.as_asked(clouds(), self._count, reading, recorder.recipe)

    def _blocks(self) -> Iterator[tuple[Rows, list[Cells], np.ndarray]]:
        """Rows as float64, which holds every narrower type, or as 64-bit integers."""
        names = columns.names_of(self._declared)
        wide = _widened(self._declared, {n for n in names if self._declared[n].base.itemsize < 8})
        width = wide.itemsize // 8
        for rows in declared_rows(self._file, self._start, width, self._count):
            if self._cells_of:
                cells = self._cells_of(rows)
            else:
                check_counts(rows, np.full(len(rows), width))
                cells = [rows.column(index) for index in range(width)]
            records = np.zeros(len(rows), wide)
            slots = records.view(np.uint64).reshape(len(rows), width).T
            types = [wide[n].base for n in names for _ in range(wide[n].itemsize // 8)]
            for slot, dtype, column in zip(slots, types, cells, strict=True):
                held = column.lengths > 0 if self._cells_of else slice(None)
                slot.view(dtype)[held] = parsed(column[held], dtype, rows[held])
            self.end, self._checksum = rows.end, rows.checksum
            yield rows, cells, records


def declared_rows(file: BinaryIO, start: int, width: int, count: int) -> Iterator[Rows]:
    file.seek(start)
    # Commas separate the values if one follows each of the first two. Others mark decimals.
    has_commas = re.match(rb"\s*+(?:[^\s,]++[ \t]*+,[ \t]*+){2}", file.read(limits.MAX_TEXT_BYTES))
    separator, held = "," if has_commas else " ", 0
    for rows in splitting.rows_of(file, start, separator, width, count):
        held += len(rows)
        if held < count and rows.end >= columns.size_of(file):
            raise columns.cut_short(count, held)
        yield rows


def check_counts(rows: Rows, declared: np.ndarray) -> None:
    """Refuses rows with another number of cells. One may end with a comma."""
    if (rows.counts != declared).any():
        wrong = (rows.counts < declared) | (rows.counts > declared + 1)
        wrong |= rows.column(declared).lengths > 0
        if wrong[row := int(np.argmax(wrong))]:
            problem = f"has {rows.counts[row]} values, and the header declares {declared[row]}"
            raise rows.error(row, problem)


def check_end(rest: bytes, count: int) -> None:
    """Refuses rows of numbers after all that a header declares."""
    if re.search(rb"(?:\A|[\r\n])[ \t]*+(?:[-+]?(?:[0-9.]|nan|inf)[^\s,]*+[ \t,]*+){3}", rest):
        raise columns.holds_more(count)


def parsed(cells: Cells, dtype: np.dtype, rows: Rows) -> np.ndarray:
    """One cell of each row as float64, or as 64-bit integers."""
    found = numbers.parse(cells, ".")
    values, is_right = found.values, found.marked(numbers.NUMBER)
    if dtype.kind == "f":
        is_right[~is_right] = [bool(_WINDOWS_NAN.fullmatch(t)) for t in cells[~is_right].texts()]
    else:
        values = found.integers(dtype)
        has_its_sign = ((values < 0) == found.marked(numbers.MINUS)) | (values == 0)
        is_right = found.marked(numbers.WHOLE) & has_its_sign
    if not is_right.all():
        row, kind = int(np.argmin(is_right)), "number" if dtype.kind == "f" else dtype.name
        raise rows.error(row, f"holds {cells.shown(row)}, which is no {kind}")
    return values


def holding(blocks: Iterable[np.ndarray], declared: np.dtype) -> np.dtype:
    """`declared`, with float64 for each float32 field whose text has more digits than that."""
    wide = set()
    for block in blocks:
        for name, values in columns.split(block).items():
            dtype = declared[name].base
            if name not in wide and not precision.fits(values, dtype):
                if dtype.kind != "f":
                    raise InputError(f"field {name!r} has a value that is no {dtype.name}")
                wide.add(name)
    axes = columns.axes_among(columns.names_of(declared))
    if wide.intersection(axes):  # They share a type, and none should gain float32's noise.
        wide.update(axis for axis in axes if declared[axis].kind == "f")
    return _widened(declared, wide)


def contents(cloud: PointCloud, order: Iterable[str]) -> recipe.Contents:
    """The rows' columns, as a recipe takes them."""
    return list(columns.flattened(columns.from_cloud(cloud, order)).values())


def restore(
    file: BinaryIO, made: bytes, chunks: Iterable[PointCloud], order: Sequence[str]
) -> None:
    recipe.restore(file, made, chunks, lambda chunk: contents(chunk, order))


def spelled(values: np.ndarray, mark: str = ".") -> Cells:
    """The shortest text that reads back as each value."""
    if values.dtype == np.float16:
        values = values.astype(str).astype(np.float64)
    return notation.spell(values, notation.shortest(values.dtype, mark))


def write(file: BinaryIO, records: np.ndarray, newline: str) -> None:
    for start in range(0, len(records), BLOCK_ROWS):
        flat = columns.flattened(columns.split(records[start : start + BLOCK_ROWS]))
        file.write(as_lines(list(map(spelled, flat.values())), " ", newline))


def _widened(record: np.dtype, names: set[str]) -> np.dtype:
    return np.dtype(
        [
            (name, np.float64 if name in names else record[name].base, record[name].shape)
            for name in columns.names_of(record)
        ]
    )
