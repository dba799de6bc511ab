"""`osq.sweeps`: a topic of a recording, or a folder of .osq files, as a sequence of clouds."""

import operator
import os
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np

from osq.bundle.content import Decode
from osq.bundle.reader import Bundle
from osq.bundle.recording.group import StoredGroup
from osq.bundle.recording.stored import StoredRecording
from osq.cloud import PointCloud
from osq.container import Kind, Reader
from osq.errors import DamagedFileError, InputError, OsqError
from osq.formats.ros.recordings import cloud_channels, cloud_topic, cloud_topics
from osq.io import storage
from osq.runtime.threads import in_order


class Place(NamedTuple):
    time: int
    track: int
    number: int


class Sweeps(Sequence[PointCloud]):
    """Decodes a sweep when it is asked for. It can be pickled, and survives a fork.

    Attributes
    ----------
    times
        When each sweep was recorded, in nanoseconds.
    """

    times: np.ndarray

    def _cloud(self, number: int) -> PointCloud:
        raise NotImplementedError

    def __iter__(self) -> Iterator[PointCloud]:
        return map(self._cloud, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> PointCloud: ...
    @overload
    def __getitem__(self, index: slice) -> "Sweeps": ...
    def __getitem__(self, index: int | slice) -> "PointCloud | Sweeps":
        if isinstance(index, slice):
            return _Some(self, range(len(self))[index])
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no sweep {index} among {len(self)}")
        return self._cloud(operator.index(index) % len(self))


class _Some(Sweeps):
    def __init__(self, whole: Sweeps, numbers: range) -> None:
        self._whole, self._numbers = whole, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    @cached_property
    def times(self) -> np.ndarray:  # type: ignore[override]
        return self._whole.times[np.array(self._numbers, np.int64)]

    def _cloud(self, number: int) -> PointCloud:
        return self._whole[self._numbers[number]]


class _Opened(threading.local):
    """The group that a thread read last, since sweeps are mostly asked for in order."""

    number = -1
    group: StoredGroup
    places: list[Place]


class RecordedSweeps(Sweeps):
    """`topic` is the one that was chosen, and `topics` has all that hold clouds.

    `missing` says what a salvage has left out.
    """

    def __init__(self, source: storage.Readable | Bundle, topic: str | None, job: Decode) -> None:
        if isinstance(source, str | os.PathLike) and not storage.is_url(source):
            source = Path(source).absolute()  # A copy in another process opens it again.
        self._source = source
        self._job = replace(job, work=replace(job.work, progress=None))
        stored = self._stored
        stored.check_usable()
        self.topics = sorted(cloud_topics(stored.definitions))
        self.topic = cloud_topic(topic, self.topics)
        self._channels = cloud_channels(stored.definitions, self.topic) - stored.repeated()
        self._window = stored.window(job.cut)
        self._seconds = stored.seconds(self._channels, self._window)
        self.missing = list(stored.lost) * job.selection.salvage
        self._starts = list(accumulate(map(self._count, self._seconds), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def seconds(self) -> list[range]:
        """The sweeps' numbers, in stretches that decode best in order and on one thread."""
        return [range(start, stop) for start, stop in pairwise(self._starts) if start < stop]

    def missing_end(self) -> list[str]:
        return self._stored.missing_end()

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("_stored", "_opened")}

    @cached_property
    def times(self) -> np.ndarray:  # type: ignore[override]
        held = (s for k, s in enumerate(self._seconds) if self._starts[k] < self._starts[k + 1])
        threads = storage.REQUESTS_AT_ONCE if isinstance(self._source, str) else 1
        found = in_order(lambda second: self._places(self._group(second)), held, threads)
        times = np.array([place.time for places in found for place in places], np.uint64)
        return times.astype(np.int64) if times.max(initial=0) < 1 << 63 else times

    @cached_property
    def _stored(self) -> StoredRecording:
        if isinstance(self._source, Bundle):
            return StoredRecording(self._source, self._job)
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        reader = Reader(stack.enter_context(storage.open_blob(self._source)))
        if reader.kind != Kind.BUNDLE or (bundle := Bundle(reader)).head.content != "recording":
            raise InputError("the file holds no recording; osq.read and osq decode open it")
        return StoredRecording(bundle, self._job)

    @cached_property
    def _opened(self) -> _Opened:
        return _Opened()

    def _group(self, second: int) -> StoredGroup:
        return self._stored.group(second, self._job)

    def _places(self, group: StoredGroup) -> list[Place]:
        """The topic's messages within the window, in their order."""
        table, places = group.table, list[tuple[int, Place]]()
        for k, track in enumerate(table.tracks):
            if track.channel in self._channels:
                times, ranks = table.times[table.rows(k)].tolist(), np.flatnonzero(table.order == k)
                own = (Place(time, k, number) for number, time in enumerate(times))
                places += zip(ranks.tolist(), own, strict=True)
        return [place for _, place in sorted(places) if place.time in self._window]

    def _count(self, number: int) -> int:
        second = self._stored.summary.seconds[number]
        if self._job.selection.salvage:
            return self._count_intact(number)
        if second.earliest in self._window and second.latest in self._window:
            return sum(second.counts.get(channel, 0) for channel in self._channels)
        return len(self._places(self._group(number)))

    def _count_intact(self, number: int) -> int:
        """A second counts whole or not at all."""
        try:
            places = self._places(group := self._group(number))
            for track in {place.track for place in places}:
                group.check(track)
        except DamagedFileError:
            self.missing.append(f"the sweeps from {self._stored.when(number)}")
            return 0
        return len(places)

    def _cloud(self, number: int) -> PointCloud:
        k, opened = bisect_right(self._starts, number) - 1, self._opened
        if opened.number != k:
            group = self._group(self._seconds[k])
            opened.number, opened.group, opened.places = k, group, self._places(group)
        try:
            if len(opened.places) != self._starts[k + 1] - self._starts[k]:
                raise DamagedFileError("the index does not match the groups")
            return opened.group.cloud(*opened.places[number - self._starts[k]][1:])
        except OsqError as error:
            error.args = (f"sweep {number}: {error}",)
            raise
