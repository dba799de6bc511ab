"""Tables in text: `.xyz`, `.csv`, `.txt` and `.pts`. Read twice: for the types, then the values."""

import codecs
import re
from collections.abc import Iterator
from itertools import compress, islice
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud, Source, concatenate
from osq.errors import InputError
from osq.formats import columns, text_dialect, text_rows
from osq.formats.options import Reading
from osq.formats.text_cells import EMPTY, Survey
from osq.formats.text_dialect import BLANKS, Head
from osq.formats.text_layout import COUNT_LINE, Layout
from osq.formats.text_writer import write

__all__ = ["left_behind", "read", "without_order", "write"]

_HEAD_LINES = 200
_BLOCK_CELLS = 500_000
_EMPTY_ROW = r'[\s,;|"]*+\Z'
_Block = tuple[list[list[str]], list[tuple[int, str]]]  # Columns of cells, and the other lines.


def read(file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
    has_bom = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    with text_rows.as_text(file, 0, "utf-8-sig", "surrogateescape") as text:
        lines = list(islice(text, _HEAD_LINES))
    head = text_dialect.examine(lines, reading.format, reading.fields)
    columns.check_record_size(8 * len(head.names))
    surveys = [Survey(n, i in head.axes, head.dialect.decimal) for i, n in enumerate(head.names)]
    asides, count = [(0, line) for line in lines[: head.lines]], 0
    for cells, others in _blocks(file, head, reading.format):
        asides += [(count + row, line) for row, line in others]
        count += len(cells[0])
        for survey, column in zip(surveys, cells, strict=True):
            survey.add(column)
    if count and (blank := [s.name for s in surveys if s.is_axis and not s.longest]):
        raise InputError(f"the column of {blank[0]} is empty: name the columns with --fields")
    if reading.format == "pts":
        stated = sum(int(found[1]) for _, line in asides if (found := COUNT_LINE.match(line)))
        if stated > count:
            raise columns.cut_short(stated, count)
    ending = re.search(r"\r\n|\r|\n", "".join(lines[head.lines :] or lines))
    layout = Layout(
        head.dialect.separator,
        head.dialect.decimal,
        ending[0] if ending else "\n",
        has_bom,
        count,
        [(s.name, s.style, s.has_blanks) for s in surveys],
        asides,
        head.header,
    )
    source = Source(reading.format, layout.to_bytes())

    def cloud_of(cells: list[list[str]]) -> PointCloud:
        pairs = zip(surveys, cells, strict=True)
        return columns.to_cloud({s.name: s.values(c) for s, c in pairs if s.style != EMPTY}, source)

    clouds = (cloud_of(cells) for cells, _ in _blocks(file, head, reading.format))
    rest = cloud_of([[] for _ in surveys])
    for size in reading.sizes(count):
        parts, held = [rest], len(rest)
        while held < size:
            parts.append(next(clouds))
            held += len(parts[-1])
        joined = concatenate(parts)
        rest = joined.take(slice(size, None))
        yield joined.take(slice(size))


def without_order(metadata: bytes) -> bytes:
    layout = Layout.from_bytes(metadata)
    return layout.in_one_block(layout.count).to_bytes()


def left_behind(metadata: bytes) -> list[str]:
    layout = Layout.from_bytes(metadata)
    titles = [line for index, (_, line) in enumerate(layout.asides) if index != layout.header]
    if any(line.strip() and not COUNT_LINE.match(line) for line in titles):
        return ["only the source's own format keeps its title and comment lines"]
    return []


def _blocks(file: BinaryIO, head: Head, format: str) -> Iterator[_Block]:
    """The lines from the first point on. Empty rows are left out."""
    patterns = [_EMPTY_ROW, text_dialect.COMMENT, *[COUNT_LINE.pattern] * (format == "pts")]
    aside = re.compile("|".join(patterns))
    with text_rows.as_text(file, 0, "utf-8-sig", "surrogateescape") as text:
        number = len(list(islice(text, head.lines))) + 1
        while lines := list(islice(text, _BLOCK_CELLS // len(head.names))):
            is_point = ~np.fromiter(map(bool, map(aside.match, lines)), bool, len(lines))
            others = [
                (int(index) - before, lines[index])
                for before, index in enumerate(np.flatnonzero(~is_point))
                if not re.match(_EMPTY_ROW, lines[index])
            ]
            rows = list(compress(lines, is_point.tolist()))
            yield _cells(rows, head, np.flatnonzero(is_point) + number), others
            number += len(lines)


def _cells(rows: list[str], head: Head, numbers: np.ndarray) -> list[list[str]]:
    width, separator = len(head.names), head.dialect.separator
    if not rows:
        return [[] for _ in range(width)]
    if "\0" in "".join(rows):
        raise InputError(f"the file holds zero bytes after line {numbers[0] - 1}: it is damaged")
    delimiter = None if separator == BLANKS else separator
    try:
        table = np.loadtxt(rows, object, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
    except ValueError:
        table = np.empty((0, 0))
    if table.shape == (len(rows), width):
        return [list(map(str.strip, column)) for column in table.T.tolist()]
    for number, row in zip(numbers, rows, strict=True):
        if (size := len(head.dialect.cells(row))) != width:
            raise InputError(f"line {number} has {size} values, and the other rows {width}")
    raise InputError(f"a quotation mark is unmatched or out of place after line {numbers[0] - 1}")
