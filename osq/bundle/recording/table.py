"""The first part of a group of records: whose they are, when they came, and where they lie."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from osq.bundle.packing import pack, unpack
from osq.bundle.recording.numbers import Filter, planes, read_planes, steps
from osq.container import Cursor, varint
from osq.errors import DamagedFileError

#: The tags of a recording's groups. Each base has its own, from `FIRST_BASE` up.
RECORDS, DEFINITIONS, FIRST_BASE = 1, 2, 3
MAX_RECORDS = 1 << 20
MAX_BASE_DEPTH = 32
_ROWS = 5
_MAX_BYTES = 128 * MAX_RECORDS
_LEVEL = 15


class Track(NamedTuple):
    """One channel within a group.

    Its bytes lie in `part`, filtered. Its sweeps are the parts from `first_sweep`.
    """

    channel: int
    part: int
    period: int
    word: int
    first_sweep: int
    points: int

    @property
    def filter(self) -> Filter:
        return Filter(self.period, self.word)


@dataclass(frozen=True)
class Table:
    """`order` has each record's track. The other arrays go track by track, between `bounds`.

    `sizes` counts a record's bytes in its track's part: for a sweep, those of its stub.
    """

    tracks: list[Track]
    order: np.ndarray
    times: np.ndarray
    published: np.ndarray
    sequences: np.ndarray
    sizes: np.ndarray
    is_sweep: np.ndarray
    bounds: list[int]

    def rows(self, track: int) -> slice:
        return slice(self.bounds[track], self.bounds[track + 1])

    def to_bytes(self) -> bytes:
        rows = [
            self.order, steps(self.times), self.published - self.times, steps(self.sequences),
            2 * self.sizes + self.is_sweep,
        ]  # fmt: skip
        tracks = b"".join(varint(*track) for track in self.tracks)
        return pack(varint(len(self.order), len(self.tracks)) + tracks + planes(rows), _LEVEL)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        cursor = Cursor(unpack(data, limit=_MAX_BYTES), "a group's table")
        count = cursor.count("records", MAX_RECORDS)
        if (stated := cursor.varint()) > count:
            raise DamagedFileError("a group's table has more tracks than records")
        tracks = [Track(*(cursor.varint() for _ in Track._fields)) for _ in range(stated)]
        order, times, delays, sequences, sizes = read_planes(cursor, _ROWS, count)
        is_sane = count and order.max() < len(tracks) and sizes.max() < 1 << 33
        counts = np.bincount(order.astype(np.int64), minlength=len(tracks)) if is_sane else [0]
        is_sane = all(counts) and all(track.word <= track.period for track in tracks)
        if not is_sane or len({track.channel for track in tracks}) < len(tracks):
            raise DamagedFileError("a group's table contradicts itself")
        times, bounds = np.cumsum(times), [0, *np.cumsum(counts).tolist()]
        numbers = times, times + delays, np.cumsum(sequences), sizes >> 1, sizes & 1
        return cls(tracks, order, *numbers, bounds)
