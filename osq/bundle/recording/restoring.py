"""Writes a stored recording, or a cut of it, as files that play."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from osq.bundle.listing import is_one_name
from osq.bundle.recording.stored import StoredRecording
from osq.errors import DamagedFileError, OptionError
from osq.formats.ros import containers, messages, names
from osq.formats.ros.records import (
    BYTES,
    Definition,
    Definitions,
    Record,
    Role,
    by_file,
)


def restore(stored: StoredRecording, path: Path, format: str) -> int:
    """Returns how many messages it wrote."""
    job, count = stored.job, 0
    stored.check_usable()
    job.missing.extend(stored.lost + stored.missing_end())
    channels, files = stored.channels(job.cut), by_file(stored.definitions)
    if format != names.FOLDER:
        channels = {
            n for n in channels - stored.repeated() if not _holds_a_file(stored.definitions[n])
        }

    def counted() -> Iterator[Record]:
        nonlocal count
        for record in stored.records(channels, stored.window(job.cut)):
            count += stored.summary.is_topic(record.channel)
            yield record

    if format == names.FOLDER:
        if job.cut or stored.bundle.head.format != names.FOLDER:
            raise OptionError("only a whole bag becomes a folder; name a file, as in -o part.mcap")
        _write_folder(path, files, counted())
    else:
        definitions, numbers = _as_one_file(files, channels, bool(job.cut.topics), format)
        records = (Record(numbers[record.channel], *record[1:]) for record in counted())
        containers.write(path, format, definitions, records)
        job.remarks.extend(_left_behind(stored, files, format))
    return count


def lone_format(stored: StoredRecording) -> str:
    """The format of one file that takes the records of all."""
    files = (each for each in stored.definitions if each.role == Role.FILE and each.encoding)
    return next((file.encoding for file in files if file.encoding in names.CONTAINERS), "mcap")


def _holds_a_file(definition: Definition) -> bool:
    return (definition.role, definition.name) == (Role.EXTRA, BYTES)


def _write_folder(path: Path, files: list[Definitions], records: Iterator[Record]) -> None:
    file_of = {number: k for k, definitions in enumerate(files) for number in definitions}
    stretches, taken = groupby(records, lambda record: file_of[record.channel]), set()
    stretch = next(stretches, None)
    for k, definitions in enumerate(files):
        file = next(iter(definitions.values()))
        if not is_one_name(file.name) or file.name in taken:
            raise DamagedFileError(f"the bag cannot have a file called {file.name!r}")
        taken.add(file.name)
        own = stretch[1] if stretch and stretch[0] == k else None
        containers.write(path / file.name, containers.format_of(file), definitions, own or ())
        containers.restore_attributes(path / file.name, file)
        stretch = next(stretches, None) if own else stretch
    if stretch:
        raise DamagedFileError("the records of the bag's files are mixed")


def _as_one_file(
    files: list[Definitions], channels: set[int], only_those: bool, format: str
) -> tuple[Definitions, dict[int, int]]:
    """The definitions without those that later files repeat, and the number that each now has."""
    recordings = [each for each in files if next(iter(each.values())).encoding]
    if not recordings:
        raise DamagedFileError("the file holds no recording that is intact")
    first, file = next(iter(recordings[0].items()))
    pairs = tuple(pair for pair in file.pairs if pair[0] != containers.MESSAGES)
    merged, numbers = {first: file._replace(pairs=pairs)}, {0: 0}
    earlier: dict[Definition, int] = {}
    for definitions in recordings:
        used = {definitions[number].schema for number in definitions if number in channels}
        own: dict[Definition, int] = {}
        for number, each in definitions.items():
            is_schema = each.role == Role.SCHEMA and (number in used or not only_those)
            if is_schema or number in channels:
                each = each._replace(schema=numbers[each.schema])
                each = _completed(each) if file.encoding == "db3" != format[:3] else each
                numbers[number] = earlier.get(each._replace(id=0), number)
                own[each._replace(id=0)] = numbers[number]
                merged.setdefault(numbers[number], each)
        earlier |= own
    if channels - numbers.keys():
        raise DamagedFileError("a channel belongs to no recording")
    return merged, numbers


def _completed(definition: Definition) -> Definition:
    """Older databases hold no schemas, and viewers of MCAP need one to show the clouds."""
    usual = messages.POINT_CLOUD_SCHEMA
    if definition._replace(id=0) == usual._replace(data=b""):
        return definition._replace(data=usual.data)
    return definition


def _left_behind(stored: StoredRecording, files: list[Definitions], format: str) -> list[str]:
    container, own = format.partition(".")[0], (next(iter(each.values())) for each in files)
    others = [file.name for file in own if not file.encoding and file.name != names.METADATA]
    remarks = [f"the bag's other files are left out: {', '.join(others)}"] * bool(others)
    if container != "mcap" and lone_format(stored) == "mcap":
        remarks.append(
            f"a .{container} file has no place for attachments, metadata, times of publishing "
            "and sequence numbers"
        )
    return remarks
