"""osq verify"""

from functools import partial
from typing import TYPE_CHECKING, NoReturn

import click

from osq import batch, formats, storage
from osq.batch import Found, Task
from osq.codec.options import Work
from osq.errors import InputError, OptionError
from osq_cli import fleet, options, terminal

if TYPE_CHECKING:
    from osq.files import Report


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(), metavar="FILE... [ORIGINAL]")
@options.fields
@options.model_file
@options.quiet
@options.jobs
@options.device
@options.scheduler
def verify(
    inputs: tuple[str, ...],
    fields: tuple[str, ...] | None,
    model: str | None,
    quiet: bool,
    jobs: int,
    device: str,
    scheduler: str | None,
) -> None:
    """Decode .osq files in full, and say whether their originals can be deleted.

    \b
    osq verify scan.osq            is the file intact?
    osq verify scan.osq scan.las   does it match its original, field by field?
    osq verify CODED ORIGINALS     the same for two folders
    """
    from osq.files import verify_file

    original = None
    if len(inputs) == 2 and formats.format_of(inputs[0]):  # The original may come first.
        inputs = inputs[::-1]
    if len(inputs) == 2 and not inputs[1].lower().endswith(".osq"):
        original, inputs = fleet.located(inputs[1], scheduler), inputs[:1]
    files = fleet.osq_files(inputs, scheduler)
    model, several = fleet.located(model, scheduler), fleet.is_batch(files)
    pairs: list[tuple[str | None, str | None]] = [(file.location, original) for file in files]
    if original and storage.is_folder(original):
        pairs = _paired(files, batch.find([original]), several)
    elif original and several:
        raise OptionError("a folder of .osq files needs a folder of originals")
    tasks = [
        Task(coded, None, partial(verify_file, coded, source, fields, model))
        if coded and (source or not original)
        else Task(
            coded or source or "", None, partial(_lacks, "original" if coded else ".osq file")
        )
        for coded, source in pairs
    ]
    fleet.run_files(tasks, several, Work(jobs, device), scheduler, _tell)


def _paired(
    files: list[Found], originals: list[Found], all_of_them: bool
) -> list[tuple[str | None, str | None]]:
    """Each .osq file with its original; and with None, the clouds that have no .osq file."""
    coded = {file.relative[: -len(".osq")]: file.location for file in files}
    pairs: list[tuple[str | None, str | None]] = []
    for original in fleet.clouds_among(originals):
        stem = fleet.without_format(original.relative)
        if stem in coded or all_of_them:
            pairs.append((coded.pop(stem, None), original.location))
    return pairs + [(location, None) for location in coded.values()]


def _lacks(what: str, _: Work) -> NoReturn:
    raise InputError(f"it has no {what} in the other folder")


def _tell(task: Task, report: "Report") -> None:
    if report.verdict and not terminal.is_silenced():
        terminal.answer(f"{task.label}: {report.verdict}")
