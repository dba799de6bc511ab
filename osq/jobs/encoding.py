"""Encodes one file, bag or message: the work that a batch hands out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple

from osq import errors, formats
from osq.bundle import contents
from osq.bundle.content import Content, Cut, Decode, Encode
from osq.bundle.verdicts import Finding, Verdict
from osq.cloud import PointCloud
from osq.codec.encoding.encoder import Encoder
from osq.codec.head import point_bytes, schema_of
from osq.codec.limits import MAX_POINTS
from osq.codec.options import Options
from osq.codec.stored import StoredCloud
from osq.container import Reader
from osq.errors import ExistsError, InputError, LimitError, LossError, OptionError
from osq.formats.ros.db3_file import has_journal
from osq.info import describe, given_up_by
from osq.io import storage
from osq.io.spool import Spool, check_room
from osq.jobs.fingerprint import Origin
from osq.jobs.originals import (
    BYTES,
    OriginalFile,
    OriginalMessage,
    format_of,
    format_of_content,
    looks_like_points,
)
from osq.jobs.recoding import OriginalCoded, is_coded, unpacked
from osq.jobs.reports import Report, Target
from osq.jobs.resuming import report_on_existing
from osq.jobs.verify import verify, verify_copy
from osq.runtime.wording import explain
from osq.runtime.work import Work

# Below this, a file never reaches the disk.
_WORTH_CHECKING = 64 << 20
_HEADERLESS = ("bin", "pcd.bin")
_NOT_THE_FILES_FAULT = (
    OSError, MemoryError, ImportError, errors.ChangedError, errors.ExistsError,
    errors.MismatchError, errors.ModelError, errors.RemoteError, errors.RoomError,
)  # fmt: skip


class Input(NamedTuple):
    """`format` overrides the name's. A folder's member `may_be_bytes` if it is unreadable."""

    location: str
    format: str | None = None
    may_be_bytes: bool = False


class _UnfitError(InputError):
    """The file would not come back as it is."""


@dataclass(frozen=True)
class Encoding:
    """How to encode each file. `format` and `fields` say how to read a cloud."""

    options: Options
    format: str | None = None
    fields: tuple[str, ...] | None = None
    verify: bool = False
    cut: Cut = field(default_factory=Cut)
    #: What the input, if it is a recording's .osq file, had given up.
    given_up: tuple[str, ...] = ()

    @property
    def asks_for_loss(self) -> bool:
        return bool(self.cut) or self.changes_points

    @property
    def changes_points(self) -> bool:
        options = self.options
        lossy = options.depth, options.step, options.geometry_only, options.drop, options.unordered
        return any(lossy)

    def file(self, given: Input, target: Target, work: Work) -> Report:
        storage.check_output(target.location, target.may_exist, [given.location])
        if format := format_of(target.location):
            raise OptionError(f"encode writes .osq, not .{format}; osq decode converts to that")
        content = contents.by_format().get(given.format or "")
        is_folder = bool(content and content.is_folder(given.format or ""))
        with (
            storage.local_copy(given.location, is_folder) as path,
            storage.unchanged(path) as watch,
        ):
            if not (given.format or self.format or given.may_be_bytes) and is_coded(path):
                return self._again(path, target, work, watch.check)
            format = given.format or self.format or format_of_content(path)
            content = contents.by_format().get(format)
            if self.cut and not (given.may_be_bytes or (content and content.holds_sweeps)):
                raise OptionError("--topic applies only to a ROS recording")
            is_cloud = format != BYTES and not content
            original = OriginalFile(path, format, self.fields if is_cloud else None)
            return _Run(self, original, target, work, watch.check, given.may_be_bytes).report()

    def _again(self, path: Path, target: Target, work: Work, check: Callable[[], None]) -> Report:
        with storage.open_blob(path) as blob:
            reader, encoding = Reader(blob), self
            job = Decode(work=replace(work, progress=None), model=self.options.model)
            with unpacked(reader, path, job) as original:
                if isinstance(original, OriginalCoded):
                    if self.cut or self.fields:
                        raise OptionError("--topic and --fields do not apply to this .osq file")
                    encoding = replace(self, options=original.inherited(self.options))
                else:
                    encoding = replace(self, given_up=tuple(given_up_by(reader)))
                report = _Run(encoding, original, target, work, check, False).report()
            earlier = ", ".join(given_up_by(reader))
        remarks = [*report.remarks, *[f"it had given up already: {earlier}"] * bool(earlier)]
        missing = [*job.missing, *report.missing]
        return replace(report, input_bytes=reader.size, remarks=remarks, missing=missing)

    def cloud(self, cloud: PointCloud, target: Target, work: Work) -> Report:
        """The same for a cloud that has no file of its own, such as a recording's message."""
        return _Run(self, OriginalMessage(cloud), target, work, lambda: None, False).report()


class _Run:
    """`check_input` raises if the original has changed since it was first read."""

    def __init__(
        self,
        encoding: Encoding,
        original: OriginalFile | OriginalMessage | OriginalCoded,
        target: Target,
        work: Work,
        check_input: Callable[[], None],
        may_be_bytes: bool,
    ) -> None:
        self._encoding, self._original, self._target, self._work = encoding, original, target, work
        self._check_input, self._may_be_bytes = check_input, may_be_bytes
        self._format = original.format if isinstance(original, OriginalFile) else ""

    @cached_property
    def _origin(self) -> Origin:
        """It reads the whole input, so whatever a header can refuse comes first."""
        cut = self._encoding.cut
        topics = repr(sorted(cut.topics)).encode() * bool(cut)
        digest = self._original.digest() + topics * (self._format in contents.by_format())
        return Origin(digest, Options() if self._format == BYTES else self._encoding.options)

    def report(self) -> Report:
        if report := self._existing():
            return report
        try:
            return self._encoded()
        except ExistsError:  # Another process may have done the very same work.
            if report := self._existing():
                return report
            raise

    def _existing(self) -> Report | None:
        if self._target.resume and storage.exists(self._target.location):
            return report_on_existing(self._target, self._origin, self._verdict)
        return None

    def _encoded(self) -> Report:
        content = contents.by_format().get(self._format)
        # A lossy copy of scans is a plain cloud, which a folder could not restore under its name.
        is_lone_scan = self._format in formats.SCANS and not self._may_be_bytes
        content = None if is_lone_scan and self._encoding.changes_points else content
        try:
            if self._format != BYTES:
                return self._publish(partial(self._bundle, content) if content else self._cloud)
            remarks = []
        except Exception as error:
            may_be_bytes = self._may_be_bytes or isinstance(error, formats.NoGainError)
            if not (may_be_bytes and self._is_about_the_file(error)):
                raise
            self._check_input()
            remarks = [f"kept as bytes, since it cannot be coded as points: {explain(error)}"]
        if not (content and content.is_folder(self._format)):
            content = contents.by_name()["file"]
        report = self._publish(partial(self._bundle, content, as_bytes=True))
        return replace(report, remarks=remarks)

    def _is_about_the_file(self, error: Exception) -> bool:
        """Not about the machine, nor about a flag that was given."""
        if isinstance(error, OptionError | LossError):
            return not (self._encoding.asks_for_loss or self._encoding.fields)
        return not isinstance(error, _NOT_THE_FILES_FAULT)

    def _publish(self, write: Callable[[IO[bytes]], Report]) -> Report:
        with storage.output(self._target.location, self._target.overwrite) as written:
            with written.open("wb") as file:
                if self._original.path:
                    storage.keep_private(written, self._original.path)
                report = write(file)
            with storage.open_blob(written) as blob:
                reader = Reader(blob)
                info, verdict = describe(reader), self._verdict(reader)
            is_kept = verdict and verdict.finding == Finding.KEEP
            if self._may_be_bytes and (report.missing or (is_kept and info["lossless"])):
                raise _UnfitError(f"it would lose {[*report.missing, 'its exact bytes'][0]}")
            self._check_input()
        return replace(report, input_bytes=self._original.size(), info=info, verdict=verdict)

    def _verdict(self, reader: Reader) -> Verdict | None:
        if not self._encoding.verify:
            return None
        model, original = self._encoding.options.model, self._original
        if isinstance(original, OriginalCoded):
            return verify_copy(StoredCloud(reader, self._work, model), original)
        verdict = verify(reader, self._work, model, original, original.path)
        earlier = self._encoding.given_up
        if earlier and verdict.given_up == earlier and not self._encoding.asks_for_loss:
            return Verdict(Finding.DELETABLE, "all records match. The input can be deleted.")
        return verdict

    def _bundle(self, content: Content, file: IO[bytes], as_bytes: bool = False) -> Report:
        path, encoding = self._original.path, self._encoding
        assert path
        if self._may_be_bytes and not as_bytes and has_journal(path):
            raise _UnfitError("its journal fits no other file")
        job = Encode(
            work=self._work, cut=Cut() if as_bytes else encoding.cut, source=path,
            format=self._format, origin=self._origin.of_bundle(), options=encoding.options,
            as_bytes=as_bytes, given_up=encoding.given_up,
        )  # fmt: skip
        content.encode(file, job)
        return Report(remarks=job.remarks, missing=job.missing)

    def _cloud(self, file: IO[bytes]) -> Report:
        with Spool() as spool:
            encoder = Encoder(self._encoding.options, self._work, spool)
            original, is_copy = self._original, not self._encoding.asks_for_loss
            total = original.count()
            for chunk in original.chunks(with_recipe=is_copy):
                if not len(encoder.cloud):
                    self._check_first(chunk, total or 0)
                encoder.add(chunk)
                self._work.report(len(encoder.cloud), total, "reading")
            encoded = encoder.finish(self._origin.of_cloud(encoder.model.hash))
            if isinstance(original, OriginalCoded):
                encoded = replace(encoded, head=original.head_of_copy(encoded.head))
            file.writelines(encoded.pieces())
            return Report(remarks=formats.remarks(encoder.cloud.like.source))

    def _check_first(self, chunk: PointCloud, points: int) -> None:
        """The points wait on disk, once more if sorted by space, and their keys twice."""
        options = self._encoding.options
        if self._may_be_bytes and self._format in _HEADERLESS and not looks_like_points(chunk):
            raise _UnfitError("its numbers are no coordinates")
        if points > MAX_POINTS:
            raise LimitError(f"it has {points:,} points; the limit is {MAX_POINTS:,}")
        size = point_bytes({} if options.geometry_only else schema_of(chunk))
        if (needed := points * (size * (1 + options.unordered) + 16)) > _WORTH_CHECKING:
            check_room(needed)
