"""Appends groups to a bundle, and then its index."""

import zlib
from collections.abc import Sequence
from typing import IO

from osq.bundle.framing import (
    INDEX_TAG,
    MAX_INDEX_BYTES,
    MAX_OUTLINE_BYTES,
    TRAILER_BYTES,
    Group,
    Head,
    opening_of,
)
from osq.bundle.packing import pack
from osq.container import Kind, pieces, sized, varint
from osq.container.framing import CHECKSUM_BYTES
from osq.errors import LimitError
from osq.io.spool import Blob

_COPIED_AT_ONCE = 16 << 20
_INDEX_LEVEL = 9


class Writer:
    """It never seeks, so whatever has been written can be read, with or without the rest."""

    def __init__(self, file: IO[bytes], head: Head) -> None:
        self._file = file
        self.size = 0
        self._outlines = bytearray()
        self._write(b"".join(pieces(Kind.BUNDLE, head.to_bytes(), [])))

    def add(self, tag: int, parts: Sequence[Blob]) -> None:
        """One group. `tag` is the content's own business, but is at least 1."""
        outline = Group(self.size, tag, tuple(map(len, parts))).outline()
        if len(outline) > MAX_OUTLINE_BYTES:
            raise LimitError(f"a group cannot have {len(parts):,} parts")
        self._outlines += outline
        self._write(opening_of(self.size, outline))
        for part in parts:
            check = zlib.crc32(varint(len(part)))
            for start in range(0, len(part), _COPIED_AT_ONCE):
                piece = part[start : start + _COPIED_AT_ONCE]
                check = zlib.crc32(piece, check)
                self._write(piece)
            self._write(check.to_bytes(CHECKSUM_BYTES, "little"))

    def finish(self, summary: bytes = b"") -> None:
        """Writes the index. `summary` holds what the content knows only at the end."""
        start, index = self.size, sized(bytes(self._outlines)) + summary
        if len(index) > MAX_INDEX_BYTES:
            raise LimitError(
                f"too much for one file: its index would take {len(index):,} bytes, and the limit "
                f"is {MAX_INDEX_BYTES:,}"
            )
        self.add(INDEX_TAG, [pack(index, _INDEX_LEVEL)])
        self._write((self.size - start).to_bytes(TRAILER_BYTES, "little"))

    def _write(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self.size += len(data)
