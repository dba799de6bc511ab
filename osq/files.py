"""Encodes or decodes one file to another: the work that a batch hands out."""

import filecmp
import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from osq import formats, storage
from osq.cloud import PointCloud
from osq.codec.decoder import Decoder
from osq.codec.encoder import Encoder, fingerprint
from osq.codec.head import point_bytes, read_head, schema_of
from osq.codec.info import Info, describe
from osq.codec.options import Options, Selection, Work
from osq.codec.parking import ParkedCloud, columns_of
from osq.container import Reader, Spool, layout
from osq.container.spool import check_room
from osq.errors import DamagedFileError, InputError
from osq.verification import verify

_SIGNATURES = {
    b"LASF": "las",
    b"ply": "ply",
    b"# .PCD": "pcd",
    b"VERSION": "pcd",
    b"\x93NUMPY": "npy",
}
_LAS = {"las", "laz"}
_LAS_POINT_FORMAT, _LAZ_BIT = 104, 0x80
_SPOOL_CHUNK = 1 << 19
# Below this, a file never reaches the disk.
_WORTH_CHECKING = 64 << 20


@dataclass(frozen=True)
class Target:
    """Where a result goes. With `resume`, an output that is already right is left alone."""

    location: str
    overwrite: bool = False
    resume: bool = False


@dataclass(frozen=True)
class Report:
    """What became of one file. `missing` says what a salvage could not find."""

    skipped: bool = False
    points: int = 0
    input_bytes: int = 0
    info: Info = field(default_factory=dict)
    remarks: Sequence[str] = ()
    missing: Sequence[str] = ()
    verdict: str = ""


@dataclass(frozen=True)
class Encoding:
    """How to encode each file. `format` and `fields` say how to read it."""

    options: Options
    format: str | None = None
    fields: tuple[str, ...] | None = None
    verify: bool = False

    def file(self, source: str, target: Target, work: Work) -> Report:
        storage.check_output(target.location, target.overwrite or target.resume, [source])
        with storage.local_copy(source) as path:
            digest = _file_digest(path)
            format = self.format or formats.format_of(path.name) or _sniffed_format(path)
            original = _Original(path, format, self.fields)
            report = self._encode(original, digest + _reading(format, self.fields), target, work)
            return replace(report, input_bytes=path.stat().st_size)

    def cloud(self, cloud: PointCloud, target: Target, work: Work) -> Report:
        """The same for a cloud that has no file of its own, such as a recording's message."""
        digest = hashlib.sha256(cloud.source.metadata)
        for column in columns_of(cloud):
            digest.update(column.tobytes())
        report = self._encode([cloud], digest.digest(), target, work)
        return replace(report, input_bytes=sum(column.nbytes for column in columns_of(cloud)))

    def _encode(
        self, chunks: Iterable[PointCloud], digest: bytes, target: Target, work: Work
    ) -> Report:
        path = chunks.path if isinstance(chunks, _Original) else None
        with Spool() as spool:
            encoder = Encoder(self.options, work, spool)
            origin = fingerprint(digest, self.options, encoder.model.hash)
            if target.resume and _is_up_to_date(target, origin):
                if not self.verify:
                    return Report(skipped=True)
                with storage.open_blob(target.location) as blob:
                    verdict = verify(Reader(blob), work, self.options.model, chunks, path)
                return Report(skipped=True, verdict=verdict)
            total = chunks.count() if isinstance(chunks, _Original) else None
            for chunk in chunks:
                if total and not len(encoder.cloud):
                    self._check_room(total, chunk)
                encoder.add(chunk)
                work.report(len(encoder.cloud), total, "reading")
            encoded = encoder.finish(origin)
            with storage.output(target.location, target.overwrite or target.resume) as written:
                with written.open("wb") as file:
                    file.writelines(encoded.pieces())
                with storage.open_blob(written) as blob:
                    reader = Reader(blob)
                    info, checked = describe(reader), ""
                    if self.verify:
                        checked = verify(reader, work, self.options.model, chunks, path)
        remarks = formats.remarks(encoder.cloud.like.source)
        return Report(points=len(encoder.cloud), info=info, remarks=remarks, verdict=checked)

    def _check_room(self, points: int, first: PointCloud) -> None:
        """The points wait on disk, once more if sorted by space, and their keys twice."""
        size = point_bytes({} if self.options.geometry_only else schema_of(first))
        if (needed := points * (size * (1 + self.options.unordered) + 16)) > _WORTH_CHECKING:
            check_room(needed)


@dataclass(frozen=True)
class Decoding:
    """How to decode each file. `format` overrides the output's extension."""

    selection: Selection
    format: str | None = None
    allow_loss: bool = False
    model: str | None = None

    def file(self, source: str, target: Target, work: Work) -> Report:
        storage.check_output(target.location, target.overwrite or target.resume, [source])
        with storage.open_blob(source) as blob:
            decoder = Decoder(Reader(blob), work, self.model)
            format = (
                self.format or formats.format_of(target.location) or decoder.head.default_format
            )
            if target.resume and not target.overwrite and storage.exists(target.location):
                return self._compare(decoder, format, target.location)
            with storage.output(target.location, target.overwrite) as path:
                return self._write(decoder, format, path)

    def _write(self, decoder: Decoder, format: str, path: Path) -> Report:
        decoded = decoder.decode(self.selection)
        with Spool() as spool:
            chunks, count = decoded.chunks, decoded.count
            if count is None:  # Most formats state the count first.
                parked = ParkedCloud(spool, chunks)
                chunks, count = parked.chunks(_SPOOL_CHUNK), len(parked)
            first = next(chunks)
            own_format = format == decoder.head.format or {format, decoder.head.format} == _LAS
            formats.write_chunks(
                path,
                chain([first], chunks),
                count=count,
                format=format,
                allow_loss=self.allow_loss,
                exact=decoded.exact and own_format and not decoded.missing,
            )
        remarks = formats.conversion_remarks(first.source, format)
        return Report(points=count, remarks=remarks, missing=decoded.missing)

    def _compare(self, decoder: Decoder, format: str, existing: str) -> Report:
        """Leaves an output alone that is the very original, or that decoding would give again."""
        head = decoder.head
        with storage.local_copy(existing) as path, tempfile.TemporaryDirectory() as folder:
            digest = _file_digest(path) + _reading(format, None)
            is_original = fingerprint(digest, Options(), head.model_hash) == head.origin
            if is_original and self.selection == Selection():
                return Report(skipped=True)
            report = self._write(decoder, format, again := Path(folder, path.name))
            if not filecmp.cmp(path, again, shallow=False):
                raise InputError(f"{existing} exists with other content; -f overwrites it")
        return replace(report, skipped=True)


def verify_file(
    source: str, original: str | None, fields: tuple[str, ...] | None, model: str | None, work: Work
) -> Report:
    with storage.open_blob(source) as blob:
        reader = Reader(blob)
        if original is None:
            return Report(verdict=verify(reader, work, model))
        with storage.local_copy(original) as path:
            format = formats.format_of(path.name) or _sniffed_format(path)
            return Report(
                verdict=verify(reader, work, model, _Original(path, format, fields), path)
            )


@dataclass(frozen=True)
class _Original:
    """A file's chunks, as often as they are needed."""

    path: Path
    format: str
    fields: tuple[str, ...] | None

    def __iter__(self) -> Iterator[PointCloud]:
        return formats.read_chunks(self.path, format=self.format, fields=self.fields)

    def count(self) -> int | None:
        return formats.point_count(self.path, format=self.format, fields=self.fields)


def _is_up_to_date(target: Target, origin: bytes) -> bool:
    """Whether the output is whole and has that origin. Refuses to lose one that has another."""
    if not storage.exists(target.location):
        return False
    with storage.open_blob(target.location) as blob, suppress(DamagedFileError):
        with suppress(InputError):
            reader = Reader(blob)
            if read_head(reader).origin == origin:
                reader.check_streams()
                return True
        if len(blob) and not target.overwrite:
            raise InputError(
                f"{target.location} was made from other content or options; -f overwrites it"
            )
    return False


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _reading(format: str, fields: tuple[str, ...] | None) -> bytes:
    return repr((format, fields)).encode()


def _sniffed_format(path: Path) -> str:
    """For a pipe, or any other file whose name does not tell."""
    with path.open("rb") as file:
        start = file.read(_LAS_POINT_FORMAT + 1)
    if start.startswith(layout.MAGIC):
        raise InputError("this is an .osq file already")
    format = next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), None)
    if format is None:
        raise InputError(f"unknown format; --format takes one of: {' '.join(formats.FORMATS)}")
    return "laz" if format == "las" and start[-1] & _LAZ_BIT else format
