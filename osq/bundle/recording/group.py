"""One group of records, read part by part as its records are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from osq.bundle.content import Decode
from osq.bundle.packing import unpack
from osq.bundle.reader import inner_cloud
from osq.bundle.recording.table import Table
from osq.cloud import PointCloud
from osq.codec.options import Selection
from osq.codec.sweep import FILE
from osq.container import Cursor
from osq.errors import DamagedFileError, InputError
from osq.formats import columns, without_order
from osq.formats.options import Writing
from osq.formats.ros import messages, pointcloud2, stubs
from osq.formats.ros.messages import Wire
from osq.formats.ros.records import Definition
from osq.io.damage import as_damage

if TYPE_CHECKING:
    from osq.codec.decoding.runs import RunDecoder

#: Each channel's bytes, which serve as zstd's dictionary.
Base = dict[int, bytes]
_WHOLE = Selection()


class StoredGroup:
    """For one thread at a time. A record is addressed by its track, and its number in that.

    `part` reads a part by its number, and `base` a base by its tag. With `unordered`, the sweeps'
    points have lost their places in the sensor's image. With `exact`, every message must come back
    as it was.
    """

    def __init__(
        self,
        part: Callable[[int], bytes],
        base: Callable[[int], Base],
        definitions: list[Definition],
        job: Decode,
        unordered: bool = False,
        exact: bool = False,
    ) -> None:
        self.table = Table.from_bytes(part(0))
        self._part, self._base, self._definitions = part, base, definitions
        self._job, self._unordered, self._exact = job, unordered, exact
        self._selection = replace(job.selection, salvage=False)
        self._bytes: dict[int, list[bytes]] = {}
        self._runs: dict[int, RunDecoder] = {}
        if any(track.channel >= len(definitions) for track in self.table.tracks):
            raise DamagedFileError("a record belongs to no channel")
        self._wires = [
            messages.wire_of(definitions[track.channel], definitions) for track in self.table.tracks
        ]

    def message(self, track: int, number: int) -> bytes:
        """The record's bytes. Its cloud, if it has one, has only the points that were selected."""
        data, wire = self._bytes_of(track)[number], self._wires[track]
        is_sweep = self._is_sweep(track, number)
        if not (wire and (is_sweep or self._selection != _WHOLE)):
            return data
        if is_sweep:
            cloud = self._sweep(track, number)
            if not self._unordered and (whole := stubs.join(data, wire, cloud)):
                return whole
            layout = stubs.layout_of(data, wire)
            with as_damage("a sweep's message"):
                layout.message.record()  # It says what is wrong with the fields, if anything is.
            if self._exact and self._selection == _WHOLE:
                raise DamagedFileError("a sweep does not fit its message")
            cloud = self._with_source(track, number, wire, cloud)
        else:
            try:
                cloud = self._parsed(track, number, wire)
            except InputError:  # It is no cloud, so nothing of it is selected.
                return data
            layout = messages.parse(data, wire)
        writing = Writing(pointcloud2.SOURCE_FORMAT, len(cloud), self._job.allow_loss, False)
        return stubs.rebuilt(data, layout, wire, cloud, writing)

    def cloud(self, track: int, number: int) -> PointCloud:
        """The cloud of a message of a topic of clouds, without the bytes that no field covers."""
        wire = self._wires[track]
        assert wire
        if self._is_sweep(track, number):
            cloud = self._with_source(track, number, wire, self._sweep(track, number))
        else:
            cloud = self._parsed(track, number, wire)
        if pointcloud2.PADDING in cloud.attributes and not _is_a_field(cloud):
            return columns.without_padding(cloud)
        return cloud

    def check(self, track: int) -> None:
        """Raises if any part that the track needs is damaged."""
        self._bytes_of(track)
        list(self._sweeps_of(track))

    def as_base(self) -> Base:
        rows = pairwise(self.table.bounds)
        return {
            track.channel: b"".join(self.message(k, number) for number in range(end - start))
            for k, (track, (start, end)) in enumerate(zip(self.table.tracks, rows, strict=True))
        }

    def _is_sweep(self, track: int, number: int) -> bool:
        is_sweep = bool(self.table.is_sweep[self.table.bounds[track] + number])
        if is_sweep and not self._wires[track]:
            raise DamagedFileError("a sweep belongs to a channel that carries no clouds")
        return is_sweep

    def _about(self, track: int, number: int) -> tuple[str, int]:
        topic = self._definitions[self.table.tracks[track].channel].name
        return topic, int(self.table.times[self.table.bounds[track] + number])

    def _with_source(self, track: int, number: int, wire: Wire, cloud: PointCloud) -> PointCloud:
        stub = self._bytes_of(track)[number]
        cloud = stubs.with_source(stub, wire, cloud, *self._about(track, number))
        return replace(cloud, source=without_order(cloud.source)) if self._unordered else cloud

    def _sweep(self, track: int, number: int) -> PointCloud:
        from osq.codec.decoding.runs import RunDecoder

        if track not in self._runs:
            self._runs[track] = RunDecoder(self._sweeps_of(track), self._job.work, self._job.model)
        earlier = self.table.is_sweep[self.table.rows(track)][:number]
        return self._runs[track].cloud(int(np.count_nonzero(earlier)), self._selection)

    def _sweeps_of(self, track: int) -> Sequence[bytes]:
        first, rows = self.table.tracks[track].first_sweep, self.table.rows(track)
        numbers = range(first, first + int(self.table.is_sweep[rows].sum()))
        return _SweepParts(self._part, numbers)

    def _parsed(self, track: int, number: int, wire: Wire) -> PointCloud:
        cloud = stubs.cloud_of(self._bytes_of(track)[number], wire, *self._about(track, number))
        if self._selection == _WHOLE:
            return cloud
        from osq.codec.decoding.runs import selected

        return replace(selected(cloud, self._selection, self._job.work), source=cloud.source)

    def _bytes_of(self, track: int) -> list[bytes]:
        if track not in self._bytes:
            self._read_part(self.table.tracks[track].part)
        return self._bytes[track]

    def _read_part(self, part: int) -> None:
        table, cursor = self.table, Cursor(self._part(part), "a part")
        own = {k: track for k, track in enumerate(table.tracks) if track.part == part}
        base = self._base(tag) if (tag := cursor.varint()) else {}
        dictionary = b"".join(t.filter.apply(base.get(t.channel, b"")) for t in own.values())
        sizes = {k: table.sizes[table.rows(k)].tolist() for k in own}
        total = sum(map(sum, sizes.values()))
        plain = Cursor(unpack(cursor.rest(), dictionary, due=total), "a part")
        for k, track in own.items():
            data = track.filter.undo(plain.take(sum(sizes[k])))
            self._bytes[k] = [data[a:b] for a, b in pairwise(accumulate(sizes[k], initial=0))]


class _SweepParts(Sequence[bytes]):
    """Read only when the run's decoder wants them."""

    def __init__(self, part: Callable[[int], bytes], numbers: range) -> None:
        self._part, self._numbers = part, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _SweepParts(self._part, self._numbers[index])
        if (data := self._part(self._numbers[index])).startswith(FILE):
            inner_cloud(memoryview(data)[len(FILE) :], "a sweep")
        return data


def _is_a_field(cloud: PointCloud) -> bool:
    """A recorder stores an attribute called `_` like any other."""
    message = pointcloud2.Message.from_bytes(cloud.source.metadata)
    return not message.record()[1].any()
