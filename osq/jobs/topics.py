"""One topic of a recording as a folder of .osq files, and such a folder as a recording."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NoReturn

from osq import formats
from osq.bundle.contents import content_of
from osq.bundle.reader import Bundle
from osq.cloud import PointCloud, concatenate
from osq.codec.decoding.decoder import decode
from osq.codec.stored import StoredCloud
from osq.container import Kind, Reader
from osq.errors import InputError, OptionError, OsqError
from osq.formats.options import Writing
from osq.formats.ros import mcap, recordings
from osq.io import storage
from osq.jobs.batch import Task
from osq.jobs.decoding import Decoding
from osq.jobs.discover import LEFT_OUT_AS_BYTES, Found, Say, headers_at_once, list_others, osq_files
from osq.jobs.encoding import Encoding
from osq.jobs.folders.archive import missing_from
from osq.jobs.reports import Report, Target
from osq.runtime.threads import in_order
from osq.runtime.wording import blaming, plural
from osq.runtime.work import Work


def message_tasks(
    recording: str, topic: str, folder: str, encoding: Encoding, force: bool
) -> Iterator[Task]:
    for name, cloud in recordings.read_messages(recording, topic):
        output = storage.join(folder, f"{name}.osq")
        run = (
            partial(_fail, cloud)
            if isinstance(cloud, OsqError)
            else partial(encoding.cloud, cloud, Target(output, force, resume=True))
        )
        yield Task(f"message {name}", output, run)


def join_messages(
    inputs: Sequence[str], output: str, decoding: Decoding, force: bool, work: Work, say: Say
) -> Report:
    decoding.check_uncut()
    if decoding.selection.salvage:
        raise OptionError("--salvage works on one message at a time; give a folder for -o")
    if missing := missing_from(inputs):
        raise InputError(f"{missing[0]}; name the other files to join only those")
    found = osq_files(inputs, say)
    is_plain = list(in_order(_is_plain, found, headers_at_once(inputs)))
    list_others([file.location for file in compress(found, is_plain)], LEFT_OUT_AS_BYTES, say)
    if not (files := [file for file, plain in zip(found, is_plain, strict=True) if not plain]):
        raise InputError("found no point clouds")

    def message(file: Found, share: Work) -> PointCloud:
        with blaming(file.location), storage.open_blob(file.location) as blob:
            if (reader := Reader(blob)).kind == Kind.BUNDLE:
                raise InputError(
                    "only single clouds are joined into one .mcap file; "
                    "to restore each of these files, give a folder for -o"
                )
            stored = StoredCloud(reader, share, decoding.model)
            return concatenate(list(decode(stored, decoding.selection).chunks))

    messages = work.each(message, files, len(files), "messages", work.threads)
    with storage.output(output, force, [file.location for file in files]) as path:
        writing = Writing("mcap", 0, decoding.allow_loss, exact=False)
        if decoding.origin:
            messages = map(formats.shifter(decoding.origin, writing), messages)
        with path.open("wb") as file:
            count = mcap.write_messages(file, messages, writing)
    return Report(amount=plural(count, "message"), remarks=writing.remarks)


def _is_plain(file: Found) -> bool:
    """Whether it is one of a folder's other files, such as poses or labels."""
    if file.was_named:
        return False
    with blaming(file.location), storage.open_blob(file.location) as blob:
        reader = Reader(blob)
        return reader.kind == Kind.BUNDLE and not content_of(Bundle(reader)).formats


def _fail(error: OsqError, _: Work) -> NoReturn:
    raise error
