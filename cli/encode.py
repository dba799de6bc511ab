"""osq encode"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from osq.codec.options import Options
from osq.io import storage
from osq.jobs.batch import Task
from osq.jobs.discover import all_located, kind_of, located
from osq.runtime.wording import blaming, plural
from osq.runtime.work import Work
from osq_cli import fleet, options, terminal

if TYPE_CHECKING:
    from osq.jobs.encoding import Encoding
    from osq.jobs.reports import Report


@click.command()
@options.inputs
@click.option("-o", "--output", type=click.Path(), help="The output file or folder; - for a pipe.")
@click.option("--depth", type=int, metavar="N", help="Lossy: N octree levels over the cloud.")
@click.option(
    "--step",
    type=options.Numbers(),
    metavar="S",
    help="Lossy: cells of size S, or SX,SY,SZ, in the file's units. Each axis moves by up to S/2.",
)
@click.option(
    "--geometry-only",
    is_flag=True,
    help="Lossy: one point for each occupied cell; no attributes, no order.",
)
@click.option("--drop", multiple=True, metavar="FIELD", help="Lossy: leave out this attribute.")
@click.option("--unordered", is_flag=True, help="Lossy: let osq choose the points' order.")
@click.option(
    "--progressive",
    is_flag=True,
    help="Store every level, so that any --max-level reads only the first part of the file.",
)
@click.option(
    "--model",
    default="default",
    metavar="NAME",
    help="fast, default, best, octsqueeze, or the path of a model made by osq train.",
)
@click.option(
    "--embed-model/--no-embed-model",
    default=True,
    help="Store your own model in each file (default), or keep it elsewhere.",
)
@click.option("--verify", is_flag=True, help="Decode the result and compare it with the input.")
@options.file_format(
    "The input's format, where its name does not tell: las, ply, mcap and so on, or bytes.", "bytes"
)
@options.fields
@options.topics(
    "Lossy: only this topic of a recording. May be repeated. With one topic and a folder for -o, "
    "each message becomes a file."
)
@click.option("--chunk-points", type=int, metavar="N", help="The most points in a chunk.")
@options.running
def encode(
    inputs: tuple[str, ...],
    output: str | None,
    verify: bool,
    format: str | None,
    fields: tuple[str, ...] | None,
    topics: tuple[str, ...],
    force: bool,
    quiet: bool,
    jobs: int,
    device: str,
    scheduler: str | None,
    **flags: Any,
) -> None:
    """Compress point clouds, ROS recordings and whole folders, also from URLs.

    With no flags, everything comes back: a file byte for byte, a folder with all that it holds,
    a recording with every record. Each lossy flag gives up only what it names.
    """
    from osq.bundle.content import Cut
    from osq.bundle.verdicts import Finding
    from osq.entropy.catalogue import load_model, shipped_name
    from osq.formats.ros import names as bags
    from osq.jobs.encoding import Encoding
    from osq.jobs.plans.encoding import plan_encoding

    load_model(flags["model"])
    if not shipped_name(flags["model"]):
        flags["model"] = located(flags["model"], scheduler)
    encoding = Encoding(Options(**flags), format, fields, verify, Cut(topics))
    work, output = Work(jobs, device), located(output, scheduler)
    sources = all_located(inputs, scheduler)
    if topics and len(sources) == 1:
        kind = kind_of(sources[0], None) or format or bags.format_of(storage.name_of(sources[0]))
        is_folder = output not in (None, storage.PIPE) and not storage.is_osq(str(output))
        if output and is_folder and len(topics) == 1 and kind in (*bags.FORMATS, bags.FOLDER):
            _encode_topic(sources[0], topics[0], output, encoding, force, work, scheduler)
            return
    inexact = []

    def tell(task: Task, report: "Report") -> None:
        verdict = report.verdict
        is_expected = encoding.asks_for_loss or report.missing
        if verdict and verdict.finding == Finding.KEEP and not is_expected:
            inexact.append(task)
            terminal.warn(f"{task.output}: {verdict.text}")
            report = replace(report, verdict=None)
        _tell(task, report)

    plan = plan_encoding(sources, output, encoding, force, terminal.warn)
    fleet.run_plan(plan, work, scheduler, tell)
    if inexact:
        raise click.exceptions.Exit(fleet.KEEP_THE_ORIGINAL)


def _encode_topic(
    recording: str,
    topic: str,
    folder: str,
    encoding: "Encoding",
    force: bool,
    work: Work,
    scheduler: str | None,
) -> None:
    from osq.formats.ros.recordings import choose_topic
    from osq.jobs.topics import message_tasks

    with blaming(recording), storage.local_copy(recording, storage.is_folder(recording)) as path:
        found = choose_topic(path, topic)
        if found.others:
            terminal.warn(f"other topics are not included: {', '.join(found.others)}")
        tasks = message_tasks(str(path), found.name, folder, encoding, force)
        fleet.run_all(tasks, found.messages, work, scheduler, _tell)


def _tell(task: Task, report: "Report") -> None:
    for what in report.missing:
        terminal.warn(f"{task.label} is cut off or damaged; missing: {what}")
    for remark in report.remarks:
        terminal.warn(f"{task.label}: {remark}")
    if not report.skipped:
        terminal.say(f"{task.output}: {_summary(report)}")
    if report.verdict:
        terminal.say(f"{task.output}: {report.verdict.text}")


def _summary(report: "Report") -> str:
    info = report.info
    parts = [info.get("contents") or plural(info["points"], "point"), plural(info["bytes"], "byte")]
    if info["kind"] == "cloud":
        parts.append(f"{info['bits_per_point']:.2f} bits/point")
    parts.append(f"ratio {report.input_bytes / info['bytes']:.2f}")
    if info["kind"] == "cloud":
        parts += [f"step {terminal.steps(info['steps'])}", f"largest error {info['max_error']:.3g}"]
    return ", ".join([*parts, f"given up: {', '.join(info['given_up']) or 'nothing (lossless)'}"])
