"""Point-cloud files to and from `PointCloud`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from osq.cloud import PointCloud, Source, concatenate
from osq.errors import InputError, OptionError
from osq.formats import crs, forking, precision
from osq.formats.merging import check_systems, reconcile
from osq.formats.options import Reading, Writing
from osq.formats.protocol import Adapter, Facts, NoGainError
from osq.formats.registry import (
    FORMATS,
    SCANS,
    format_of,
    is_same_kind,
    named,
    owner_of,
    portable,
    system_of,
    writable,
)

__all__ = [
    "FORMATS",
    "SCANS",
    "NoGainError",
    "check_systems",
    "conversion_remarks",
    "depends_on_order",
    "facts",
    "format_of",
    "is_geographic",
    "is_same_kind",
    "point_count",
    "prepared_for",
    "read",
    "read_chunks",
    "reconcile",
    "remarks",
    "shifter",
    "system_of",
    "without_order",
    "without_points",
    "writable",
    "write",
    "write_chunks",
]
_CHUNK_POINTS = 1_000_000
forking.watch()


def read_chunks(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    fields: str | Sequence[str] | None = None,
    chunk_points: int = _CHUNK_POINTS,
    with_recipe: bool = False,
) -> Iterator[PointCloud]:
    """Yields a file's points in order: at least one chunk, all with the same fields and source.

    `with_recipe` gives the last chunk's source what a writer needs for the file's very bytes.
    `fields` names the columns of a file that does not name them itself, as in
    ``"x,y,z,intensity"``. In a ``.bin`` file they are float32 unless typed, as in ``ring:uint16``.
    """
    if chunk_points < 1:
        raise OptionError("a chunk needs at least one point")
    reading = replace(_reading(path, format, fields, chunk_points), with_recipe=with_recipe)
    with _opened(path) as file:
        yield from named(reading.format).read(file, reading)


def point_count(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    fields: str | Sequence[str] | None = None,
) -> int | None:
    """How many points the header claims; None for text. Only reading shows that they are there."""
    reading = _reading(path, format, fields, _CHUNK_POINTS)
    with _opened(path) as file:
        return named(reading.format).count_points(file, reading)


def write_chunks(
    path: str | PathLike[str],
    chunks: Iterable[PointCloud],
    *,
    count: int,
    format: str | None = None,
    allow_loss: bool = False,
    exact: bool = False,
    lossy: bool = False,
    origin: Sequence[float] | None = None,
) -> list[str]:
    """Writes `count` points, given as one or more chunks. After an error the file is unusable.

    Returns what the user should know of the file. Raises `LossError` where the format cannot hold
    the data, unless `allow_loss` is set.

    Parameters
    ----------
    exact
        These are the source's very points in their order, so its own format gets its very bytes.
    lossy
        The positions are the centres of a grid's cells: LAS takes that grid as its scale, and PCD
        rounds them to float32 within their cells. Not for restoring a file of release 1.0.0.
    origin
        Three numbers that are subtracted from every position.
    """
    writing = Writing(_resolve(path, format), count, allow_loss, exact and origin is None, lossy)
    stream = _counted(chunks, count)
    first = next(stream)
    writing = replace(
        writing, computed=first.source.format in SCANS, in_degrees=is_geographic(first.source)
    )
    stream = chain([first], stream)
    if origin is not None:
        stream = map(shifter(origin, writing), stream)
    stream = (prepared_for(chunk, writing) for chunk in stream)
    first = next(stream)
    with Path(path).open("w+b") as file:
        named(writing.format).write(file, first.take(slice(0)), chain([first], stream), writing)
    return writing.remarks


def read(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    fields: str | Sequence[str] | None = None,
) -> PointCloud:
    """Reads a whole file; see `read_chunks`."""
    return concatenate(list(read_chunks(path, format=format, fields=fields)))


def write(
    path: str | PathLike[str],
    cloud: PointCloud,
    *,
    format: str | None = None,
    allow_loss: bool = False,
    exact: bool = False,
    lossy: bool = False,
    origin: Sequence[float] | None = None,
) -> list[str]:
    """Writes a whole cloud; see `write_chunks`."""
    return write_chunks(
        path,
        [cloud],
        count=len(cloud),
        format=format,
        allow_loss=allow_loss,
        exact=exact,
        lossy=lossy,
        origin=origin,
    )


def facts(source: Source) -> Facts:
    """A few things to tell of a source, such as its LAS version and units. Light: no Numba."""
    owner, units = owner_of(source), crs.units(source.crs)
    stated: Facts = dict(zip(("units", "vertical_units"), units, strict=False))
    return stated | (owner.facts(source) if owner else {})


def without_points(source: Source) -> Source:
    """What a file of bare positions still needs of `source`: mainly its coordinate system."""
    owner = owner_of(source)
    return Source(
        source.format, owner.without_points(source.metadata) if owner else b"", source.crs
    )


def without_order(source: Source) -> Source:
    """`source` for the same points in another order: an organised cloud becomes a plain list."""
    owner = owner_of(source)
    return replace(source, metadata=owner.without_order(source.metadata)) if owner else source


def depends_on_order(source: Source) -> str | None:
    """What would break if the points were reordered, merged or left out."""
    owner = owner_of(source)
    return owner.depends_on_order(source.metadata) if owner else None


def remarks(source: Source) -> list[str]:
    """What of the original will not come back as it was."""
    owner = owner_of(source)
    return owner.remarks(source.metadata) if owner else []


def conversion_remarks(source: Source, format: str) -> list[str]:
    """What stays behind, besides points and fields, when `source` is written as `format`."""
    if is_same_kind(source.format, format):
        return []
    found = []
    if source.crs and not named(format).holds_crs:
        found.append(f"a .{format} file has no place for the coordinate system")
    if owner := owner_of(source):
        found += owner.left_behind(source.metadata)
    if source.format in SCANS:
        found.append("the scans' poses, photographs and rays without a return stay behind")
    return found


def is_geographic(source: Source) -> bool:
    """Whether x and y are degrees."""
    owner = owner_of(source)
    return owner.is_geographic(source) if owner else crs.is_geographic(source.crs)


def prepared_for(chunk: PointCloud, writing: Writing) -> PointCloud:
    """The chunk as that format's writer takes it: without metadata that it would not understand."""
    if is_same_kind(chunk.source.format, writing.format):
        return chunk
    return portable(chunk, writing.lose)


def shifter(origin: Sequence[float], writing: Writing) -> Adapter:
    """Subtracts `origin` from a chunk, which then leaves its coordinate system."""
    shift = np.asarray(origin, np.float64)
    if shift.shape != (3,) or not np.isfinite(shift).all():
        raise OptionError(f"--origin X,Y,Z takes three numbers, not {origin}")

    def shifted(chunk: PointCloud) -> PointCloud:
        if chunk.source.crs:
            writing.remark("the coordinate system does not hold after --origin, and is left out")
        owner = owner_of(chunk.source)
        if owner and (kept := owner.without_system(chunk.source.metadata)):
            chunk = replace(chunk, source=Source(chunk.source.format, kept))
        elif chunk.source.crs or not depends_on_order(chunk.source):  # A mesh keeps its faces.
            chunk = replace(portable(chunk, writing.lose), source=Source())
        return precision.shifted(chunk, shift)

    return shifted


def _resolve(path: str | PathLike[str], format: str | None) -> str:
    found = format.lower().lstrip(".") if format else format_of(path)
    if found not in (*FORMATS, *SCANS):
        known = " ".join("." + name for name in (*FORMATS, *SCANS))
        raise InputError(f"unknown format {format or Path(path).name!r}: osq handles {known}")
    return found


def _reading(
    path: str | PathLike[str], format: str | None, fields: str | Sequence[str] | None, size: int
) -> Reading:
    format = _resolve(path, format)
    names = fields.split(",") if isinstance(fields, str) else fields or ()
    if names and not named(format).takes_fields:
        raise OptionError(f"--fields does not apply: a .{format} file names its own fields")
    return Reading(format, tuple(name.strip() for name in names), size)


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error


def _counted(chunks: Iterable[PointCloud], count: int) -> Iterator[PointCloud]:
    """Passes on chunks that agree with each other and with `count`, which headers state first."""
    seen, schemas = 0, set()
    for chunk in chunks:
        fields = [(name, v.dtype, v.shape[1:]) for name, v in chunk.attributes.items()]
        for name, dtype, _ in fields:
            if dtype.kind not in "biuf":
                raise InputError(f"attribute {name!r} holds {dtype}, not numbers")
        schemas.add((chunk.positions.dtype, *chunk.scale, *chunk.offset, *fields))
        if len(schemas) > 1:
            raise InputError("the chunks differ in their fields, types, scale or offset")
        seen += len(chunk)
        yield chunk
    if not schemas:
        raise InputError("there is nothing to write: even an empty cloud is one chunk")
    if seen != count:
        raise InputError(f"{count} points were announced, but {seen} given")
