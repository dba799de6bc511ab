"""The flags that several commands share."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from osq.runtime.threads import cores
from osq_cli import terminal

Command = TypeVar("Command", bound=Callable[..., Any])


class Numbers(click.ParamType):
    """Numbers in one argument, with commas between them."""

    name = "numbers"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[float, ...]:
        try:
            return tuple(float(number) for number in value.replace(",", " ").split())
        except ValueError:
            self.fail(f"{value!r} is not a number, or several with commas between", param, ctx)


def _silence(_context: click.Context, _parameter: click.Parameter, quiet: bool) -> bool:
    terminal.silence(quiet)
    return quiet


def _limit_lazrs(_context: click.Context, _parameter: click.Parameter, jobs: int) -> int:
    os.environ["RAYON_NUM_THREADS"] = str(jobs)  # Its only way to be told.
    return jobs


def _names(_context: click.Context, _parameter: click.Parameter, text: str | None) -> object:
    return tuple(name.strip() for name in text.split(",")) if text else None


force = click.option("-f", "--force", is_flag=True, help="Overwrite outputs that exist.")
quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    callback=_silence,
    help="Print only errors, and what was left out.",
)
jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    default=cores,
    callback=_limit_lazrs,
    metavar="N",
    help="Cores to use. Default: all.",
)
device = click.option(
    "--device",
    type=click.Choice(["cpu", "cuda"]),
    default="cpu",
    help="Where the model runs. The result is the same on both.",
)
training_device = click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), default="cpu", help="Where to train."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Give the files to this Dask scheduler's workers."
)
fields = click.option(
    "--fields",
    metavar="NAMES",
    callback=_names,
    help="The columns of a .bin or text file, such as x,y,z,intensity.",
)
model_file = click.option(
    "--model",
    metavar="PATH",
    help="The model of a file that was encoded with --no-embed-model.",
)
inputs = click.argument("inputs", nargs=-1, required=True, type=click.Path())


def topics(help: str) -> Callable[[Command], Command]:
    return click.option("--topic", "topics", multiple=True, metavar="NAME", help=help)


def file_format(help: str, *more: str) -> Callable[[Command], Command]:
    from osq.bundle import contents
    from osq.formats import FORMATS

    names = list(dict.fromkeys([*FORMATS, *contents.by_format(), *more]))
    choice = click.Choice(names, case_sensitive=False)
    return click.option("--format", type=choice, metavar="NAME", help=help)


def running(command: Command) -> Command:
    """The flags of a command that turns files into files."""
    return force(quiet(jobs(device(scheduler(command)))))
