"""What -o stands for."""

import os

from osq.errors import OptionError
from osq.io import storage
from osq.jobs import discover
from osq.jobs.originals import format_of


def output_folder(output: str | None, several: bool, say: discover.Say) -> str | None:
    """-o, if it names a folder for the outputs. Refuses a new one that was meant as a file."""
    if not (output and discover.names_folder(output, several)):
        return None
    name = storage.name_of(output)
    format, is_osq = format_of(name), storage.is_osq(name)
    if (format or is_osq) and not (output.endswith(("/", os.sep)) or storage.is_folder(output)):
        if format:
            raise OptionError(
                f"this command cannot join several files into one .{format} file; "
                f"for a folder that has one file for each, give -o {output}/"
            )
        say(f"{output} is a folder, with one file for each input")
    return output
