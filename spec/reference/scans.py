"""scans.md: from a bundle to the bytes of an E57 or a PTX file."""

import hashlib
import struct

import numpy as np

from .basic import Cursor, Refusal, at_most, require
from .bundle import Bundle, Group
from .container import decode_cloud
from .frames import unpack_packed
from .photographs import decode_photograph
from .sections import File
from .text import spell

BYTES, XML, PACKETS, LINES, PHOTOGRAPH = range(1, 6)
PAGE = 1020


def decode_scans(bundle: Bundle) -> bytes:
    require(bundle.format in ("e57", "ptx"), f"scans in {bundle.format}", "unsupported")
    require(bundle.summary is not None, "the file is incomplete")
    summary = Cursor(bundle.summary or b"")
    sha256 = summary.take(32)
    summary.take(6 * 8)  # bounds
    for _ in range(at_most(summary.varint(), 2**15, "scans")):
        summary.text(), summary.varint()
    content = b"".join(given_by(group, bundle.format) for group in bundle.groups)
    if bundle.format == "e57":
        require(len(content) % PAGE == 0, "the last page is not full")
        content = paged(content)
    require(len(content) == Cursor(bundle.own).varint(), "the file has the wrong size")
    require(hashlib.sha256(content).digest() == sha256, "a wrong SHA-256")
    return content


def paged(logical: bytes) -> bytes:
    pages = [logical[start : start + PAGE] for start in range(0, len(logical), PAGE)]
    return b"".join(page + crc32c(page).to_bytes(4, "big") for page in pages)


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def given_by(group: Group, format: str) -> bytes:
    if group.tag in (BYTES, XML):
        return unpack_packed(group.part(0), 2**22 if group.tag == BYTES else 2**26)
    if group.tag == PHOTOGRAPH:
        return decode_photograph(group.part(0))
    require(group.tag == (PACKETS if format == "e57" else LINES), "a group has a wrong tag")
    cursor = Cursor(unpack_packed(group.part(0), 2**30))
    require(cursor.varint() < 2**15, "a scan's number is too high")
    return (read_packets if group.tag == PACKETS else read_lines)(cursor, columns_of(group.part(1)))


def columns_of(records: bytes) -> list[np.ndarray]:
    try:
        file = File(records)
    except Refusal as refusal:
        raise Refusal("damaged", f"the records do not open: {refusal}") from None
    require(file.kind == 0, "the records are no cloud")
    cloud = decode_cloud(file)
    columns = [*cloud.positions.T, *cloud.attributes.values()]
    require(all(column.ndim == 1 for column in columns), "an attribute has rows")
    return columns


def read_packets(cursor: Cursor, columns: list[np.ndarray]) -> bytes:
    count = at_most(cursor.varint(), 256, "fields")
    require(count == len(columns), "the records have a wrong number of columns")
    axes = [cursor.varint() for _ in range(3)]
    require(len(set(axes)) == 3 and max(axes) < count, "the axes are wrong")
    order = axes + [field for field in range(count) if field not in axes]
    streams = [read_stream(cursor, columns[order.index(field)]) for field in range(count)]
    given = []
    while not cursor.at_end:
        lead, lengths = cursor.sized(), cursor.take(2 * count)
        given += [lead, lengths, *map(Cursor.take, streams, struct.unpack(f"<{count}H", lengths))]
    require(all(stream.at_end for stream in streams), "the packets leave bytes over")
    return b"".join(given)


def read_stream(cursor: Cursor, column: np.ndarray) -> Cursor:
    bits, minimum, tail = cursor.varint(), int.from_bytes(cursor.take(8), "little"), cursor.sized()
    require(bits <= 64, "a field has too many bits")
    words = (column.view(f"<u{column.itemsize}") if column.dtype.kind == "f" else column).tolist()
    number = sum((word - minimum) % 2**bits << i * bits for i, word in enumerate(words))
    size = len(words) * bits // 8
    return Cursor(number.to_bytes(size + 1, "little")[:size] + tail)


def read_lines(cursor: Cursor, columns: list[np.ndarray]) -> bytes:
    width = cursor.varint()
    require(width in (3, 4, 6, 7, 10) and width == len(columns), "the lines have a wrong width")
    return cursor.sized() + spell(cursor.rest(), columns)
