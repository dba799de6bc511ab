"""Checks a file alone or against its original, and says whether that can be deleted."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from osq import formats
from osq.bundle.content import Decode
from osq.bundle.contents import content_of
from osq.bundle.reader import Bundle
from osq.bundle.verdicts import Finding, Verdict, mismatch
from osq.cloud import PointCloud
from osq.codec.decoding.decoder import decode
from osq.codec.head import Head, read_head
from osq.codec.options import Options, Selection
from osq.codec.stored import StoredCloud
from osq.container import Kind, Reader
from osq.errors import InputError, LossError, MismatchError
from osq.info import given_up, handed_down
from osq.io import scratch, storage
from osq.io.comparing import have_same_bytes
from osq.jobs.comparing import compare_as_sets, compare_in_order
from osq.jobs.fingerprint import FIRST_RELEASE_BYTES, Origin
from osq.jobs.originals import OriginalFile, format_of_content
from osq.jobs.recoding import OriginalCoded
from osq.jobs.reports import Report
from osq.runtime.wording import plural
from osq.runtime.work import Work

_EXACT_BYTES = "the original's exact bytes"
_COMPRESSED = ("laz", "copc.laz", "pcd")
_LONGEST_PCD_HEADER = 1 << 16


def verify_file(
    source: str, original: str | None, fields: tuple[str, ...] | None, model: str | None, work: Work
) -> Report:
    with storage.open_blob(source) as blob:
        reader = Reader(blob)
        if original is None:
            return Report(verdict=verify(reader, work, model))
        is_folder = reader.kind == Kind.BUNDLE and storage.is_folder(original)
        with storage.local_copy(original, is_folder) as path, storage.unchanged(path):
            chunks = None
            if reader.kind != Kind.BUNDLE:
                chunks = OriginalFile(
                    path, format_of_content(path, read_head(reader).format), fields
                )
            return Report(verdict=verify(reader, work, model, chunks, path), original=original)


def verify(
    reader: Reader,
    work: Work,
    model: str | None = None,
    original: Iterable[PointCloud] | None = None,
    original_path: Path | None = None,
) -> Verdict:
    """Decodes all of a file. Raises if it is damaged, or differs from `original` unannounced."""
    if reader.kind == Kind.BUNDLE:
        bundle = Bundle(reader)
        bundle.check()
        return content_of(bundle).verify(bundle, original_path, Decode(work=work, model=model))
    reader.check_streams()
    if reader.kind == Kind.FEATURES and original is None:
        return Verdict.intact("every checksum holds")
    stored = StoredCloud(reader, work, model)
    head = stored.head
    if head.scan and (preview := stored.levels):
        deque(decode(stored, Selection(max_level=preview)).chunks, 0)
    if original is None:
        deque(_chunks(stored), 0)
        return Verdict.intact(f"{plural(head.points, 'point')} decode", given_up(head))
    if head.lossless and original_path:
        return _verdict_on_restoring(stored, original, original_path)
    is_first_release = len(head.origin) == FIRST_RELEASE_BYTES
    is_doubtful = is_first_release and not _has_same_source(stored, original)
    _compare(stored, original, with_source=not is_doubtful)
    if head.lossless:
        return Verdict.keep(_all_match(head), ["all of the recording but this message"])
    bound = f", within {head.grid.max_error:.3g} on each axis" * (head.grid.max_error > 0)
    found = f"matches the original as far as its options promise{bound}"
    lost = given_up(head) or ["exactness"]
    return Verdict.keep(found, lost + ["perhaps metadata"] * is_doubtful)


def verify_copy(stored: StoredCloud, original: OriginalCoded) -> Verdict:
    """The same for a file that was made from another .osq file."""
    head = stored.head
    earlier = original.stored.head
    if head.grid.max_error or {*given_up(head)} - {*given_up(earlier), *handed_down(earlier)}:
        return verify(stored.reader, stored.work, stored.model_path, original)
    stored.reader.check_streams()
    _compare(stored, original)
    if stored.source_with_recipe().recipe != original.stored.source_with_recipe().recipe:
        return Verdict.keep(_all_match(head), [_EXACT_BYTES])
    found = f"all {plural(head.points, 'point')} match. The input can be deleted."
    return Verdict(Finding.DELETABLE, found)


def _chunks(stored: StoredCloud) -> Iterator[PointCloud]:
    return decode(stored, Selection()).chunks


def _all_match(head: Head) -> str:
    return f"all {plural(head.points, 'point')}, their fields, their order and the metadata match"


def _has_same_source(stored: StoredCloud, original: Iterable[PointCloud]) -> bool:
    if stored.head.geometry_only:
        return True
    source = next(iter(original)).source
    return (formats.without_order(source) if stored.head.unordered else source) == stored.source


def _compare(stored: StoredCloud, original: Iterable[PointCloud], with_source: bool = True) -> None:
    head = stored.head
    if with_source and not _has_same_source(stored, original):
        raise mismatch("the format or the metadata")
    compare = compare_as_sets if head.unordered else compare_in_order
    deque(compare(_chunks(stored), original, head), 0)


def _verdict_on_restoring(
    stored: StoredCloud, original: Iterable[PointCloud], path: Path
) -> Verdict:
    """Equal points let no file go: only its very bytes do, written as `decode` writes them."""
    head, format = stored.head, formats.writable(stored.head.format)
    with scratch.file() as restored:
        try:
            formats.write_chunks(
                restored, _chunks(stored), count=head.points, format=format, exact=head.is_a_copy
            )
        except LossError as error:
            _compare(stored, original)
            return Verdict.keep(f"{_all_match(head)}, but {error}", ["the original's format"])
        if have_same_bytes(restored, path):
            return Verdict.identical()
        try:
            _compare(stored, original)
            if format in _COMPRESSED:  # lazrs has written wrong points before.
                deque(
                    compare_in_order(formats.read_chunks(restored, format=format), original, head),
                    0,
                )
        except (MismatchError, InputError):
            if not _is_of_first_release(head, original):
                raise
            found = "was made from this original by osq 1.0.0, which read it less exactly"
            return Verdict.keep(found, [_EXACT_BYTES])
        if format == "pcd" and _compressed_header(restored) == _compressed_header(path) != b"":
            return Verdict.compressed_anew(_all_match(head), "the file")
    lost = [_EXACT_BYTES, *given_up(head), *formats.remarks(stored.source)]
    return Verdict.keep(_all_match(head), lost)


def _is_of_first_release(head: Head, original: Iterable[PointCloud]) -> bool:
    if not isinstance(original, OriginalFile):
        return False
    return Origin(original.digest(), Options()).is_of_first_release(head)


def _compressed_header(pcd: Path) -> bytes:
    """Empty unless the file's points are compressed."""
    with pcd.open("rb") as file:
        header, found, _ = file.read(_LONGEST_PCD_HEADER).partition(b"\nDATA binary_compressed")
    return header if found else b""
