"""What a table's first lines say: its dialect, its columns, and where its points start."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from osq.errors import InputError
from osq.fields import COLOURS
from osq.formats import columns, limits, names
from osq.formats.text import dialects, headings
from osq.formats.text.dialects import BLANKS, COMMENT, COUNT_LINE, LABEL, SEPARATORS, Dialect

NAME_THEM = "name the columns with --fields, as in --fields id,x,y,z"
NO_THOUSANDS = "save the numbers without separators between thousands"
_FILLED_LINES, _MOST_LINES = 200, 10_000
# A line, with any line ends that stand in its quoted cells.
_LINE = re.compile(
    r'(?!\Z)(?:(?<![^\r\n\t ,;|])"[^"]{0,4096}+(?:""[^"]{0,4096}+){0,99}+"(?![^\r\n\t ,;|])'
    r'|[^\r\n"]++|")*+(?:\r\n|\r|\n|\Z)'
)
_SPACED_THOUSANDS = re.compile(
    r"[0-9][\u00a0\u202f][0-9]{3}|(?:^|\t)-?[0-9]{1,3}(?: [0-9]{3})++[.,][0-9]++ *+(?:\t|$)"
)
# It starts as a number does, in any spelling: with a typeset minus, or as 1.5D+00 or -1.#IND.
_LIKE_A_NUMBER = re.compile(r"[-+\u2212]?(?:[0-9]+[.,]|nan)")
_GROUPED = re.compile(r"(?<![0-9])[0-9]{1,3}([.,' \u00a0\u202f\u2019])[0-9]{3}(?:\1|[.,][0-9])")


@dataclass(frozen=True)
class Opening:
    dialect: Dialect
    has_bom: bool
    newline: str
    #: The lines before the first point, and which of them names the columns, or -1.
    lines: list[str]
    header: int
    labels: list[str]

    @property
    def axes(self) -> tuple[int, ...]:
        return headings.axes(self.labels)

    @property
    def text(self) -> bytes:
        return codecs.BOM_UTF8 * self.has_bom + "".join(self.lines).encode(errors="surrogateescape")


def has_thousands(text: str) -> bool:
    return bool(_GROUPED.search(text))


def examine(start: bytes, format: str, fields: Sequence[str]) -> Opening:
    """`start` is the whole file, or one byte more than a header may take."""
    lines = _first_lines(start)
    if re.match(rb"\s*ncols\s", start, re.IGNORECASE):
        raise InputError("the file is a raster in Esri's ASCII grid format, not a table of points")
    plain = ["" if COMMENT.match(line) else line for line in lines]
    dialect = dialects.likeliest(plain)
    if not _points(plain, dialect):
        plain = [line if LABEL.match(line) else p for line, p in zip(lines, plain, strict=True)]
        dialect = dialects.likeliest(plain)
    if points := _points(plain, dialect):
        if dialect.separator == BLANKS and any(map(_has_spaced_thousands, plain[min(points) :])):
            raise InputError(f"the numbers have spaces between thousands: {NO_THOUSANDS}")
        first, header, labels = _columns(lines, points, dialect, format, fields)
    else:
        first, (dialect, header, labels) = len(lines), _without_points(lines, format, fields)
    if not headings.axes(labels):
        raise InputError(f"the columns {', '.join(labels)[:80]!r} lack x, y or z: {NAME_THEM}")
    limits.check("a point", 8 * len(labels), limits.MAX_POINT_BYTES)
    ending = re.search(r"\r\n|\r|\n", "".join(lines[first:] or lines))
    newline, has_bom = ending[0] if ending else "\n", start.startswith(codecs.BOM_UTF8)
    return Opening(dialect, has_bom, newline, lines[:first], header, labels)


def labels_in(line: str, dialect: Dialect, width: int) -> list[str]:
    """The names in a header for rows of `width` cells, or nothing. There may be more or fewer."""
    for separator in (dialect.separator, *SEPARATORS):
        labels = Dialect(separator).labels(line)
        if len(labels) == width - 1 and line.startswith("#\t"):  # A column that is called #.
            labels.insert(0, "")
        if separator == dialect.separator == BLANKS and len(labels) > width:
            labels = headings.regrouped(labels, width)
        if headings.axes(labels) and (len(labels) == width or separator == dialect.separator):
            return labels
    return []


def _first_lines(start: bytes) -> list[str]:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start[:2]:
        raise InputError("the file looks like UTF-16 or 'Unicode text': save it as UTF-8")
    lines, filled = [], 0
    for line in _LINE.finditer(start.decode("utf-8-sig", "surrogateescape")):
        lines.append(line[0])
        filled += bool(line[0].strip() and (LABEL.match(line[0]) or not COMMENT.match(line[0])))
        if filled > _FILLED_LINES or len(lines) >= _MOST_LINES:
            break
    else:
        if len(start) > limits.MAX_TEXT_BYTES:
            lines.pop()
            limits.check("the first line", 0 if filled > 1 else len(start), limits.MAX_TEXT_BYTES)
    if any("\0" in line for line in lines):
        raise InputError(
            "the file holds zero bytes, as binary and UTF-16 files do: save it as UTF-8"
        )
    return lines


def _has_spaced_thousands(line: str) -> bool:
    found = _SPACED_THOUSANDS.search(line)
    return bool(found and ("\t" in line or " " not in found[0]))


def _points(lines: list[str], dialect: Dialect) -> dict[int, list[str]]:
    """The lines with three numbers. A header may have numbers among its names."""
    rows = enumerate(map(dialect.cells, lines))
    return {i: row for i, row in rows if len(dialect.numbers(row)) >= 3 and not headings.axes(row)}


def _columns(
    lines: list[str],
    points: dict[int, list[str]],
    dialect: Dialect,
    format: str,
    fields: Sequence[str],
) -> tuple[int, int, list[str]]:
    """The first line that is taken for a point, the header's line, and the columns' labels."""
    widths = Counter(map(len, points.values()))
    width = len(fields) if len(fields) in widths else widths.most_common(1)[0][0]
    sure = next(i for i, row in points.items() if len(row) in (width, len(dialect.numbers(row))))
    body = [row for index, row in points.items() if index >= sure and len(row) == width]
    header, labels = -1, []
    for index in reversed(range(sure)):
        stated = len(dialect.labels(lines[index]))
        is_possible = min(widths) <= stated <= max(widths)
        if labels := labels_in(lines[index], dialect, stated if is_possible else width):
            header = index
            break
    if fields:
        labels = list(names.of_columns(width, fields))
    elif not labels:
        labels = _unnamed(lines[:sure], body, dialect, format)
    elif not any(cell for row in body for cell in row[len(labels) :]):
        labels += [""] * (width - len(labels))
    axes = headings.axes(labels) or (0, 1, 2)
    rows = (i for i in range(header + 1, sure) if _is_row(lines[i], dialect, width, axes, header))
    return next(rows, sure), header, labels


def _is_row(line: str, dialect: Dialect, width: int, axes: tuple[int, ...], header: int) -> bool:
    """Whether a line before the first plain point is a point too, or an error, but no title."""
    cells = dialect.cells(line)
    numbers = dialect.numbers(cells)
    if COUNT_LINE.match(line) or not any(cells):
        return False
    if COMMENT.match(line):
        return len(numbers) >= 3 and bool(LABEL.match(line))
    if header >= 0:  # Units may stand under the names.
        return bool(numbers) or not any(cells[i] for i in axes if i < len(cells))
    return (
        len(numbers) == sum(map(bool, cells))
        or sum(dialect.decimal in number for number in numbers) >= 3
        or (len(cells) == width and all(_LIKE_A_NUMBER.match(c) for c in cells[min(axes) :][:3]))
        or (len(numbers) >= 2 and (len(cells) == width or cells[min(axes) :][:2] == numbers[:2]))
    )


def _without_points(
    lines: list[str], format: str, fields: Sequence[str]
) -> tuple[Dialect, int, list[str]]:
    """An empty cloud is nothing at all, a header alone, or a count of zero."""
    filled = [line for line in lines if line.strip()]
    for dialect in map(Dialect, SEPARATORS if len(filled) == 1 else ()):
        labels = dialect.labels(filled[0])
        if headings.axes(labels) and len(dialect.numbers(labels)) < 3:
            return dialect, lines.index(filled[0]), list(fields) or labels
    if filled and (format, "".join(filled).strip()) != ("pts", "0"):
        advice = f": {NO_THOUSANDS}" * any(map(has_thousands, filled))
        raise InputError(
            f"no row of the file's first lines has three plain numbers, such as 1234.5{advice}"
        )
    return Dialect("," if format == "csv" else BLANKS), -1, list(columns.AXES)


def _unnamed(before: list[str], body: list[list[str]], dialect: Dialect, format: str) -> list[str]:
    """Names for a table whose header, if it has one, was not understood."""
    width = len(body[0])
    for line in before:
        if _may_name_other_axes(line, dialect, width):
            raise InputError(f"the header {line.strip()[:60]!r} is not understood: {NAME_THEM}")
    while width > 3 and not any(row[width - 1] for row in body):
        width -= 1
    is_counted = format == "pts" and any(map(COUNT_LINE.match, before))
    if width > 3 and not is_counted:
        if _are_groups_of_thousands(body):
            raise InputError(
                f"the cells look like groups of digits: {NO_THOUSANDS}, or {NAME_THEM}"
            )
        if dialect.separator == "," and width >= 6 and _are_split_decimals(body):
            raise InputError(
                "commas seem to mark decimals as well as cells: "
                f"save the table with another separator, or {NAME_THEM}"
            )
        if _starts_with_point_numbers(body, dialect):
            raise InputError(f"the first column looks like point numbers or codes: {NAME_THEM}")
    others = {6: COLOURS, 7: ("intensity", *COLOURS)}
    usual = [*columns.AXES, *others[width]] if format == "pts" and width in others else []
    return [*names.of_columns(width, usual), *[""] * (len(body[0]) - width)]


def _may_name_other_axes(line: str, dialect: Dialect, width: int) -> bool:
    """Whether a line may be a header that does not start with x, y and z, rather than a title."""
    labels = dialect.labels(line)
    if dialect.separator == BLANKS:
        labels = [label for label in labels if not label.startswith(("(", "["))]  # Units.
    if (axes := headings.axes(labels)) == (0, 1, 2):
        return False
    is_delimited = dialect.separator != BLANKS and all(labels) and not COMMENT.match(line)
    if len(labels) == width and is_delimited and len(dialect.numbers(labels)) < 2:
        return True
    # Over three columns, a longer line such as `Columns: X Y Z` is a title.
    is_moved = headings.plane(labels[:width]) not in ((), (0, 1)) and (
        width > 3 or len(labels) == width
    )
    return is_moved or bool(axes and headings.axes(labels[:width]))


def _are_groups_of_thousands(body: list[list[str]]) -> bool:
    """Whether each row starts like 512,345.6,5,412,345.1,312.4, which has five cells too many."""
    three = re.compile(r"(?:-?[1-9][0-9]{0,2}(?: [0-9]{3})*[.,][0-9]+ |-?0[.,][0-9]+ ){3}")
    matches = [three.match(" ".join(row) + " ") for row in body]
    return all(match and match[0].count(" ") > 4 for match in matches)


def _are_split_decimals(body: list[list[str]]) -> bool:
    """Whether rows start like 512,078,5412,123,31,450, where only decimals have a leading zero."""
    three = re.compile(r"(?:-?(?:0|[1-9][0-9]*),[0-9]+,){3}")
    return all(three.match(",".join(row) + ",") for row in body) and any(
        re.match("0[0-9]", cell) for row in body for cell in row[:6]
    )


def _starts_with_point_numbers(body: list[list[str]], dialect: Dialect) -> bool:
    """Whether whole numbers stand before three other columns, as in a surveyor's list."""
    numbers = [int(row[0]) for row in body if re.fullmatch("[0-9]{1,18}", row[0])]
    if len(numbers) < len(body):
        return False
    if all(dialect.decimal in cell for row in body for cell in row[1:4]):
        return True  # A program that always writes decimals would have given x some too.
    if 2 * len(set(numbers)) <= len(numbers):
        return False
    if all(any(dialect.decimal in row[i] for row in body) for i in (1, 2)):
        return True
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    are_large = all(len(row[1]) > 5 and len(row[2]) > 5 for row in body)
    return are_large and len(body) > 2 and max(numbers) < 10**5 and steps.count(1) > len(steps) / 2
