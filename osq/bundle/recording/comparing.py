"""Compares a restored recording with its original, record by record."""

from collections import Counter
from collections.abc import Collection, Iterator
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path

import numpy as np

from osq.bundle.recording.stored import GEOMETRY_ONLY, SOME_TOPICS, UNORDERED, Promise
from osq.bundle.verdicts import mismatch
from osq.cloud import PointCloud
from osq.errors import InputError, LimitError
from osq.formats import columns
from osq.formats.ros import containers, messages, stubs
from osq.formats.ros.messages import Wire
from osq.formats.ros.records import BYTES, Catalogue, Definition, Record, Role, schema_of

_INCIDENTAL = ("mode", "time", "library", "compression", containers.WRAPPER)
_CUBE_OVER_EXTENT = 4  # The most that aligning an octree's cube adds to the cloud's extent.
_ROUNDING = 2.0**-22


class Side:
    """One of the two recordings. With `topics`, only those count, whichever file they are in."""

    def __init__(self, path: Path, format: str, topics: Collection[str] | None) -> None:
        self.catalogue, self._topics = Catalogue(), topics
        self._records = containers.read(path, self.catalogue, format, once=topics is not None)
        #: A writer may move them past messages, so they are compared among themselves.
        self.extras: dict[tuple[str, str], list[bytes]] = {}
        self._keys: list[object] = []
        self._files: list[str] = []

    def messages(self) -> Iterator[Record]:
        for record in self._records:
            channel = self.catalogue.definitions[record.channel]
            if channel.role == Role.CHANNEL:
                if self._topics is None or channel.name in self._topics:
                    yield record
            elif self._topics is None or channel.name != BYTES:
                self.key(record.channel)
                own = self.extras.setdefault((self._files[record.channel], channel.name), [])
                own.append(sha256(record.data).digest())

    def key(self, number: int) -> object:
        """A definition by what it says, since its number and its id may change."""
        definitions = self.catalogue.definitions
        for each in definitions[len(self._keys) : number + 1]:
            is_file = each.role == Role.FILE
            self._files.append(each.name * (self._topics is None) if is_file else self._files[-1])
            pairs = [pair for pair in each.pairs if not (is_file and pair[0] in _INCIDENTAL)]
            schema = schema_of(each, definitions)
            said = each._replace(id=0, schema=0, pairs=tuple(sorted(pairs))), *schema[1:4]
            self._keys.append(sha256(repr((self._files[-1], said)).encode()).digest())
        return self._keys[number]

    def all_keys(self) -> Counter[object]:
        return Counter(map(self.key, range(len(self.catalogue.definitions))))


def compare(restored: Side, original: Side, promise: Promise) -> int:
    """Returns the number of messages. Raises where the two differ more than was promised."""
    count, is_exact = 0, promise._replace(flags=promise.flags & ~SOME_TOPICS) == Promise()
    is_whole = not promise.flags & SOME_TOPICS
    for count, (ours, theirs) in enumerate(
        zip_longest(restored.messages(), original.messages()), 1
    ):
        if not (ours and theirs):
            raise mismatch("the number of messages")
        if restored.key(ours.channel) != original.key(theirs.channel):
            raise mismatch(f"the topic, schema or QoS profile of message {count:,}")
        if ours[1:3] != theirs[1:3] or (is_whole and ours.sequence != theirs.sequence):
            raise mismatch(f"the times or the sequence number of message {count:,}")
        if ours.data != theirs.data:
            channel: Definition = original.catalogue.definitions[theirs.channel]
            wire = messages.wire_of(channel, original.catalogue.definitions)
            if is_exact or not (wire and keeps_promise(ours.data, theirs.data, wire, promise)):
                raise mismatch(f"message {count:,}, on {channel.name}")
    if restored.extras != original.extras:
        raise mismatch("its attachments, metadata or other files")
    if is_whole and restored.all_keys() != original.all_keys():
        raise mismatch("its files, channels or schemas")
    return count


def keeps_promise(ours: bytes, theirs: bytes, wire: Wire, promise: Promise) -> bool:
    try:
        decoded, original = (stubs.cloud_of(data, wire, "", 0) for data in (ours, theirs))
    except (InputError, LimitError):
        return False
    header = slice(messages.parse(theirs, wire).header_end)
    if ours[header] != theirs[header]:
        return False
    before, after = original.xyz, decoded.xyz
    placed = np.isfinite(before).all(axis=1)
    extent = np.abs(before[placed]).max(initial=0)
    error = np.array(promise.step) / 2 + _ROUNDING * extent
    if promise.depth:
        error += _CUBE_OVER_EXTENT * extent / 2**promise.depth
    if promise.flags & GEOMETRY_ONLY:
        if not (promise.depth or any(promise.step)):  # The encoder chose the cells.
            return len(after) <= len(before)
        placed &= before.any(axis=1) | ~after.any(axis=1).all()
        return all(_covers(before[placed, k], after[:, k], error[k]) for k in range(3))
    if len(before) != len(after):
        return False
    if promise.flags & UNORDERED:  # Sorting each axis moves no pair of values further apart.
        before, after = np.sort(before, axis=0), np.sort(after, axis=0)
    with np.errstate(invalid="ignore"):
        near = (np.abs(before - after) <= error) | (before == after)
    if not (near | (np.isnan(before) & np.isnan(after))).all():
        return False
    names = columns.without_padding(original).attributes.keys() - {*promise.dropped}
    return all(
        _values(decoded, name, promise) == _values(original, name, promise) for name in names
    )


def _covers(one: np.ndarray, other: np.ndarray, error: float) -> bool:
    """Whether each value of either has one of the other within `error`."""
    for values, among in ((one, other), (other, one)):
        among = np.concatenate([[-np.inf], np.sort(among), [np.inf]])
        after = np.searchsorted(among, values).clip(1, len(among) - 1)
        if not (np.minimum(among[after] - values, values - among[after - 1]) <= error).all():
            return False
    return True


def _values(cloud: PointCloud, name: str, promise: Promise) -> bytes | None:
    if (values := cloud.attributes.get(name)) is None:
        return None
    bits = values.view(f"u{values.itemsize}")
    return (np.sort(bits, axis=0) if promise.flags & UNORDERED else bits).tobytes()
