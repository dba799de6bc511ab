"""`osq.record`: appends sweeps to a recording as they arrive."""

import atexit
import operator
import os
import threading
import time as clock
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from osq.bundle.recording.encoding import lanes
from osq.bundle.recording.encoding.bases import Bases
from osq.bundle.recording.encoding.coding import LIVE_BUDGET, Coder
from osq.bundle.recording.encoding.lanes import Grouper, Lane
from osq.bundle.recording.encoding.runs import Run
from osq.bundle.recording.encoding.writer import RecordingWriter, head_of, must_code
from osq.cloud import PointCloud
from osq.codec.options import Options, parse_options
from osq.entropy.catalogue import load_model
from osq.errors import ExistsError, OptionError
from osq.formats.ros import stubs
from osq.formats.ros.messages import CDR_CLOUD, POINT_CLOUD_SCHEMA
from osq.formats.ros.pointcloud2 import Message
from osq.formats.ros.recordings import message_of
from osq.formats.ros.records import SECOND, Catalogue, Definition, Record, Role, as_bytes
from osq.io import scratch, storage

#: A sweep is on disk this long after it arrived, in seconds.
PATIENCE = 0.97
_FILE = Definition(Role.FILE, "", "mcap", pairs=(("profile", "ros2"), ("compression", "zstd")))
_SPARED_SECONDS, _WORTH_SPARING = 7, 1 << 16
_QOS = (("offered_qos_profiles", ""),)


class Recorder:
    """Each sweep is coded as it is written, and each second goes to disk as it ends.

    `target` is a path or a binary file object. An existing file is replaced only with
    `overwrite`. The other options are those of `encode`. Several threads may write.
    """

    def __init__(
        self, target: storage.Location | IO[bytes], *, overwrite: bool = False, **options: Any
    ) -> None:
        self._options, self._work = parse_options(Options, options)
        load_model(self._options.model)
        head = head_of(self._options, "mcap", b"")
        self._path = Path(target) if isinstance(target, str | os.PathLike) else None
        self._file = (
            _created(target, overwrite) if isinstance(target, str | os.PathLike) else target
        )
        self._catalogue, self._channels = Catalogue(), dict[str, int]()
        self._catalogue.define(_FILE)
        self._schema = self._catalogue.define(POINT_CLOUD_SCHEMA)
        self._coder = Coder(self._options, self._work, self._catalogue.definitions, LIVE_BUDGET)
        self._writer = RecordingWriter(self._file, head, self._coder)
        self._writer.define()
        self._file.flush()
        self._grouper, self._bases = Grouper(), Bases(self._coder)
        self._order: list[int] = []
        self._lanes: dict[int, Lane] = {}
        self._runs: dict[int, Run] = {}
        self._before: dict[int, Record] = {}
        #: For how many more seconds a channel's sweeps are not tried as bytes.
        self._spared: dict[int, int] = {}
        self._deadline: float | None = None
        self._sealing_seconds = 0.0
        self._error: BaseException | None = None
        self._is_open = True
        self._changed = threading.Condition()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()
        self._process = os.getpid()
        atexit.register(self.close)

    def write(
        self,
        points: PointCloud | ArrayLike,
        *,
        topic: str | None = None,
        time: int | None = None,
        frame: str | None = None,
    ) -> None:
        """Adds a sweep. Its arrays may be reused as soon as this returns.

        `time` is in nanoseconds, and by default now. `topic` and `frame` are by default those of a
        cloud that came from a recording, or else ``/points`` and ``map``.
        """
        arrival = clock.monotonic()
        cloud = points if isinstance(points, PointCloud) else PointCloud(np.asarray(points))
        known, time = message_of(cloud.source) or Message(), _nanoseconds(time)
        topic, frame = topic or known.topic, known.frame if frame is None else frame
        if "\0" in topic + frame:
            raise OptionError("a topic's or a frame's name cannot hold a zero byte")
        seconds, nanoseconds = divmod(time, SECOND)
        message = replace(known, seconds=seconds, nanoseconds=nanoseconds, frame=frame)
        stub = stubs.new_stub(cloud, message)
        # A sweep that a reader would refuse is refused here, while the caller still has it.
        stubs.layout_of(stub, CDR_CLOUD).message.record()
        with self._changed:
            self._check_open()
            channel = self._channel(topic)
            if self._grouper.is_full_for(channel, time) or self._is_due():
                self._seal()
            self._add(channel, time, stub, cloud)
            if self._deadline is None:
                self._deadline = arrival + PATIENCE - min(self._sealing_seconds, PATIENCE / 2)
                self._changed.notify()

    def flush(self) -> None:
        """Puts everything on disk now, at the cost of a few bytes."""
        with self._changed:
            self._check_open()
            self._seal()

    def close(self) -> None:
        """Writes the last second and the index."""
        atexit.unregister(self.close)
        if self._process != os.getpid():  # A forked child must leave its parent's file alone.
            return
        with self._changed:
            if not self._is_open:
                return
            try:
                self.flush()
                with scratch.naming_full_disk(self._path or "the recording"):
                    self._writer.finish([])
                    self._sync()
            finally:
                self._is_open = False
                self._changed.notify()
                if self._path:
                    with suppress(OSError):  # Whatever is still buffered has failed before.
                        self._file.close()
        self._watchdog.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if not self._is_open:
            raise OptionError("the recorder is closed")
        if self._error:
            raise self._error

    def _channel(self, topic: str) -> int:
        if topic not in self._channels:
            try:
                as_bytes(topic)  # Or it would fail as its second is written, and take that along.
            except UnicodeEncodeError:
                raise OptionError(f"the topic {topic!r} is not text") from None
            id = len(self._channels) + 1
            channel = Definition(Role.CHANNEL, topic, "cdr", b"", id, self._schema, _QOS)
            self._channels[topic] = self._catalogue.define(channel)
        return self._channels[topic]

    def _add(self, channel: int, time: int, stub: bytes, cloud: PointCloud) -> None:
        lane = self._lanes.get(channel) or Lane({channel: []}, CDR_CLOUD)
        # The run is put back last. After any exception, it may have learnt from a lost sweep.
        run = self._runs.pop(channel, None) or Run(self._options, self._work)
        # The message is kept too, in case zstd does better on this second than the coder.
        is_spared = self._spared.get(channel) and cloud.positions.nbytes > _WORTH_SPARING
        data = None if must_code(self._options) or is_spared else stubs.join(stub, CDR_CLOUD, cloud)
        sweep = None if data and not lanes.is_worth_coding(len(data)) else run.add(stub, cloud)
        lane.sweeps.append(sweep)
        lane.tracks[channel].append(Record(channel, time, time, 0, data or stub))
        lane.may_be_bytes &= data is not None
        self._lanes[channel] = lane
        self._order.append(channel)
        self._grouper.add(channel, time, len(data or (sweep.coded if sweep else b"")))
        self._runs[channel] = run

    def _is_due(self) -> bool:
        return self._deadline is not None and clock.monotonic() >= self._deadline

    def _watch(self) -> None:
        """Ends a second by the clock, should no sweep come to end it."""
        with self._changed, suppress(Exception):  # The next call raises it.
            while self._is_open and not self._error:
                if self._is_due():
                    self._seal()
                self._changed.wait(self._deadline and self._deadline - clock.monotonic())

    def _seal(self) -> None:
        if not self._order:
            return
        start, own = clock.monotonic(), [*self._lanes.values()]
        self._bases.choose_live(own, self._before)
        group = self._coder.group(self._order, own)
        try:
            with scratch.naming_full_disk(self._path or "the recording"):
                self._writer.add(group)
                self._sync()
        except BaseException as error:  # Part of the group may be written, so nothing can follow.
            self._error = error
            raise
        for (channel, lane), coded in zip(self._lanes.items(), group.lanes, strict=True):
            self._before[channel] = lane.tracks[channel][-1]
            if lane.may_be_bytes:
                # A single sweep cannot show that the next ones repeat it.
                has_lost = any(coded.sweeps) and not lane.base and len(lane.sweeps) > 1
                self._spared[channel] = _SPARED_SECONDS * has_lost
            else:
                del self._before[channel]
                self._spared[channel] = max(self._spared.get(channel, 0) - 1, 0)
        self._order, self._lanes, self._runs, self._deadline = [], {}, {}, None
        self._grouper.reset()
        self._sealing_seconds = clock.monotonic() - start

    def _sync(self) -> None:
        self._file.flush()
        if self._path and self._path.is_file():
            os.fsync(self._file.fileno())


def _created(target: storage.Location, overwrite: bool) -> IO[bytes]:
    if storage.is_url(target):
        raise OptionError("a recorder appends to a local file; upload that when it is closed")
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        return Path(target).open("wb" if overwrite else "xb")
    except FileExistsError:
        raise ExistsError(f"{target} exists; overwrite=True replaces it") from None


def _nanoseconds(time: int | None) -> int:
    with suppress(TypeError):
        if 0 <= (whole := clock.time_ns() if time is None else operator.index(time)) < SECOND << 31:
            return whole
    raise OptionError(f"a time is a whole number of nanoseconds since 1970, not {time!r}")
