"""Codes the lanes of one group. Several groups are coded at once, each on its own."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from osq.bundle.recording.encoding.lanes import Base, Lane
from osq.bundle.recording.encoding.runs import Run, Sweep
from osq.bundle.recording.encoding.squeezing import Squeezed, Stream, at_best, probe, squeeze
from osq.bundle.recording.numbers import Filter
from osq.bundle.recording.table import Table, Track
from osq.codec.options import Options
from osq.errors import InputError, OsqError
from osq.formats.ros import messages
from osq.formats.ros.messages import Wire, wire_of
from osq.formats.ros.records import Definition, Record
from osq.runtime.threads import in_order
from osq.runtime.work import Work

_PART_BYTES = 8  # What a part costs besides its content.
_ALWAYS_TRIED, _LOOKED_BACK = 1 << 17, 1 << 18
#: Bytes of a group that may get zstd's strong level with the `fast` model, and in a recorder.
FAST_BUDGET, LIVE_BUDGET = 1 << 18, 1 << 16


@dataclass(frozen=True)
class Coded:
    """A lane's bytes, and for a single channel the sweeps that were taken out of them."""

    squeezed: Squeezed
    sweeps: Sequence[Sweep | None] = ()
    base: Base | None = None
    fields: frozenset[str] = frozenset()

    @property
    def size(self) -> int:
        coded = sum(len(sweep.coded) + _PART_BYTES for sweep in self.sweeps if sweep)
        return len(self.squeezed.packed) + coded


@dataclass(frozen=True)
class CodedGroup:
    table: Table
    lanes: list[Coded]


@dataclass(frozen=True)
class Coder:
    """Without a `budget`, any lane may get zstd's strong level."""

    options: Options
    work: Work
    definitions: list[Definition] = field(repr=False)
    budget: int | None = None

    def group(self, order: Sequence[int], lanes: list[Lane]) -> CodedGroup:
        """`order` has each record's channel."""
        sizes = [lane.size for lane in lanes]
        at_once = min(self.work.threads, sum(size > _ALWAYS_TRIED for size in sizes)) or 1
        share = replace(self, work=replace(self.work, threads=self.work.threads // at_once))

        def code(k: int) -> Coded:
            smaller = sum(size for size in sizes if size <= sizes[k])
            return share._lane(lanes[k], self.budget is None or smaller <= self.budget)

        coded = list(in_order(code, range(len(lanes)), at_once))
        return CodedGroup(self._table(order, lanes, coded), coded)

    def _lane(self, lane: Lane, may_be_slow: bool) -> Coded:
        if not lane.wire:
            return self._as_bytes(lane, may_be_slow)
        if lane.base:
            # The strong level is quick on repeats, but a recorder has no time to spare at all.
            plain = self._as_bytes(lane, may_be_slow or self.budget != LIVE_BUDGET)
            coded = self._as_sweeps(lane, lane.wire, may_be_slow, plain.size)
            return coded if coded and coded.size < plain.size else plain
        if not (coded := self._as_sweeps(lane, lane.wire, may_be_slow)):
            return self._as_bytes(lane, may_be_slow)
        if lane.may_be_bytes and self._may_lose(lane, coded.size):
            plain = self._as_bytes(lane, may_be_slow, coded.size)
            return plain if plain.size < coded.size else coded
        return coded

    def _as_sweeps(
        self, lane: Lane, wire: Wire, may_be_slow: bool, to_beat: float = math.inf
    ) -> Coded | None:
        """None if no message can be coded, or as soon as they take more than `to_beat` bytes."""
        (records,), run, sweeps = lane.tracks.values(), Run(self.options, self.work), [*lane.sweeps]
        for record in records[len(sweeps) :]:
            sweeps.append(sweep := run.add_message(record.data, wire))
            if (to_beat := to_beat - len(sweep.coded if sweep else b"")) < 0:
                return None
        for record, sweep in zip(records, sweeps, strict=True):
            if self.options.drop and not sweep:
                self._check_nothing_to_drop(record, wire)
        if not any(sweeps):
            return None
        rest = [s.stub if s else record.data for record, s in zip(records, sweeps, strict=True)]
        stream = Stream(b"".join(rest), filters=_by_message(rest))
        squeezed = squeeze([stream], may_be_slow or len(stream.data) < _ALWAYS_TRIED // 8)
        return Coded(squeezed, sweeps, fields=frozenset(run.fields))

    def _check_nothing_to_drop(self, record: Record, wire: Wire) -> None:
        """A message that stays bytes keeps all its fields, which the file's head would deny."""
        message = _parsed(record.data, wire)
        for name, *_ in message.fields if message and message.height * message.width else ():
            if name in self.options.drop:
                raise InputError(
                    f"cannot drop {name!r} from {self.definitions[record.channel].name}: a message "
                    "is big-endian, padded between rows or malformed, and can only be kept whole"
                )

    def _may_lose(self, lane: Lane, coded: int) -> bool:
        """Whether zstd might beat the coder, by a trial that costs far less than zstd itself."""
        (records,), size = lane.tracks.values(), lane.size
        last = records[-1].data
        recent = records[-2 - _LOOKED_BACK // max(len(last), 1) : -1]
        estimate = probe([last], [record.data for record in recent])
        return size < _ALWAYS_TRIED or at_best(estimate, [last]) * size < coded

    def _as_bytes(self, lane: Lane, may_be_slow: bool, to_beat: int | None = None) -> Coded:
        streams = []
        for channel, records in lane.tracks.items():
            data = [record.data for record in records]
            message = _parsed(data[0], wire_of(self.definitions[channel], self.definitions))
            step = message.point_step if message else 0
            filters = _by_message(data) + (Filter(step), Filter(step, 1)) * bool(step)
            base = b"".join(lane.base.of(channel)) if lane.base else b""
            streams.append(Stream(b"".join(data), base, filters))
        is_used = any(stream.base for stream in streams)
        return Coded(squeeze(streams, may_be_slow, to_beat), base=lane.base if is_used else None)

    def _table(self, order: Sequence[int], lanes: list[Lane], coded: list[Coded]) -> Table:
        tracks, rows, bounds = [], [], [0]
        next_sweep = 1 + len(lanes)
        for part, (lane, own) in enumerate(zip(lanes, coded, strict=True), 1):
            for (channel, records), filter in zip(
                lane.tracks.items(), own.squeezed.filters, strict=True
            ):
                wire, points = wire_of(self.definitions[channel], self.definitions), 0
                for record, sweep in zip(records, own.sweeps or [None] * len(records), strict=True):
                    rows.append(
                        (*record[1:4], len(sweep.stub if sweep else record.data), bool(sweep))
                    )
                    if sweep:
                        points += sweep.points
                    elif message := _parsed(record.data, wire):
                        points += min(message.height * message.width, len(record.data))
                count = sum(map(bool, own.sweeps))
                tracks.append(Track(channel, part, *filter, next_sweep * bool(count), points))
                bounds.append(len(rows))
                next_sweep += count
        numbers = {track.channel: k for k, track in enumerate(tracks)}
        times, published, sequences, sizes, is_sweep = np.array(rows, np.uint64).T
        places = np.array([numbers[channel] for channel in order], np.uint64)
        return Table(tracks, places, times, published, sequences, sizes, is_sweep, bounds)


def _parsed(data: bytes, wire: Wire | None) -> messages.Message | None:
    with suppress(OsqError):
        return messages.parse(data, wire).message if wire else None
    return None


def _by_message(data: Sequence[bytes]) -> tuple[Filter, ...]:
    """Messages of one length tend to have each field in one place."""
    lengths = {*map(len, data)}
    return tuple(
        Filter(n, word) for n in lengths for word in (0, 4) if len(lengths) == 1 and word <= n
    )
