"""Recordings as they lie on disk: one file or a bag's folder, with or without zstd around them."""

import importlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType

import zstandard

from osq.errors import InputError
from osq.formats.ros import names
from osq.formats.ros.db3_file import JOURNALS
from osq.formats.ros.records import (
    BYTES,
    MAX_RECORD_BYTES,
    Catalogue,
    Definition,
    Definitions,
    Record,
    Role,
)
from osq.io import scratch
from osq.runtime.wording import blaming

_BLOCK_BYTES = 1 << 22
_EACH_MESSAGE = re.compile(rb"""compression_mode:\s*["']?message""", re.IGNORECASE)
#: Keys of a file's definition: zstd around the whole file, or around each message.
WRAPPER, MESSAGES = "wrapper", "messages"


def read(
    path: Path,
    catalogue: Catalogue,
    format: str | None = None,
    *,
    as_bytes: bool = False,
    once: bool = False,
) -> Iterator[Record]:
    """Every record in the order in which it is stored. The catalogue grows along the way.

    `once` leaves out a bag's files that only repeat others.
    """
    if not path.is_dir():
        format = format or names.format_of(path.name) or "mcap"
        yield from _read_file(path, Definition(Role.FILE, ""), format, catalogue)
        return
    members = sorted(path.iterdir(), key=lambda member: names.in_order(member.name))
    metadata = path / names.METADATA
    each = metadata.is_file() and _EACH_MESSAGE.search(metadata.read_bytes())
    for member in members:
        if member.is_symlink() or not member.is_file():
            raise InputError(f"{member.name} is not a file, so the folder is more than one bag")
    # A recorder that is killed may leave its last file empty.
    formats = {
        m.name: names.format_of(m.name) for m in members if m.stat().st_size and not as_bytes
    }
    journals = {name + ending for name in formats if formats[name] == "db3" for ending in JOURNALS}
    for member in members:
        if once and names.is_repeat(member.name, formats):
            continue
        status, format = member.stat(), formats.get(member.name)
        pairs = ("mode", str(status.st_mode & 0o777)), ("time", str(status.st_mtime_ns))
        file = Definition(Role.FILE, member.name, pairs=pairs)
        if format:
            file = file._replace(pairs=pairs + ((MESSAGES, "zstd"),) * bool(each))
            with blaming(member.name):
                yield from _read_file(member, file, format, catalogue)
        elif member.name not in journals:  # SQLite has read those with their database.
            catalogue.define(file)
            with member.open("rb") as stream:
                while block := stream.read(_BLOCK_BYTES):
                    yield catalogue.extra(BYTES, block)


def write(path: Path, format: str, definitions: Definitions, records: Iterable[Record]) -> None:
    """One file. Without a format, the records are its bytes."""
    file, (container, _, wrapper) = next(iter(definitions.values())), format.partition(".")
    if not format:
        with path.open("wb") as stream:
            stream.writelines(record.data for record in records)
        return
    _check_encodings(container, definitions)
    if container != "mcap":
        records = (r for r in records if definitions[r.channel].role == Role.CHANNEL)
    if file.get(MESSAGES):
        records = _each_message(records, definitions, zstandard.ZstdCompressor().compress)
    with ExitStack() as stack:
        plain = stack.enter_context(scratch.folder()) / "plain" if wrapper else path
        try:
            _module(container).write(plain, definitions, records)
        except UnicodeEncodeError as error:
            raise InputError(f"a .{container} file cannot hold a name that is not UTF-8") from error
        if wrapper:
            with plain.open("rb") as source, path.open("wb") as stream:
                # rosbag2 wants the size in the frame.
                zstandard.ZstdCompressor().copy_stream(source, stream, plain.stat().st_size)


def format_of(file: Definition) -> str:
    """How a file was stored; empty for one that is no recording."""
    return ".".join(filter(None, (file.encoding, file.get(WRAPPER))))


def restore_attributes(path: Path, file: Definition) -> None:
    with suppress(ValueError, OverflowError):
        os.utime(path, ns=(int(file.get("time")),) * 2)
        path.chmod(int(file.get("mode")) & 0o777 | 0o400)


def _module(container: str) -> ModuleType:
    if container not in names.CONTAINERS:
        raise InputError(f"{container!r} is no kind of recording")
    return importlib.import_module(f"osq.formats.ros.{container}_file")


def _read_file(path: Path, file: Definition, format: str, catalogue: Catalogue) -> Iterator[Record]:
    container, _, wrapper = format.partition(".")
    file, is_torn = file._replace(encoding=container), False
    with ExitStack() as stack:
        if wrapper:
            file = file._replace(pairs=(*file.pairs, (WRAPPER, "zstd")))
            packed, path = path, stack.enter_context(scratch.folder()) / "plain"
            is_torn = not _unwraps(packed, path)
        records = _module(container).read(path, file, catalogue)
        if file.get(MESSAGES):
            records = _each_message(records, catalogue.definitions, _decompressed)
        yield from records
    if is_torn:
        catalogue.fault("whatever follows the damage in the zstd frame")


def _unwraps(packed: Path, plain: Path) -> bool:
    with packed.open("rb") as source, plain.open("wb") as stream:
        try:
            reader = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
            shutil.copyfileobj(reader, stream)
        except zstandard.ZstdError as error:
            if not stream.tell():
                raise InputError(f"the file cannot be unpacked: {error}") from error
            return False
    return True


def _each_message(
    records: Iterable[Record],
    definitions: Definitions | list[Definition],
    change: Callable[[bytes], bytes],
) -> Iterator[Record]:
    for record in records:
        is_message = definitions[record.channel].role == Role.CHANNEL
        yield record._replace(data=change(record.data)) if is_message else record


def _decompressed(data: bytes) -> bytes:
    with suppress(zstandard.ZstdError):
        if zstandard.frame_content_size(data) <= MAX_RECORD_BYTES:
            return zstandard.ZstdDecompressor().decompress(data, MAX_RECORD_BYTES, False, False)
    raise InputError(f"a message is not compressed with zstd, as {names.METADATA} says it is")


def _check_encodings(container: str, definitions: Definitions) -> None:
    if container in ("mcap", next(iter(definitions.values())).encoding):
        return
    needed = "ros1" if container == "bag" else "cdr"
    for each in definitions.values():
        if each.role == Role.CHANNEL and each.encoding != needed:
            raise InputError(
                f"a .{container} file holds {needed} messages, and those of {each.name} are "
                f"{each.encoding}; an .mcap file holds any"
            )
