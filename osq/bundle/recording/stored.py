"""A recording's bundle: its definitions, and its records by topic and time."""

import math
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from osq.bundle.content import Cut, Decode
from osq.bundle.framing import Group
from osq.bundle.packing import MAX_PLAIN_BYTES, unpack
from osq.bundle.reader import Bundle
from osq.bundle.recording import parity
from osq.bundle.recording.group import Base, StoredGroup
from osq.bundle.recording.summary import Second, Summary
from osq.bundle.recording.table import DEFINITIONS, MAX_BASE_DEPTH, RECORDS, Table
from osq.container import Cursor, varint
from osq.errors import DamagedFileError, LimitError
from osq.formats.ros.names import is_repeat
from osq.formats.ros.recordings import all_topics, spelled
from osq.formats.ros.records import SECOND, UINT64, Record, Role, by_file
from osq.runtime.threads import in_order

#: A group holds up to 64 MB of messages.
GROUPS_AT_ONCE = 8
UNORDERED, GEOMETRY_ONLY, SOME_TOPICS = 1, 2, 4
_BASES_KEPT = 16
_DEEPEST = 64
_STEPS = struct.Struct("<3d")


class Promise(NamedTuple):
    """The head's own bytes: what the encoder's options gave up. Zero stands for no such option."""

    flags: int = 0
    depth: int = 0
    step: tuple[float, ...] = (0.0, 0.0, 0.0)
    dropped: tuple[str, ...] = ()

    def to_bytes(self) -> bytes:
        if self == Promise():
            return b""
        names = "\0".join(self.dropped).encode()
        return varint(self.flags, self.depth) + _STEPS.pack(*self.step) + names

    @classmethod
    def from_bytes(cls, data: bytes) -> "Promise":
        if not data:
            return cls()
        cursor = Cursor(data, "the header")
        flags, depth, step = cursor.varint(), cursor.varint(), cursor.take(_STEPS.size)
        if depth > _DEEPEST:
            raise DamagedFileError(f"the header claims an octree of {depth:,} levels")
        names = cursor.rest().decode(errors="replace")
        return cls(flags, depth, _STEPS.unpack(step), tuple(names.split("\0")) if names else ())


class StoredRecording:
    """Without an index, the summary is rebuilt from the groups that are intact."""

    def __init__(self, bundle: Bundle, job: Decode) -> None:
        self.bundle, self.job = bundle, job
        self.promise = Promise.from_bytes(bundle.head.own)
        self.groups = [group for group in bundle.groups if group.tag == RECORDS]
        #: What the rebuilding could not read.
        self.lost = [f"bytes {gap.start:,} to {gap.stop:,}" for gap in bundle.gaps]
        self._bases = {group.tag: group for group in bundle.groups if group.tag > DEFINITIONS}
        self._base = lru_cache(_BASES_KEPT)(self._read_base)
        if bundle.summary is None:
            self.summary = self._rebuilt()
        else:
            self.summary = Summary.from_bytes(bundle.summary, self._define_all)
        self.definitions, self._first = self.summary.definitions, self.summary.span()[0]
        if len(self.summary.seconds) != len(self.groups):
            raise DamagedFileError("the index does not match the groups")

    def missing_end(self) -> list[str]:
        is_open = self.bundle.summary is None
        return ["the end of the recording, which was never closed or is cut off"] * is_open

    def check_usable(self) -> None:
        """Only a recorder's file may just end, as after a kill. Any other needs a salvage."""
        gaps, size = self.bundle.gaps, self.bundle.size
        ends_only = len(self.lost) == sum(gap.stop == size for gap in gaps)
        if not self.job.selection.salvage and (self.bundle.head.origin or not ends_only):
            self.bundle.check_whole()

    def repeated(self) -> set[int]:
        """The definitions of a bag's files that only repeat others."""
        files = [(next(iter(own.values())), own) for own in by_file(self.definitions)]
        recordings = {file.name for file, _ in files if file.encoding}
        return {n for file, own in files if is_repeat(file.name, recordings) for n in own}

    def channels(self, cut: Cut) -> set[int]:
        """Those of the cut's topics, and the extras."""
        known = all_topics(self.definitions)
        topics = {spelled(topic, known) for topic in cut.topics} or known
        return {
            number
            for number, each in enumerate(self.definitions)
            if each.role == Role.EXTRA or (each.role == Role.CHANNEL and each.name in topics)
        }

    def window(self, cut: Cut) -> range:
        """The cut's times, in nanoseconds."""
        first = self._first
        start, stop = cut.start or 0, math.inf if cut.stop is None else cut.stop
        return range(*(first + round(min(s * SECOND, 2.0**65)) for s in (start, stop)))

    def seconds(self, channels: Collection[int], window: range) -> list[int]:
        """The numbers of the groups that may hold such records."""

        def is_wanted(second: Second) -> bool:
            meets = second.earliest < window.stop and window.start <= second.latest
            present = (channel for channel in second.counts if channel in channels)
            return any(meets or not self.summary.is_topic(channel) for channel in present)

        return [k for k, second in enumerate(self.summary.seconds) if is_wanted(second)]

    def group(self, number: int, job: Decode, at_once: bool = False) -> StoredGroup:
        """`at_once` reads all of it in one request."""
        group, unordered = self.groups[number], bool(self.promise.flags & UNORDERED)
        part = self.bundle.parts(group) if at_once else partial(self.bundle.part, group)
        exact = bool(self.bundle.head.origin) and self.promise == Promise()
        stored = StoredGroup(part, self._base, self.definitions, job, unordered, exact)
        table = stored.table
        counts = zip((t.channel for t in table.tracks), np.diff(table.bounds).tolist(), strict=True)
        if dict(counts) != self.summary.seconds[number].counts:
            raise DamagedFileError("the index does not match the groups")
        return stored

    def records(self, channels: Collection[int], window: range) -> Iterator[Record]:
        """In their order. A salvage adds what it leaves out to the job's `missing`."""
        numbers = self.seconds(channels, window)
        work = self.job.work
        at_once = max(min(work.threads, len(numbers), GROUPS_AT_ONCE), 1)
        job = replace(self.job, work=replace(work, threads=work.threads // at_once, progress=None))
        decoded = in_order(partial(self._records, channels, window, job), numbers, at_once)
        for done, (records, missing) in enumerate(decoded, 1):
            self.job.missing.extend(missing)
            work.report(done, len(numbers), "seconds")
            yield from records

    def when(self, number: int) -> str:
        second, first = self.summary.seconds[number], self._first
        start, stop = (max(time - first, 0) / SECOND for time in second[:2])
        return f"{start:.1f} to {stop:.1f} s"

    def _records(
        self, channels: Collection[int], window: range, job: Decode, number: int
    ) -> tuple[list[Record], list[str]]:
        tolerated = (DamagedFileError,) * job.selection.salvage
        try:
            is_all = all(channel in channels for channel in self.summary.seconds[number].counts)
            group = self.group(number, job, at_once=is_all and window.stop > UINT64)
        except tolerated:
            return [], [f"all records from {self.when(number)}"]
        table, missing = group.table, []
        by_track: list[list[Record | None]] = []
        for k, (channel, *_) in enumerate(table.tracks):
            arrays = table.times, table.published, table.sequences
            rows = list(zip(*(array[table.rows(k)].tolist() for array in arrays), strict=True))
            records: list[Record | None] = [None] * len(rows)
            by_track.append(records)
            is_topic, lost = self.summary.is_topic(channel), 0
            for index, (time, published, sequence) in (
                enumerate(rows) if channel in channels else ()
            ):
                if time in window or not is_topic:
                    try:
                        data = group.message(k, index)
                        records[index] = Record(channel, time, published, sequence, data)
                    except tolerated:
                        lost += 1
            if lost:
                name = self.definitions[channel].name
                missing.append(f"{lost:,} of {name} from {self.when(number)}")
        following = [iter(records) for records in by_track]
        return [r for k in table.order.tolist() if (r := next(following[k]))], missing

    def _read_base(self, tag: int, depth: int = 1) -> Base:
        if depth > MAX_BASE_DEPTH:
            raise LimitError(f"over {MAX_BASE_DEPTH} bases build on one another")
        if not (group := self._bases.get(tag)):
            raise DamagedFileError("the file lacks bytes that several seconds share")
        cursor, parts = Cursor(self._recovered(group), "a base"), []
        parent = self._read_base(earlier, depth + 1) if (earlier := cursor.varint()) else {}
        while not cursor.at_end:
            parts.append(cursor.sized())
        job = Decode(work=replace(self.job.work, progress=None), model=self.job.model)
        own = StoredGroup(
            partial(_one_of, parts), lambda _: parent, self.definitions, job, exact=True
        ).as_base()
        base = parent | {channel: parent.get(channel, b"") + data for channel, data in own.items()}
        if sum(map(len, base.values())) > MAX_PLAIN_BYTES:
            raise LimitError(f"a base has over {MAX_PLAIN_BYTES:,} bytes")
        return base

    def _recovered(self, group: Group) -> bytes:
        part = self.bundle.parts(group)
        return parity.recovered([_intact(part, number) for number in range(len(group.lengths))])

    def _define(self, summary: Summary, group: Group) -> None:
        cursor = Cursor(unpack(self._recovered(group)), "the definitions")
        if cursor.varint() != len(summary.definitions):
            raise DamagedFileError("earlier definitions are missing")
        summary.define(cursor.rest())

    def _define_all(self, summary: Summary) -> None:
        for group in self.bundle.groups:
            if group.tag == DEFINITIONS:
                self._define(summary, group)

    def _rebuilt(self) -> Summary:
        summary, intact = Summary(), []
        for group in self.bundle.groups:
            try:
                if group.tag == DEFINITIONS:
                    self._define(summary, group)
                elif group.tag == RECORDS:
                    summary.add(Table.from_bytes(self.bundle.part(group, 0)), group.lengths)
                    intact.append(group)
            except DamagedFileError:
                self.lost.append(_bytes_of(group))
        self.groups = intact
        return summary


def _bytes_of(group: Group) -> str:
    return f"bytes {group.start:,} to {group.bounds()[-1]:,}"


def _intact(part: Callable[[int], bytes], number: int) -> bytes | None:
    with suppress(DamagedFileError):
        return part(number)
    return None


def _one_of(parts: list[bytes], number: int) -> bytes:
    if number >= len(parts):
        raise DamagedFileError("a base lacks a part")
    return parts[number]
