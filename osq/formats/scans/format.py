"""The points of E57 and PTX files. Only their bundle gives the files themselves back."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

from osq.cloud import PointCloud, Source, regrouped
from osq.errors import InputError
from osq.formats.options import Reading, Writing
from osq.formats.protocol import Format
from osq.formats.scans import ptx
from osq.formats.scans.outline import read_outline, xml_of
from osq.formats.scans.packets import sections_of
from osq.formats.scans.pages import Pages
from osq.formats.scans.project import Project


class Scans(Format):
    def read(self, file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
        if reading.format == "e57":
            outline = read_outline(xml_of(pages := Pages(file)))
            project = Project(outline.scans, outline.source)
            scans = ((s.scan.number, s.records()) for s in sections_of(pages, outline.scans))
        else:
            stretches = ptx.stretches_of(file)
            project = Project([stretch.grid for stretch in stretches], Source("ptx"))
            scans = ((n, stretch.records(file)) for n, stretch in enumerate(stretches))
        chunks = (project.points(n, chunk) for n, scan in scans for chunk in scan)
        return regrouped(chain([project.empty], chunks), reading.chunk_points)

    def write(
        self, file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
    ) -> None:
        raise InputError(f"osq restores .{writing.format} files, but writes no new ones")

    def depends_on_order(self, metadata: bytes) -> None:
        return None


FORMAT = Scans()
