"""osq verify"""

import json
from typing import TYPE_CHECKING, Any

import click

from osq.errors import OptionError, OsqError
from osq.jobs.batch import Failure, Task
from osq.jobs.discover import all_located, located
from osq.runtime.wording import explain, without_secrets
from osq.runtime.work import Work
from osq_cli import fleet, options, terminal

if TYPE_CHECKING:
    from osq.jobs.reports import Report


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(), metavar="FILE... [ORIGINAL]")
@click.option("--allow-loss", is_flag=True, help="Exit 0, not 4, where something was given up.")
@click.option("--json", "as_json", is_flag=True, help="Print a list with each file's verdict.")
@options.fields
@options.model_file
@options.quiet
@options.jobs
@options.device
@options.scheduler
def verify(
    inputs: tuple[str, ...],
    allow_loss: bool,
    as_json: bool,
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
    osq verify scan.osq scan.las   does it give its original back?
    osq verify CODED ORIGINALS     the same for two folders

    With an original, exit status 0 means that it can be deleted, and 4 that the file keeps its
    promise but gave something up.
    """
    from osq.bundle.verdicts import Finding
    from osq.jobs.plans.verifying import plan_verifying

    rows: list[dict[str, Any]] = []
    failures: list[Failure] = []
    must_keep = False

    def tell(task: Task, report: "Report") -> None:
        nonlocal must_keep
        assert report.verdict
        verdict, line = report.verdict, f"{task.label}: {report.verdict.text}"
        must_keep |= verdict.finding == Finding.KEEP and not allow_loss
        if as_json:
            about = verdict.given_up, verdict.byte_for_byte
            rows.append(_row(task.label, report.original, verdict.finding, verdict.text, *about))
        elif not quiet:
            terminal.answer(line)
        elif verdict.finding == Finding.KEEP:
            terminal.warn(line)

    try:
        sources, model = all_located(inputs, scheduler), located(model, scheduler)
        plan = plan_verifying(sources, fields, model, terminal.warn)
        failures = plan.failures
        fleet.run_plan(plan, Work(jobs, device), scheduler, tell)
    except (OsqError, OSError) as error:
        as_json &= not isinstance(error, OptionError)
        cause = explain(error)
        named = (file for file in inputs if cause.startswith(f"{without_secrets(file)}: "))
        failures.append(Failure(max(named, key=len, default=""), cause))
        raise
    finally:
        if as_json:
            for file, cause in sorted(failures):
                message = cause.removeprefix(f"{without_secrets(file)}: ")
                rows.append(_row(file or inputs[0], None, "failed", message))
            terminal.answer(json.dumps(sorted(rows, key=lambda row: row["file"]), indent=2))
    if must_keep:
        raise click.exceptions.Exit(fleet.KEEP_THE_ORIGINAL)


def _row(
    file: str,
    original: str | None,
    verdict: str,
    message: str,
    given_up: tuple[str, ...] = (),
    byte_for_byte: bool = False,
) -> dict[str, Any]:
    return {
        "file": without_secrets(file),
        "original": original and without_secrets(original),
        "verdict": verdict,
        "can_be_deleted": verdict == "deletable",
        "byte_for_byte": byte_for_byte,
        "given_up": given_up,
        "message": message,
    }
