"""The `osq` program: finds a command by its name, and turns errors into one line."""

import gc
import importlib
import os
import signal
import sys
import threading

import click

from osq.errors import OptionError, OsqError
from osq.runtime.wording import explain
from osq_cli import terminal

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_STANDARD_ERROR = 2
_FIRST_TO_COMPILE = threading.Lock()  # One for all the commands that `osq demo` runs.
# Listed here so that `osq --help` imports none of them.
COMMANDS = {
    "encode": "Compress clouds, recordings and folders. Lossless unless a flag says otherwise.",
    "decode": "Restore them, or a coarse level, a box or a stretch of time.",
    "info": "Describe an .osq file from its header.",
    "verify": "Check .osq files, alone or against their originals.",
    "view": "Show a cloud in the browser, or draw it.",
    "compare": "Measure the distance between two clouds.",
    "bench": "Compare osq with other codecs on your files.",
    "experiments": "Rerun the experiments of the OctSqueeze paper.",
    "train": "Fit a model to your own scans.",
    "features": "Send objects as a few bits, and classify them from those.",
    "demo": "Simulate a scan, compress it and decode two levels.",
    "warm": "Compile osq's loops now, as for a container image.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"osq_cli.{cmd_name}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        light = args[0] == "info" or {*args} & {*ctx.help_option_names} or ctx.resilient_parsing
        if not light:
            terminal.announce_compiling(_FIRST_TO_COMPILE)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly, as `osq ... | head` expects.
            raise
        except (OsqError, OSError, MemoryError) as error:
            terminal.warn(f"osq: {explain(error)}")
            ctx.exit(2 if isinstance(error, OptionError) else 1)
        except KeyboardInterrupt:
            terminal.warn("osq: interrupted; finished outputs are kept")
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="osq", message="osq %(version)s")
def osq() -> None:
    """Learned, progressive, bit-exact compression of LiDAR point clouds.

    Exit status: 0 done, 1 bad input or damaged file, 2 wrong usage, 3 partly done,
    4 the file is intact but does not replace its original.
    """


def _fill_closed_streams() -> None:
    """Or the next file to be opened would get a stream's number, and whatever is printed there."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STANDARD_ERROR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = sys.stderr or os.fdopen(_STANDARD_ERROR, "w")


def main() -> None:
    _fill_closed_streams()
    # As an exception, a polite kill still removes the unfinished output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Nothing here gains from BLAS threads, and they spin on the cores that our own need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Numba's start-up makes many objects and no garbage; searching them costs a tenth of a second.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        osq(prog_name="osq")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
