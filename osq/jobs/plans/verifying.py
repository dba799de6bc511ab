"""What `osq verify` makes of its inputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from posixpath import join

from osq.bundle.framing import Head
from osq.container import Kind, Reader
from osq.container.framing import MAGIC
from osq.errors import InputError, OptionError, OsqError
from osq.formats.ros import names as bags
from osq.io import storage
from osq.io.storage import EntryKind, is_osq
from osq.jobs import discover, naming
from osq.jobs.batch import Failure, Task
from osq.jobs.discover import Say
from osq.jobs.folders.archive import Archive, Shelf
from osq.jobs.folders.tree import Member, Tree
from osq.jobs.originals import BYTES, format_of
from osq.jobs.plans import Plan
from osq.jobs.verify import verify_file

_NO_ORIGINAL = "it has no original in the other folder"
_NO_CODED = "it has no .osq file in the other folder"
_STRAY = "it lies in the archive, but is not encoded"
_NO_ARCHIVE = "it has no .osq files; to compare originals, name just one folder and its archive"


def plan_verifying(
    inputs: Sequence[str], fields: tuple[str, ...] | None, model: str | None, say: Say
) -> Plan:
    """`inputs` are .osq files and folders; or one of those and its original, in either order."""

    def task(coded: str, original: str | None, size: int | None = None) -> Task:
        return Task(coded, None, partial(verify_file, coded, original, fields, model), size)

    discover.check_present(inputs[:1])
    coded, original = _as_pair(inputs)
    if not original:
        if len(inputs) == 2 and all(map(is_osq, inputs)):
            say("each file is checked alone: two .osq files are not compared with each other")
        return _alone(inputs, task, say)
    if not storage.is_folder(coded):
        if storage.is_folder(original) and not _may_hold_a_bag(coded, original):
            original = _original_among(coded, original)
        return Plan(False, [task(coded, original)])
    if not storage.is_folder(original):
        raise OptionError("a folder of .osq files needs a folder of originals")
    return _paired(Archive(coded), original, task, say)


def _as_pair(inputs: Sequence[str]) -> tuple[str, str | None]:
    if len(inputs) != 2:
        return inputs[0], None
    first, second = inputs
    if is_osq(first) and is_osq(second):
        # One may hold the other as plain bytes. If both hold an .osq file, the outer one is longer.
        outer = [
            each for each in inputs if (head := _head_of(each)) and head.format.lower() == "osq"
        ]
        coded = max(outer, key=lambda each: len(storage.name_of(each)), default=None)
        return coded or first, coded and (second if coded == first else first)
    if format_of(storage.name_of(first)) or (is_osq(second) and not _is_archive(first)):
        return second, first
    if all(map(storage.is_folder, inputs)) and not _is_archive(first) and _is_archive(second):
        return second, first
    return first, None if is_osq(second) else second


def _is_archive(location: str) -> bool:
    """Whether it is an .osq file by another name, or a folder with some."""
    if storage.is_folder(location):
        return any(map(is_osq, storage.files_under(location)))
    if not storage.is_stream(location):
        with storage.open_blob(location) as blob:
            return blob[: len(MAGIC)] == MAGIC
    return True


def _head_of(location: str) -> Head | None:
    """That of a bundle."""
    if storage.is_stream(location):
        return None
    with suppress(OsqError, OSError), storage.open_blob(location) as blob:
        reader = Reader(blob)
        return Head.from_bytes(reader.head) if reader.kind == Kind.BUNDLE else None
    return None


def _may_hold_a_bag(coded: str, folder: str) -> bool:
    head = _head_of(coded)
    is_bag = discover.kind_of(folder, coded if is_osq(coded) else None) == bags.FOLDER
    return is_bag and not (head and head.content != "recording")


def _original_among(coded: str, folder: str) -> str:
    name = storage.name_of(coded)
    members = [member for member in Tree(folder).members[""] if member.format]
    for naming_of in (naming.full_name, naming.short_name):
        found = [m.entry.path for m in members if naming_of(m.entry.path) == name]
        if found:
            return storage.join(folder, found[0])
    raise InputError(f"{coded}: {_NO_ORIGINAL}")


def _alone(inputs: Sequence[str], task: Callable[..., Task], say: Say) -> Plan:
    plan = Plan(several=len(inputs) > 1)
    for given in inputs:
        if not storage.is_folder(given):
            plan.tasks.append(task(given, None))
            continue
        archive, plan.several = Archive(given), True
        plan.failures += archive.faults + archive.missing()
        own = [
            task(archive.located(folder, name), None, shelf.sizes[name])
            for folder, shelf in archive.shelves.items()
            for name in filter(is_osq, shelf.sizes)
        ]
        plan.tasks += own
        discover.list_others(archive.strays(), "not handled", say)
        # Or `verify coded one two` would pass, having compared nothing.
        if not own and len(inputs) > 1:
            plan.failures.append(Failure(given, _NO_ARCHIVE))
    if not (plan.tasks or plan.failures):
        raise InputError("found no .osq files")
    return plan


def _paired(archive: Archive, location: str, task: Callable[..., Task], say: Say) -> Plan:
    """Fails for each thing among the originals that the archive lacks, and the other way round."""
    in_place = storage.identity(archive.location) == storage.identity(location)
    tree = Tree(location, None if in_place else archive)
    plan = Plan(True, failures=list(archive.faults))
    unclaimed = {f: {n for n in shelf.sizes if is_osq(n)} for f, shelf in archive.shelves.items()}
    for folder, members in tree.members.items():
        shelf, free = archive.shelf(folder), unclaimed.get(folder, set())
        if in_place:
            members = [member for member in members if member.format not in ("", BYTES)]
        listed = {item.coded for item in shelf.listed.values()}
        for member in sorted(members, key=lambda member: member.format == BYTES):
            name, original = member.entry.path, tree.located(folder, member.entry.path)
            if member.format:
                choices = [naming.full_name(name), naming.short_name(name)]
                own = shelf.listed[name].coded if name in shelf.listed else None
                coded = own or next((c for c in choices if c in free and c not in listed), None)
                if coded in free:
                    free.remove(coded)
                    plan.tasks.append(
                        task(archive.located(folder, coded), original, member.entry.size)
                    )
                else:
                    plan.failures.append(Failure(original, _NO_CODED))
            elif fault := _lack_of(member, shelf, join(folder, name) in tree.members):
                plan.failures.append(Failure(original, fault))
    for folder, names in unclaimed.items():
        plan.failures += [
            Failure(archive.located(folder, name), _NO_ORIGINAL) for name in sorted(names)
        ]
    if not in_place and storage.relative_to(archive.location, location):
        strays = map(archive.located, archive.strays())
        plan.failures += [Failure(path, _STRAY) for path in strays]
    if not in_place and plan.tasks and not any(s.listings for s in archive.shelves.values()):
        say(f"{archive.location}: it has no listing, so it keeps no times or permissions")
    if not (plan.tasks or plan.failures or any(tree.members.values())):
        raise InputError("found no .osq files")
    plan.finishing.append(lambda _: tree.changes())
    return plan


def _lack_of(member: Member, shelf: Shelf, has_members: bool) -> str | None:
    """For a link or a folder."""
    entry, item = member.entry, shelf.listed.get(member.entry.path)
    if entry.kind == EntryKind.OTHER:
        return f"the archive lacks it: {entry.detail}"
    if has_members or (item and (item.entry.kind, item.entry.detail) == (entry.kind, entry.detail)):
        return None
    if item and item.entry.kind == entry.kind:
        return f"the archive's link leads elsewhere, to {item.entry.detail}"
    return f"the archive lacks this {entry.kind.name.lower()}"
