"""osq bench"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from osq import formats
from osq.errors import InputError, MissingExtraError, OptionError, OsqError
from osq.formats.ros import names as bags
from osq.io import storage
from osq.jobs import discover
from osq.runtime.wording import blamed, blaming, explain
from osq_cli import fleet, options, terminal
from osq_cli.compare import peak_option

if TYPE_CHECKING:
    from osq.evaluation.bench.run import Plan, Row

_PEERS = ("gpcc", "draco", "laz", "mcap", "cloudini", "zstd")
_OUTPUTS = ("tables.md", "results.json", "rate-distortion.png")


class Steps(options.Numbers):
    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        steps = super().convert(value, param, ctx)
        if not steps or not all(0 < step < 1e30 for step in steps):
            self.fail("each step must be a positive number", param, ctx)
        return tuple(dict.fromkeys(steps))


@click.command()
@options.inputs
@click.option(
    "--steps", type=Steps(), metavar="SIZES", help="Compare geometry at these cell sizes."
)
@click.option("--lossless", is_flag=True, help="Compare whole clouds, with every attribute.")
@click.option(
    "--model",
    "models",
    multiple=True,
    default=("fast", "default"),
    show_default=True,
    metavar="NAME",
    help="A model of osq, by name or path. Repeat it for several.",
)
@click.option(
    "--peer",
    "peers",
    multiple=True,
    type=click.Choice([*_PEERS, "none"], case_sensitive=False),
    help="Run only this peer. Repeat it for several.",
)
@click.option(
    "--tmc3",
    type=click.Path(
        exists=True, dir_okay=False, executable=True, resolve_path=True, path_type=Path
    ),
    help="MPEG's G-PCC program.",
)
@click.option(
    "--repeats",
    type=click.IntRange(min=0),
    default=3,
    show_default=True,
    help="Timed runs after the checked one. 0 measures no time.",
)
@click.option("--no-errors", is_flag=True, help="Skip the errors, and so the plot and BD-rates.")
@click.option("--no-memory", is_flag=True, help="Skip the peak memory on the largest file.")
@click.option("--profile", is_flag=True, help="Split osq's time into its stages.")
@peak_option
@click.option("--per-file", is_flag=True, help="Also print each file's figures.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the tables.")
@click.option("-o", "--output", metavar="FOLDER", help=f"Write {', '.join(_OUTPUTS)} there.")
@options.fields
@options.force
@options.quiet
@options.jobs
def bench(
    inputs: tuple[str, ...],
    steps: tuple[float, ...] | None,
    lossless: bool,
    models: tuple[str, ...],
    peers: tuple[str, ...],
    tmc3: Path | None,
    repeats: int,
    no_errors: bool,
    no_memory: bool,
    profile: bool,
    peak: float | None,
    per_file: bool,
    as_json: bool,
    output: str | None,
    fields: tuple[str, ...] | None,
    force: bool,
    quiet: bool,
    jobs: int,
) -> None:
    """Measure osq beside Draco, LAZ, zstd and G-PCC on your files, and check every round trip.

    With neither --steps nor --lossless it does both, at four steps that suit the first file.
    Recordings are measured whole, beside MCAP's own zstd and Cloudini; by default lossless.
    """
    from osq.entropy.catalogue import load_model
    from osq.evaluation.bench import report
    from osq.evaluation.bench.run import Plan

    if "gpcc" in peers and not tmc3:
        raise OptionError("G-PCC needs --tmc3, the path of MPEG's program")
    for model in models:
        load_model(model)
    files, of_recordings = _files_of(inputs)
    for name in _OUTPUTS if output else ():
        storage.check_output(storage.join(output or "", name), force)
    settings = (*[None] * lossless, *(steps or ()))
    peers = peers or tuple(peer for peer in _PEERS if tmc3 or peer != "gpcc")
    plan = Plan(
        settings, models, peers, tmc3, repeats, not no_errors, profile, peak, jobs, of_recordings
    )

    plan, rows, failures = _run(files, fields, plan, not no_memory)
    if not any(row.bytes or row.failed for row in rows):
        raise InputError("nothing could be measured at these settings")
    results = json.dumps(report.as_json(rows, plan), indent=2)
    terminal.answer(results if as_json else report.as_text(rows, plan, per_file))
    if output:
        _write(output, force, terminal.printable(report.as_text(rows, plan, True)), results, rows)
    elif not as_json:
        terminal.say("\n-o FOLDER also writes these tables, JSON and a rate-distortion plot")
    for failure in failures:
        terminal.warn(f"failed: {failure}")
    if failures:
        raise click.exceptions.Exit(fleet.PARTLY_DONE)


def _files_of(inputs: Sequence[str]) -> tuple[list[str], bool]:
    """The files to measure, and whether they are recordings."""
    bag_folders = [given for given in inputs if discover.kind_of(given, None) == bags.FOLDER]
    found = discover.find([given for given in inputs if given not in bag_folders])
    recordings = [discover.Found(folder, folder, was_named=True) for folder in bag_folders]
    recordings += [file for file in found if bags.format_of(file.relative)]
    has_clouds = any(
        file.was_named or formats.format_of(file.relative) not in (None, "txt")
        for file in found
        if not bags.format_of(file.relative)
    )
    if has_clouds and any(file.was_named for file in recordings):
        raise OptionError("measure recordings and single clouds in separate commands")
    of_recordings = bool(recordings) and not has_clouds
    chosen = recordings if of_recordings else discover.clouds_among(found, terminal.say)
    return list(dict.fromkeys(file.location for file in chosen)), of_recordings


def _run(
    files: Sequence[str], fields: tuple[str, ...] | None, plan: "Plan", memory: bool
) -> tuple["Plan", list["Row"], list[str]]:
    """The plan with its steps settled, the rows, and what failed."""
    import osq
    from osq.evaluation.bench import recordings
    from osq.evaluation.bench.run import measure, usual_steps

    largest = max(files, key=lambda file: Path(file).stat().st_size if Path(file).is_file() else 0)
    rows: list[Row] = []
    failures: list[str] = []
    for number, file in enumerate(files, 1):
        terminal.say(f"{number} of {len(files)}: {file}")
        try:
            with blaming(file), storage.local_copy(file, storage.is_folder(file)) as path:
                if plan.of_recordings:
                    plan = replace(plan, steps=plan.steps or (None,))
                    rows += list(recordings.measure(file, path, plan, terminal.say))
                    continue
                cloud = osq.read(path, fields=fields)
                plan = replace(plan, steps=plan.steps or (None, *usual_steps(cloud)))
                rows += list(measure(file, path, cloud, plan, memory and file == largest))
        except (OsqError, OSError) as error:
            if isinstance(error, MissingExtraError) or (number == len(files) and not rows):
                for failure in failures:
                    terminal.warn(f"failed: {failure}")
                raise
            failures.append(blamed(file, explain(error)))
    for note in dict.fromkeys(f"{r.file}: no {r.codec}: {r.skipped}" for r in rows if r.skipped):
        terminal.say(note)
    return plan, rows, failures + [f"{r.file}: {r.codec}: {r.failed}" for r in rows if r.failed]


def _write(folder: str, force: bool, tables: str, results: str, rows: Sequence["Row"]) -> None:
    from osq.evaluation.bench.summary import curves_of, summarise
    from osq.evaluation.curves import plot_rate_distortion

    *texts, picture = (storage.join(folder, name) for name in _OUTPUTS)
    for location, text in zip(texts, (tables, results), strict=True):
        with storage.output(location, force) as path:
            path.write_text(text + "\n", encoding="utf-8")
    if curves := curves_of(summarise(rows)):
        with storage.output(picture, force) as path:
            plot_rate_distortion(curves).savefig(path, format="png")
