"""How a table separates its cells, and marks its decimals."""

import csv
import re
from dataclasses import dataclass

from osq.formats.text import headings

BLANKS = " "  # The separator that stands for any run of spaces and tabs.
SEPARATORS = (BLANKS, "\t", ";", ",", "|")
# Neither a spreadsheet's #N/A or #REF! nor a label such as #12 starts a comment.
COMMENT = re.compile(r"[ \t]*(?:#(?![0-9]|N/A|[A-Z/0]+[!?])|//)")
#: What may be a point's label rather than a comment, such as #A7.
LABEL = re.compile(r"[ \t]*#[^\s#]")
#: The number of points, as before each scan of a .pts file.
COUNT_LINE = re.compile(r"[ \t]*([0-9]{1,18})[ \t,;]*[\r\n]*\Z")
_LONGEST_LINE = csv.field_size_limit()
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]++(?:[{mark}][0-9]*+)?+|[{mark}][0-9]++)(?:e[-+]?[0-9]++)?+"
        r"|nan|infinity|inf)(?<!,)",
        re.IGNORECASE | re.ASCII,
    )
    for mark in ".,"
}


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str = "."

    def cells(self, line: str) -> list[str]:
        line = line[:_LONGEST_LINE].replace("\r", " ").replace("\n", " ")
        if self.separator == BLANKS:
            line = " ".join(line.split())
        row = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
        return [cell.strip() for cell in row]

    def labels(self, line: str) -> list[str]:
        """The cells of a header, which may be marked as a comment."""
        is_marked = COMMENT.match(line) or line.startswith("%")
        return self.cells(line.lstrip("#/% \t") if is_marked else line)

    def numbers(self, cells: list[str]) -> list[str]:
        return list(filter(_NUMBERS[self.decimal].fullmatch, cells))


def likeliest(lines: list[str]) -> Dialect:
    rows = (Dialect(separator).cells(line) for separator in SEPARATORS for line in lines)
    # A header may have another separator than its rows, and end with it.
    named = {len(row) - cut for row in rows if headings.axes(row) for cut in (0, not row[-1])}
    dialects = [Dialect(separator, mark) for mark in ".," for separator in SEPARATORS]
    return max(dialects, key=lambda dialect: _score(dialect, lines, named))


def _score(dialect: Dialect, lines: list[str], named: set[int]) -> tuple[bool, int, int]:
    """Whether a point has as many cells as a header; the numbers in rows that could be points;
    then how surely the separator is meant as one.
    """
    text = "".join(lines)
    if (dialect.separator != BLANKS and dialect.separator not in text) or (
        dialect.decimal == "," and "," not in text
    ):
        return False, 0, 0
    rows = [(len(dialect.numbers(row)), row) for row in map(dialect.cells, lines)]
    points = [row for count, row in rows if count >= 3]
    numbers = sum(count for count, row in rows if count >= 2 and len(row) >= 3)
    widths = {len(row) for row in points}
    fits = bool(widths & named)
    if dialect.separator != "\t":
        return fits, numbers, 1 if dialect.separator == BLANKS else 3
    # Tabs may only line columns up. If they separate cells, two in a row enclose an empty one.
    headers = [row for _, row in rows if len(row) == max(widths, default=0) and headings.axes(row)]
    if len(widths) == 1:
        return fits, numbers, 2 if headers or any(all(row[:3]) for row in points) else 0
    return fits, numbers, 2 if any(map(all, headers)) else 0
