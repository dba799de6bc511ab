"""The colour, intensity and class of a preview's cells. spec/previews.md has the layout.

A cell has the values of its first child, so only the other children's are coded.
"""

from typing import NamedTuple

import numpy as np

from osq.container import Cursor, sized, varint
from osq.entropy import tabled
from osq.entropy.tabled import KEYS, Coding, Surroundings
from osq.entropy.tokens import LABELS, NARROW
from osq.errors import DamagedFileError
from osq.fields import Schema
from osq.io.sorting import is_first

#: An index is coded as itself, or by its change from the parent's, or by that less the change of
#: the channel before.
KINDS = LABEL, MEASURE, FOLLOWER = range(3)
MAX_CHANNELS, MAX_ENTRIES = 16, 256
_AS_LABELS, _AS_CHANGES = Coding(LABELS, (1, 0, 0, 0, 0)), Coding(NARROW, (16, 0, 0, 16, 32))


class Channel(NamedTuple):
    """Indices into `palette` give an attribute, or with `byte` from 1 up that byte of it."""

    name: str
    byte: int
    kind: int
    palette: np.ndarray


def channels_to_bytes(channels: list[Channel], schema: Schema) -> bytes:
    return b"".join(
        varint([*schema].index(name), byte, kind, len(palette))
        + palette.astype(palette.dtype.newbyteorder("<")).tobytes()
        for name, byte, kind, palette in channels
    )


def read_channels(stream: bytes, schema: Schema) -> list[Channel]:
    cursor, channels = Cursor(stream, "the preview's palettes"), []
    scalars = {place: name for place, (name, (_, shape)) in enumerate(schema.items()) if not shape}
    while not cursor.at_end:
        name, byte, kind = scalars.get(cursor.varint()), cursor.varint(), cursor.varint()
        entries = cursor.varint()
        is_known = kind in KINDS and 1 <= entries <= MAX_ENTRIES
        if name is None or not is_known or byte > schema[name][0].itemsize:
            raise DamagedFileError(f"{cursor.what} are impossible")
        dtype = np.dtype("u1") if byte else schema[name][0]
        palette = np.frombuffer(cursor.take(entries * dtype.itemsize), dtype.newbyteorder("<"))
        channels.append(Channel(name, byte, kind, palette.astype(dtype)))
        if len(channels) > MAX_CHANNELS:
            raise DamagedFileError(f"{cursor.what} are too many")
    return channels


def attributes_of(
    channels: list[Channel], indices: np.ndarray, schema: Schema
) -> dict[str, np.ndarray]:
    """In the order of the schema. `indices` has a row for each channel."""
    names = {channel.name for channel in channels}
    found = {name: np.zeros(indices.shape[1], schema[name][0]) for name in schema if name in names}
    for (name, byte, _, palette), row in zip(channels, indices, strict=True):
        values = found[name]
        if byte:
            values = values.view(np.uint8)[byte - 1 :: values.itemsize]
        values[:] = palette.take(row, mode="clip")
    return found


class ShadeCoder:
    """Goes down a trunk or a branch. `indices` are those of the level that has been reached."""

    def __init__(self, channels: list[Channel], indices: np.ndarray) -> None:
        self._kinds, self.indices = [channel.kind for channel in channels], indices
        self._tables = [tabled.new_tables() for _ in channels]

    def inherit(self, keys: np.ndarray) -> np.ndarray:
        """Gives the next level's cells their parents' indices. Marks the first children."""
        first = is_first(keys >> 3)
        self.indices = self.indices.take(np.cumsum(first) - 1, axis=1)
        return first

    def encode(self, level: int, keys: np.ndarray, indices: np.ndarray) -> bytes:
        around, parts = self._start(level, keys), []
        coded = ~around.gaps
        changes = np.subtract(indices, self.indices, dtype=np.int16) * coded
        for number, kind in enumerate(self._kinds):
            numbers = changes[number]
            if kind == LABEL:
                numbers = indices[number] * coded
            elif kind == FOLLOWER and number:
                numbers = numbers - changes[number - 1]
            part, tokens = tabled.encode(numbers.astype(np.int64), *self._how(number, around))
            around = around._replace(hints=tokens)
            parts.append(sized(part))
        self.indices = indices
        return b"".join(parts)

    def decode(self, level: int, keys: np.ndarray, stream: bytes) -> None:
        cursor = Cursor(stream, "a level's shades")
        parts = [cursor.sized() for _ in self._kinds]
        around, change = self._start(level, keys), np.zeros(len(keys), np.int64)
        for number, kind in enumerate(self._kinds):
            numbers, tokens = tabled.decode(parts[number], *self._how(number, around))
            around, own = around._replace(hints=tokens), self.indices[number]
            if kind == LABEL:
                numbers = (numbers - own) * ~around.gaps
            change = numbers + change if kind == FOLLOWER else numbers
            own[:] = own + change

    def _start(self, level: int, keys: np.ndarray) -> Surroundings:
        """The root has no values to pass on."""
        return tabled.featureless(len(keys))._replace(gaps=self.inherit(keys) & (level > 1))

    def _how(self, number: int, around: Surroundings) -> tuple[Coding, Surroundings, np.ndarray]:
        if self._kinds[number] != LABEL:
            return _AS_CHANGES, around, self._tables[number]
        keys = np.minimum(self.indices[number], KEYS - 1)
        return _AS_LABELS, around._replace(keys=keys), self._tables[number]
