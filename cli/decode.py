"""osq decode"""

import os
from typing import TYPE_CHECKING, Any

import click

from osq import formats
from osq.codec.options import Selection
from osq.io import storage
from osq.jobs.batch import Task
from osq.jobs.discover import all_located, located
from osq.runtime.work import Work
from osq_cli import fleet, options, terminal

if TYPE_CHECKING:
    from osq.jobs.reports import Report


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
    help="Only the centres of level N's cells: a preview.",
)
@click.option(
    "--bbox",
    type=options.Numbers(),
    metavar="BOX",
    help="Only the points in XMIN,YMIN,XMAX,YMAX or XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX.",
)
@click.option(
    "--polygon", metavar="FILE", help="Only the points whose x and y lie in this GeoJSON area."
)
@click.option(
    "--where",
    multiple=True,
    metavar="FIELD=VALUES",
    help="Only the points that match, as in classification=2,9 or z=0:50. May be repeated.",
)
@click.option("--keep", metavar="FIELDS", help="Only these attributes, as in intensity,gps_time.")
@click.option(
    "--origin", type=options.Numbers(), metavar="X,Y,Z", help="Subtract this from every position."
)
@options.topics("Only this topic of a recording. May be repeated.")
@click.option(
    "--start", type=float, metavar="S", help="Only from S seconds after its first message."
)
@click.option("--stop", type=float, metavar="S", help="Only before S seconds after it.")
@click.option("--refine", is_flag=True, help="Move lossy points to likelier places in their cells.")
@click.option("--salvage", is_flag=True, help="Write what is intact of a damaged file.")
@click.option("--allow-loss", is_flag=True, help="Write a format that cannot hold everything.")
@options.file_format("The output's format. Default: its extension, or else the source's format.")
@options.model_file
@options.running
def decode(
    inputs: tuple[str, ...],
    output: str | None,
    topics: tuple[str, ...],
    start: float | None,
    stop: float | None,
    origin: tuple[float, ...] | None,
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
    """Restore point clouds, recordings and folders from .osq files, also from URLs.

    scan.osq becomes scan.decoded.las, or scan.level12.las with --max-level 12. Several inputs
    become one file where -o names one, as in -o cut.laz; in an .mcap file, each is a message.
    With --format pcd and a folder for -o, a recording's topic becomes one file per sweep.
    """
    from osq.bundle.content import Cut
    from osq.jobs.decoding import Decoding
    from osq.jobs.plans.decoding import plan_decoding

    cut, model = Cut(topics, start, stop), located(model, scheduler)
    decoding = Decoding(Selection(**flags), format, allow_loss, model, cut, origin)
    work, output = Work(jobs, device), located(output, scheduler)
    sources = all_located(inputs, scheduler)
    several = len(sources) > 1 or storage.is_folder(sources[0])
    merged = _merged_format(output, format) if several else None
    if not (output and merged):
        plan = plan_decoding(sources, output, decoding, force, terminal.warn)
        fleet.run_plan(plan, work, scheduler, _tell)
        return
    with terminal.Progress(output) as progress:
        work = Work(jobs, device, progress)
        if merged == "mcap":
            from osq.jobs.topics import join_messages

            report = join_messages(sources, output, decoding, force, work, terminal.warn)
        else:
            from osq.jobs.merging import merge

            report = merge(sources, output, merged, decoding, force, work, terminal.warn)
    _tell(Task("an input", output, lambda _: report), report)
    if report.missing:
        raise click.exceptions.Exit(fleet.PARTLY_DONE)


def _merged_format(output: str | None, format: str | None) -> str | None:
    """The format of the one file that several inputs go into; None where -o is a folder."""
    if output == storage.PIPE:
        return format if format in formats.FORMATS else None
    named = output and not output.endswith(("/", os.sep)) and formats.format_of(output)
    is_one_file = output and named in formats.FORMATS and not storage.is_folder(output)
    return (format or named or None) if is_one_file else None


def _tell(task: Task, report: "Report") -> None:
    for what in report.missing:
        terminal.warn(f"{task.label} does not decode whole; missing: {what}")
    if not report.skipped:
        for remark in report.remarks:
            terminal.warn(f"{task.output}: {remark}")
        terminal.say(f"{task.output}: {report.amount}")
