"""What a bundle's writer and reader share: its head, and the outline of a group."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

from osq.container import Cursor, sized, varint
from osq.container.framing import CHECKSUM_BYTES, checksum
from osq.errors import DamagedFileError

#: Starts each group, so that a reader can find the next one after damage.
MARK = b"\xb6OSG"
INDEX_TAG = 0
TRAILER_BYTES = 4
MAX_OUTLINE_BYTES = 1 << 16
MAX_INDEX_BYTES = 1 << 28


@dataclass(frozen=True)
class Head:
    """What a bundle holds.

    Attributes
    ----------
    content
        The name of the `Content` that understands the groups.
    format
        The source's extension, if it has a plain one.
    origin
        A fingerprint of the source and the options. A recorder's file has no source, and none.
    given_up
        What the options did not keep, in words.
    own
        Whatever else the content needs first.
    """

    content: str
    format: str = ""
    origin: bytes = b""
    given_up: tuple[str, ...] = ()
    own: bytes = b""

    def to_bytes(self) -> bytes:
        losses = varint(len(self.given_up)) + b"".join(map(sized, self.given_up))
        return sized(self.content) + sized(self.format) + sized(self.origin) + losses + self.own

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        cursor = Cursor(data, "the header")
        content, format, origin = cursor.text(), cursor.text(), cursor.sized()
        if format and not is_plain_extension(format):  # It becomes part of an output's name.
            raise DamagedFileError(f"the header names an impossible format, {format!r}")
        given_up = tuple(cursor.text() for _ in range(cursor.varint()))
        return cls(content, format, origin, given_up, cursor.rest())


class Group(NamedTuple):
    """Where a group starts, what it is to its content, and the lengths of its parts."""

    start: int
    tag: int
    lengths: tuple[int, ...]

    @classmethod
    def outlined(cls, start: int, outline: bytes) -> "Group":
        cursor, lengths = Cursor(outline, "a group's outline"), []
        tag = cursor.varint()
        while not cursor.at_end:
            lengths.append(cursor.varint())
        return cls(start, tag, tuple(lengths))

    def outline(self) -> bytes:
        return sized(varint(self.tag, *self.lengths))

    def bounds(self) -> list[int]:
        """Where each part starts, and then where the group ends. A checksum follows each part."""
        first = self.start + len(MARK) + len(self.outline()) + CHECKSUM_BYTES
        return list(accumulate((n + CHECKSUM_BYTES for n in self.lengths), initial=first))


def opening_of(start: int, outline: bytes) -> bytes:
    """`outline` has its length in front.

    The checksum covers the group's place too, so a bundle inside another is not found.
    """
    return MARK + outline + checksum(varint(start) + outline)


def is_plain_extension(text: str) -> bool:
    return len(text) <= 32 and text.isascii() and all(map(str.isalnum, text.split(".")))
