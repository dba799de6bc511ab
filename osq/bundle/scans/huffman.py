"""The coded blocks of a baseline JPEG file as lists of symbols, and back to the same bits.

A camera has one code table for all 63 frequencies. A list for each frequency takes far less.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from osq.container import Cursor, sized, varint
from osq.entropy import tabled, tokens
from osq.errors import DamagedFileError, LimitError
from osq.formats.text.cells import as_array
from osq.runtime.compiling import as_int, inlined, kernel

MAX_BYTES, MAX_BLOCKS, MAX_SYMBOLS = 1 << 26, 1 << 23, 1 << 27
LONGEST_CODE, _FREQUENCIES = 16, 64
_MOST_COMPONENTS, _MOST_UNIT_BLOCKS = 4, 10
_CODING = tabled.Coding(tokens.LABELS)
_RESTART, _MARK = 0xD0, 0xFF
_SPARE = 16  # Bytes at a buffer's end: more than one symbol and a restart take.
# The columns of a table's codes.
_CODE, _LENGTH, _SYMBOL = range(3)


@dataclass(frozen=True)
class Blocks:
    """`tables` are a DC and an AC table for each component, as in a DHT segment.

    The blocks' components repeat `pattern`. A restart comes after each `interval` of them, if any.
    """

    count: int
    interval: int
    pattern: bytes
    tables: tuple[bytes, ...]

    def to_bytes(self) -> bytes:
        start = varint(self.count, self.interval) + sized(self.pattern)
        return start + b"".join(map(sized, self.tables))

    @classmethod
    def read(cls, cursor: Cursor) -> Self:
        count = cursor.count("blocks", MAX_BLOCKS)
        interval, pattern = cursor.varint(), cursor.sized()
        tables = tuple(cursor.sized() for _ in range(2 * max(pattern, default=0) + 2))
        if not (blocks := cls(count, interval, pattern, tables)).is_valid:
            raise _damaged()
        return blocks

    @property
    def is_valid(self) -> bool:
        return (
            self.count <= MAX_BLOCKS
            and 1 <= len(self.pattern) <= _MOST_UNIT_BLOCKS
            and max(self.pattern) < _MOST_COMPONENTS
            and all(map(_is_table, self.tables))
        )

    def codes(self) -> np.ndarray:
        """For each table and each of its places. A place that it lacks has length 0."""
        found = np.zeros((len(self.tables), 256, 3), np.int64)
        for own, table in zip(found, self.tables, strict=True):
            lengths = np.repeat(np.arange(1, LONGEST_CODE + 1), list(table[:LONGEST_CODE]))
            spans = 1 << (LONGEST_CODE - lengths)
            codes = (np.cumsum(spans) - spans) // spans
            own[: len(codes)] = np.column_stack([codes, lengths, list(table[LONGEST_CODE:])])
        return found


def taken_apart(blocks: Blocks, bits: bytes) -> bytes | None:
    """The lists, then the bits that follow the codes. `bits` has no stuffing and no restarts."""
    codes, data = blocks.codes(), as_array(bits + bytes(_SPARE))
    places = np.full((len(codes), 1 << LONGEST_CODE), -1, np.int16)
    for own, table in zip(places, codes, strict=True):
        lengths = table[table[:, _LENGTH] > 0, _LENGTH]
        filled = np.repeat(np.arange(len(lengths)), 1 << (LONGEST_CODE - lengths))
        own[: len(filled)] = filled
    counts = np.zeros(len(codes) // 2 * _FREQUENCIES, np.int64)
    fixed = data, blocks.count, blocks.interval, as_array(blocks.pattern), codes, places
    extra = np.zeros(len(data), np.uint8)
    if _read(*fixed, counts, np.zeros(0, np.uint8), extra) < 0 or counts.sum() > MAX_SYMBOLS:
        return None
    symbols, starts = np.zeros(counts.sum(), np.uint8), np.cumsum(counts) - counts
    used = _read(*fixed, starts.copy(), symbols, extra)
    return b"".join(map(_list_bytes, np.split(symbols, starts[1:]))) + extra[:used].tobytes()


def joined(blocks: Blocks, cursor: Cursor, size: int) -> bytes:
    """The `size` bytes of the blocks as the JPEG file has them."""
    lists, left = [], MAX_SYMBOLS
    for _ in range(len(blocks.tables) // 2 * _FREQUENCIES):
        lists.append(_read_list(cursor, min(blocks.count, 8 * size), left))
        left -= len(lists[-1])
    ends = np.cumsum([0, *map(len, lists)])
    out, extra = np.empty(size + _SPARE, np.uint8), as_array(cursor.rest() + bytes(_SPARE))
    fixed = blocks.count, blocks.interval, as_array(blocks.pattern), blocks.codes()
    if _write(*fixed, ends[:-1].copy(), ends[1:], np.concatenate(lists), extra, out) != size:
        raise _damaged()
    return out[:size].tobytes()


def _is_table(table: bytes) -> bool:
    counts = table[:LONGEST_CODE]
    room = sum(count << (LONGEST_CODE - length) for length, count in enumerate(counts, 1))
    return 0 < len(table) - LONGEST_CODE == sum(counts) <= 256 and room <= 1 << LONGEST_CODE


def _list_bytes(places: np.ndarray) -> bytes:
    """The tables code small numbers best, so each place becomes its rank."""
    if not len(places):
        return varint(0)
    counts = np.bincount(places)
    order, around = np.argsort(-counts, kind="stable"), tabled.featureless(len(places))
    ranks = np.argsort(order).astype(np.int64)[places]
    known = order[: np.count_nonzero(counts)].astype(np.uint8).tobytes()
    coded = tabled.encode(ranks, _CODING, around, tabled.new_tables())[0]
    return varint(len(places)) + sized(known) + sized(coded)


def _read_list(cursor: Cursor, possible: int, left: int) -> np.ndarray:
    if (count := cursor.varint()) > possible:
        raise _damaged()
    if count > left:
        raise LimitError(f"a photograph has more symbols than the limit of {MAX_SYMBOLS:,}")
    if not count:
        return np.zeros(0, np.uint8)
    known, around = as_array(cursor.sized()), tabled.featureless(count)
    ranks = tabled.decode(cursor.sized(), _CODING, around, tabled.new_tables())[0]
    if ranks.min() < 0 or ranks.max() >= len(known):
        raise _damaged()
    return known[ranks]


def _damaged() -> DamagedFileError:
    return DamagedFileError("the file is damaged: a photograph contradicts itself")


@inlined
def _peek(data: np.ndarray, at: int, count: int) -> int:
    """Up to 16 bits from bit `at`."""
    byte = at >> 3
    window = (as_int(data[byte]) << 16) | (as_int(data[byte + 1]) << 8) | as_int(data[byte + 2])
    return (window >> (24 - (at & 7) - count)) & ((1 << count) - 1)


@inlined
def _next_frequency(frequency: int, symbol: int) -> int:
    return _FREQUENCIES if frequency and not symbol else frequency + 1 + (symbol >> 4)


@kernel
def _read(
    data: np.ndarray, count: int, interval: int, pattern: np.ndarray, codes: np.ndarray,
    places: np.ndarray, ends: np.ndarray, symbols: np.ndarray, extra: np.ndarray,
) -> int:  # fmt: skip
    """Advances the lists' `ends`, and fills any `symbols`. Gives the extra bytes, or -1."""
    at = used = held = waiting = 0
    for block in range(count):
        if interval and block % interval == 0:
            at = (at + 7) & ~7
        component, frequency = as_int(pattern[block % len(pattern)]), 0
        while frequency < _FREQUENCIES:
            table, which = 2 * component + (frequency > 0), component * _FREQUENCIES + frequency
            place = places[table, _peek(data, at, LONGEST_CODE)]
            if place < 0 or (at >> 3) + _SPARE >= len(data):
                return -1
            if len(symbols):
                symbols[ends[which]] = place
            ends[which] += 1
            symbol = codes[table, place, _SYMBOL]
            at, size = at + codes[table, place, _LENGTH], symbol & 15
            waiting, held, at = (waiting << size) | _peek(data, at, size), held + size, at + size
            while held >= 8:
                held -= 8
                extra[used] = (waiting >> held) & 255
                used += 1
            frequency = _next_frequency(frequency, symbol)
    extra[used] = (waiting << (8 - held)) & 255
    return used + (held > 0)


@inlined
def _flush(out: np.ndarray, used: int, waiting: int, held: int) -> tuple[int, int]:
    while held >= 8:
        held -= 8
        out[used], out[used + 1] = (waiting >> held) & 255, 0
        used += 1 + (out[used] == _MARK)
    return used, held


@kernel
def _write(
    count: int, interval: int, pattern: np.ndarray, codes: np.ndarray, starts: np.ndarray,
    ends: np.ndarray, symbols: np.ndarray, extra: np.ndarray, out: np.ndarray,
) -> int:  # fmt: skip
    """Gives the number of bytes, or -1."""
    at = used = held = waiting = 0
    for block in range(count):
        component, frequency = as_int(pattern[block % len(pattern)]), 0
        while frequency < _FREQUENCIES:
            table, which = 2 * component + (frequency > 0), component * _FREQUENCIES + frequency
            if starts[which] == ends[which] or (at >> 3) + _SPARE > len(extra):
                return -1
            if used + _SPARE > len(out):
                return -1
            place = symbols[starts[which]]
            starts[which] += 1
            length, symbol = codes[table, place, _LENGTH], codes[table, place, _SYMBOL]
            if not length:
                return -1
            size = symbol & 15
            waiting = (waiting << length) | codes[table, place, _CODE]
            waiting, at = (waiting << size) | _peek(extra, at, size), at + size
            used, held = _flush(out, used, waiting, held + length + size)
            frequency = _next_frequency(frequency, symbol)
        restarts = interval > 0 and (block + 1) % interval == 0 and block + 1 < count
        if restarts or block + 1 == count:
            padding = -held & 7
            waiting = (waiting << padding) | ((1 << padding) - 1)
            used, held = _flush(out, used, waiting, held + padding)
        if restarts:
            out[used], out[used + 1] = _MARK, _RESTART + (block // interval) % 8
            used += 2
    return used if at <= 8 * (len(extra) - _SPARE) else -1
