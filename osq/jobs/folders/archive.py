"""A folder of .osq files, and the listings that say what each of them stands for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from posixpath import join, split

from osq.bundle import listing
from osq.bundle.listing import Listed
from osq.errors import OsqError
from osq.io import storage
from osq.io.storage import EntryKind
from osq.jobs.batch import Failure
from osq.jobs.discover import headers_at_once
from osq.runtime.threads import in_order
from osq.runtime.wording import explain


@dataclass
class Shelf:
    """One folder of an archive.

    Attributes
    ----------
    listed
        What the original folder held, by name. Release 1.0.0 listed nothing.
    sizes
        The files that are there, listings aside.
    listings
        The names of those that were read. Runs that overlapped in time leave several.
    """

    listed: dict[str, Listed] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    listings: list[str] = field(default_factory=list)
    generation: int = 0


class Archive:
    """`shelves` goes by a folder's relative path, which is empty for the top one.

    `faults` names the listings and folders that cannot be read.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self.shelves: dict[str, Shelf] = {}
        self.faults: list[Failure] = []
        self._threads = headers_at_once([location])
        found = []
        for entry in storage.walk(location, lambda _: True) if storage.is_folder(location) else ():
            folder, name = split(entry.path)
            if entry.kind == EntryKind.OTHER and entry.mode is None:
                self.faults.append(Failure(self.located(entry.path), entry.detail))
            if entry.kind != EntryKind.FILE or storage.is_partial(name):
                continue
            shelf = self._made(folder)
            if name.startswith(listing.PREFIX) and not name.endswith(".osq"):
                found.append(entry.path)
            else:
                shelf.sizes[name] = entry.size
        read = filter(None, in_order(self._read, found, self._threads))
        for generation, path, items in sorted(read, key=lambda each: each[:2]):
            folder, name = split(path)
            shelf = self.shelves[folder]
            shelf.listed.update((item.entry.path, item) for item in items)
            shelf.listings.append(name)
            shelf.generation = generation

    def shelf(self, folder: str) -> Shelf:
        return self.shelves.get(folder) or Shelf()

    def located(self, *relative: str) -> str:
        return storage.join(self.location, join(*relative))

    def strays(self) -> list[str]:
        """The paths of its files that are no .osq files."""
        paths = (join(folder, name) for folder, own in self.shelves.items() for name in own.sizes)
        return [path for path in paths if not storage.is_osq(path)]

    def missing(self) -> list[Failure]:
        """The .osq files that are listed, but not there."""
        return [
            Failure(self.located(folder, coded), f"it is missing, and held {entry.path}")
            for folder, shelf in self.shelves.items()
            for entry, coded in shelf.listed.values()
            if coded and coded not in shelf.sizes
        ]

    def save(self, news: Iterable[tuple[str, dict[str, Listed]]]) -> None:
        """Adds to the listings. Each gets a new name, so no other run's entries are overwritten."""
        for _ in in_order(lambda each: self._save(*each), news, self._threads):
            pass

    def _save(self, folder: str, new: dict[str, Listed]) -> None:
        shelf = self.shelf(folder)
        # An .osq file that was overwritten no longer stands for what it did.
        taken = {item.coded for item in new.values()} - {""}
        listed = {n: item for n, item in shelf.listed.items() if item.coded not in taken} | new
        if listed != shelf.listed or len(shelf.listings) > 1:
            name, data = listing.to_file(shelf.generation + 1, listed.values())
            with storage.output(self.located(folder, name), overwrite=True) as path:
                path.write_bytes(data)
            for old in shelf.listings:
                storage.remove(self.located(folder, old))

    def _made(self, folder: str) -> Shelf:
        if folder not in self.shelves:
            self.shelves[folder] = Shelf()
            if folder:
                parent, name = split(folder)
                self._made(parent).folders.add(name)
        return self.shelves[folder]

    def _read(self, path: str) -> tuple[int, str, list[Listed]] | None:
        try:
            with storage.open_blob(self.located(path)) as blob:
                generation, items = listing.from_file(bytes(blob[:]))
        except (OsqError, OSError) as error:
            self.faults.append(Failure(self.located(path), explain(error)))
            return None
        return generation, path, items


def missing_from(inputs: Sequence[str]) -> list[str]:
    """What the folders among the inputs have lost, or cannot account for."""
    archives = map(Archive, filter(storage.is_folder, inputs))
    return [str(each) for archive in archives for each in archive.faults + archive.missing()]
