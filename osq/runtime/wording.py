"""Errors and amounts in words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from osq.errors import OsqError

# A password may hold a slash. Digits between a colon and a slash are a port.
_PASSWORD = re.compile(r"(?<=://)[^/\s:\[]*:(?!\d+/)\S*@|(?:(?<=http://)|(?<=https://))[^/\s]+@")
_QUERY = re.compile(r"(://[^?\n]*?)\?\S*?(?=[:,;'\"]*(?:\s|$))")


def without_secrets(text: str) -> str:
    """The text without the passwords and the signed queries of the URLs in it."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", text)) if "://" in text else text


def explain(error: BaseException) -> str:
    """One line that names an error's cause."""
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        text = "out of memory; -j 1 needs the least"
    elif isinstance(error, OsqError | OSError):
        text = str(error) or type(error).__name__
    else:
        text = f"{type(error).__name__}: {error}"
    return without_secrets(" ".join(text.splitlines()))


def plural(number: int, thing: str) -> str:
    """Such as ``1 point`` or ``12,000 points``."""
    return f"{number:,} {thing}{'s' * (number != 1)}"


@contextmanager
def blaming(label: str | PathLike[str]) -> Iterator[None]:
    """Puts a file's name before the errors that do not have it."""
    try:
        yield
    except OsqError as error:
        error.args = (blamed(str(label), str(error)),)
        raise


def blamed(label: str, cause: str) -> str:
    label = without_secrets(label)
    return cause if cause.startswith((f"{label}:", f"{label} ")) else f"{label}: {cause}"


def percent(share: float) -> str:
    """Two digits, however small it is."""
    return f"{float(f'{100 * share:.2g}'):g}%" if share < 0.1 else f"{share:.0%}"
