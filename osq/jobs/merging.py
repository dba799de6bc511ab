"""Cuts across many files into one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from osq import formats
from osq.bundle.contents import content_of
from osq.bundle.reader import Bundle
from osq.cloud import PointCloud
from osq.codec.decoding.decoder import Decoded, foresee
from osq.codec.decoding.filters import Filter
from osq.codec.decoding.query import Query
from osq.codec.decoding.salvage import decode_or_salvage
from osq.codec.options import Selection
from osq.codec.stored import StoredCloud
from osq.container import Kind, Reader
from osq.errors import DamagedFileError, InputError, OptionError
from osq.info import describe
from osq.io import storage
from osq.jobs import discover
from osq.jobs.decoding import Decoding
from osq.jobs.discover import Found, Say
from osq.jobs.folders.archive import missing_from
from osq.jobs.originals import format_of
from osq.jobs.reports import Report
from osq.runtime.threads import in_order
from osq.runtime.wording import blaming, explain, plural
from osq.runtime.work import Work

# Unlike a .bin or a text file, one of these is a cloud even where osq had to keep it as bytes.
_ALWAYS_CLOUDS = ("las", "laz", "ply", "pcd", *formats.SCANS)


class _Tile(NamedTuple):
    """`like` has no points, but the fields, scale and source of the tile's."""

    location: str
    like: PointCloud
    points: int | None
    is_of_centres: bool = False


class _LeftOut(NamedTuple):
    """A file with points that cannot be merged. A tile among those leaves a hole."""

    why: str
    is_hole: bool = True


class _Plain(NamedTuple):
    """Plain bytes under a name that a cloud might have, such as a .txt file."""

    location: str


def merge(
    inputs: Sequence[str], output: str, format: str, decoding: Decoding, force: bool, work: Work,
    say: Say,
) -> Report:  # fmt: skip
    """Everything that would refuse the merge is found from the headers, before it starts."""
    decoding.check_uncut()
    if any(map(storage.is_stream, inputs)):
        raise OptionError("merging reads each input twice, so it needs files, not a pipe")
    files = discover.osq_files(inputs, say)
    files = list({storage.identity(file.location): file for file in files}.values())
    storage.check_output(output, force, [file.location for file in files])
    quiet = replace(work, progress=None)
    look_at = partial(_look_at, decoding=decoding, work=quiet)
    tiles, missing = list[_Tile](), missing_from(inputs)
    plain = []
    for found in in_order(look_at, files, discover.headers_at_once(inputs)):
        if isinstance(found, _Tile):
            tiles.append(found)
        elif isinstance(found, _Plain):
            plain.append(found.location)
        elif found:
            (missing.append if found.is_hole else say)(found.why)
    discover.list_others(plain, discover.LEFT_OUT_AS_BYTES, say)
    if not tiles:
        raise InputError(missing[0] if missing else "found no point clouds")
    if missing and not decoding.selection.salvage:
        raise InputError(f"{missing[0]}; --salvage merges the rest")
    # Tiles that miss the area have no say in the result's scale, but their system must be its own.
    formats.check_systems([tile.like.source.crs for tile in tiles])
    richest = max(tiles, key=lambda tile: len(tile.like.attributes))
    used = [tile for tile in tiles if tile.points != 0] or [richest]
    if len({formats.is_geographic(tile.like.source) for tile in used}) > 1:
        raise InputError("some of the clouds are in degrees, and others are not")
    _tell_of_mixing(used, say)
    adapt = formats.reconcile([tile.like for tile in used], allow_loss=decoding.allow_loss)

    def chunks() -> Iterator[PointCloud]:
        for done, tile in enumerate(used):
            work.report(done, len(used), "files")
            with _opened(tile.location) as reader:
                decoded, gaps = _decoded(reader, decoding, quiet)
                yield from map(adapt, decoded.chunks)
            missing.extend(f"{tile.location}: {gap}" for gap in gaps)

    counts = [tile.points for tile in used]
    count = None if None in counts else sum(filter(None, counts))
    merged = Decoded(chunks(), count, False, all(tile.is_of_centres for tile in used))
    with storage.output(output, force) as path:
        report = decoding.conversion(format).write(path, merged, missing)
    share = f"{len(used):,} of " * (len(used) < len(tiles)) + plural(len(tiles), "file")
    return replace(report, amount=f"{report.amount} from {share}")


def _tell_of_mixing(tiles: Sequence[_Tile], say: Say) -> None:
    """A delivery's table of control points is a cloud too, and lies amid its tiles."""
    usual = Counter(tile.like.source.format for tile in tiles).most_common(1)[0][0]
    others = [t.location for t in tiles if not formats.is_same_kind(t.like.source.format, usual)]
    discover.list_others(others, "merging clouds of another format with the rest", say)


@contextmanager
def _opened(location: str) -> Iterator[Reader]:
    with blaming(location), storage.open_blob(location) as blob:
        yield Reader(blob)


def _look_at(file: Found, decoding: Decoding, work: Work) -> _Tile | _LeftOut | _Plain | None:
    """None for a file of a folder that has no points."""
    try:
        with _opened(file.location) as reader:
            if file.was_named or reader.kind == Kind.CLOUD:
                return _tile(file.location, reader, decoding, work)
            if reader.kind != Kind.BUNDLE:
                return None
            content = content_of(bundle := Bundle(reader))
            if content.holds_sweeps:
                return _LeftOut(f"{file.location}: a recording is not merged", is_hole=False)
            if content.formats and decoding.selection.max_level:
                return _LeftOut(f"{file.location}: left out, as scans have no levels", False)
            if content.formats:
                return _tile(file.location, reader, decoding, work)
    except (DamagedFileError, InputError) as error:
        if not decoding.selection.salvage:
            raise
        return _LeftOut(explain(error))
    if storage.name_of(file.location).startswith("._"):  # What macOS leaves beside a file.
        return None
    if (format := bundle.head.format.lower()) in _ALWAYS_CLOUDS:
        return _LeftOut(f"{file.location}: it holds a .{format} file as bytes, not as points")
    return _Plain(file.location) if format == "osq" or format_of(f".{format}") else None


def _tile(location: str, reader: Reader, decoding: Decoding, work: Work) -> _Tile:
    selection, gaps = decoding.selection, list[str]()
    with suppress(*[DamagedFileError] * selection.salvage):
        if (outside := _if_outside(reader, decoding, work)) is not None:
            return _Tile(location, outside, 0)
    if reader.kind == Kind.BUNDLE or selection.salvage:
        decoded, gaps = _decoded(reader, decoding, work)
    else:
        decoded = foresee(StoredCloud(reader, work, decoding.model), selection)
    first = next(decoded.chunks)
    # Scans give an empty chunk only when no point of theirs is wanted.
    misses = reader.kind == Kind.BUNDLE and not (len(first) or gaps)
    return _Tile(location, _like(first), 0 if misses else decoded.count, decoded.is_of_centres)


def _if_outside(reader: Reader, decoding: Decoding, work: Work) -> PointCloud | None:
    """What a file is like if its bounds miss the area. It need not have the fields asked for."""
    area = replace(decoding.selection, where=(), keep=None)
    if not (area.bbox or area.polygon):
        return None
    if reader.kind != Kind.BUNDLE:
        stored = StoredCloud(reader, work, decoding.model)
        misses = Query.of(area, stored).misses
        return replace(stored.no_points(), source=stored.frame) if misses else None
    if not (stated := describe(reader).get("bounds")):
        return None
    # Scans tell their fields and their system with their first chunk.
    whole, _ = _decoded(reader, replace(decoding, selection=Selection()), replace(work, threads=1))
    like, bounds = _like(next(whole.chunks)), np.reshape(stated, (2, 3))
    return like if Filter.within(area, (), like.source, bounds).misses(bounds) else None


def _like(chunk: PointCloud) -> PointCloud:
    return replace(chunk.take(np.empty(0, np.intp)), source=replace(chunk.source, recipe=b""))


def _decoded(reader: Reader, decoding: Decoding, work: Work) -> tuple[Decoded, list[str]]:
    if reader.kind != Kind.BUNDLE:
        return decode_or_salvage(StoredCloud(reader, work, decoding.model), decoding.selection)
    bundle, job = Bundle(reader), decoding.job(work)
    if (content := content_of(bundle)).holds_sweeps:
        raise InputError("a recording is not merged with other files; decode it alone")
    return Decoded(content.clouds(bundle, job), None, False), job.missing
