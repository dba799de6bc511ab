"""Decodes the sweeps of a run, which may share a plan and build on one another."""

from collections.abc import Sequence

from osq.cloud import PointCloud, concatenate
from osq.codec.decoding.decoder import decode
from osq.codec.decoding.filters import Filter
from osq.codec.head import LEADING_STREAMS, most_chunk_points
from osq.codec.index import checksums
from osq.codec.options import Options, Selection
from osq.codec.stored import StoredCloud
from osq.codec.sweep import FILE, Sweep
from osq.codec.tree import DRIFT
from osq.container import Reader
from osq.errors import DamagedFileError, LimitError
from osq.fields import Schema
from osq.geometry.grid import Grid
from osq.points import Placing
from osq.points.tabled.decoding import Run, builds_on_earlier, decode_points, has_own_plan
from osq.runtime.work import Work


class RunDecoder:
    """Decodes any sweep of a run, on one thread at a time. In order, each is decoded once."""

    def __init__(self, sweeps: Sequence[bytes], work: Work, model_path: str | None = None) -> None:
        self._sweeps, self._work, self._model_path = sweeps, work, model_path
        self._schema: Schema = {}
        self._run = Run()
        # The sweep whose plan the run has, and the last that it has decoded.
        self._first = self._last = -1
        # A sweep that failed on the way to a later one. Each of those would try all again.
        self._broken = -1

    def cloud(self, number: int, selection: Selection) -> PointCloud:
        data = self._sweeps[number]
        if data.startswith(FILE):
            self._first, self._last = -1, number
            return _from_file(data[len(FILE) :], selection, self._work, self._model_path)
        sweep = Sweep.read(data)
        if (first := number - sweep.back) < 0:
            raise DamagedFileError("a sweep builds on one before the start of its run")
        if first != self._first:
            if sweep.back and self._last == number - 1:
                raise DamagedFileError("a sweep has neither its own plan nor the one before it")
            start = Sweep.read(self._sweeps[first]) if sweep.back else sweep
            self._run = Run.of(start.streams[0], start.schema) if sweep.back else Run()
            self._schema, self._first, self._last = start.schema, first, -1
        if builds_on_earlier(sweep.streams[0]):
            self._catch_up(first, number)
        return selected(self._decode(number, sweep), selection, self._work, sweep.grid)

    def _catch_up(self, first: int, number: int) -> None:
        """Decodes the sweeps that this one builds on."""
        if first <= self._broken < number:
            raise DamagedFileError(f"sweep {number + 1} of a run builds on a damaged one")
        for before in range(self._last + 1 if first <= self._last < number else first, number):
            try:
                self._decode(before, Sweep.read(self._sweeps[before]))
            except DamagedFileError:
                self._broken = before
                raise

    def _decode(self, number: int, sweep: Sweep) -> PointCloud:
        schema, first = self._schema, self._first
        self._first = self._last = -1  # A failure leaves the run half changed.
        if sweep.points > most_chunk_points(schema):
            raise LimitError(f"a sweep claims {sweep.points:,} points, more than a chunk holds")
        if len(sweep.streams) != len(LEADING_STREAMS) + len(schema) or number - sweep.back != first:
            raise DamagedFileError("a sweep contradicts the one that it builds on")
        if has_own_plan(sweep.streams[0]) == bool(sweep.back):
            raise DamagedFileError("a sweep contradicts its own plan")
        cloud = decode_points(
            sweep.streams, schema, sweep.points, Placing(sweep.grid), threads=1, run=self._run
        )
        if b"".join(checksums(cloud)) != sweep.checksums:
            raise DamagedFileError(f"sweep {number + 1} of a run: {DRIFT}")
        self._first, self._last = first, number
        return cloud


def selected(
    cloud: PointCloud, selection: Selection, work: Work, grid: Grid | None = None
) -> PointCloud:
    """What a selection would give of the cloud's own file. `grid` is the one that it lies on."""
    if selection.max_level is None and not (selection.refine and grid and grid.lossy):
        return Filter.of(selection, cloud.attributes).apply(cloud)
    from osq.codec.encoding.encoder import encode_alone

    options = Options(model="fast", step=grid.step if grid and grid.lossy else None)
    return _from_file(encode_alone(cloud, options, work), selection, work, None)


def _from_file(data: bytes, selection: Selection, work: Work, model: str | None) -> PointCloud:
    return concatenate(list(decode(StoredCloud(Reader(data), work, model), selection).chunks))
