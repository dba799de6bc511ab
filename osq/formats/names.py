"""Renames and regroups columns as a format expects them."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence

import numpy as np

from osq.errors import OptionError
from osq.fields import COLOURS, PACKED_COLOURS, find
from osq.formats.columns import AXES, Columns, unique

#: Starts the name of a field that is kept whole beside a coarser copy, which has its usual name.
ORIGINAL = "original_"
# Where PCL keeps each channel in the 32 bits of `rgb` or `rgba`.
_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}


def renamed(columns: Columns, wanted: Iterable[str]) -> Columns:
    """The columns, with each wanted name given to the one that goes by a synonym of it."""
    wanted = list(wanted)
    free = [name for name, values in columns.items() if name not in wanted and values.ndim == 1]
    changes = {}
    for name in wanted:
        if name not in columns and (found := find(name, free)) is not None:
            free.remove(found)
            changes[found] = name
    if not {*COLOURS} <= {*columns, *changes.values()}:  # A lone r may be a range.
        changes = {old: new for old, new in changes.items() if new not in COLOURS}
    return {changes.get(name, name): values for name, values in columns.items()}


def of_columns(width: int, fields: Sequence[str]) -> tuple[str, ...]:
    """Names for columns that have none: those given, or x, y, z and numbered ones."""
    if fields and len(fields) != width:
        raise OptionError(f"--fields names {len(fields)} columns, but the file has {width}")
    others = ["intensity"] if width == 4 else [f"column{n}" for n in range(4, width + 1)]
    return tuple(unique(fields or [*AXES, *others]))


def as_words(columns: Columns, keep: Container[str] = ()) -> Columns:
    """The columns under names that a header of words can hold."""
    names = unique(n if n in keep else re.sub(r"[^!-~]", "_", n) or "field" for n in columns)
    return dict(zip(names, columns.values(), strict=True))


def as_identifiers(columns: Columns, taken: Sequence[str] = (), longest: int = 99) -> Columns:
    """The columns under names that PDAL takes, which differ in more than their letter case.

    Such a name is a letter, then letters, digits and underscores.
    """
    # Room is left for the number that tells two shortened names apart.
    plain = [n if len(n) <= longest - 2 else n[: longest - 5] for n in map(_identifier, columns)]
    keys = unique(name.lower() for name in (*taken, *plain))[len(taken) :]
    labels = (name + key[len(name) :] for name, key in zip(plain, keys, strict=True))
    return dict(zip(labels, columns.values(), strict=True))


def _identifier(name: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    plain = "_".join(filter(None, re.split(r"\W+", plain, flags=re.ASCII)))
    return plain if plain[:1].isalpha() else f"field_{plain}".rstrip("_")


def unpack_colour(columns: Columns) -> Columns:
    """Packed `rgb` or `rgba` as channels of 8 bits. The fourth byte of `rgb` has no meaning."""
    for name, channels in (("rgba", tuple(_SHIFTS)), ("rgb", COLOURS)):
        packed = columns.get(name)
        if packed is None or packed.ndim != 1 or packed.itemsize < 4:
            continue
        if not columns.keys() & set(channels):
            bits = _bits(packed)
            others = {other: values for other, values in columns.items() if other != name}
            return others | {c: (bits >> _SHIFTS[c]).astype(np.uint8) for c in channels}
    return columns


def _bits(packed: np.ndarray) -> np.ndarray:
    """A float holds them as its own bits or, from some writers of text, as its value."""
    with np.errstate(all="ignore"):
        if packed.dtype.kind != "f" or ((packed % 1 == 0) & (np.abs(packed) <= 2**32)).all():
            return packed.astype(np.int64).astype(np.uint32)
        return packed.astype(np.float32).view(np.uint32)


def pack_colour(columns: Columns) -> Columns:
    """Channels of 8 bits as PCL's `rgb`, a float, or `rgba`, an integer."""
    channels = [c for c in _SHIFTS if c in columns and columns[c].dtype == np.uint8]
    channels = [c for c in channels if columns[c].ndim == 1]
    if not set(COLOURS) <= set(channels) or columns.keys() & PACKED_COLOURS:
        return columns
    bits = np.bitwise_or.reduce([columns[c].astype(np.uint32) << _SHIFTS[c] for c in channels])
    others = {name: values for name, values in columns.items() if name not in channels}
    return others | ({"rgba": bits} if "alpha" in channels else {"rgb": bits.view(np.float32)})
