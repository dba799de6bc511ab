"""An E57 file is pages of 1,020 *logical* bytes, each followed by its CRC-32C."""

import struct
from collections.abc import Callable
from typing import BinaryIO

import numpy as np

from osq.errors import InputError
from osq.formats import columns
from osq.runtime.compiling import as_int, kernel

SIGNATURE = b"ASTM-E57"
PAGE, PAYLOAD = 1024, 1020
_HEADER = struct.Struct("<8sIIQQQQ")
_POLYNOMIAL, _ONES = 0x82F63B78, 0xFFFFFFFF


def _crc_tables() -> np.ndarray:
    """Row k is for a byte that k more follow."""
    values, rows = np.arange(256), []
    for _ in range(4):
        for _ in range(8):
            values = (values >> 1) ^ (_POLYNOMIAL * (values & 1))
        rows.append(values)
    return np.array(rows, np.uint32)


_TABLES = _crc_tables()


class Pages:
    """Reads logical bytes, and checks every page that they touch."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, size = file, columns.size_of(file)
        file.seek(0)
        header = file.read(_HEADER.size)
        if not header.startswith(SIGNATURE):
            raise InputError("this is no E57 file: it does not start with ASTM-E57")
        if size < PAGE:
            raise InputError("the file is cut short: it ends within its first page")
        _, major, minor, stated, xml_offset, xml_length, page = _HEADER.unpack(header)
        if major != 1:
            raise InputError(f"the file is E57 version {major}.{minor}; osq reads version 1")
        if page != PAGE:
            raise InputError(f"the file has pages of {page:,} bytes, and E57 prescribes {PAGE:,}")
        if size < stated:
            raise InputError(f"the file is cut short: it has {size:,} of {stated:,} bytes")
        if size % PAGE:
            raise InputError(f"the file has {size % PAGE:,} bytes after its last page")
        self.size = size // PAGE * PAYLOAD
        self.xml_start, self.xml_length = logical(xml_offset), xml_length

    def read(self, start: int, length: int, what: str = "a section") -> bytes:
        if start + length > self.size:
            raise InputError(f"{what} reaches past the end of the file")
        first, skipped = divmod(start, PAYLOAD)
        pages = np.empty((-(-(skipped + length) // PAYLOAD), PAGE), np.uint8)
        self._file.seek(first * PAGE)
        if self._file.readinto(pages.reshape(-1).data) != pages.size:  # type: ignore[attr-defined]
            raise columns.changed()
        if len(wrong := np.flatnonzero(_checksums(pages) != pages.view(">u4")[:, -1])):
            place = (first + int(wrong[0])) * PAGE
            raise InputError(f"the file is damaged: the page at byte {place:,} fails its checksum")
        return pages[:, :PAYLOAD].tobytes()[skipped : skipped + length]


class Paginator:
    """Passes logical bytes on as whole pages. `rest` waits for its page to fill."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self.rest = write, b""

    def write(self, data: bytes) -> None:
        data = self.rest + data
        pages = np.empty((len(data) // PAYLOAD, PAGE), np.uint8)
        used = len(pages) * PAYLOAD
        pages[:, :PAYLOAD] = np.frombuffer(data, np.uint8, used).reshape(-1, PAYLOAD)
        pages.view(">u4")[:, -1] = _checksums(pages)
        self.rest = data[used:]
        self._write(pages.tobytes())


def logical(offset: int) -> int:
    """The logical place of an offset in the file."""
    return offset // PAGE * PAYLOAD + min(offset % PAGE, PAYLOAD)


def _checksums(pages: np.ndarray) -> np.ndarray:
    found = np.full(len(pages), _ONES, np.uint32)
    _add_payloads(pages.view("<u4"), _TABLES, found)
    return ~found


@kernel
def _add_payloads(words: np.ndarray, tables: np.ndarray, sums: np.ndarray) -> None:
    """Four pages take turns, since each step of one must wait for the last."""
    for first in range(0, len(words), 4):
        for word in range(PAYLOAD // 4):
            for page in range(first, min(first + 4, len(words))):
                crc = as_int(sums[page] ^ words[page, word])
                low = tables[3, crc & 255] ^ tables[2, (crc >> 8) & 255]
                sums[page] = low ^ tables[1, (crc >> 16) & 255] ^ tables[0, crc >> 24]
