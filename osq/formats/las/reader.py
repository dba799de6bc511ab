"""Reads a LAS file, whether its points are compressed or not."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import InputError
from osq.formats import chunking, columns
from osq.formats.las import projection, scaling
from osq.formats.las.header import (
    COPC_HIERARCHY,
    COPC_INFO,
    INTERNAL_WAVEFORMS,
    LAX,
    LONGEST_HEADER,
    Header,
)
from osq.formats.las.laz import coding, recipe, streams, table
from osq.formats.las.laz.settings import FORMAT_BITS, LASZIP, VARIABLE_CHUNKS, Settings
from osq.formats.las.points import AXES, PointLayout
from osq.formats.options import Reading

HAD_COPC, HAD_LAX = 1, 2  # Bits of the metadata's first byte.
_Points = tuple[Source, Iterable[np.ndarray], Callable[[], bytes]]  # The last gives the recipe.


def read(file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
    header, compressed = _read_header(file)
    layout = PointLayout.of(header)
    source, blocks, recipe_of = (_compressed if compressed else _plain)(
        file, header, layout, reading
    )
    frame = header["scale"], header["offset"]
    clouds = (PointCloud(*layout.unpack(records), *frame, source) for records in blocks)
    return chunking.as_asked(clouds, header.count, reading, recipe_of)


def _plain(file: BinaryIO, header: Header, layout: PointLayout, reading: Reading) -> _Points:
    if _has_uncounted_points(header, layout):
        raise columns.holds_more(header.count)
    blocks = columns.read_records(
        file, header["points_start"], header.count, layout.record, reading
    )
    source = Source(reading.format, b"\0" + header.to_bytes(), projection.text_of(header))
    return source, blocks, lambda: b"" if reading.format == "las" else recipe.UNCOMPRESSED


def _compressed(file: BinaryIO, header: Header, layout: PointLayout, reading: Reading) -> _Points:
    start, count, size = header["points_start"], header.count, columns.size_of(file)
    settings = Settings.parse(header.find(LASZIP))
    chunks = table.chunks_of(file, start, header.points_end, count, layout, settings)
    last = next((chunk for chunk in reversed(chunks) if chunk.points), None)
    if last and coding.holds_more(file, last, layout, settings):
        raise columns.holds_more(count)
    # A program that rewrites COPC in even chunks may copy its records, which then index nothing.
    flags = HAD_COPC if header.find(COPC_INFO) and settings.chunk_size == VARIABLE_CHUNKS else 0
    flags |= HAD_LAX if settings.special_records > 0 and not header.find(LAX) else 0
    header = header.without(LASZIP, COPC_INFO, COPC_HIERARCHY)
    metadata = bytes([flags]) + header.to_bytes()
    recorder = recipe.Recorder(layout, settings, size)

    def recipe_of() -> bytes:
        before = columns.read_span(file, 0, chunks[0].start if chunks else start)
        after = columns.read_span(file, chunks[-1].stop if chunks else start, size)
        return recorder.recipe(before, after, header, metadata)

    blocks = streams.read(file, chunks, layout, settings, recorder if reading.with_recipe else None)
    format = "copc.laz" if flags & HAD_COPC and reading.format == "laz" else reading.format
    return Source(format, metadata, projection.text_of(header)), blocks, recipe_of


def _has_uncounted_points(header: Header, layout: PointLayout) -> bool:
    """Whether the bytes after the declared points are more of them, rather than a vendor's."""
    rest, size = header.slack, layout.record.itemsize
    if header["waveform_start"] >= header.points_end:
        rest = rest[: header["waveform_start"] - header.points_end]
    if len(rest) < size or not rest.strip(b"\0"):
        return False
    following = np.frombuffer(rest, layout.record, 1)
    with np.errstate(all="ignore"):
        place = np.ravel([following[axis] for axis in AXES]) * header["scale"] + header["offset"]
        high, low = np.reshape(header["bounds"], (3, 2)).T
        is_near = (np.abs(place - (high + low) / 2) <= 2 * (high - low).max()).all()
    return bool(is_near or not header.count or len(rest) % size == 0)


def _read_header(file: BinaryIO) -> tuple[Header, bool]:
    """All but the points, and whether they are compressed."""
    size = columns.size_of(file)
    block = Header.of_block(file.read(LONGEST_HEADER))
    start, compressed = block["points_start"], block["point_format"] > FORMAT_BITS
    if start > size:
        raise InputError("the file is cut short before its points")
    if not scaling.is_sound((block["scale"], block["offset"])):
        raise InputError("the LAS header's scale or offset is zero, absurd or not a number")
    waveforms = block["waveform_start"] if block["encoding"] & INTERNAL_WAVEFORMS else 0
    evlrs = block["evlr_start"] if block["evlr_count"] else 0
    before = columns.read_span(file, 0, start)
    if compressed:
        end = min([size, *(place for place in (waveforms, evlrs) if place > start)])
        with suppress(InputError):  # The record may come after the points.
            settings = Settings.parse(Header.parse(before, b"", end).find(LASZIP))
            end = table.end_of_points(file, start, end, block["record_size"] or 1, settings)
    else:
        end = columns.end_of_records(file, start, block.count, block["record_size"] or 1)
    header = Header.parse(before, columns.read_span(file, end, size), end)
    if evlrs and len(header.evlrs) < header["evlr_count"]:
        if evlrs < end:
            raise InputError("the LAS header places its extended records among the points")
        raise columns.cut_short(header["evlr_count"], len(header.evlrs), "extended records")
    header["point_format"] &= FORMAT_BITS
    return header, compressed
