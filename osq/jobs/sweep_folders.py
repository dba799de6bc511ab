"""A folder of .osq files as a sequence of sweeps."""

import re
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import join

import numpy as np

from osq.bundle.content import Decode
from osq.bundle.recording.sweeps import Sweeps
from osq.cloud import PointCloud, concatenate
from osq.codec.decoding.salvage import decode_or_salvage
from osq.codec.stored import StoredCloud
from osq.container import Kind, Reader
from osq.errors import DamagedFileError, InputError, OptionError
from osq.formats.ros.names import in_order as by_number
from osq.formats.ros.recordings import cloud_topic, message_of
from osq.formats.ros.records import SECOND
from osq.io import storage
from osq.jobs.discover import headers_at_once
from osq.jobs.folders.archive import Archive
from osq.runtime.threads import in_order
from osq.runtime.wording import blamed, blaming

_STAMPED = re.compile(r"(\d{19})(_\d+)?\.osq", re.ASCII)


class FolderSweeps(Sweeps):
    """The folder's clouds in the order of their names, in which 9 comes before 10.

    A sweep's time is that of its message, or a name of 19 digits. Other files are passed over.
    """

    def __init__(self, folder: str, topic: str | None, job: Decode) -> None:
        self._job = job
        archive = Archive(folder if storage.is_url(folder) else str(Path(folder).absolute()))
        # The sweeps after a gap would get other numbers.
        if lost := list(map(str, archive.missing())):
            if not job.selection.salvage:
                raise InputError(lost[0])
            warnings.warn(f"missing: {'; '.join(lost)}", stacklevel=3)
        self._threads = headers_at_once([folder])
        names = (join(f, name) for f, shelf in archive.shelves.items() for name in shelf.sizes)
        files = [archive.located(n) for n in sorted(names, key=by_number) if storage.is_osq(n)]
        self.files = [
            f
            for f, is_cloud in zip(files, in_order(_is_cloud, files, self._threads), strict=True)
            if is_cloud
        ]
        if not self.files:
            raise InputError(
                blamed(folder, "it holds no .osq files of single clouds; name a recording itself")
            )
        if topic:
            topics = [topic for topic, _ in in_order(self._message, self.files, self._threads)]
            if any(topics):
                topic = cloud_topic(topic, set(filter(None, topics)))
                self.files = [f for f, own in zip(self.files, topics, strict=True) if own == topic]
        if job.cut:
            seconds = (self.times - self.times.min()) / SECOND
            stop = np.inf if job.cut.stop is None else job.cut.stop
            kept = np.flatnonzero((seconds >= (job.cut.start or 0)) & (seconds < stop))
            self.files, self.times = [self.files[k] for k in kept], self.times[kept]

    def __len__(self) -> int:
        return len(self.files)

    @cached_property
    def times(self) -> np.ndarray:  # type: ignore[override]
        return np.array(list(in_order(self._time, self.files, self._threads)), np.int64)

    def _time(self, file: str) -> int:
        stamped = _STAMPED.fullmatch(storage.name_of(file))
        time = int(stamped[1]) if stamped else self._message(file)[1]
        if time is None or time >> 63:
            raise OptionError(
                blamed(file, "it has no time: it is no ROS message, and is not named after one")
            )
        return time

    def _message(self, file: str) -> tuple[str | None, int | None]:
        with blaming(file), storage.open_blob(file) as blob:
            message = message_of(StoredCloud(Reader(blob), self._job.work).frame)
        return (message.topic, message.log_time) if message else (None, None)

    def _cloud(self, number: int) -> PointCloud:
        with blaming(self.files[number]), storage.open_blob(self.files[number]) as blob:
            stored = StoredCloud(Reader(blob), self._job.work, self._job.model)
            decoded, missing = decode_or_salvage(stored, self._job.selection)
            cloud = concatenate(list(decoded.chunks))
        if missing:
            gaps = f"missing: {'; '.join(missing)}"
            warnings.warn(blamed(self.files[number], gaps), stacklevel=3)
        return cloud


def _is_cloud(file: str) -> bool:
    """A damaged file counts, so that it fails in its place and the others keep their numbers."""
    with suppress(DamagedFileError, InputError), storage.open_blob(file) as blob:
        return Reader(blob).kind == Kind.CLOUD
    return True
