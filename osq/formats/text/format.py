"""Tables in text: `.xyz`, `.csv`, `.txt`, `.asc` and `.pts`. Only their points need Numba."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from osq.cloud import PointCloud, Source
from osq.formats.columns import AXES
from osq.formats.options import Reading, Writing
from osq.formats.protocol import Adapter, Facts, Format, Lose
from osq.formats.text.dialects import BLANKS, COUNT_LINE
from osq.formats.text.style import DEGREES, SHORTEST, TableStyle


class Text(Format):
    takes_fields = True

    def read(self, file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
        from osq.formats.text.reader import read_table

        return read_table(file, reading)

    def write(
        self, file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
    ) -> None:
        from osq.formats.text.writer import write_table

        write_table(file, template, chunks, writing)

    def without_points(self, metadata: bytes) -> bytes:
        """Degrees keep names that say so."""
        style = TableStyle.from_bytes(metadata)
        if not style.is_geographic:
            return b""
        header = style.separator.join(DEGREES) + style.newline
        axes = [(axis, SHORTEST, False) for axis in AXES]
        spelling = style.separator, style.mark, style.newline, False
        return TableStyle(*spelling, 0, axes, [(0, header)], 0).to_bytes()

    def without_order(self, metadata: bytes) -> bytes:
        style = TableStyle.from_bytes(metadata)
        return style.in_one_block(style.count).to_bytes()

    def left_behind(self, metadata: bytes) -> list[str]:
        style = TableStyle.from_bytes(metadata)
        titles = [line for index, (_, line) in enumerate(style.asides) if index != style.header]
        if any(line.strip() and not COUNT_LINE.match(line) for line in titles):
            return ["only the source's own format keeps its title and comment lines"]
        return []

    def unportable(self, metadata: bytes) -> str | None:
        return "the table's long texts" if TableStyle.from_bytes(metadata).long_texts else None

    def depends_on_order(self, metadata: bytes) -> None:
        return None

    def is_geographic(self, source: Source) -> bool:
        return TableStyle.from_bytes(source.metadata).is_geographic

    def facts(self, source: Source) -> Facts:
        style = TableStyle.from_bytes(source.metadata)
        separator = {BLANKS: "blanks", "\t": "tab"}.get(style.separator, style.separator)
        units = {"units": "degree"} if style.is_geographic else {}
        return {"separator": separator, "decimal_mark": style.mark, **units}

    def united(self, templates: Sequence[PointCloud], lose: Lose) -> Adapter | None:
        """Tables with the same columns stay one, so that their words stay words."""
        # A CSV file is written as it came, so another table's text must not pass for its own.
        templates = sorted(templates, key=lambda template: template.source.format == "csv")
        styles = [TableStyle.from_bytes(template.source.metadata) for template in templates]
        first = styles[0]
        if any(style.long_texts or _kinds(style) != _kinds(first) for style in styles):
            return None
        source = replace(templates[0].source, metadata=first.in_one_block(first.count).to_bytes())
        return lambda chunk: replace(chunk, source=source)


FORMAT = Text()


def _kinds(style: TableStyle) -> list[tuple[str, int]]:
    """Each column's name, and whether it holds numbers, words or nothing."""
    return [(name, min(spelling, SHORTEST)) for name, spelling, _ in style.columns]
