"""bundle.md, "Content `listing`": what a folder held."""

from dataclasses import dataclass
from typing import NamedTuple

from .basic import Cursor, require
from .bundle import Bundle
from .frames import unpack_packed

FILE, FOLDER, LINK = range(3)
EPOCH = 2**34  # the `seconds` of 1970


class Entry(NamedTuple):
    kind: int
    mode: int
    seconds: int
    nanoseconds: int
    name: bytes
    coded: bytes = b""
    target: bytes = b""


@dataclass
class Listing:
    entries: dict[bytes, Entry]  # by name


def is_one_name(name: bytes) -> bool:
    return name not in (b"", b".", b"..") and b"/" not in name and b"\0" not in name


def read_entry(cursor: Cursor) -> Entry:
    kind, mode, seconds, nanoseconds = (cursor.varint() for _ in range(4))
    name, coded, target = (cursor.sized() for _ in range(3))
    require(kind <= LINK, "an entry has no valid kind")
    require(mode <= 0o7777 + 1, "an entry has no valid mode")
    require(seconds < 2**36 and nanoseconds < 10**9, "an entry has no valid time")
    require(is_one_name(name) and (not coded or is_one_name(coded)), "a name is not one name")
    require(coded or kind != FILE, "no .osq file holds a file")
    require(b"\0" not in target and (target or kind != LINK), "a link has no valid target")
    return Entry(kind, mode, seconds, nanoseconds, name, coded, target)


def decode_listing(bundle: Bundle) -> Listing:
    Cursor(bundle.own).varint()  # the generation
    require(bundle.summary is not None, "the listing is incomplete")
    entries = {}
    for group in bundle.groups:
        require(group.tag == 1, "a group of a listing has a wrong tag")
        cursor = Cursor(unpack_packed(group.part(0), 2**30))
        while not cursor.at_end:
            entry = read_entry(cursor)
            entries[entry.name] = entry
    return Listing(entries)
