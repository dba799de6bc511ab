"""Listings of folders, valid and invalid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...reference.basic import sized, varint
from ...reference.listing import EPOCH, FILE, FOLDER, LINK, Entry
from .bundle_faults import claiming
from .bundles import Draft, packed, varints
from .faults import Fault

TIME = EPOCH + 10**9, 123456700
EMPTY = Entry(FOLDER, 0o750 + 1, *TIME, b"empty")
TILE = Entry(FILE, 0o640 + 1, *TIME, "h\u00f6hen.prj".encode(), b"other name.osq")
LATEST = Entry(LINK, 0o777 + 1, *TIME, b"latest", target=b"empty/missing")


def stored(entry: Entry) -> bytes:
    return varints(*entry[:4]) + b"".join(map(sized, entry[4:]))


def listing(*groups: Sequence[Entry]) -> Draft:
    parts = [packed(b"".join(map(stored, entries))) for entries in groups]
    return Draft("listing", "", [(1, [part]) for part in parts], b"", varint(0))


def valid() -> Iterator[tuple[str, bytes]]:
    unknown, early = (
        Entry(FOLDER, 0, 0, 0, b"unknown"),
        Entry(FOLDER, 0o1777 + 1, EPOCH - 5, 0, b"a"),
    )
    yield "listing-kinds", listing([TILE, EMPTY, LATEST, unknown, early]).join()
    replaced = listing([EMPTY, LATEST], [], [EMPTY._replace(name=LATEST.name)])
    yield "listing-replaced", replace(replaced, own=varint(300)).join()


def everything() -> Iterator[Fault]:
    entries = {
        "kind": EMPTY._replace(kind=3),
        "mode": EMPTY._replace(mode=0o7777 + 2),
        "seconds": EMPTY._replace(seconds=2**36),
        "nanoseconds": EMPTY._replace(nanoseconds=10**9),
        "name-empty": EMPTY._replace(name=b""),
        "name-parent": EMPTY._replace(name=b".."),
        "name-path": EMPTY._replace(name=b"a/b"),
        "coded-path": TILE._replace(coded=b"a/b.osq"),
        "target-zero": LATEST._replace(target=b"a\0b"),
        "target-empty": LATEST._replace(target=b""),
        "file-not-coded": TILE._replace(coded=b""),
    }
    files = {name: listing([entry]).join() for name, entry in entries.items()}
    right = listing([EMPTY])
    files["entry-cut"] = replace(right, groups=[(1, [packed(stored(EMPTY)[:-1])])]).join()
    files["wrong-tag"] = replace(right, groups=[(2, [packed(stored(EMPTY))])]).join()
    files["cut"] = right.join()[:-1]
    for name, data in files.items():
        yield f"listing-{name}", data, "damaged", {}
    long = replace(right, groups=[(1, [claiming(2**30 + 1)])])
    yield "listing-too-long", long.join(), "limit", {}
