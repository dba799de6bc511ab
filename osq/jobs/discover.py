"""Which files a command's inputs stand for."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from osq import formats
from osq.bundle import listing
from osq.errors import InputError, OptionError
from osq.formats.ros import names as bags
from osq.io import storage

#: Takes a line for the user.
Say = Callable[[str], None]
FOLDER = "folder"
LEFT_OUT_AS_BYTES = "left out, as they hold plain bytes and not points"
_LISTED_PER_KIND = 5


class Found(NamedTuple):
    """An input, and its path below the folder that was named. Without one, its own name."""

    location: str
    relative: str
    was_named: bool


def check_present(inputs: Sequence[str]) -> None:
    """A mistyped folder would otherwise be taken for a file."""
    if len(inputs) == 1 and inputs[0] != storage.PIPE and not storage.is_url(inputs[0]):
        Path(inputs[0]).stat()


def kind_of(location: str, output: str | None) -> str | None:
    """`FOLDER`, the format of a ROS 2 bag's folder, or None for a file."""
    if not storage.is_folder(location):
        return None
    if not (storage.is_url(location) or all(map(Path.is_file, Path(location).iterdir()))):
        return FOLDER
    entries = storage.walk(location)
    names = [entry.path for entry in entries]
    if any(entry.kind != storage.EntryKind.FILE for entry in entries):
        return FOLDER
    # Without its metadata, a bag looks like any folder of recordings. The output tells.
    is_one_file = bool(output and storage.is_osq(output) and not storage.is_folder(output))
    is_loose = (
        any(map(bags.format_of, names)) if is_one_file else not output and bags.is_split(names)
    )
    return bags.FOLDER if bags.is_bag(names) or is_loose else FOLDER


def find(inputs: Sequence[str]) -> list[Found]:
    """The files that are named, and all files in the folders that are."""
    check_present(inputs)
    found = []
    for given in inputs:
        if not storage.is_folder(given):
            found.append(Found(given, storage.name_of(given), True))
            continue
        # Several folders each keep their own name.
        prefix = PurePosixPath(storage.name_of(storage.identity(given)) * (len(inputs) > 1))
        for relative in storage.files_under(given):
            found.append(Found(storage.join(given, relative), str(prefix / relative), False))
    return found


def located(location: str | None, scheduler: str | None) -> str | None:
    """Dask's workers have working folders of their own, and no access to our pipes."""
    if not (scheduler and location) or storage.is_url(location):
        return location
    if location == storage.PIPE:
        raise OptionError("--scheduler needs files that its workers can reach, not a pipe")
    return os.path.abspath(location) + "/" * location.endswith("/")  # noqa: PTH100


def all_located(locations: Sequence[str], scheduler: str | None) -> list[str]:
    return [located(location, scheduler) or location for location in locations]


def headers_at_once(inputs: Sequence[str]) -> int:
    return storage.REQUESTS_AT_ONCE if any(map(storage.is_url, inputs)) else 1


def names_folder(output: str | None, several: bool) -> bool:
    """Whether -o names a folder for the outputs, and not the one output."""
    if output == storage.PIPE and several:
        raise OptionError("several files cannot share standard output")
    if output is None or output == storage.PIPE:
        return False
    if several and storage.exists(output) and not storage.is_folder(output):
        raise OptionError(f"several files need a folder for -o, and {output} is a file")
    return several or output.endswith(("/", os.sep)) or storage.is_folder(output)


def osq_files(inputs: Sequence[str], say: Say) -> list[Found]:
    """The named files, and the .osq files of the named folders."""
    found = find(inputs)
    return _chosen(found, lambda file: storage.is_osq(file.relative), ".osq files", say)


def cloud_formats(names: Iterable[str]) -> set[str | None]:
    """Beside other clouds, a .txt file is more likely poses or a calibration."""
    kinds = set(map(formats.format_of, names)) - {None, "mcap"}
    return kinds - {"txt"} or kinds


def clouds_among(found: list[Found], say: Say) -> list[Found]:
    found = [f for f in found if f.was_named or not storage.is_osq(f.relative)]
    kinds = cloud_formats(file.relative for file in found)
    return _chosen(found, lambda f: formats.format_of(f.relative) in kinds, "point clouds", say)


def list_others(paths: Sequence[str], why: str, say: Say) -> None:
    """A few of each extension."""
    others: dict[str, list[str]] = {}
    for path in paths:
        others.setdefault(PurePosixPath(path).suffix, []).append(path)
    for names in others.values():
        more = f" and {len(names) - _LISTED_PER_KIND:,} more" * (len(names) > _LISTED_PER_KIND)
        say(f"{why}: {', '.join(names[:_LISTED_PER_KIND])}{more}")


def _chosen(
    found: Sequence[Found], handles: Callable[[Found], bool], kind: str, say: Say
) -> list[Found]:
    """The files to work on. Lists the others."""
    others = [file.relative for file in found if not (file.was_named or handles(file))]
    list_others([path for path in others if listing.PREFIX not in path], "not handled", say)
    files = [file for file in found if file.was_named or handles(file)]
    if not files:
        raise InputError(f"found no {kind}")
    return files
