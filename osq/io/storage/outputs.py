"""Outputs that appear whole or not at all, and never in place of something unforeseen."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from osq.errors import ExistsError, InputError, OptionError
from osq.io import scratch
from osq.io.storage import remote
from osq.io.storage.inputs import exists, is_folder, pour
from osq.io.storage.locations import PIPE, Location, is_url, join, name_of
from osq.runtime.wording import without_secrets

_PARTIAL = re.compile(r"\.partial-[0-9a-f]{8}-(.*)", re.DOTALL)
_NAME_KEPT = 50  # Characters of an output's name in its partial file's, which must stay legal.


def keep_private(output: Path, original: Path) -> None:
    """Nobody gets to read `output` who cannot read all of `original`, a file or a bag's folder."""
    with suppress(OSError):  # Some file systems keep no permissions.
        mode = output.stat().st_mode
        for path in (original, *original.glob("*")):
            mode &= path.stat().st_mode | stat.S_IRWXU
        output.chmod(mode)


def check_output(location: Location, overwrite: bool, inputs: Iterable[Location] = ()) -> None:
    """Refuses an output that is an input, a terminal, or an existing file without `overwrite`."""
    if str(location) == PIPE:
        if sys.stdout is None:
            raise InputError("standard output is closed")
        if sys.stdout.isatty():
            raise OptionError("binary data is not written to a terminal; name an output with -o")
    elif exists(location) and not _is_device(location):
        if any(_same_file(location, given) for given in inputs):
            raise InputError(without_secrets(f"{location} is an input, and is never overwritten"))
        if is_folder(location):
            raise InputError(without_secrets(f"{location} is a folder"))
        if not overwrite:
            raise _taken(location)


@contextmanager
def output(
    location: Location, overwrite: bool = False, inputs: Iterable[Location] = ()
) -> Iterator[Path]:
    """A local path to write, whose content reaches `location` only if the block succeeds."""
    check_output(location, overwrite, inputs)
    if str(location) == PIPE or is_url(location) or _is_device(location):
        with scratch.folder() as folder:
            yield (path := folder / name_of(location))
            _send(path, location, overwrite)
        return
    with _partial(location) as (partial, target):
        yield partial
        _publish(partial, target, overwrite, location)


@contextmanager
def output_folder(location: Location, overwrite: bool = False) -> Iterator[Path]:
    """The same for a folder of files. Where that exists, files of other names stay."""
    if str(location) == PIPE:
        raise OptionError("a folder cannot go to standard output; name an output with -o")
    if is_url(location):
        with scratch.folder() as folder:
            yield folder
            for path in sorted(folder.iterdir()):
                remote.upload(path, join(location, path.name), overwrite)
        return
    if Path(location).exists() and not Path(location).is_dir():
        raise InputError(f"{location} is a file, and the output is a folder")
    with _partial(location) as (partial, target):
        partial.mkdir()
        yield partial
        names = sorted(path.name for path in partial.iterdir())
        for name in () if overwrite else names:
            if os.path.lexists(target / name):
                raise _taken(join(location, name))
        target.mkdir(exist_ok=True)
        for name in names:
            _publish(partial / name, target / name, overwrite, join(location, name))


def remove(location: Location) -> None:
    if is_url(location):
        remote.remove(location)
    else:
        Path(location).unlink(missing_ok=True)


def is_partial(name: str) -> bool:
    """Whether the name is that of an output under way."""
    return bool(_PARTIAL.fullmatch(name))


def remove_partials(outputs: Collection[Location]) -> None:
    """Removes what killed processes left of these outputs."""
    wanted: dict[str, set[str]] = {}
    restored = {Path(location) for location in outputs if is_partial(name_of(location))}
    for location in outputs:
        if not is_url(location):
            folder, name = os.path.split(location)
            wanted.setdefault(folder, set()).add(name[-_NAME_KEPT:])
    for folder, names in wanted.items():
        for partial in Path(folder).glob(".partial-*"):
            match = _PARTIAL.fullmatch(partial.name)
            if match and match[1] in names and partial not in restored:
                _discard(partial)


@contextmanager
def _partial(location: Location) -> Iterator[tuple[Path, Path]]:
    """A hidden name beside the output, and the output itself past any links."""
    target = Path(os.path.realpath(location))
    with suppress(FileExistsError):  # Writing into it gives the cause.
        target.parent.mkdir(parents=True)
    partial = target.with_name(f".partial-{os.urandom(4).hex()}-{target.name[-_NAME_KEPT:]}")
    try:
        with scratch.naming_full_disk(location):
            yield partial, target
    except OSError as error:
        if str(error.filename) == str(partial):
            if target.exists() and not partial.exists():  # Whoever made it has tidied up.
                raise _taken(location) from error
            error.filename = str(location)
        raise
    finally:
        _discard(partial)


def _publish(partial: Path, target: Path, overwrite: bool, location: Location) -> None:
    descriptor = os.open(partial, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)  # Or a power cut could leave an empty file under the new name.
    finally:
        os.close(descriptor)
    if overwrite:
        partial.replace(target)
        return
    try:
        try:
            os.link(partial, target)  # Unlike renaming, it fails where the name is taken.
        except (FileExistsError, FileNotFoundError):
            raise
        except OSError:  # Such as exFAT, which has no hard links.
            target.touch(exist_ok=False)
            partial.replace(target)
    except FileExistsError:
        raise _taken(location) from None


def _discard(partial: Path) -> None:
    with suppress(OSError):
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink()


def _taken(location: Location) -> ExistsError:
    return ExistsError(without_secrets(f"{location} exists; -f overwrites it"))


def _send(path: Path, location: Location, overwrite: bool) -> None:
    if is_url(location):
        remote.upload(path, location, overwrite)
        return
    name = "standard output" if str(location) == PIPE else location
    with path.open("rb") as file, scratch.naming_full_disk(name):
        if str(location) == PIPE:
            shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            pour(file, Path(location))


def _is_device(location: Location) -> bool:
    return not is_url(location) and (Path(location).is_char_device() or Path(location).is_fifo())


def _same_file(one: Location, other: Location) -> bool:
    if is_url(one) or is_url(other):
        return str(one) == str(other)
    return Path(other).exists() and Path(one).samefile(other)
