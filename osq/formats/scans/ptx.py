"""A PTX file is scans in text: each is ten lines of header, and a line for each ray."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud
from osq.errors import InputError
from osq.fields import COLOURS, NORMALS
from osq.formats import columns, limits
from osq.formats.scans import project
from osq.formats.scans.records import columns_of
from osq.formats.text import numbers, recipe
from osq.formats.text.cells import Cells
from osq.formats.text.splitting import Rows, rows_of

#: What follows x, y and z, by the number of values in a line.
FIELDS: dict[int, tuple[str, ...]] = {
    3: (),
    4: ("intensity",),
    6: COLOURS,
    7: ("intensity", *COLOURS),
    10: ("intensity", *COLOURS, *NORMALS),
}
_AXES = 0, 1, 2
# The columns, the rows, the scanner's place, its three axes, and a 4 x 4 matrix.
_HEADER_COUNTS = 1, 1, 3, 3, 3, 3, 4, 4, 4, 4
_MOST_RAYS = 1 << 32


@dataclass(frozen=True)
class Grid:
    """A scan whose longest lines have `width` values."""

    pose: np.ndarray
    width: int

    @classmethod
    def of(cls, header: bytes, width: int) -> "Grid":
        rows = next(_lines(io.BytesIO(header), 0, 1, len(_HEADER_COUNTS)))
        return cls(_read_header(rows)[1], width)

    def no_records(self) -> PointCloud:
        types = {name: np.uint8 if name in COLOURS else np.float64 for name in FIELDS[self.width]}
        return PointCloud(np.zeros((0, 3)), {name: np.zeros(0, t) for name, t in types.items()})

    def points(self, records: PointCloud) -> PointCloud:
        """A ray without a return is at 0, 0, 0."""
        own, like = self.contents(records), self.no_records().attributes
        fields = zip(like.items(), own[len(_AXES) :], strict=True)
        attributes = {name: column.astype(empty.dtype) for (name, empty), column in fields}
        x, y, z = own[: len(_AXES)]
        return project.placed((x, y, z), self.pose, attributes, (x != 0) | (y != 0) | (z != 0))

    def contents(self, records: PointCloud) -> list[np.ndarray]:
        return columns_of(records, _AXES, self.width)


@dataclass(frozen=True)
class Stretch:
    """A scan in its file. Its `count` rays take the bytes from `start`, on `line`, to `end`."""

    grid: Grid
    header: bytes
    count: int
    start: int
    line: int
    end: int

    def records(
        self, file: BinaryIO, recorder: recipe.Recorder | None = None
    ) -> Iterator[PointCloud]:
        names, seen = FIELDS[self.grid.width], 0
        for rows in _lines(file, self.start, self.line, self.count) if self.count else ():
            cells = [rows.column(index) for index in range(self.grid.width)]
            kinds = zip(cells, ["x", "y", "z", *names], strict=True)
            own = [(_colour if n in COLOURS else _numbers)(column, rows) for column, n in kinds]
            _check_columns(rows, self.grid.width, np.column_stack(own[:3]))
            if recorder:
                recorder.add(rows.cells.data, cells, own)
            seen += len(rows)
            yield PointCloud(np.column_stack(own[:3]), dict(zip(names, own[3:], strict=True)))
        if seen != self.count:
            raise columns.changed()


def stretches_of(file: BinaryIO) -> list[Stretch]:
    """Reads the whole file, since only its lines tell where a scan ends."""
    found: list[Stretch] = []
    start, line = 0, 1
    while True:
        rows = next(_lines(file, start, line, len(_HEADER_COUNTS)))
        if not len(rows) and rows.end >= columns.size_of(file):
            break
        project.check_scans(len(found) + 1)
        limits.check("the header of a scan", rows.end - start, limits.MAX_TEXT_BYTES)
        (count, pose), header = _read_header(rows), columns.read_span(file, start, rows.end)
        first, first_line, width, held = rows.end, _line_after(rows), 3, 0
        for rows in _lines(file, first, first_line, count) if count else ():
            width, held = max(width, _widest(rows)), held + len(rows)
        if held < count:
            raise columns.cut_short(count, held, f"points in scan {len(found)}")
        start, line = rows.end, _line_after(rows)
        found.append(Stretch(Grid(pose, width), header, count, first, first_line, start))
    if not found:
        raise InputError("the file holds no scan")
    return found


def _lines(file: BinaryIO, start: int, line: int, count: int) -> Iterator[Rows]:
    file.seek(0)
    if not start and file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
        start = len(codecs.BOM_UTF8)
    return rows_of(file, start, " ", max(FIELDS), count, line)


def _line_after(rows: Rows) -> int:
    return rows.first_line + len(rows.cells.data.tobytes().splitlines())


def _read_header(rows: Rows) -> tuple[int, np.ndarray]:
    """The number of rays, and the pose."""
    for row, (count, due) in enumerate(zip(rows.counts.tolist(), _HEADER_COUNTS, strict=False)):
        if count != due:
            raise rows.error(row, f"has {count} values, where the header of a scan has {due}")
    if len(rows) < len(_HEADER_COUNTS):
        raise InputError(f"the header of a scan, from line {rows.first_line}, is cut short")
    table = np.column_stack([_numbers(rows.column(index), rows) for index in range(4)])
    for row, size in enumerate(table[:2, 0]):
        if not 0 <= size <= _MOST_RAYS or size % 1:
            raise rows.error(row, f"holds {size:g}, which is no number of columns or rows")
    if not np.isfinite(matrix := table[-4:]).all():
        raise rows.error(len(rows) - 4, "starts a matrix that is not finite")
    if not matrix[:3, :3].any(axis=1).all():
        raise rows.error(len(rows) - 4, "starts a matrix that would flatten the scan")
    return int(table[0, 0]) * int(table[1, 0]), matrix.T[:3]


def _widest(rows: Rows) -> int:
    """Some programs give a ray without a return no colour, so lines may differ."""
    if len(wrong := np.flatnonzero(~np.isin(rows.counts, list(FIELDS)))):
        problem = f"has {rows.counts[wrong[0]]} values, where a point has 3, 4, 6, 7 or 10"
        raise rows.error(int(wrong[0]), problem)
    return int(rows.counts.max(initial=0))


def _check_columns(rows: Rows, width: int, xyz: np.ndarray) -> None:
    """A shorter line lacks the last fields. Among lines of six, or as one, it would shift them."""
    is_shifted = (rows.counts == 4) if width == 6 else (rows.counts == 6)
    if len(wrong := np.flatnonzero(is_shifted & xyz.any(axis=1))):
        problem = f"has {rows.counts[wrong[0]]} values, where others of its scan have {width}"
        raise rows.error(int(wrong[0]), problem)


def _numbers(cells: Cells, rows: Rows) -> np.ndarray:
    """With either decimal mark. A cell that the line lacks is NaN."""
    found = numbers.parse(cells, ".")
    if len(others := np.flatnonzero(~found.marked(numbers.NUMBER | numbers.BLANK))):
        again = numbers.parse(cells[others], ",")
        if len(wrong := others[~again.marked(numbers.NUMBER)]):
            raise rows.error(row := int(wrong[0]), f"holds {cells.shown(row)}, which is no number")
        found.values[others] = again.values
    return found.values


def _colour(cells: Cells, rows: Rows) -> np.ndarray:
    values = np.where(cells.lengths, _numbers(cells, rows), 0)
    if len(wrong := np.flatnonzero(values != np.clip(np.rint(values), 0, 255))):
        row = int(wrong[0])
        raise rows.error(row, f"holds {cells.shown(row)}, which is no colour from 0 to 255")
    return values.astype(np.uint8)
