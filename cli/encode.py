"""osq encode"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import click

from osq import batch, storage
from osq.batch import Found, Task
from osq.codec.options import Options, Work
from osq.errors import OptionError, OsqError
from osq.messages import blaming, plural
from osq_cli import fleet, options, terminal

if TYPE_CHECKING:
    from osq.files import Encoding, Report


@click.command()
@options.inputs
@click.option("-o", "--output", type=click.Path(), help="The output file or folder; - for a pipe.")
@click.option("--depth", type=int, metavar="N", help="Lossy: N octree levels over the cloud.")
@click.option(
    "--step",
    type=options.Numbers(),
    metavar="S",
    help="Lossy: cells of size S in the file's units, or SX,SY,SZ. Points move by at most S/2.",
)
@click.option(
    "--geometry-only",
    is_flag=True,
    help="Lossy: one point for each occupied cell; no attributes, no order.",
)
@click.option("--drop", multiple=True, metavar="FIELD", help="Lossy: leave out this attribute.")
@click.option("--unordered", is_flag=True, help="Lossy: let osq choose the points' order.")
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
@options.file_format("The input's format, where its name does not tell.")
@options.fields
@click.option("--topic", metavar="NAME", help="The PointCloud2 topic of a ROS recording.")
@click.option("--chunk-points", type=int, metavar="N", help="The most points in a chunk.")
@options.running
def encode(
    inputs: tuple[str, ...],
    output: str | None,
    verify: bool,
    format: str | None,
    fields: tuple[str, ...] | None,
    topic: str | None,
    force: bool,
    quiet: bool,
    jobs: int,
    device: str,
    scheduler: str | None,
    **flags: Any,
) -> None:
    """Compress point clouds: files, folders, URLs or a ROS recording.

    With no flags, every value, every point, their order and the file's metadata are kept. Each
    lossy flag gives up only what it names.
    """
    from osq import recordings
    from osq.entropy.model import load_model
    from osq.files import Encoding, Target

    if not load_model(flags["model"]).shipped:
        flags["model"] = fleet.located(flags["model"], scheduler)
    encoding = Encoding(Options(**flags), format, fields, verify)
    work, output = Work(jobs, device), fleet.located(output, scheduler)
    if any(map(recordings.is_recording, inputs)):
        _encode_recording(inputs, topic, output, encoding, force, work, scheduler)
        return
    if topic:
        raise OptionError("--topic applies only to a ROS recording")

    found = batch.find([fleet.located(given, scheduler) or given for given in inputs])
    files, several = fleet.clouds_among(found), fleet.is_batch(found)
    folder = output if fleet.names_folder(output, found) else None
    tasks = []
    for file in files:
        name = output if output and not folder else _output_of(file, folder)
        run = partial(encoding.file, file.location, Target(name, force, resume=several))
        tasks.append(Task(file.location, name, run))
    fleet.run_files(tasks, several, work, scheduler, _tell)


def _output_of(file: Found, folder: str | None) -> str:
    if file.location == storage.PIPE and not folder:
        return storage.PIPE
    name = (
        fleet.without_format(file.relative if folder else storage.name_of(file.location)) + ".osq"
    )
    return storage.join(folder, name) if folder else storage.beside(file.location, name)


def _encode_recording(
    inputs: tuple[str, ...],
    topic: str | None,
    folder: str | None,
    encoding: "Encoding",
    force: bool,
    work: Work,
    scheduler: str | None,
) -> None:
    from osq import recordings
    from osq.files import Target

    if len(inputs) > 1 or folder in (None, storage.PIPE):
        raise OptionError("encode one recording at a time, with -o and a folder for its messages")

    def tasks(path: str) -> Iterator[Task]:
        for name, cloud in recordings.read_messages(path, topic):
            output = storage.join(str(folder), f"{name}.osq")
            run = (
                partial(_fail, cloud)
                if isinstance(cloud, OsqError)
                else partial(encoding.cloud, cloud, Target(output, force, resume=True))
            )
            yield Task(f"message {name}", output, run)

    with storage.local_copy(inputs[0]) as path, blaming(inputs[0]):
        found = recordings.choose_topic(path, topic)
        others = f": {', '.join(found.others)}" * bool(found.others)
        terminal.say(f"encoding {found.name}; other topics are not included{others}")
        fleet.run_all(tasks(str(path)), found.messages, work, scheduler, _tell)


def _fail(error: OsqError, _: Work) -> NoReturn:
    raise error


def _tell(task: Task, report: "Report") -> None:
    if not report.skipped:
        for remark in report.remarks:
            terminal.say(f"{task.label}: {remark}")
        terminal.say(f"{task.output}: {_summary(report)}")
    if report.verdict:
        terminal.say(f"{task.output}: {report.verdict}")


def _summary(report: "Report") -> str:
    info = report.info
    parts = [
        plural(report.points, "point"),
        plural(info["bytes"], "byte"),
        f"{8 * info['bytes'] / max(report.points, 1):.2f} bits/point",
        f"ratio {report.input_bytes / info['bytes']:.2f}",
        f"step {terminal.steps(info['steps'])}",
        f"largest error {info['max_error']:.3g}",
        f"given up: {', '.join(info['given_up']) or 'nothing (lossless)'}",
    ]
    return ", ".join(parts)
