"""What encode, decode and verify share: running their tasks, and reporting on them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from osq.errors import OsqError
from osq.io import storage
from osq.jobs import batch
from osq.jobs.batch import Failure, Task
from osq.jobs.plans import Plan
from osq.runtime.wording import blaming, explain, plural
from osq.runtime.work import Work
from osq_cli import terminal

if TYPE_CHECKING:
    from osq.jobs.reports import Report

PARTLY_DONE, KEEP_THE_ORIGINAL = 3, 4
#: Prints what became of a task.
Tell = Callable[[Task, "Report"], None]


def run_plan(plan: Plan, work: Work, scheduler: str | None, tell: Tell) -> None:
    """One file's error is the command's own. Among several, it joins the plan's failures."""
    batch.check_outputs([task for task in plan.tasks if task.output != storage.PIPE])
    if plan.several or scheduler:
        run_all(plan.tasks, len(plan.tasks), work, scheduler, tell, plan)
        return
    (task,) = plan.tasks
    with terminal.Progress(storage.name_of(task.label)) as progress, blaming(task.label):
        report = task.run(replace(work, progress=progress))
    storage.remove_partials([task.output] if task.output else [])
    tell(task, report)
    if report.missing:
        raise click.exceptions.Exit(PARTLY_DONE)


def run_all(
    tasks: Iterable[Task],
    count: int,
    work: Work,
    scheduler: str | None,
    tell: Tell,
    plan: Plan | None = None,
) -> None:
    plan = plan or Plan(several=True)
    failures, succeeded, skipped, partly = plan.failures, set[str](), 0, 0
    prepare = partial(terminal.announce_compiling, quiet=terminal.is_silenced())
    try:
        with terminal.Progress("files") as progress:
            for ended, (task, report) in enumerate(batch.run(tasks, work, scheduler, prepare), 1):
                if isinstance(report, Failure):
                    failures.append(report)
                else:
                    succeeded.add(task.label)
                    skipped, partly = skipped + report.skipped, partly + bool(report.missing)
                    tell(task, report)
                progress(ended, count)
        failures += [failure for step in plan.finishing for failure in step(succeeded)]
    except OsqError as error:  # Such as a recording that breaks off.
        if not succeeded:
            raise
        failures.append(Failure("", explain(error)))
    finally:
        for failure in sorted(failures):
            terminal.warn(f"failed: {failure}")
        for step in plan.saving if succeeded or not failures else ():
            step(succeeded)
    done = plural(len(succeeded) - skipped, "file")
    terminal.say(f"{done} done, {skipped:,} up to date, {len(failures):,} failed")
    if failures or partly:
        raise click.exceptions.Exit(PARTLY_DONE if succeeded else 1)
