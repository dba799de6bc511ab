"""The clouds of one topic of a recording, a message at a time."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from osq.cloud import PointCloud, Source
from osq.errors import InputError, OptionError, OsqError
from osq.formats.options import Writing
from osq.formats.ros import containers, mcap, messages, pointcloud2, stubs
from osq.formats.ros.pointcloud2 import Message
from osq.formats.ros.records import Catalogue, Definition, Role
from osq.io import storage


class Topic(NamedTuple):
    """The topic to read, and the names of those that are thereby left out."""

    name: str
    messages: int
    others: list[str]


def choose_topic(path: str | PathLike[str], topic: str | None = None) -> Topic:
    """The given topic, or else the only one that holds point clouds. Reads all of the file."""
    definitions, counts = catalogue_of(path)
    name = cloud_topic(topic, cloud_topics(definitions))
    count = sum(counts[number] for number in cloud_channels(definitions, name))
    return Topic(name, count, sorted(all_topics(definitions) - {name}))


def catalogue_of(path: str | PathLike[str]) -> tuple[list[Definition], Counter[int]]:
    """A recording's definitions, and how many records each channel has."""
    catalogue = Catalogue()
    counts = Counter(record.channel for record in containers.read(Path(path), catalogue, once=True))
    return catalogue.definitions, counts


def all_topics(definitions: list[Definition]) -> set[str]:
    return {each.name for each in definitions if each.role == Role.CHANNEL}


def cloud_topics(definitions: list[Definition]) -> set[str]:
    return {each.name for each in definitions if messages.wire_of(each, definitions)}


def cloud_channels(definitions: list[Definition], topic: str) -> set[int]:
    named = (number for number, each in enumerate(definitions) if each.name == topic)
    return {number for number in named if messages.wire_of(definitions[number], definitions)}


def cloud_topic(wanted: str | None, topics: Collection[str]) -> str:
    """The `wanted` one among the topics of clouds, or else the only one."""
    if not topics:
        raise InputError("the recording has no topic of point clouds")
    if wanted is None and len(topics) > 1:
        listed = ", ".join(map(repr, sorted(topics)))
        raise OptionError(f"several topics hold point clouds; choose one with --topic: {listed}")
    return spelled(wanted or next(iter(topics)), topics, "topic of point clouds")


def spelled(wanted: str, topics: Collection[str], kind: str = "topic") -> str:
    """The topic as the recording has it, with or without a slash in front."""
    for name in (wanted, "/" + wanted, wanted.removeprefix("/")):
        if name in topics:
            return name
    listed = ", ".join(map(repr, sorted(topics))) or "none"
    raise InputError(f"no {kind} is called {wanted!r}; the recording has {listed}")


def read_clouds(
    path: str | PathLike[str], topic: str | None = None, whole: bool = True
) -> Iterator[tuple[int, PointCloud | OsqError]]:
    """Each message's time of recording, and its cloud or the error that makes it unreadable.

    A recording that is not `whole` raises an error at its end.
    """
    topic, catalogue = topic or choose_topic(path).name, Catalogue()
    definitions = catalogue.definitions
    for record in containers.read(Path(path), catalogue, once=True):
        channel = definitions[record.channel]
        if channel.name.lstrip("/") == topic.lstrip("/") and (
            wire := messages.wire_of(channel, definitions)
        ):
            try:
                yield record.time, stubs.cloud_of(record.data, wire, channel.name, record.time)
            except OsqError as error:
                yield record.time, error
    if whole and catalogue.faults:
        raise InputError(f"the recording cannot be read in full; missing: {catalogue.faults[0]}")
    cloud_topic(topic, cloud_topics(definitions))


def read_messages(
    path: str | PathLike[str], topic: str | None = None
) -> Iterator[tuple[str, PointCloud | OsqError]]:
    """Yields a name and a cloud for each message, or the error that makes it unreadable.

    A name is the time of recording in nanoseconds, so names are unique and sort in order.
    """
    seen: Counter[int] = Counter()
    for time, cloud in read_clouds(path, topic):
        yield unique_name(time, seen), cloud


def unique_name(time: int, seen: Counter[int]) -> str:
    seen[time] += 1
    return f"{time:019}" + (f"_{seen[time] - 1:06}" if seen[time] > 1 else "")


def write_messages(
    path: str | PathLike[str], clouds: Iterable[PointCloud], *, allow_loss: bool = False
) -> int:
    """Writes clouds to an `.mcap` file, each under its own topic and stamp; returns how many.

    A cloud that came from no recording goes to `/points`, in frame `map`, at time zero.
    """
    writing = Writing(pointcloud2.SOURCE_FORMAT, 0, allow_loss, exact=False)
    with storage.output(path, overwrite=True) as written, written.open("wb") as file:
        count = mcap.write_messages(file, clouds, writing)
    for remark in writing.remarks:
        warnings.warn(remark, stacklevel=2)
    return count


def message_of(source: Source) -> Message | None:
    """The topic, frame, stamps and layout of a cloud that came from a recording."""
    is_message = source.format == pointcloud2.SOURCE_FORMAT and source.metadata
    return Message.from_bytes(source.metadata) if is_message else None
