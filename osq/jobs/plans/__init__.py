"""The tasks of a command: one for each file, with the name of its output."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from osq.errors import OptionError
from osq.io import storage
from osq.jobs import discover
from osq.jobs.batch import Task
from osq.jobs.originals import format_of

#: Takes the labels of the tasks that have succeeded, and returns further failures.
Step = Callable[[Collection[str]], list[str]]


@dataclass
class Plan:
    """`several` says that a failure is listed, and that outputs which are right are left alone.

    `failures` are known before any task runs. `saving` follows the tasks even if they are
    interrupted, and `finishing` only if they are not.
    """

    several: bool
    tasks: list[Task] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    saving: list[Step] = field(default_factory=list)
    finishing: list[Step] = field(default_factory=list)


def output_folder(output: str | None, several: bool, say: discover.Say) -> str | None:
    """-o, if it names a folder for the outputs. Refuses a new one that was meant as a file."""
    if not (output and discover.names_folder(output, several)):
        return None
    name = storage.name_of(output)
    format, is_osq = format_of(name), name.lower().endswith(".osq")
    if (format or is_osq) and not (output.endswith(("/", os.sep)) or storage.is_folder(output)):
        if format:
            raise OptionError(
                f"this command cannot join several files into one .{format} file; "
                f"for a folder that has one file for each, give -o {output}/"
            )
        say(f"{output} is a folder, with one file for each input")
    return output
