"""A bundle of scans gives back its file, or the scans' points."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, cast

import numpy as np

from osq.bundle.content import Decode
from osq.bundle.contents.file import BLOCK_BYTES
from osq.bundle.framing import Group
from osq.bundle.packing import unpack
from osq.bundle.reader import Bundle, inner_cloud
from osq.bundle.scans import groups, photographs
from osq.cloud import PointCloud, Source
from osq.codec.decoding.filters import Filter
from osq.codec.decoding.salvage import Salvage
from osq.codec.stored import StoredCloud
from osq.container import Cursor
from osq.errors import DamagedFileError, OptionError, UnsupportedError
from osq.formats.scans import packets, project, ptx
from osq.formats.scans.outline import MAX_XML_BYTES, read_outline
from osq.formats.scans.pages import Paginator
from osq.formats.text import recipe
from osq.io.damage import as_damage

_LIMITS = {groups.BYTES: BLOCK_BYTES, groups.XML: MAX_XML_BYTES}


class _Checked:
    """Writes a file that must have a known size and hash."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self.left, self.digest = file, size, hashlib.sha256()

    def write(self, data: bytes) -> None:
        if len(data) > self.left:
            raise DamagedFileError("the file is damaged: it restores to more than its size")
        self.left -= self._file.write(data)
        self.digest.update(data)

    def writelines(self, lines: list[bytes]) -> None:
        for data in lines:
            self.write(data)


class StoredScans:
    def __init__(self, bundle: Bundle, job: Decode) -> None:
        if bundle.head.format not in ("e57", "ptx"):
            raise UnsupportedError(f"the file holds scans of {bundle.head.format!r}; upgrade osq")
        self._bundle, self._job, self._is_e57 = bundle, job, bundle.head.format == "e57"
        self._tag = groups.PACKETS if self._is_e57 else groups.LINES

    def restore(self, file: IO[bytes]) -> groups.Summary:
        bundle = self._bundle
        bundle.check_whole()
        summary = groups.Summary.from_bytes(bundle.summary or b"")
        checked = _Checked(file, Cursor(bundle.head.own, "the header").varint())
        pages = Paginator(checked.write)
        write = pages.write if self._is_e57 else checked.write
        for group in bundle.groups:
            if group.tag in _LIMITS:
                write(self._unpacked(group))
            elif group.tag == groups.PHOTOGRAPH:
                write(photographs.restored(bundle.part(group, 0)))
            elif group.tag != self._tag:
                raise DamagedFileError(f"the group at byte {group.start:,} is out of place")
            elif self._is_e57:
                layout = packets.Layout.read(self._opened(group)[1])
                for packet in packets.joined(layout, self._records(group)):
                    write(packet)
            else:
                self._restore_lines(group, checked)
        if pages.rest:
            raise DamagedFileError("the file is damaged: it restores to more than whole pages")
        if checked.left or checked.digest.digest() != summary.sha256:
            raise DamagedFileError("the file is damaged: it does not restore to its checksum")
        return summary

    def clouds(self) -> Iterator[PointCloud]:
        selection, bundle = self._job.selection, self._bundle
        if selection.max_level:
            raise OptionError("scans have no levels: decode them to a cloud, and encode that")
        with self._surviving("the index, and perhaps whole scans"):
            bundle.check_whole()
        numbered, whole = self._project()
        stated = groups.Summary.from_bytes(bundle.summary).bounds if bundle.summary else [0] * 6
        bounds = np.reshape(stated, (2, 3))
        chosen = Filter.within(selection, whole.empty.attributes, whole.empty.source, bounds)
        is_empty = True
        for number, group in sorted(numbered.items()):
            with self._surviving(f"scan {number}"):
                for records in self._records(group, f"scan {number}" * selection.salvage):
                    if len(points := chosen.apply(whole.points(number, records))):
                        is_empty = False
                        yield points
        if is_empty and self._job.missing and not chosen.drops_points:
            raise DamagedFileError("the file is damaged, and none of its points is intact")
        if is_empty:
            yield chosen.apply(whole.empty)

    def _restore_lines(self, group: Group, file: _Checked) -> None:
        grid, header, spelling = _read_lines(self._opened(group)[1])
        file.write(header)
        with as_damage("a scan", "its lines and its points differ in number"):
            recipe.restore(cast(BinaryIO, file), spelling, self._records(group), grid.contents)

    def _project(self) -> tuple[dict[int, Group], project.Project]:
        """The group of each scan, by its number."""
        numbered, grids = {}, {}
        for group in self._bundle.groups:
            if group.tag == self._tag:
                with self._surviving(f"the scan at byte {group.start:,}"):
                    number, cursor = self._opened(group)
                    if not self._is_e57:
                        grids[number] = _read_lines(cursor)[0]
                    numbered[number] = group
        if not self._is_e57:
            lost = ptx.Grid(np.eye(3, 4), min(ptx.FIELDS))
            own = [grids.get(number, lost) for number in range(max(grids, default=-1) + 1)]
            return numbered, project.Project(own, Source("ptx"))
        xml = next((group for group in self._bundle.groups if group.tag == groups.XML), None)
        if xml is None:
            raise DamagedFileError("the file is damaged: the description of its scans is lost")
        with as_damage("the description of its scans"):
            outline = read_outline(self._unpacked(xml))
        if max(numbered, default=-1) >= len(outline.scans):
            raise DamagedFileError("the file is damaged: its XML lacks a scan")
        return numbered, project.Project(outline.scans, outline.source)

    def _unpacked(self, group: Group) -> bytes:
        limit = _LIMITS.get(group.tag, groups.MAX_PART_BYTES)
        return unpack(self._bundle.part(group, 0), limit=limit)

    def _opened(self, group: Group) -> tuple[int, Cursor]:
        """A scan's number, and the rest of its first part."""
        cursor = Cursor(self._unpacked(group), "a scan")
        if (number := cursor.varint()) >= project.MAX_SCANS:
            raise DamagedFileError(f"the file is damaged: a scan has the number {number:,}")
        return number, cursor

    def _records(self, group: Group, salvaged: str = "") -> Iterator[PointCloud]:
        """`salvaged` is the scan's name, if what is intact of it will do."""
        reader = inner_cloud(self._bundle.span(group, 1), "a scan's points")
        stored = StoredCloud(reader, self._job.work, self._job.model)
        if not stored.head.lossless:
            raise DamagedFileError("the file is damaged: a scan's points are no lossless cloud")
        stored = Salvage(stored) if salvaged else stored
        yield stored.no_points()
        yield from stored.chunks(stored.index())
        missing = stored.missing if isinstance(stored, Salvage) else []
        self._job.missing.extend(f"{what} of {salvaged}" for what in missing)

    @contextmanager
    def _surviving(self, what: str) -> Iterator[None]:
        try:
            yield
        except DamagedFileError:
            if not self._job.selection.salvage:
                raise
            self._job.missing.append(what)


def _read_lines(cursor: Cursor) -> tuple[ptx.Grid, bytes, bytes]:
    """A PTX scan, its header and its recipe."""
    width, header = cursor.varint(), cursor.sized()
    if width not in ptx.FIELDS:
        raise DamagedFileError(f"the file is damaged: a scan's lines claim {width:,} values")
    with as_damage("the header of a scan"):
        return ptx.Grid.of(header, width), header, cursor.rest()
