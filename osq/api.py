"""osq's Python interface. The codec, and with it Numba, is imported when it is first needed."""

import operator
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Literal, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from osq import formats
from osq.bundle import contents
from osq.bundle.content import Decode
from osq.bundle.reader import Bundle
from osq.cloud import PointCloud, concatenate, regrouped
from osq.codec.options import Options, Selection, parse_options
from osq.container import Kind, Reader
from osq.errors import InputError, OptionError
from osq.info import Info, describe
from osq.io import storage
from osq.io.parking import cloud_of, columns_of
from osq.io.spool import Spool
from osq.io.storage import Location, Readable
from osq.jobs.converting import counted
from osq.runtime.work import Work

if TYPE_CHECKING:
    from osq.codec.stored import StoredCloud

Points = PointCloud | ArrayLike


@overload
def encode(
    points: Points, *, return_permutation: Literal[False] = False, **options: Any
) -> bytes: ...
@overload
def encode(
    points: Points, *, return_permutation: Literal[True], **options: Any
) -> tuple[bytes, np.ndarray]: ...
def encode(
    points: Points, *, return_permutation: bool = False, **options: Any
) -> bytes | tuple[bytes, np.ndarray]:
    """Compresses an N x 3 array or a `PointCloud`. With no options, nothing is lost.

    Parameters
    ----------
    depth : int
        Move the points to the cells of an octree with this many levels.
    step : float or three floats
        Move them to cells of this size, by at most half of it on each axis.
    geometry_only : bool
        Keep one point for each occupied cell, without attributes or order.
    drop : str or list of str
        Attributes to leave out.
    unordered : bool
        Let the encoder choose the points' order.
    progressive : bool
        Store every level, so that any `max_level` reads only the first part of the file.
    return_permutation
        Also return an array `rows`: decoded point i is input point ``rows[i]``.
    model : str or path
        ``fast``, ``default``, ``best``, ``octsqueeze``, or a model made by ``osq train``.
    embed_model : bool
        Store a model that osq does not ship in the file. True by default.
    chunk_points : int
        The most points in a chunk. Smaller chunks suit small boxes, and cost bytes.
    threads : int
        By default, all cores. The bytes do not depend on it, nor on `device`.
    device : str
        ``cpu`` or ``cuda``.
    progress : callable
        Called with the amount done, the total and the name of the stage.
    """
    from osq.codec.encoding.encoder import Encoder

    chosen, work = parse_options(Options, options)
    if return_permutation and chosen.geometry_only:
        raise OptionError("geometry_only merges points, so there is no permutation")
    encoder = Encoder(chosen, work, Spool(memory=sys.maxsize))
    encoder.add(_as_cloud(points))
    encoded = encoder.finish(permutation=return_permutation)
    data = b"".join(encoded.pieces())
    return (data, encoded.permutation()) if return_permutation else data


def decode(source: Readable, *, model: Location | None = None, **options: Any) -> PointCloud:
    """The points of an .osq file, given as bytes, a path, a URL or a binary file object.

    Parameters
    ----------
    max_level : int
        Below the file's depth: the centres of that level's cells, from a prefix of the file.
    bbox : four or six floats
        Only the points in (xmin, ymin, xmax, ymax) or (xmin, ymin, zmin, xmax, ymax, zmax).
    polygon : path, GeoJSON mapping or N x 2 corners
        Only the points whose x and y lie in it.
    where : str, list of str or dict
        Only the points that match, as in ``"classification=2,9"`` or ``{"z": slice(0, 50)}``.
    keep : str or list of str
        Only these attributes. No more is decoded than they need.
    refine : bool
        Move lossy points off their cells' centres, to lower the mean error.
    salvage : bool
        Return what is intact of a damaged file, with a warning that says what is missing.
    model
        The model of a file that was encoded with ``embed_model=False``.
    threads, device, progress
        As for `encode`.
    """
    with File(source, model=model) as file:
        return file.read(**options)


class File:
    """An open .osq file. Only its header is read until points are asked for."""

    def __init__(self, source: Readable, *, model: Location | None = None) -> None:
        self._model = os.fspath(model) if model else None
        with ExitStack() as stack:
            self._reader = Reader(stack.enter_context(storage.open_blob(source)))
            self._stack = stack.pop_all()

    @cached_property
    def info(self) -> Info:
        """What ``osq info --json`` prints."""
        return describe(self._reader)

    def read(self, **options: Any) -> PointCloud:
        """One cloud. The options are those of `decode`."""
        return concatenate(list(self.chunks(**options)))

    def chunks(self, **options: Any) -> Iterator[PointCloud]:
        """The same points in at least one chunk, in bounded memory."""
        from osq.codec.decoding.salvage import decode_or_salvage

        selection, work = parse_options(Selection, options)
        if self._reader.kind == Kind.BUNDLE:
            bundle = Bundle(self._reader)
            job = Decode(work=work, selection=selection, model=self._model)
            chunks, missing = contents.content_of(bundle).clouds(bundle, job), job.missing
        else:
            decoded, missing = decode_or_salvage(self._stored(work), selection)
            chunks = decoded.chunks
        yield from chunks
        if missing:
            warnings.warn(f"missing: {'; '.join(missing)}", stacklevel=2)

    def levels(self, **options: Any) -> Iterator[PointCloud]:
        """Level 1, level 2 and so on up to the whole cloud. Takes `threads` and `device`."""
        from osq.codec.decoding.preview import every_level

        return every_level(self._stored(Work(**options)))

    def _stored(self, work: Work) -> "StoredCloud":
        from osq.codec.stored import StoredCloud

        return StoredCloud(self._reader, work, self._model)

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Writer:
    """Writes an .osq file from chunks, in bounded memory. It appears when the writer is closed.

    The options are those of `encode`. All chunks have the same fields, types, scale, offset and
    coordinate system; the first one's `source` stands for all.
    """

    def __init__(self, target: Location | IO[bytes], **options: Any) -> None:
        from osq.codec.encoding.encoder import Encoder

        if isinstance(target, str | os.PathLike) and (
            other := formats.format_of(storage.name_of(target))
        ):
            raise OptionError(f"this writes .osq, not .{other}: give osq.write the chunks instead")
        self._target: Location | IO[bytes] | None = target
        self._spool = Spool()
        self._encoder = Encoder(*parse_options(Options, options), self._spool)

    def write(self, points: Points) -> None:
        if self._target is None:
            raise OptionError("the writer is closed")
        self._encoder.add(_copy(_as_cloud(points)))

    def close(self) -> None:
        target, self._target = self._target, None
        with self._spool:
            if isinstance(target, str | os.PathLike):
                encoded = self._encoder.finish()
                with storage.output(target, overwrite=True) as path, path.open("wb") as file:
                    file.writelines(encoded.pieces())
            elif target is not None:
                target.writelines(self._encoder.finish().pieces())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type:
            self._target = None
        self.close()


@overload
def open(source: Readable, mode: Literal["r"] = "r", **options: Any) -> File: ...
@overload
def open(source: Location | IO[bytes], mode: Literal["w"], **options: Any) -> Writer: ...
def open(source: Any, mode: str = "r", **options: Any) -> File | Writer:
    """A `File` on a path, a URL, bytes or a binary file object; with mode ``w``, a `Writer`."""
    if mode not in ("r", "w"):
        raise OptionError(f"the mode must be 'r' or 'w', not {mode!r}")
    return (File if mode == "r" else Writer)(source, **options)


def read(
    location: Location, *, format: str | None = None, fields: str | Sequence[str] | None = None
) -> PointCloud:
    """Reads a point-cloud file of any format, .osq included.

    `format` overrides the extension. `fields` names the columns of a .bin or text file.
    """
    return concatenate(list(read_chunks(location, format=format, fields=fields)))


def read_chunks(
    location: Location, *, format: str | None = None, fields: str | Sequence[str] | None = None,
    chunk_points: int | None = None,
) -> Iterator[PointCloud]:  # fmt: skip
    """The same points in at least one chunk, in bounded memory.

    With `chunk_points`, every chunk but the last has that many.
    """
    if chunk_points is not None:
        if operator.index(chunk_points) < 1:
            raise OptionError("a chunk needs at least one point")
        yield from regrouped(read_chunks(location, format=format, fields=fields), chunk_points)
    elif _is_osq(location, format):
        if fields is not None:
            raise OptionError("an .osq file names its own fields: osq.decode takes keep= for some")
        with File(location) as file:
            yield from file.chunks()
    else:
        with storage.local_copy(location) as path:
            yield from formats.read_chunks(path, format=format, fields=fields)


def write(
    location: Location, points: Points | Iterable[PointCloud], *, format: str | None = None,
    allow_loss: bool = False, origin: Sequence[float] | None = None,
) -> None:  # fmt: skip
    """Writes a point-cloud file whole or not at all, in the format of its extension.

    `points` may be an iterator or a list of chunks, which are written in bounded memory. Raises
    `LossError` if the format cannot hold the cloud, unless `allow_loss` is set. `origin` is
    subtracted from every position. What a user of the file should know comes as a warning.
    """
    is_list = isinstance(points, list | tuple) and any(
        isinstance(p, PointCloud) for p in points[:1]
    )
    is_chunked = is_list or isinstance(points, Iterator)
    chunks: Iterator[PointCloud] = map(
        _as_cloud, cast(Iterable[Points], points if is_chunked else [points])
    )
    if _is_osq(location, format):
        if origin is not None:
            raise OptionError("an .osq file keeps its positions; origin is for other formats")
        with Writer(location) as writer:
            for chunk in chunks:
                writer.write(chunk)
        return
    format = format or formats.format_of(name := storage.name_of(location)) or name
    with storage.output(location, overwrite=True) as path, Spool() as spool:
        chunks, count = counted(map(_copy, chunks), spool) if is_chunked else _alone(next(chunks))
        remarks = formats.write_chunks(
            path, chunks, count=count, format=format, allow_loss=allow_loss, origin=origin
        )
    for remark in remarks:
        warnings.warn(remark, stacklevel=2)


def _alone(cloud: PointCloud) -> tuple[Iterator[PointCloud], int]:
    return iter([cloud]), len(cloud)


def _copy(cloud: PointCloud) -> PointCloud:
    """The caller may fill the same arrays with the next chunk."""
    return cloud_of([column.copy() for column in columns_of(cloud)], cloud)


def _is_osq(location: Location, format: str | None) -> bool:
    return format == "osq" if format else storage.is_osq(location)


def _as_cloud(points: Points) -> PointCloud:
    if isinstance(points, str | os.PathLike):
        raise InputError(f"points are needed, not a path: use osq.read({os.fspath(points)!r})")
    return points if isinstance(points, PointCloud) else PointCloud(np.asarray(points))
