"""Takes the packets of an E57 scan apart into records and the rest, and joins them again.

Each field has a stream of packed bits, and a packet has the next few bytes of each stream.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from osq.cloud import PointCloud, regrouped
from osq.container import Cursor, sized, varint
from osq.errors import DamagedFileError, InputError
from osq.formats import NoGainError, columns, limits
from osq.formats.scans.pages import Pages, logical
from osq.formats.scans.project import MAX_FIELDS
from osq.formats.scans.records import Vector, columns_of, words_of
from osq.runtime.compiling import kernel

#: What is held in memory: all that is not records, and the records that some fields are ahead by.
MAX_HELD_BYTES = 1 << 28
_SECTION, _PACKET = struct.Struct("<B7xQQQ"), struct.Struct("<BxHH")
_PREFIX = struct.Struct("<BxH")  # Of every packet: its kind, and the place of its last byte.
_BLOCK_BYTES = 1 << 18  # Four times the longest packet.
_VECTOR_SECTION, _INDEX, _DATA, _EMPTY = 1, 0, 1, 2
_WORD = 8
_RECORDS_AT_ONCE = 1 << 16  # A multiple of 8, so that every stream ends on a byte.
_WHAT = "the layout of a scan"


class Stream(NamedTuple):
    """`tail` is all that follows the last byte which records fill."""

    bits: int
    minimum: int
    tail: bytes


@dataclass(frozen=True)
class Layout:
    """All of a scan's packets but the records. spec/scans.md describes it."""

    axes: tuple[int, ...]
    streams: list[Stream]
    skeleton: bytes

    def to_bytes(self) -> bytes:
        streams = (
            varint(bits) + (minimum % 2**64).to_bytes(_WORD, "little") + sized(tail)
            for bits, minimum, tail in self.streams
        )
        return b"".join([varint(len(self.streams), *self.axes), *streams, self.skeleton])

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        count = cursor.count("fields", MAX_FIELDS)
        axes = cursor.varint(), cursor.varint(), cursor.varint()
        if len({*axes}) < len(axes) or max(axes) >= count:
            raise DamagedFileError(f"{_WHAT} names impossible axes")
        streams = [
            Stream(cursor.varint(), int.from_bytes(cursor.take(_WORD), "little"), cursor.sized())
            for _ in range(count)
        ]
        if any(stream.bits > 8 * _WORD for stream in streams):
            raise DamagedFileError(f"{_WHAT} has a field of over 64 bits")
        return cls(axes, streams, cursor.rest())


class Section:
    """A scan's packets, from the logical place `start` up to the last that has records."""

    def __init__(self, pages: Pages, scan: Vector) -> None:
        self._pages, self.scan, self._what = pages, scan, f"scan {scan.number}"
        kind, length, offset, _ = _SECTION.unpack(pages.read(scan.start, _SECTION.size, self._what))
        self.start = logical(offset)
        self._limit = min(scan.start + length, pages.size)
        if kind != _VECTOR_SECTION or not scan.start + _SECTION.size <= self.start <= self._limit:
            raise InputError(f"the XML places {self._what} where no points are")
        self._bits = np.array([field.bits for field in scan.fields])
        #: Of all records. One without any counts as one, so a small file has few records.
        self.least_bits = scan.records * max(int(self._bits.sum()), 1)
        if self.least_bits > 8 * (self._limit - scan.start):
            raise self._cut_short()

    def layout(self) -> Layout:
        full, seen = self.scan.records * self._bits // 8, np.zeros_like(self._bits)
        skeleton, tails, held = bytearray(), [bytearray() for _ in full], 0
        for lead, lengths, buffers in self._packets():
            skeleton += sized(lead) + lengths.tobytes()
            for field in np.flatnonzero(seen + lengths > full):
                tails[field] += (tail := buffers[field][max(full[field] - seen[field], 0) :])
                held += len(tail)
            seen += lengths
            limits.check(f"the packets of {self._what}", len(skeleton) + held, MAX_HELD_BYTES)
        fields = zip(self.scan.fields, tails, strict=True)
        streams = [Stream(field.bits, field.minimum, bytes(tail)) for field, tail in fields]
        return Layout(self.scan.axes, streams, bytes(skeleton))

    def records(self) -> Iterator[PointCloud]:
        fields, packets = self.scan.fields, self._packets()
        queues = [bytearray() for _ in fields]
        for done in range(0, self.scan.records, _RECORDS_AT_ONCE):
            count, words = min(_RECORDS_AT_ONCE, self.scan.records - done), []
            for field, queue in zip(fields, queues, strict=True):
                size = -(-count * field.bits // 8)
                while len(queue) < size:
                    if (packet := next(packets, None)) is None:
                        raise columns.changed()
                    for own, buffer, bits in zip(queues, packet[2], self._bits, strict=True):
                        own += buffer if bits else b""
                    limits.check(self._what, sum(map(len, queues)), 2 * MAX_HELD_BYTES)
                words.append(unpacked_bits(queue[:size], field.bits, count))
                words[-1] += np.uint64(field.minimum % 2**64)
                del queue[:size]
            yield self.scan.cloud(words)

    def _packets(self) -> Iterator[tuple[bytes, np.ndarray, list[bytes]]]:
        """For each packet of data: the bytes before its lengths, those, and its buffers."""
        count, bits, total = len(self._bits), self._bits, self.scan.records
        lead, seen, varies = bytearray(), np.zeros_like(bits), bits > 0
        packets, first = self._every_packet(), _PACKET.size + 2 * count
        while ((reached := np.minimum(seen[varies] * 8 // bits[varies], total)) < total).any():
            ahead = int(reached.max() - reached.min()) * int(bits.sum()) // 8
            limits.check(f"the fields that run ahead in {self._what}", ahead, MAX_HELD_BYTES)
            # One without streams, or with nothing in them, has no data either.
            while (packet := next(packets))[0] != _DATA or not (
                any(packet[_PREFIX.size : _PACKET.size]) and any(packet[_PACKET.size : first])
            ):
                lead += packet
                limits.check(f"the packets of {self._what}", len(lead), MAX_HELD_BYTES)
            if len(packet) < first or _PACKET.unpack_from(packet)[2] != count:
                raise InputError(f"a packet of {self._what} does not have its {count} fields")
            lengths = np.frombuffer(packet, "<u2", count, _PACKET.size)
            ends = (first + np.cumsum(lengths, dtype=np.int64)).tolist()
            if ends[-1] > len(packet):
                raise InputError(f"a packet of {self._what} is shorter than its contents")
            buffers = [packet[a:b] for a, b in zip([first, *ends], ends, strict=False)]
            yield bytes(lead) + packet[: _PACKET.size], lengths, buffers
            lead, seen = bytearray(packet[ends[-1] :]), seen + lengths

    def _every_packet(self) -> Iterator[bytes]:
        """Reads many at a time, since a packet may be as small as four bytes."""
        at = self.start
        while True:
            block, used = self._pages.read(at, min(_BLOCK_BYTES, self._limit - at)), 0
            while used + _PREFIX.size <= len(block):
                kind, last = _PREFIX.unpack_from(block, used)
                if kind not in (_INDEX, _DATA, _EMPTY) or last + 1 < _PREFIX.size:
                    raise InputError(f"{self._what} has a packet of an unknown kind")
                if used + last >= len(block):
                    break
                yield block[used : (used := used + last + 1)]
            if not used:
                raise self._cut_short()
            at += used

    def _cut_short(self) -> InputError:
        return InputError(f"{self._what} holds fewer than its {self.scan.records:,} points")


def sections_of(pages: Pages, scans: Iterable[Vector]) -> list[Section]:
    """Those of the scans with records. Scans that share one could multiply a file's points."""
    sections = [Section(pages, scan) for scan in scans if scan.records]
    for one, following in pairwise(sorted(sections, key=lambda section: section.scan.start)):
        if one.least_bits > 8 * (following.scan.start - one.scan.start):
            raise overlapping()
    return sections


def overlapping() -> NoGainError:
    return NoGainError("its sections overlap")


def joined(layout: Layout, records: Iterable[PointCloud]) -> Iterator[bytes]:
    """The logical bytes of each packet."""
    cursor, supplies = Cursor(layout.skeleton, _WHAT), _stream_bytes(layout, records)
    queues = [bytearray() for _ in layout.streams]
    while not cursor.at_end:
        parts: list[bytes | bytearray] = [cursor.sized(), lengths := cursor.take(2 * len(queues))]
        for queue, length in zip(queues, np.frombuffer(lengths, "<u2").tolist(), strict=True):
            while len(queue) < length:
                if sum(map(len, queues)) > 2 * MAX_HELD_BYTES or not (more := next(supplies, None)):
                    raise DamagedFileError(f"{_WHAT} needs more than its points give")
                for own, data in zip(queues, more, strict=True):
                    own += data
            parts.append(queue[:length])
            del queue[:length]
        yield b"".join(parts)
    if any(queues) or any(map(any, supplies)):
        raise DamagedFileError(f"{_WHAT} has no place for some of its points")


def _stream_bytes(layout: Layout, records: Iterable[PointCloud]) -> Iterator[list[bytes]]:
    """The next bytes of every stream, and at last their tails."""
    for chunk in regrouped(records, _RECORDS_AT_ONCE):
        own = columns_of(chunk, layout.axes, len(layout.streams))
        yield [
            packed_bits(words_of(column) - np.uint64(stream.minimum % 2**64), stream.bits)
            for column, stream in zip(own, layout.streams, strict=True)
        ]
    yield [stream.tail for stream in layout.streams]


def unpacked_bits(data: bytearray, bits: int, count: int) -> np.ndarray:
    packed, values = np.zeros(len(data) // _WORD + 2, np.uint64), np.zeros(count, np.uint64)
    packed.view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
    _unpack(packed, bits, values)
    return values & np.uint64(2**bits - 1)


def packed_bits(values: np.ndarray, bits: int) -> bytes:
    """Without a last byte that the values do not fill."""
    size = len(values) * bits // 8
    packed = np.zeros(size // _WORD + 2, np.uint64)
    _pack(values & np.uint64(2**bits - 1), bits, packed)
    return packed.view(np.uint8)[:size].tobytes()


@kernel
def _unpack(packed: np.ndarray, bits: int, values: np.ndarray) -> None:
    for row in range(len(values)):
        word, shift = (row * bits) >> 6, np.uint64((row * bits) & 63)
        # In two steps, as a shift by 64 is undefined.
        upper = (packed[word + 1] << np.uint64(1)) << (np.uint64(63) - shift)
        values[row] = (packed[word] >> shift) | upper


@kernel
def _pack(values: np.ndarray, bits: int, packed: np.ndarray) -> None:
    for row in range(len(values)):
        word, shift = (row * bits) >> 6, np.uint64((row * bits) & 63)
        packed[word] |= values[row] << shift
        packed[word + 1] |= (values[row] >> np.uint64(1)) >> (np.uint64(63) - shift)
