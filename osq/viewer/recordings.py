"""The sweeps of a recording, by topic and number."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from osq.bundle.content import Decode
from osq.bundle.reader import Bundle
from osq.bundle.recording.describing import describe
from osq.bundle.recording.stored import StoredRecording
from osq.bundle.recording.sweeps import RecordedSweeps
from osq.cloud import PointCloud
from osq.codec.options import Selection
from osq.errors import DamagedFileError, InputError, OsqError
from osq.formats.ros import containers, messages, stubs
from osq.formats.ros.recordings import cloud_topic
from osq.formats.ros.records import SECOND, UINT64, Catalogue, Record, Role
from osq.runtime.wording import explain

_SCAN_SECONDS = 0.1
_RECENT_BYTES = 256 << 20
_Message = tuple[Record, messages.Wire]


class Place(NamedTuple):
    topic: str
    number: int


class Recording(ABC):
    """`topics` are those with sweeps. `origin` is the time of the first message of any kind."""

    topics: list[str]
    origin: int
    warnings: list[str]

    @abstractmethod
    def times(self, topic: str) -> list[int]:
        """When each sweep was recorded, in nanoseconds."""

    @abstractmethod
    def sweep(self, place: Place) -> PointCloud: ...

    def scan(self) -> bool:
        """Finds further topics and sweeps for a moment. False if all were known."""
        return False

    def seconds(self, place: Place) -> float:
        return (self.times(place.topic)[place.number] - self.origin) / SECOND

    def caption(self, place: Place) -> str:
        count = len(self.times(place.topic))
        return f"sweep {place.number + 1:,} of {count:,} at {self.seconds(place):.3f} s"

    def places(self, topic: str | None, start: float) -> Iterator[Place]:
        """The sweeps of a topic, by default of the first, from `start` seconds on."""
        while not self._has(topic) and self.scan():
            pass
        if self.warnings and not self.topics:
            raise InputError(f"no sweep is intact; {self.warnings[0]}")
        name, number = cloud_topic(topic or next(iter(self.topics), None), self.topics), 0
        while number < len(self.times(name)) or self.scan():
            if number < len(self.times(name)):
                if self.seconds(place := Place(name, number)) >= start:
                    yield place
                number += 1

    def _has(self, topic: str | None) -> bool:
        return any(not topic or name.lstrip("/") == topic.lstrip("/") for name in self.topics)


class OsqRecording(Recording):
    """An .osq file, whose index leads to any sweep."""

    def __init__(self, bundle: Bundle, job: Decode) -> None:
        self._bundle, self._job, stored = bundle, job, StoredRecording(bundle, job)
        self.warnings = [f"missing through damage: {lost}" for lost in stored.lost[:1]]
        self._topics: dict[str, tuple[RecordedSweeps, list[int]]] = {}
        info = describe(stored)
        rows = sorted(info["topics"], key=lambda row: -(row["points"] or 0))
        held = (row["topic"] for row in rows if row["points"] is not None and row["messages"])
        self.topics, self.origin = list(dict.fromkeys(held)), info["start"]

    def times(self, topic: str) -> list[int]:
        return self._opened(topic)[1]

    def sweep(self, place: Place) -> PointCloud:
        return self._opened(place.topic)[0][place.number]

    def _opened(self, topic: str) -> tuple[RecordedSweeps, list[int]]:
        if topic not in self._topics:
            try:
                sweeps = RecordedSweeps(self._bundle, topic, self._job)
                times = sweeps.times
            except DamagedFileError as error:  # A salvage reads every second, so it comes last.
                job = replace(self._job, selection=Selection(salvage=True))
                sweeps = RecordedSweeps(self._bundle, topic, job)
                times, self.warnings = sweeps.times, self.warnings or [explain(error)]
            self._topics[topic] = sweeps, times.tolist()
        return self._topics[topic]


class RosRecording(Recording):
    """A bag or an MCAP file. It is read from its start, so the latest messages are kept."""

    def __init__(self, path: Path) -> None:
        self._path, self._catalogue = path, Catalogue()
        self.topics, self.origin, self.warnings = [], UINT64, []
        self._times: dict[str, list[int]] = {}
        self._unscanned = containers.read(path, self._catalogue, once=True)
        self._topic, self._ahead = "", iter(list[_Message]())
        # The messages before number `_passed` of `_topic`.
        self._recent, self._passed = deque[_Message](), 0

    def times(self, topic: str) -> list[int]:
        return self._times[topic]

    def scan(self) -> bool:
        has_found, end = False, time.monotonic() + _SCAN_SECONDS
        try:
            for record in self._unscanned:
                has_found = True
                self._note(record)
                if time.monotonic() > end:
                    break
        except OsqError as error:
            if not self.topics:
                raise
            self._catalogue.fault(f"all that follows this: {explain(error)}")
        self.warnings = [f"missing: {fault}" for fault in self._catalogue.faults[:1]]
        return has_found

    def sweep(self, place: Place) -> PointCloud:
        if place.topic != self._topic or place.number < self._passed - len(self._recent):
            self._topic, self._ahead = place.topic, self._messages(place.topic)
            self._recent, self._passed = deque(), 0
        while self._passed <= place.number:
            if not (message := next(self._ahead, None)):
                raise InputError("the recording changed while it was being read")
            self._recent.append(message)
            self._passed += 1
            while (len(self._recent) - 1) * len(message[0].data) > _RECENT_BYTES:
                self._recent.popleft()
        record, wire = self._recent[place.number - self._passed]
        return stubs.cloud_of(record.data, wire, place.topic, record.time)

    def _note(self, record: Record) -> None:
        channel = self._catalogue.definitions[record.channel]
        if channel.role == Role.CHANNEL:
            self.origin = min(self.origin, record.time)
        if self._wire(record):
            self._times.setdefault(channel.name, []).append(record.time)
            self.topics = list(self._times)

    def _wire(self, record: Record) -> messages.Wire | None:
        definitions = self._catalogue.definitions
        return messages.wire_of(definitions[record.channel], definitions)

    def _messages(self, topic: str) -> Iterator[_Message]:
        definitions = self._catalogue.definitions  # Every reading numbers them alike.
        for record in containers.read(self._path, Catalogue(), once=True):
            if definitions[record.channel].name == topic and (wire := self._wire(record)):
                yield record, wire
