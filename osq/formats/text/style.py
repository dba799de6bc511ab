"""What is kept of a table besides its values."""

import json
from dataclasses import dataclass, field, fields, replace

from osq.errors import InputError
from osq.formats.text import headings, opening
from osq.formats.text.dialects import COUNT_LINE, SEPARATORS, Dialect

#: How a column is spelled, besides a count of fixed decimals.
SHORTEST, WORDS, EMPTY = -1, -2, -3
MAX_DECIMALS = 30
#: The names that a new header gives geographic axes.
DEGREES = ("lon", "lat", "height")


@dataclass(frozen=True)
class TableStyle:
    separator: str
    mark: str
    newline: str
    has_bom: bool
    count: int
    #: Each column's field name, its style, and whether NaN is a blank cell.
    columns: list[tuple[str, int, bool]]
    #: Each line that is not a point, after how many points it comes.
    asides: list[tuple[int, str]]
    #: Which of the asides names the columns, or -1.
    header: int
    #: The cells that are too long for their column's rows of bytes.
    long_texts: list[str] = field(default_factory=list)
    #: Whether x and y are degrees, where the header says otherwise.
    degrees: bool | None = None

    def to_bytes(self) -> bytes:
        items = [getattr(self, item.name) for item in fields(self)]
        is_plain = not self.long_texts and self.degrees is None
        return json.dumps(items[:-2] if is_plain else items, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "TableStyle":
        try:
            given = cls(*json.loads(data))
            style = replace(
                given,
                count=int(given.count),
                columns=[(str(n), int(style), bool(blank)) for n, style, blank in given.columns],
                asides=[(int(row), str(line)) for row, line in given.asides],
                header=int(given.header),
                long_texts=list(map(str, given.long_texts)),
            )
            texts = [line for _, line in style.asides] + style.long_texts
            "".join(texts).encode(errors="surrogateescape")
            if (
                style.separator not in SEPARATORS
                or style.mark not in (".", ",")
                or style.newline not in ("\n", "\r\n", "\r")
                or not all(EMPTY <= spelling <= MAX_DECIMALS for _, spelling, _ in style.columns)
                or not -1 <= style.header < len(style.asides)
            ):
                raise ValueError("out of range")
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise InputError("the stored layout of the text file is damaged") from error
        return style

    @property
    def is_geographic(self) -> bool:
        if self.degrees is not None or self.header < 0:
            return bool(self.degrees)
        line, dialect = self.asides[self.header][1], Dialect(self.separator)
        return headings.name_degrees(opening.labels_in(line, dialect, len(self.columns)))

    def in_one_block(self, count: int, *, is_counted: bool = False) -> "TableStyle":
        """For other points, or another order: only the opening lines, with their count renewed.

        With `is_counted`, the last number that stands alone is that count, even if it was wrong.
        """
        later_scans = (row for row, text in self.asides if row and COUNT_LINE.match(text))
        counts = self.count, next(later_scans, 0)
        lines = [(0, line) for row, line in self.asides if row == 0]
        places = [
            place
            for place, (_, line) in enumerate(lines)
            if (stated := COUNT_LINE.match(line)) and (is_counted or int(stated[1]) in counts)
        ]
        if places:
            lines[places[-1]] = 0, f"{count}{self.newline}"
        return replace(self, count=count, asides=lines)
