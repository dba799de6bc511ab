"""Writes an E57 or PTX file as groups, each of which gives the next of its bytes."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import IO, BinaryIO

import numpy as np

from osq.bundle.content import Encode
from osq.bundle.contents.file import BLOCK_BYTES, level_of
from osq.bundle.framing import Head
from osq.bundle.packing import pack
from osq.bundle.scans import groups, huffman, photographs
from osq.bundle.writer import Writer
from osq.cloud import PointCloud, Source
from osq.codec import head as sections
from osq.codec.encoding.branches import NO_TREE
from osq.codec.encoding.encoder import Encoded, Encoder
from osq.codec.options import Options
from osq.container import sized, varint
from osq.formats import NoGainError, columns
from osq.formats.scans import packets, ptx
from osq.formats.scans.outline import read_outline, xml_of
from osq.formats.scans.pages import Pages
from osq.formats.scans.project import Project
from osq.formats.text.recipe import Recorder
from osq.io import scratch, storage
from osq.io.spool import Spool

_PREVIEW = sections.PALETTES, sections.LEVEL, sections.SHADES
Read = Callable[[int, int], bytes]


def encode(file: IO[bytes], job: Encode, name: str) -> None:
    given = job.options
    exact = Options(
        model=given.model, embed_model=given.embed_model, chunk_points=given.chunk_points
    )
    if exact != given:
        job.remarks.append("kept exact and without levels; for a lossy copy, name the file itself")
    with job.source.open("rb") as source:
        sha256 = hashlib.file_digest(source, "sha256").digest()
        head = Head(name, job.format, job.origin, own=varint(columns.size_of(source)))
        output = _Output(Writer(file, head), replace(job, options=exact))
        (_encode_e57 if job.format == "e57" else _encode_ptx)(source, output)
    output.finish(sha256)


class _Output:
    """Adds groups, and tallies the scans' valid points for the summary."""

    def __init__(self, writer: Writer, job: Encode) -> None:
        self._writer, self._job = writer, job
        self._low, self._high = np.full(3, np.inf), np.full(3, -np.inf)
        self._names: list[str] = []
        self._points: list[int] = []

    def name_scans(self, names: list[str]) -> None:
        self._names, self._points = names, [0] * len(names)

    def add(self, tag: int, data: bytes) -> None:
        self._writer.add(tag, [pack(data, level_of(self._job.options.model))])

    def add_bytes(self, read: Read, start: int, end: int) -> None:
        for at in range(start, end, BLOCK_BYTES):
            self.add(groups.BYTES, read(at, min(BLOCK_BYTES, end - at)))

    def add_photograph(self, read: Read, start: int, end: int) -> None:
        found = end - start <= huffman.MAX_BYTES and photographs.recoded(read(start, end - start))
        if found:
            self.add_bytes(read, start, start + found.start)
            self._writer.add(groups.PHOTOGRAPH, [found.part])
        self.add_bytes(read, start + found.end if found else start, end)

    @contextmanager
    def encoder(self) -> Iterator[Encoder]:
        with Spool() as spool:
            yield Encoder(self._job.options, self._job.work, spool)

    def fed(
        self, encoder: Encoder, project: Project, number: int, records: Iterable[PointCloud],
        count: int,
    ) -> Iterator[PointCloud]:  # fmt: skip
        """Passes on a scan's `count` records, which the encoder gets too."""
        for chunk in records:
            encoder.add(chunk)
            axes = project.points(number, chunk).positions.T
            self._points[number] += axes.shape[1]
            self._low = np.minimum(self._low, [axis.min(initial=np.inf) for axis in axes])
            self._high = np.maximum(self._high, [axis.max(initial=-np.inf) for axis in axes])
            self._job.work.report(len(encoder.cloud), count, "reading")
            yield chunk

    def add_scan(self, tag: int, number: int, rest: bytes, encoder: Encoder) -> None:
        part = pack(varint(number) + rest, level_of(self._job.options.model))
        with scratch.file() as path:
            with path.open("wb") as file:
                file.writelines(_without_preview(encoder.finish()).pieces())
            with storage.open_blob(path) as cloud:
                self._writer.add(tag, [part, cloud])

    def finish(self, sha256: bytes) -> None:
        scans = list(zip(self._names, self._points, strict=True))
        self._writer.finish(groups.Summary(sha256, (*self._low, *self._high), scans).to_bytes())


def _without_preview(encoded: Encoded) -> Encoded:
    """Nothing would read one of records, which are not in the project's frame."""
    if not encoded.head.scan:
        return encoded
    head = replace(encoded.head, split=NO_TREE.split, branches=NO_TREE.sizes)
    kept = [section for section in encoded.sections if section[0] not in _PREVIEW]
    return replace(encoded, head=head, sections=kept)


def _encode_e57(source: BinaryIO, output: _Output) -> None:
    pages = Pages(source)
    outline = read_outline(xml := xml_of(pages))
    project = Project(outline.scans, outline.source)
    output.name_scans([scan.name for scan in outline.scans])

    def add_xml(start: int) -> int:
        output.add(groups.XML, xml)
        return start + len(xml)

    def add_scan(section: packets.Section, start: int) -> int:
        layout, number, count = section.layout(), section.scan.number, section.scan.records
        with output.encoder() as encoder:
            records = output.fed(encoder, project, number, section.records(), count)
            for packet in packets.joined(layout, records):
                if packet != pages.read(start, len(packet)):
                    raise NoGainError(f"the packets of scan {number} cannot be made again")
                start += len(packet)
            output.add_scan(groups.PACKETS, number, layout.to_bytes(), encoder)
        return start

    # Each piece adds its groups, and says where it ends.
    pieces: list[tuple[int, Callable[[int], int]]] = [(pages.xml_start, add_xml)]
    for section in packets.sections_of(pages, outline.scans):
        pieces.append((section.start, partial(add_scan, section)))
    at, waiting = 0, sorted(outline.photographs, reverse=True)
    for start, add in [*sorted(pieces, key=itemgetter(0)), (pages.size, int)]:
        if start < at:
            raise packets.overlapping()
        while waiting and waiting[-1][0] < start:
            first, length = waiting.pop()
            if at <= first <= start - length:
                output.add_bytes(pages.read, at, first)
                output.add_photograph(pages.read, first, at := first + length)
        output.add_bytes(pages.read, at, start)
        at = add(start)


def _encode_ptx(source: BinaryIO, output: _Output) -> None:
    stretches = ptx.stretches_of(source)
    project = Project([stretch.grid for stretch in stretches], Source("ptx"))
    output.name_scans([""] * len(stretches))
    for number, stretch in enumerate(stretches):
        with output.encoder() as encoder:
            encoder.add(stretch.grid.no_records())
            records = stretch.records(source, recorder := Recorder())
            for _ in output.fed(encoder, project, number, records, stretch.count):
                pass
            rest = varint(stretch.grid.width) + sized(stretch.header) + recorder.recipe()
            output.add_scan(groups.LINES, number, rest, encoder)

    def read(start: int, length: int) -> bytes:
        return columns.read_span(source, start, start + length)

    output.add_bytes(read, stretches[-1].end, columns.size_of(source))
