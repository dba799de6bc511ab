"""A folder of originals: what it holds, and how each thing is to be read."""

from posixpath import join, split
from typing import NamedTuple

from osq.formats.ros import names as bags
from osq.io import storage
from osq.io.storage import Entry, EntryKind
from osq.jobs.batch import Failure
from osq.jobs.folders.archive import Archive
from osq.jobs.naming import short_name
from osq.jobs.originals import BYTES, format_of


class Member(NamedTuple):
    """`entry.path` is one name. What needs no .osq file, such as a link, has no `format`."""

    entry: Entry
    format: str = ""


class Tree:
    """`members` goes by a folder's relative path. A ROS 2 bag is one member, with none inside.

    `archive` is where the tree's .osq files are, under `prefix`; it may lie inside the tree.
    """

    def __init__(self, location: str, archive: Archive | None = None, prefix: str = "") -> None:
        self.location, self._archive, self._prefix = location, archive, prefix
        self._entries = self._walk()
        children: dict[str, list[Entry]] = {"": []}
        for entry in self._entries:
            folder, name = split(entry.path)
            children.setdefault(folder, []).append(entry._replace(path=name))
        # Beside other clouds, a .txt file is more likely poses, labels or a calibration.
        only_text = {_format_of(entry) for entry in self._entries} <= {"", BYTES, "txt"}
        whole = {
            folder
            for folder, entries in children.items()
            if folder and self._is_bag(folder, entries)
        }
        self.members: dict[str, list[Member]] = {}
        for folder in children.keys() - whole:
            members = self.members[folder] = []
            for entry in children[folder]:
                if (path := join(folder, entry.path)) in whole:
                    size = sum(inner.size for inner in children[path])
                    members.append(Member(entry._replace(size=size), bags.FOLDER))
                else:
                    format = _format_of(entry)
                    members.append(
                        Member(entry, BYTES if format == "txt" and not only_text else format)
                    )
        self.members = dict(sorted(self.members.items()))

    def located(self, *relative: str) -> str:
        return storage.join(self.location, join(*relative))

    def changes(self) -> list[Failure]:
        """What has appeared or changed since the tree was listed."""
        before = set(map(_state, self._entries))
        changed = (entry.path for entry in self._walk() if _state(entry) not in before)
        return [Failure(self.located(path), "it appeared or changed meanwhile") for path in changed]

    def _walk(self) -> list[Entry]:
        entries = storage.walk(self.location, self._was_followed)
        inside = self._archive and storage.relative_to(self._archive.location, self.location)
        if not inside or inside == ".":
            return entries
        # Neither the archive nor the folders that were made for it are part of the tree.
        others = [entry for entry in entries if not f"{entry.path}/".startswith(f"{inside}/")]
        return [entry for entry in others if not inside.startswith(f"{entry.path}/")]

    def _was_followed(self, link: str) -> bool:
        """Release 1.0.0 encoded what lay behind a link. An archive that began so goes on so."""
        if not self._archive:
            return False
        folder, name = split(join(self._prefix, link))
        shelf = self._archive.shelf(folder)
        if item := shelf.listed.get(name):
            return item.entry.kind != EntryKind.LINK
        is_cloud = format_of(name) and short_name(name) in shelf.sizes
        return not shelf.listings and bool(name in shelf.folders or is_cloud)

    def _is_bag(self, folder: str, entries: list[Entry]) -> bool:
        if self._archive and join(self._prefix, folder) in self._archive.shelves:
            return False  # It was encoded file by file.
        if self._archive and storage.relative_to(self._archive.location, self.located(folder)):
            return False  # The archive would be part of the bag.
        is_flat = all(entry.kind == EntryKind.FILE for entry in entries)
        return is_flat and bags.is_bag([entry.path for entry in entries])


def _format_of(entry: Entry) -> str:
    if entry.kind != EntryKind.FILE:
        return ""
    name = split(entry.path)[1]
    is_sidecar = name.startswith("._") or name.lower().endswith(("_lidarseg.bin", "_panoptic.bin"))
    format = None if is_sidecar else format_of(name)
    return format if format and format != bags.FOLDER else BYTES


def _state(entry: Entry) -> Entry:
    return entry._replace(mode=0, time=0 if entry.kind == EntryKind.FOLDER else entry.time)
