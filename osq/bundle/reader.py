"""Finds a bundle's groups, from its index or without it, and reads their parts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from osq.bundle.framing import (
    INDEX_TAG,
    MARK,
    MAX_INDEX_BYTES,
    MAX_OUTLINE_BYTES,
    TRAILER_BYTES,
    Group,
    Head,
    opening_of,
)
from osq.bundle.packing import unpack
from osq.container import Cursor, Kind, Reader
from osq.container.framing import CHECKSUM_BYTES, checksum
from osq.errors import DamagedFileError, LimitError, UnsupportedError
from osq.io.damage import as_damage
from osq.io.spool import Blob, Span

_USUAL_OPENING = 256
_SEARCHED_AT_ONCE = 1 << 20


class Bundle:
    """A bundle's head and groups. The file may be cut short or damaged.

    Attributes
    ----------
    groups
        All but the index, in the file's order.
    summary
        The content's part of the index. None if the groups had to be found without that.
    gaps
        In that case, the stretches of the file in which no whole group was found.
    """

    def __init__(self, reader: Reader) -> None:
        self.head = Head.from_bytes(reader.head)
        self.size = reader.size
        self.groups: list[Group] = []
        self.summary: bytes | None = None
        self.gaps: list[range] = []
        self._data, self._first = reader.data, reader.header_size
        try:
            self.groups, self.summary = self._read_index()
        except DamagedFileError:
            self._search()

    def check_whole(self) -> None:
        """Refuses a bundle without its index."""
        if self.summary is None:
            raise DamagedFileError("the file is cut short, or damaged at its end")

    def check(self) -> None:
        """Checks every checksum, without decoding anything."""
        self.check_whole()
        for group in self.groups:
            if self._group_at(group.start) != group:
                raise DamagedFileError(f"the file is damaged at byte {group.start:,}")
            bounds = group.bounds()
            for number in range(len(group.lengths)):
                _checked(self._data, 0, bounds, number)

    def part(self, group: Group, number: int) -> bytes:
        """One part of a group, checked."""
        return _checked(self._data, 0, group.bounds(), number)

    def parts(self, group: Group) -> Callable[[int], bytes]:
        """The same for any of its parts, from one read of the whole group."""
        bounds = group.bounds()
        return partial(_checked, self._data[bounds[0] : bounds[-1]], bounds[0], bounds)

    def span(self, group: Group, number: int) -> Blob:
        """The same part unread and unchecked: for an .osq file, which has checksums of its own."""
        start, end = _bounds_of(group.bounds(), number)
        return Span(self._data, start, end - start - CHECKSUM_BYTES)

    def _read_index(self) -> tuple[list[Group], bytes]:
        end = self.size - TRAILER_BYTES
        start = end - int.from_bytes(self._data[end : self.size], "little")
        index = self._group_at(start) if start >= self._first else None
        if not index or index.tag != INDEX_TAG or index.bounds()[-1] != end:
            raise DamagedFileError("there is no index")
        cursor = Cursor(unpack(self.part(index, 0), limit=MAX_INDEX_BYTES), "the index")
        outlines, groups, position = Cursor(cursor.sized(), "the index"), [], self._first
        while not outlines.at_end and position < start:
            if len(outline := outlines.sized()) > MAX_OUTLINE_BYTES:
                raise DamagedFileError("the index does not match the groups")
            groups.append(Group.outlined(position, outline))
            position = groups[-1].bounds()[-1]
        if position != start or not outlines.at_end:
            raise DamagedFileError("the index does not match the groups")
        return groups, cursor.rest()

    def _search(self) -> None:
        position = self._first
        while position < self.size:
            group = next(filter(None, map(self._group_at, self._marks(position))), None)
            if group and group.tag == INDEX_TAG and group.start == position:
                return
            if not group or group.start > position:
                self.gaps.append(range(position, group.start if group else self.size))
            if not group or group.tag == INDEX_TAG:
                return
            self.groups.append(group)
            position = group.bounds()[-1]

    def _marks(self, position: int) -> Iterator[int]:
        """Where a group may start: right here, which costs no search, or at any later mark."""
        yield position
        size = _USUAL_OPENING
        while position < self.size:
            window, found = bytes(self._data[position : position + size + len(MARK)]), 0
            while 0 < (found := window.find(MARK, found + 1)) <= size:
                yield position + found
            position, size = position + size, min(2 * size, _SEARCHED_AT_ONCE)

    def _group_at(self, start: int) -> Group | None:
        """The group that starts there, if its opening is intact and the file holds all of it."""
        with suppress(DamagedFileError, LimitError):
            opening = bytes(self._data[start : start + _USUAL_OPENING])
            cursor = Cursor(opening, "a group")
            if cursor.take(len(MARK)) == MARK:
                length = cursor.count("bytes", MAX_OUTLINE_BYTES)
                stop = cursor.position + length
                if (end := stop + CHECKSUM_BYTES) > len(opening):
                    opening = bytes(self._data[start : start + end])
                outline = opening[len(MARK) : stop]
                # Checked before it is parsed, since a search may meet a great many false marks.
                if opening[:end] == opening_of(start, outline):
                    group = Group.outlined(start, opening[cursor.position : stop])
                    if group.outline() == outline and group.bounds()[-1] <= self.size:
                        return group
        return None


def inner_cloud(data: Blob, what: str) -> Reader:
    """The file of one cloud within a bundle. No checksum of its own covers its first bytes."""
    try:
        with as_damage(what, "the header is missing"):
            reader = Reader(data)
    except (LimitError, UnsupportedError) as error:
        raise DamagedFileError(f"the file is damaged in the header of {what}") from error
    if reader.kind != Kind.CLOUD:
        raise DamagedFileError(f"the file is damaged: it has no cloud for {what}")
    return reader


def _bounds_of(bounds: list[int], number: int) -> list[int]:
    if number + 1 >= len(bounds):
        raise DamagedFileError(f"the group before byte {bounds[-1]:,} lacks a part")
    return bounds[number : number + 2]


def _checked(data: Blob, offset: int, bounds: list[int], number: int) -> bytes:
    start, end = _bounds_of(bounds, number)
    stored = data[start - offset : end - offset]
    content = bytes(stored[:-CHECKSUM_BYTES])
    if checksum(content) != bytes(stored[-CHECKSUM_BYTES:]):
        raise DamagedFileError(
            f"the file is damaged: bytes {start:,} to {end:,} fail their checksum"
        )
    return content
