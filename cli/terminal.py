"""Results on standard output; messages and progress on standard error."""

import shutil
import sys
import time
from typing import Any, Self

import click

from osq.errors import InputError
from osq.runtime.wording import without_secrets

_ERASE_LINE = "\r\x1b[K"
_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 30  # Between progress lines, where they cannot be redrawn.
_quiet = False


def silence(quiet: bool) -> None:
    global _quiet
    _quiet = quiet


def is_silenced() -> bool:
    return _quiet


def printable(text: str) -> str:
    """Names come from files, and must not steer the terminal. URLs may hold secrets."""
    text = without_secrets(text)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def steps(sizes: list[float]) -> str:
    """One number for cubic cells, else three."""
    texts = [f"{size:.6g}" for size in sizes]
    return " x ".join(texts if len(set(texts)) > 1 else texts[:1])


def warn(text: str) -> None:
    """Prints a line, even under -q."""
    click.echo(_ERASE_LINE * sys.stderr.isatty() + printable(text), err=True)


def answer(text: str) -> None:
    """Prints a command's result, on standard output."""
    if sys.stdout is None:
        raise InputError("standard output is closed")
    click.echo(_ERASE_LINE * sys.stderr.isatty(), err=True, nl=False)
    click.echo(printable(text))


def say(text: str) -> None:
    """Prints a line, unless -q was given."""
    if not _quiet:
        warn(text)


def announce_compiling(first: Any, quiet: bool = False) -> None:
    """Explains the pause if Numba compiles. Only whoever acquires the lock `first` speaks."""
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _: object) -> None:
            if first.acquire(False) and not quiet:
                say("osq: compiling what this job needs. That takes a while; later runs reuse it.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


class Progress:
    """A line that shows how far long work has come. Short work shows nothing."""

    def __init__(self, label: str, quiet: bool = False) -> None:
        self._label = label
        self._quiet = quiet or _quiet
        self._redraws = sys.stderr.isatty()
        self._next = time.monotonic() + (1 if self._redraws else _LOG_SECONDS)

    def __call__(self, done: int, total: int | None, stage: str = "") -> None:
        if self._quiet or time.monotonic() < self._next:
            return
        amount = f"{done:,} of {total:,} ({done / total:.0%})" if total else f"{done:,}"
        line = printable(" ".join(filter(None, (f"{self._label}:", stage, amount))))
        if self._redraws:
            line = _ERASE_LINE + line[1 - shutil.get_terminal_size().columns :]
        click.echo(line, err=True, nl=not self._redraws)
        self._next = time.monotonic() + (_REDRAW_SECONDS if self._redraws else _LOG_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._redraws and not self._quiet:
            click.echo(_ERASE_LINE, err=True, nl=False)
