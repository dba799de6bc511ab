"""Whether an .osq file that exists is the one that `encode` was about to make."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from osq.bundle import framing
from osq.bundle.reader import Bundle
from osq.bundle.verdicts import Verdict
from osq.codec.head import read_head
from osq.container import Kind, Reader
from osq.container.framing import MAGIC
from osq.errors import DamagedFileError, InputError
from osq.info import given_up_by
from osq.io import storage
from osq.io.spool import Blob
from osq.jobs.fingerprint import Origin
from osq.jobs.reports import Report, Target

# Release 1.0.0 did not give all files of these formats back byte for byte.
_ONCE_INEXACT = ("laz", "xyz", "csv", "txt", "pts")
_PERHAPS_INEXACT = "osq 1.0.0 may not have kept its exact bytes; verify tells, -f renews it"


def report_on_existing(
    target: Target, origin: Origin, verdict_on: Callable[[Reader], Verdict | None]
) -> Report | None:
    """None where the output has to be made. Refuses to lose one that another input gave."""
    location = target.location
    with storage.open_blob(location) as blob, suppress(DamagedFileError):
        reader = _reader_of(blob)
        if reader and (report := _if_current(reader, origin, target.overwrite)):
            return replace(report, verdict=verdict_on(reader))
        if target.overwrite:
            return None
        raise InputError(f"{location} was made from other content or options; -f overwrites it")
    storage.remove(location)  # It is empty or damaged, and what it held is about to be made.
    return None


def _reader_of(blob: Blob) -> Reader | None:
    """None for a file that is no .osq file."""
    start = bytes(blob[: len(MAGIC)])
    if start != MAGIC and MAGIC.startswith(start):
        raise DamagedFileError("the file is cut short")
    return Reader(blob) if start == MAGIC else None


def _if_current(reader: Reader, origin: Origin, overwrite: bool) -> Report | None:
    if reader.kind == Kind.BUNDLE:
        stated = framing.Head.from_bytes(reader.head)
        if stated.origin != origin.of_bundle():
            return None
        Bundle(reader).check()
        # The head has what the flags gave up. Anything else was lost through damage.
        missing = [what for what in given_up_by(reader) if what not in stated.given_up]
        return Report(skipped=True, missing=missing)
    if reader.kind != Kind.CLOUD:
        return None
    head = read_head(reader)
    if not origin.is_current(head) and (overwrite or not origin.is_earlier(head)):
        return None
    reader.check_streams()
    is_doubtful = (
        head.lossless and head.format in _ONCE_INEXACT and origin.is_of_first_release(head)
    )
    return Report(skipped=True, remarks=[_PERHAPS_INEXACT] * is_doubtful)
