"""PLY, as text or in either byte order. What is not a vertex is kept as it came.

Text and lists bring in Numba, so they are imported late.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import InputError
from osq.fields import COLOURS, NORMALS
from osq.formats import colours, columns, crs, limits, names, precision
from osq.formats.chunking import Replay
from osq.formats.columns import Columns
from osq.formats.options import Reading, Writing
from osq.formats.ply import faces
from osq.formats.ply.header import (
    COUNT_SUFFIX,
    TYPE_NAMES,
    Element,
    Header,
    Property,
    padded_record,
)
from osq.formats.protocol import Facts, Format

_USUAL = ("intensity", *COLOURS, *NORMALS)
_FOLDING_BYTES = len(faces.UNCHANGED)


class Ply(Format):
    holds_crs = True

    def read(self, file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
        header = Header(file.read(limits.MAX_TEXT_BYTES))
        columns.axes_among(entry.name for entry in header.vertex.properties)
        return (_read_text if header.is_text else _read_binary)(file, header, reading)

    def write(
        self, file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
    ) -> None:
        metadata = template.source.metadata
        header, before, after = _parts(metadata or _new_metadata(template.source.crs))
        is_part = metadata and writing.count != header.vertex.count
        reason = self.depends_on_order(metadata) if is_part else ""
        if reason:
            writing.lose(f"{reason} without all of their vertices")
            before = after = b""
        if recipe := writing.recipe_of(template.source):
            from osq.formats.text import typed_rows

            file.writelines([*header.lines, before])
            typed_rows.restore(file, recipe, chunks, list(_declared(header.vertex)))
        else:
            with Replay(chunks) as replay:
                fields_of = _translation(template, header.vertex, replay, writing)
                properties, record = _layout(fields_of(template), header, writing.exact)
                file.write(header.rewritten(writing.count, properties, alone=bool(reason)) + before)
                for chunk in replay.last():
                    records = columns.pack(fields_of(chunk), record, writing)
                    _write_rows(file, records, properties, header)
        file.write(after)

    def count_points(self, file: BinaryIO, reading: Reading) -> int:
        return Header(file.read(limits.MAX_TEXT_BYTES)).vertex.count

    def depends_on_order(self, metadata: bytes) -> str | None:
        header = Header(metadata[_FOLDING_BYTES:])
        for element in header.before + header.after:
            for entry in element.properties if element.count else ():
                may_index = entry.length_type is not None or entry.name.startswith("vertex")
                if may_index and entry.dtype.kind != "f":
                    name = element.name
                    return "the mesh's faces" if name == "face" else f"the PLY elements {name!r}"
        return None

    def left_behind(self, metadata: bytes) -> list[str]:
        header = Header(metadata[_FOLDING_BYTES:])
        others = [element.name for element in header.before + header.after if element.count]
        return [f"only PLY keeps the elements {name!r}" for name in others]

    def facts(self, source: Source) -> Facts:
        header = Header(source.metadata[_FOLDING_BYTES:])
        count = sum(element.count for element in header.elements if element.name == "face")
        return {"encoding": header.encoding, **({"faces": count} if count else {})}


FORMAT = Ply()


def _faces(header: Header) -> Element | None:
    return header.after[0] if header.after and not header.is_text else None


def _size(data: bytes | np.ndarray, elements: list[Element], header: Header) -> int:
    """How many bytes at the start of `data` these elements take."""
    size, view = 0, np.frombuffer(data, np.uint8)
    lines = io.BytesIO(view.data if header.is_text else b"")
    for element in elements:
        what = f"of element {element.name!r}"
        if not element.count or not element.properties:
            continue
        if header.is_text:
            from osq.formats.ply import text

            size += text.size_of_rows(lines, size, element.count, what)
        elif element.has_lists:
            from osq.formats.ply import lists

            size += lists.measure(view[size:], element)[0]
        else:
            row = sum(entry.dtype.itemsize for entry in element.properties)
            if (held := (len(view) - size) // row) < element.count:
                raise columns.cut_short(element.count, held, what)
            size += element.count * row
    return size


def _source(file: BinaryIO, header: Header, start: int, end: int) -> tuple[Source, bytes]:
    """For vertices from `start` to `end`. Also returns the bytes after all that is declared."""
    before = columns.read_span(file, header.size, start)
    after = columns.read_span(file, end, columns.size_of(file))
    rest = after[_size(after, header.after, header) :]
    folding, after = faces.fold(after, _faces(header))
    metadata = folding + b"".join(header.lines) + before + after
    return Source("ply", metadata, crs.from_comments(header.comments)), rest


def _read_binary(file: BinaryIO, header: Header, reading: Reading) -> Iterator[PointCloud]:
    vertex, whole = header.vertex, np.memmap(file, np.uint8, "r")
    start = header.size + _size(whole[header.size :], header.before, header)
    chunks: Iterable[np.ndarray]
    if vertex.has_lists:
        from osq.formats.ply import lists

        size, records = lists.unpack(np.asarray(whole[start:]), vertex)
        cuts = range(reading.chunk_points, len(records), reading.chunk_points)
        end, chunks = start + size, np.split(records, cuts)
    else:
        record = padded_record(vertex.properties, [])
        end = columns.end_of_records(file, start, vertex.count, record.itemsize)
        chunks = columns.read_records(file, start, vertex.count, record, reading)
    source, rest = _source(file, header, start, end)
    sizes = ((p.dtype if p.length_type is None else p.length_type) for p in vertex.properties)
    columns.check_end(rest, vertex.count, sum(dtype.itemsize for dtype in sizes))
    return (columns.to_cloud(columns.split(records), source) for records in chunks)


def _read_text(file: BinaryIO, header: Header, reading: Reading) -> Iterator[PointCloud]:
    from osq.formats.ply import text
    from osq.formats.text import typed_rows

    others = sum(element.count for element in header.before if element.properties)
    start = header.size + text.size_of_rows(file, header.size, others, "rows before its vertices")
    rows = text.vertices(file, start, header.vertex)
    source, rest = _source(file, header, start, rows.end)
    typed_rows.check_end(rest, header.vertex.count)
    return rows.chunks(source, reading)


def _write_rows(
    file: BinaryIO, records: np.ndarray, properties: list[Property], header: Header
) -> None:
    lengths = []
    for count, name in pairwise(columns.names_of(records.dtype)):
        if records[name].ndim == 2:
            lengths.append(records[count])
            if ((lengths[-1] < 0) | (lengths[-1] > records[name].shape[1])).any():
                raise InputError(f"a count of list {name!r} is past the list's own length")
    if header.is_text:
        from osq.formats.ply import text

        text.write(file, records, properties, header.newline)
    elif lengths:
        from osq.formats.ply import lists

        file.write(lists.pack(records, np.stack(lengths, axis=1)))
    else:
        columns.write_records(file, records)


def _parts(metadata: bytes) -> tuple[Header, bytes, bytes]:
    """The header, and the bytes before and after the vertices."""
    header = Header(metadata[_FOLDING_BYTES:])
    rest = metadata[_FOLDING_BYTES + header.size :]
    split = _size(rest, header.before, header)
    after = faces.unfold(metadata[:_FOLDING_BYTES], rest[split:], _faces(header))
    return header, rest[:split], after


def _new_metadata(system: str) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"comment {comment}" for comment in crs.to_comments(system)]
    lines += ["element vertex 0", *(f"property float {axis}" for axis in "xyz"), "end_header", ""]
    return faces.UNCHANGED + "\n".join(lines).encode()


def _declared(vertex: Element) -> dict[str, Property]:
    """The property that each of the reader's fields came from."""
    pairs = []
    for entry in vertex.properties:
        if entry.length_type is not None:
            pairs.append((entry.name + COUNT_SUFFIX, Property(entry.name, entry.length_type)))
        pairs.append((entry.name, entry))
    labels = columns.unique(name for name, _ in pairs)
    return {label: entry for label, (_, entry) in zip(labels, pairs, strict=True)}


def _translation(
    template: PointCloud, vertex: Element, replay: Replay, writing: Writing
) -> Callable[[PointCloud], Columns]:
    """A chunk's fields; from another format, under the names and types that viewers expect."""
    if template.source.metadata:
        return lambda chunk: _own_fields(chunk, vertex)

    def named(chunk: PointCloud) -> Columns:
        return names.renamed(names.unpack_colour(columns.from_cloud(chunk)), _USUAL)

    shown = colours.for_viewers(named(template), lambda: map(named, replay()), writing.allow_loss)
    return lambda chunk: names.as_identifiers(columns.flattened(shown(named(chunk))))


def _own_fields(chunk: PointCloud, vertex: Element) -> Columns:
    """One column per property; but a list of the source stays an array, after its count."""
    declared = _declared(vertex)
    given = columns.from_cloud(chunk, declared)
    labels = list(declared)
    lists = {
        label
        for count, label in pairwise(labels)
        if declared[label].length_type is not None and {count, label} <= given.keys()
        if given[count].ndim == 1 and given[label].ndim == 2 and given[label].shape[1]
    }
    return names.as_words(columns.flattened(given, keep=lists), keep=declared)


def _layout(fields: Columns, header: Header, exact: bool) -> tuple[list[Property], np.dtype]:
    """The properties to declare, and the record that holds their values."""
    declared = _declared(header.vertex)
    properties: list[Property] = []
    record: list[tuple[str, np.dtype, int | None]] = []
    for label, values in fields.items():
        own = precision.storable(values.dtype)
        own = header.type_named(TYPE_NAMES.get(own, "double"))
        was = declared.get(label, Property(label, own))
        kept = columns.keeps_type(label, values.dtype, was.dtype, exact, header.is_text)
        dtype = was.dtype if kept else own
        if was.length_type is not None and values.ndim == 2:
            properties[-1] = Property(was.name, dtype, was.length_type)
            record[-1] = (record[-1][0], was.length_type, None)
        else:
            name = label if label == was.name + COUNT_SUFFIX or not exact else was.name
            properties.append(Property(name, dtype))
        stored = precision.storable(values.dtype) if header.is_text else dtype
        record.append((label, stored, values.shape[1] if values.ndim == 2 else None))
    return properties, columns.record_type(record)
