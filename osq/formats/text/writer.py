"""Writes a table in text: as its source spelled it, or in the plainest way for the extension."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud
from osq.fields import COLOURS
from osq.formats import colours, columns, names, precision
from osq.formats.chunking import Replay
from osq.formats.columns import AXES, Columns
from osq.formats.options import Writing
from osq.formats.text import notation, numbers, reader, recipe, typed_rows, words
from osq.formats.text.cells import Cells, as_lines
from osq.formats.text.dialects import BLANKS
from osq.formats.text.style import DEGREES, EMPTY, SHORTEST, WORDS, TableStyle

_PTS_FIELDS = ("intensity", *COLOURS)
_FORMULA_STARTS = "=+-@"  # A spreadsheet would run such a cell.
# Where a formula starts: many countries' spreadsheets also start a cell after a semicolon.
# A signed number, such as the station +100, is none.
_FORMULA = re.compile(rb"(?<![^;])(?=[-+=@])(?![-+][0-9.]++(?:[eE][-+]?[0-9]++)?(?![^;]))")
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0x100)]
_DOUBLE = np.dtype(np.float64)


def write_table(
    file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
) -> None:
    metadata = template.source.metadata
    original = TableStyle.from_bytes(metadata) if metadata else None
    if original and (made := writing.recipe_of(template.source)):
        recipe.restore(file, made, chunks, lambda chunk: reader.contents(chunk, original))
        return
    own = original if template.source.format == writing.format else None
    texts = {name for name, style, _ in original.columns if style == WORDS} if original else set()

    def fields_of(chunk: PointCloud) -> Columns:
        given = columns.from_cloud(chunk)
        if not precision.fits(chunk.positions, _DOUBLE):
            writing.lose("coordinates with more digits than a double")
            given |= {axis: given[axis].astype(_DOUBLE) for axis in AXES}
        if columns.is_scaled(chunk):
            for axis, offset in zip(AXES, chunk.offset, strict=True):
                given[axis] = precision.without_noise(given[axis], offset)
        if not own:
            given = names.renamed(names.unpack_colour(given), _PTS_FIELDS)
        return columns.flattened(given, keep={n for n in texts if words.is_words(given.get(n))})

    sample = fields_of(template)
    if own:
        _write_rows(file, chunks, fields_of, _adapted(own, sample, writing), None)
        return
    with Replay(chunks) as replay:
        shown = colours.for_viewers(
            sample if writing.format == "pts" != template.source.format else {},
            lambda: map(fields_of, replay()),
            writing.allow_loss,
        )
        layout = _new_layout(shown(sample), original, writing, template.source.format)
        _write_rows(file, replay.last(), lambda part: shown(fields_of(part)), layout, writing)


def _write_rows(
    file: BinaryIO,
    chunks: Iterable[PointCloud],
    fields_of: Callable[[PointCloud], Columns],
    layout: TableStyle,
    converting: Writing | None,
) -> None:
    file.write(codecs.BOM_UTF8 if layout.has_bom else b"")
    asides, written = deque(sorted(layout.asides, key=lambda aside: aside[0])), 0
    for chunk in chunks:
        start = 0
        while start < len(chunk):
            _write_asides(file, asides, written)
            size = min(typed_rows.BLOCK_ROWS, asides[0][0] - written if asides else len(chunk))
            part = chunk.take(slice(start, start + size))
            cells = _cells(fields_of(part), layout, converting)
            file.write(as_lines(cells, layout.separator, layout.newline))
            start, written = start + len(part), written + len(part)
    _write_asides(file, asides, written)


def _write_asides(file: BinaryIO, asides: deque[tuple[int, str]], written: int) -> None:
    while asides and asides[0][0] <= written:
        file.write(asides.popleft()[1].encode(errors="surrogateescape"))


def _header_line(labels: Iterable[str], layout: TableStyle) -> str:
    unsafe = r'[\x00-\x1f",;|\x7f-\x9f]' + (r"|\s" if layout.separator == BLANKS else "")
    safe = [re.sub(unsafe, "_", label.encode(errors="replace").decode()) for label in labels]
    safe = ["_" + label if label[:1] in _FORMULA_STARTS else label for label in safe]
    return layout.separator.join(safe) + layout.newline


def _adapted(layout: TableStyle, fields: Columns, writing: Writing) -> TableStyle:
    """The source's layout, for the fields and the points that there are now."""
    if writing.count != layout.count:
        layout = layout.in_one_block(writing.count, is_counted=writing.format == "pts")
    kept = [column for column in layout.columns if column[0] in fields or column[1] == EMPTY]
    known = {name for name, _, _ in kept}
    kept += [(name, SHORTEST, False) for name in fields if name not in known]
    if kept == layout.columns:
        return layout
    # Without the old header, or with columns gone, only names still tell what is what.
    kept = [column for column in kept if column[0] in fields]
    asides, line = list(layout.asides), _header_line((name for name, _, _ in kept), layout)
    if 0 <= layout.header < len(asides):
        asides[layout.header] = 0, line
    elif writing.format != "pts" and list(fields) != list(AXES):
        asides.append((0, line if writing.format == "csv" else "# " + line))
    return replace(layout, columns=kept, asides=asides)


def _new_layout(
    fields: Columns, original: TableStyle | None, writing: Writing, source_format: str
) -> TableStyle:
    labels, others = list(fields), []
    if writing.format == "pts":
        channels = COLOURS if fields.keys() >= set(COLOURS) else ()
        labels = [*AXES, *fields.keys() & {"intensity"}, *channels]
        others = [name for name in fields if name not in labels]
        if source_format == "pts":  # The source had more than the usual columns too.
            labels += others
        elif others:
            writing.lose("the fields " + ", ".join(map(repr, others)))
    styles = {name: style for name, style, _ in original.columns} if original else {}
    kept = [(name, max(styles.get(name, SHORTEST), SHORTEST), False) for name in labels]
    separator, texts = (
        "," if writing.format == "csv" else BLANKS,
        original.long_texts if original else [],
    )
    layout = TableStyle(separator, ".", "\n", False, writing.count, kept, [], -1, texts)
    is_geographic = original is not None and original.is_geographic
    plane = (DEGREES if is_geographic else AXES)[:2]  # A field may be called height too.
    header = _header_line([*plane, *labels[len(plane) :]], layout)
    opening = {
        "pts": "//" + header if others and source_format == "pts" else "",
        "xyz": "# " + header if len(labels) > len(AXES) or is_geographic else "",
        "asc": "//" + header,
    }.get(writing.format, header)
    return replace(layout, asides=[(0, opening + f"{writing.count}\n" * (writing.format == "pts"))])


def _cells(fields: Columns, layout: TableStyle, converting: Writing | None) -> list[Cells]:
    found: list[Cells] = []
    for name, style, blank_nans in layout.columns:
        values = fields.get(name)
        if values is None:
            cells = Cells.repeated(b"", len(fields["x"]))
        elif values.ndim == 1:
            cells = _number_cells(values, style, layout.mark)
            if blank_nans:
                cells = cells.emptied(values != values)
        else:
            cells = words.to_cells(values, layout.long_texts)
            if converting and converting.format == "csv":
                cells = _without_formulas(cells, name, converting)
        if values is None or values.ndim == 2 or blank_nans or layout.mark == layout.separator:
            cells = _quoted(cells, layout.separator, leading=not found)
        found.append(cells)
    return found


def _number_cells(values: np.ndarray, style: int, mark: str) -> Cells:
    """With `style` decimals where that keeps every value, else in the shortest way."""
    if style >= 0 and values.dtype == _DOUBLE:
        fixed = notation.spell(values, notation.Notation(digits=style, mark=ord(mark)))
        if np.array_equal(numbers.parse(fixed, mark).values, values, equal_nan=True):
            return fixed
    return typed_rows.spelled(values, mark)


def _without_formulas(cells: Cells, name: str, writing: Writing) -> Cells:
    rows = np.flatnonzero(cells.containing(_FORMULA_STARTS.encode()))
    texts = cells[rows].texts()
    safe = [_FORMULA.sub(b"'", text) for text in texts]
    if safe != texts:
        writing.lose(f"text in {name!r} that a spreadsheet would run as a formula")
    return cells.replaced(rows, Cells.of(safe))


def _quoted(cells: Cells, separator: str, *, leading: bool) -> Cells:
    """Quotes the cells that would otherwise split, vanish or make their row a comment."""
    needed = cells.containing(f'{separator}"\t\r\n{"#" * leading}'.encode())
    if separator == BLANKS:  # Unicode has more kinds of space.
        needed |= (cells.lengths == 0) | cells.containing(_UNPRINTABLE)
    if leading:
        slashed = np.flatnonzero(cells.containing(b"/"))
        needed[slashed[[b"//" in text for text in cells[slashed].texts()]]] = True
    texts = [b'"' + text.replace(b'"', b'""') + b'"' for text in cells[needed].texts()]
    return cells.replaced(needed, Cells.of(texts))
