"""What encode, decode and verify share: naming outputs, running the files and reporting on them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from osq import batch, formats, storage
from osq.batch import Failure, Found, Task
from osq.codec.options import Work
from osq.errors import InputError, OptionError, OsqError
from osq.messages import blamed, blaming, explain, plural
from osq_cli import terminal

if TYPE_CHECKING:
    from osq.files import Report

PARTLY_DONE = 3
_LISTED_A_KIND = 5
#: Prints what became of a task.
Tell = Callable[[Task, "Report"], None]


def located(location: str | None, scheduler: str | None) -> str | None:
    """Dask's workers have working folders of their own, and no access to our pipes."""
    if not (scheduler and location) or storage.is_url(location):
        return location
    if location == storage.PIPE:
        raise OptionError("--scheduler needs files that its workers can reach, not a pipe")
    return os.path.abspath(location) + "/" * location.endswith("/")  # noqa: PTH100


def is_batch(found: Sequence[Found]) -> bool:
    return len(found) != 1 or not found[0].was_named


def names_folder(output: str | None, found: Sequence[Found]) -> bool:
    """Whether -o names a folder for the outputs, and not the one output."""
    if output == storage.PIPE and is_batch(found):
        raise OptionError("several files cannot share standard output")
    if output is None or output == storage.PIPE:
        return False
    if is_batch(found) and storage.exists(output) and not storage.is_folder(output):
        raise OptionError(f"several files need a folder for -o, and {output} is a file")
    return is_batch(found) or output.endswith(("/", os.sep)) or storage.is_folder(output)


def osq_files(inputs: Sequence[str], scheduler: str | None) -> list[Found]:
    """The named files, and the .osq files of the named folders."""
    found = batch.find([located(given, scheduler) or given for given in inputs])
    return _chosen(found, lambda file: file.relative.lower().endswith(".osq"), ".osq files")


def clouds_among(found: list[Found]) -> list[Found]:
    """Beside other clouds, a .txt file is more likely poses or a calibration."""
    found = [f for f in found if f.was_named or not f.relative.lower().endswith(".osq")]
    kinds = {formats.format_of(file.relative) for file in found} - {None, "mcap"}
    kinds = kinds - {"txt"} or kinds
    return _chosen(found, lambda f: formats.format_of(f.relative) in kinds, "point clouds")


def without_format(name: str) -> str:
    format = formats.format_of(name)
    return name[: -len(format) - 1] if format else name


def _chosen(found: Sequence[Found], handles: Callable[[Found], bool], kind: str) -> list[Found]:
    """The files to work on. Lists the others, a few of each extension."""
    others: dict[str, list[str]] = {}
    for file in found:
        if not (file.was_named or handles(file)):
            others.setdefault(file.relative.rpartition(".")[2], []).append(file.relative)
    for names in others.values():
        more = f" and {len(names) - _LISTED_A_KIND:,} more" * (len(names) > _LISTED_A_KIND)
        terminal.say(f"not handled: {', '.join(names[:_LISTED_A_KIND])}{more}")
    files = [file for file in found if file.was_named or handles(file)]
    if not files:
        raise InputError(f"found no {kind}")
    return files


def run_files(
    tasks: list[Task], several: bool, work: Work, scheduler: str | None, tell: Tell
) -> None:
    """One file's error is the command's own. Among several, it is listed."""
    batch.check_outputs([task for task in tasks if task.output != storage.PIPE])
    if several or scheduler:
        run_all(tasks, len(tasks), work, scheduler, tell)
        return
    (task,) = tasks
    with terminal.Progress(storage.name_of(task.label)) as progress, blaming(task.label):
        report = task.run(replace(work, progress=progress))
    storage.remove_partials([task.output] if task.output else [])
    tell(task, report)
    if report.missing:
        raise click.exceptions.Exit(PARTLY_DONE)


def run_all(
    tasks: Iterable[Task], count: int, work: Work, scheduler: str | None, tell: Tell
) -> None:
    failures, done, skipped, partly = [], 0, 0, 0
    prepare = partial(terminal.announce_compiling, quiet=terminal.is_silenced())
    try:
        with terminal.Progress("files") as progress:
            for task, report in batch.run(tasks, count, work, scheduler, prepare):
                if isinstance(report, Failure):
                    failures.append(blamed(task.label, report.cause))
                else:
                    tell(task, report)
                    done, skipped = done + (not report.skipped), skipped + report.skipped
                    partly += bool(report.missing)
                progress(done + skipped + len(failures), count)
    except OsqError as error:  # Such as a recording that breaks off.
        if not (done or skipped):
            raise
        failures.append(explain(error))
    finally:
        for failure in sorted(failures):
            terminal.warn(f"failed: {failure}")
    terminal.say(f"{plural(done, 'file')} done, {skipped:,} up to date, {len(failures):,} failed")
    if failures or partly:
        raise click.exceptions.Exit(PARTLY_DONE if done or skipped else 1)
