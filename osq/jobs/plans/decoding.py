"""What `osq decode` makes of its inputs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from posixpath import join

from osq import formats
from osq.bundle.contents import content_of
from osq.bundle.reader import Bundle
from osq.codec.head import read_head
from osq.container import Kind, Reader
from osq.errors import InputError, OptionError, OsqError
from osq.formats.ros import names as bags
from osq.io import storage
from osq.io.storage import Entry, EntryKind
from osq.jobs import discover, naming
from osq.jobs.batch import Failure, Task
from osq.jobs.decoding import Decoding
from osq.jobs.discover import Say
from osq.jobs.folders import restoring
from osq.jobs.folders.archive import Archive
from osq.jobs.plans import Plan
from osq.jobs.plans.output import output_folder
from osq.jobs.reports import Target
from osq.runtime.wording import explain
from osq.runtime.work import Work


def plan_decoding(
    inputs: Sequence[str], output: str | None, decoding: Decoding, force: bool, say: Say
) -> Plan:
    discover.check_present(inputs)
    archives = {given: Archive(given) for given in inputs if storage.is_folder(given)}
    plan = Plan(several=len(inputs) > 1 or bool(archives))
    folder = output_folder(output, plan.several, say)
    for given in dict.fromkeys(inputs):
        if given in archives:
            root = _root_of(given, folder, keeps_its_name=len(inputs) > 1)
            _add_archive(plan, archives[given], root, decoding, force, say)
            continue
        is_named = not folder or (not plan.several and _is_the_output(given, folder, decoding))
        name = output if output and is_named else _output_of(given, folder, decoding)
        target, by_extension = Target(name, force, plan.several), name == output != storage.PIPE
        run = partial(decoding.file, given, target, by_extension=by_extension)
        plan.tasks.append(Task(given, name, run))
    is_listed = any(shelf.listed for each in archives.values() for shelf in each.shelves.values())
    if not (plan.tasks or plan.failures or is_listed):
        raise InputError("found no .osq files")
    return plan


def _root_of(archive: str, folder: str | None, keeps_its_name: bool) -> str | None:
    """Where an archive is restored; None where its files are decoded beside themselves."""
    if folder and keeps_its_name:
        folder = storage.join(folder, storage.name_of(storage.identity(archive)))
    return folder if folder and storage.identity(folder) != storage.identity(archive) else None


def _add_archive(
    plan: Plan, archive: Archive, root: str | None, decoding: Decoding, force: bool, say: Say
) -> None:
    plan.failures += archive.faults + archive.missing()
    discover.list_others(archive.strays(), "not handled", say)
    made: list[tuple[str, Entry]] = []
    for folder, shelf in archive.shelves.items():
        place = root and storage.join(root, folder)
        originals = {coded: entry for entry, coded in shelf.listed.values() if coded}
        made += [(join(folder, e.path), e) for e, coded in shelf.listed.values() if not coded]
        for coded in filter(storage.is_osq, shelf.sizes):
            source = archive.located(folder, coded)
            entry = originals.get(coded)
            entry = entry if entry and _comes_back_as(entry, source, decoding) else None
            if place and entry:
                name = storage.join(place, entry.path)
            else:
                name = _output_of(source, place, decoding)
            run = partial(decoding.file, source, Target(name, force, resume=True))
            if root:
                run = partial(restoring.guarded, run, root, name, entry, force)
            plan.tasks.append(Task(source, name, run, shelf.sizes[coded]))
    if root:
        plan.finishing.append(partial(_make_the_rest, archive, root, made, force))
    elif any(entry.kind == EntryKind.LINK for _, entry in made):
        say(f"{archive.location}: links, names and times come back only with -o FOLDER")


def _comes_back_as(entry: Entry, source: str, decoding: Decoding) -> bool:
    """What is converted or cut is another file, with another name and time."""
    if not decoding.is_whole:
        return _format_of(source, decoding) is None
    # Lossy flags may have made one file of a bag's folder.
    return entry.kind != EntryKind.FOLDER or _format_of(source, decoding) in ("", None)


def _make_the_rest(
    archive: Archive, root: str, made: list[tuple[str, Entry]], force: bool, _: Collection[str]
) -> list[Failure]:
    """Links come after all files, so that none is written through one; and a folder's time last."""
    failures, steps = [], sorted(made, key=lambda pair: (pair[1].kind, pair[0]))
    if storage.is_url(root):
        steps = [(path, entry) for path, entry in steps if path not in archive.shelves]
    done = []
    for path, entry in steps:
        try:
            restoring.make(root, storage.join(root, path), entry, force)
            done.append((path, entry))
        except (OsqError, OSError) as error:
            failures.append(Failure(storage.join(root, path), explain(error)))
    for path, entry in sorted(done, reverse=True):
        restoring.set_attributes(storage.join(root, path), entry)
    return failures


def _format_of(source: str, decoding: Decoding) -> str | None:
    """The extension of the file's output, which for a folder is empty. None for plain bytes."""
    if storage.is_stream(source):
        return decoding.format or "ply"
    # A file that cannot be read says so when its turn comes.
    with suppress(OsqError, OSError), storage.open_blob(source) as blob:
        reader = Reader(blob)
        if reader.kind != Kind.BUNDLE:
            return decoding.format or formats.writable(read_head(reader).format)
        content = content_of(bundle := Bundle(reader))
        if not content.formats:
            return None
        format = decoding.format or content.usual_format(bundle, decoding.job(Work(1)))
        is_sweeps = content.holds_sweeps and format not in content.formats
        return "" if is_sweeps or content.is_folder(format) else format
    return decoding.format or "unreadable"


def _output_of(source: str, folder: str | None, decoding: Decoding) -> str:
    """Only in a folder of its own does an output take the original's very name."""
    if source == storage.PIPE:
        if folder:
            raise OptionError("a pipe has no name to give its output; name a file with -o")
        return storage.PIPE
    coded, level = storage.name_of(source), decoding.selection.max_level
    tag = f"level{level}" if level else "decoded"
    if (format := _format_of(source, decoding)) is None:
        level, tag = None, "decoded"
        with storage.open_blob(source) as blob:
            format = Bundle(Reader(blob)).head.format
    if folder and storage.identity(storage.join(folder, coded)) != storage.identity(source):
        return storage.join(folder, naming.decoded_name(coded, format, tag * bool(level)))
    return storage.beside(source, naming.decoded_name(coded, format, tag))


def _is_the_output(source: str, folder: str, decoding: Decoding) -> bool:
    """Whether a folder is itself what one recording becomes: its sweeps' or its bag's."""
    if source == storage.PIPE or _format_of(source, decoding) != "":
        return False
    if decoding.format and decoding.format != bags.FOLDER:
        return True
    return not folder.endswith("/") and discover.kind_of(folder, None) == bags.FOLDER
