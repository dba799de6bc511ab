"""What `osq encode` makes of its inputs."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from posixpath import join, normpath

from osq.bundle import contents
from osq.bundle.listing import Listed
from osq.codec.head import read_head
from osq.container import Reader
from osq.errors import InputError, OsqError
from osq.formats.ros import names as bags
from osq.io import storage
from osq.io.storage import Entry, EntryKind
from osq.jobs import discover, naming
from osq.jobs.batch import Failure, Task
from osq.jobs.discover import Say
from osq.jobs.encoding import Encoding, Input
from osq.jobs.folders.archive import Archive, Shelf
from osq.jobs.folders.tree import Member, Tree
from osq.jobs.originals import BYTES, format_of
from osq.jobs.plans import Plan
from osq.jobs.plans.output import output_folder
from osq.jobs.reports import Target


def plan_encoding(
    inputs: Sequence[str], output: str | None, encoding: Encoding, force: bool, say: Say
) -> Plan:
    discover.check_present(inputs)
    kinds = {given: discover.kind_of(given, output) for given in inputs}
    several = len(inputs) > 1 or discover.FOLDER in kinds.values()
    folder = output_folder(output, several, say)
    planner = _Planner(Plan(several), encoding, force, say)
    planner.add_named(
        {g: kind for g, kind in kinds.items() if kind != discover.FOLDER}, output, folder
    )
    archive = Archive(folder) if folder and discover.FOLDER in kinds.values() else None
    for given in (given for given, kind in kinds.items() if kind == discover.FOLDER):
        # Several folders each keep their own name.
        prefix = storage.name_of(storage.identity(given)) * (len(inputs) > 1)
        if archive and storage.identity(archive.located(prefix)) != storage.identity(given):
            planner.add_archived(Tree(given, archive, prefix), archive, prefix)
        else:
            planner.add_in_place(Tree(given), Archive(given))
    if not (planner.plan.tasks or planner.plan.failures or planner.has_entries):
        raise InputError("found no point clouds")
    return planner.plan


class _Planner:
    def __init__(self, plan: Plan, encoding: Encoding, force: bool, say: Say) -> None:
        self.plan, self._encoding, self._force, self._say = plan, encoding, force, say
        self.has_entries = False

    def add_named(
        self, kinds: dict[str, str | None], output: str | None, folder: str | None
    ) -> None:
        places: dict[str, list[str]] = {}
        for given in kinds:
            places.setdefault(folder or storage.beside(given, "_")[:-1], []).append(given)
        for place, group in places.items():
            own = {given: _own_name(given) for given in group}
            clouds = [own[given] for given in group if self._encoding.format != BYTES]
            names = naming.coded_names({*clouds}, {*own.values()} - {*clouds}, {}, ())
            if folder and clouds and all(map(storage.is_osq, clouds)):
                names = {name: name for name in clouds}  # Copies keep their names.
            for given in group:
                name = (
                    storage.join(folder, names[own[given]]) if folder else place + names[own[given]]
                )
                if not folder and (output or given == storage.PIPE):
                    name = output or storage.PIPE
                self._add(Input(given, kinds[given]), name, None)

    def add_in_place(self, tree: Tree, archive: Archive) -> None:
        """Each cloud and recording gets an .osq file beside it. All else is where it belongs."""
        others = []
        for folder, members in tree.members.items():
            coded = [member for member in members if member.format not in ("", BYTES)]
            names = _names(coded, archive, folder)
            for member in coded:
                location = tree.located(folder, member.entry.path)
                self._add_member(
                    location, member, storage.beside(location, names[member.entry.path])
                )
            left = (m.entry for m in members if m.format == BYTES or m.entry.kind >= EntryKind.LINK)
            others += [join(folder, e.path) for e in left if not storage.is_osq(e.path)]
        discover.list_others(others, "not encoded, for lack of -o", self._say)

    def add_archived(self, tree: Tree, archive: Archive, prefix: str) -> None:
        news: dict[str, dict[str, tuple[Listed, str]]] = {}
        if prefix:
            news[""] = {prefix: (Listed(storage.entry_of(tree.location, prefix)), "")}
        for inner, members in tree.members.items():
            folder = join(prefix, inner).rstrip("/")
            names, shelf = _names(members, archive, folder), archive.shelf(folder)
            for member in members:
                name, location = member.entry.path, tree.located(inner, member.entry.path)
                item = Listed(member.entry._replace(size=0), names.get(name, ""))
                if fault := self._fault_of(item, shelf):
                    self.plan.failures.append(Failure(location, fault))
                    continue
                if member.format:
                    self._add_member(location, member, archive.located(folder, item.coded))
                elif member.entry.kind == EntryKind.LINK and _leads_out(inner, member.entry):
                    self._say(f"{location}: only the link is kept, not what it leads to")
                news.setdefault(folder, {})[name] = item, location if member.format else ""
        self.has_entries |= bool(news)

        def save(done: Collection[str]) -> list[Failure]:
            archive.save(
                (
                    folder,
                    {n: item for n, (item, label) in own.items() if not label or label in done},
                )
                for folder, own in news.items()
            )
            return []

        self.plan.saving.append(save)
        self.plan.finishing.append(lambda _: tree.changes())
        if storage.relative_to(archive.location, tree.location):
            discover.list_others(archive.strays(), "not encoded, as they lie in -o", self._say)
        for failure in archive.faults:
            self._say(str(failure))
        archive.faults.clear()

    def _fault_of(self, item: Listed, shelf: Shelf) -> str | None:
        entry, before = item.entry, shelf.listed.get(item.entry.path)
        if entry.kind == EntryKind.OTHER:
            return f"left out: {entry.detail}"
        is_same = before and (before.entry.kind, before.entry.detail) == (entry.kind, entry.detail)
        if before and not (is_same or self._force):
            return "the output lists something else under this name; -f replaces it"
        return None

    def _add_member(self, location: str, member: Member, output: str) -> None:
        follows_flags = member.format != BYTES and member.format not in contents.by_format()
        follows_flags |= self._encoding.format == BYTES and member.format != bags.FOLDER
        self._add(
            Input(location, None if follows_flags else member.format, True),
            output,
            member.entry.size,
        )

    def _add(self, given: Input, output: str, size: int | None) -> None:
        run = partial(self._encoding.file, given, Target(output, self._force, self.plan.several))
        self.plan.tasks.append(Task(given.location, output, run, size))


def _own_name(location: str) -> str:
    name = storage.name_of(location)
    return storage.name_of(storage.identity(location)) if name in ("", "..") else name


def _names(members: list[Member], archive: Archive, folder: str) -> dict[str, str]:
    shelf = archive.shelf(folder)
    clouds = [m.entry.path for m in members if m.format not in ("", BYTES, bags.FOLDER)]
    others = [m.entry.path for m in members if m.format in (BYTES, bags.FOLDER)]
    known = {name: item.coded for name, item in shelf.listed.items() if item.coded}
    # An unlisted a.osq may be from a time when a.laz had no a.las beside it.
    unlisted = shelf.sizes.keys() - {*known.values()}
    rivals = Counter(naming.short_name(name) for name in (*clouds, *others))
    for name in (*clouds, *others) if unlisted else ():
        short = naming.short_name(name)
        if rivals[short] > 1 and short in unlisted and name not in known:
            with (
                suppress(OsqError, OSError),
                storage.open_blob(archive.located(folder, short)) as blob,
            ):
                if read_head(Reader(blob)).format in (format_of(name), name.rpartition(".")[2]):
                    known[name] = short
                    unlisted.remove(short)
    folders = [m.entry.path for m in members if not m.format and m.entry.kind == EntryKind.FOLDER]
    return naming.coded_names(clouds, others, known, [*folders, *shelf.folders])


def _leads_out(folder: str, link: Entry) -> bool:
    target = link.detail.replace(os.sep, "/")
    return os.path.isabs(link.detail) or normpath(join(folder, target)).split("/")[0] == ".."  # noqa: PTH117
