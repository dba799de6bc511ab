"""osq decode"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from osq import formats, storage
from osq.batch import Found, Task
from osq.cloud import PointCloud, concatenate
from osq.codec.head import read_head
from osq.codec.options import Selection, Work
from osq.container import Reader
from osq.errors import OptionError, OsqError
from osq.messages import blaming, plural
from osq_cli import fleet, options, terminal

if TYPE_CHECKING:
    from osq.files import Decoding, Report


@click.command()
@options.inputs
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    help="The output file, whose extension picks the format; a folder; or - for a pipe.",
)
@click.option(
    "--max-level",
    type=int,
    metavar="N",
    help="Only the centres of level N's cells, from the first part of the file.",
)
@click.option(
    "--bbox",
    type=options.Numbers(),
    metavar="BOX",
    help="Only the points in XMIN,YMIN,XMAX,YMAX or XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX.",
)
@click.option("--refine", is_flag=True, help="Move lossy points to likelier places in their cells.")
@click.option("--salvage", is_flag=True, help="Write what is intact of a damaged file.")
@click.option("--allow-loss", is_flag=True, help="Write a format that cannot hold everything.")
@options.file_format("The output's format. Default: its extension, or else the source's format.")
@options.model_file
@options.running
def decode(
    inputs: tuple[str, ...],
    output: str | None,
    allow_loss: bool,
    format: str | None,
    model: str | None,
    force: bool,
    quiet: bool,
    jobs: int,
    device: str,
    scheduler: str | None,
    **flags: Any,
) -> None:
    """Restore point clouds from .osq files, folders or URLs.

    scan.osq becomes scan.decoded.las, or scan.level12.las with --max-level 12. A folder of a
    recording's messages becomes one recording with -o NAME.mcap.
    """
    from osq.files import Decoding, Target

    decoding = Decoding(Selection(**flags), format, allow_loss, fleet.located(model, scheduler))
    work, output = Work(jobs, device), fleet.located(output, scheduler)
    files = fleet.osq_files(inputs, scheduler)
    several = fleet.is_batch(files)
    if several and output and formats.format_of(output) == "mcap":
        _decode_recording(files, output, decoding, force, work)
        return
    folder = output if fleet.names_folder(output, files) else None
    if output and not (folder or format or output == storage.PIPE or formats.format_of(output)):
        known = " ".join(f".{name}" for name in formats.FORMATS)
        raise OptionError(f"the extension of {output} names no format; osq writes {known}")
    tasks = []
    for file in files:
        name = output if output and not folder else _output_of(file, folder, decoding)
        run = partial(decoding.file, file.location, Target(name, force, resume=several))
        tasks.append(Task(file.location, name, run))
    fleet.run_files(tasks, several, work, scheduler, _tell)


def _output_of(file: Found, folder: str | None, decoding: "Decoding") -> str:
    """Only in a folder of its own does an output take the original's very name."""
    if file.location == storage.PIPE:
        if folder:
            raise OptionError("a pipe has no name to give its output; name a file with -o")
        return storage.PIPE
    format = decoding.format
    if not format:
        # A file that cannot be read says so when its turn comes.
        with suppress(OsqError, OSError), storage.open_blob(file.location) as blob:
            format = read_head(Reader(blob)).default_format
    level = decoding.selection.max_level
    tag = f"level{level}" if level else "decoded"
    name = storage.beside(file.location, f"{_stem(storage.name_of(file.location))}.{tag}.{format}")
    if folder:
        mirrored = storage.join(folder, file.relative)
        if storage.identity(mirrored) != storage.identity(file.location):
            name = f"{_stem(mirrored)}{f'.{tag}' * bool(level)}.{format}"
    return name


def _stem(name: str) -> str:
    return name[:-4] if name.lower().endswith(".osq") else name


def _decode_recording(
    files: list[Found], output: str, decoding: "Decoding", force: bool, work: Work
) -> None:
    from osq import recordings
    from osq.codec.decoder import Decoder

    if decoding.selection.salvage:
        raise OptionError("--salvage works on one message at a time; give a folder for -o")

    def message(file: Found, share: Work) -> PointCloud:
        with blaming(file.location), storage.open_blob(file.location) as blob:
            decoder = Decoder(Reader(blob), share, decoding.model)
            return concatenate(list(decoder.decode(decoding.selection).chunks))

    def messages() -> Iterator[PointCloud]:
        with terminal.Progress(output) as progress:
            yield from Work(work.threads, work.device, progress).each(
                message, files, len(files), "messages", work.threads
            )

    with storage.output(output, force, [file.location for file in files]) as path:
        count = recordings.write_messages(path, messages(), allow_loss=decoding.allow_loss)
    terminal.say(f"{output}: {plural(count, 'message')}")


def _tell(task: Task, report: "Report") -> None:
    for what in report.missing:
        terminal.warn(f"{task.label} is damaged; missing: {what}")
    if not report.skipped:
        for remark in report.remarks:
            terminal.say(f"{task.output}: {remark}")
        terminal.say(f"{task.output}: {plural(report.points, 'point')}")
