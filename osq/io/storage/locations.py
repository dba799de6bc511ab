"""Paths and URLs as text."""

import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

Location = str | os.PathLike[str]
PIPE = "-"
_URL = re.compile(r"[a-zA-Z][\w+.:-]+://")


def is_url(location: Location) -> bool:
    return bool(_URL.match(str(location)))


def is_web(location: Location) -> bool:
    return str(location).startswith(("http://", "https://"))


def name_of(location: Location) -> str:
    """The file's own name, without a signed URL's query or its escapes."""
    text = str(location)
    return Path(unquote(urlsplit(text).path) if is_web(text) else text).name


def is_osq(location: Location) -> bool:
    """By its name."""
    return name_of(location).lower().endswith(".osq")


def beside(location: Location, name: str) -> str:
    """`name` in the same folder. A web server takes no uploads, so there it is the current one."""
    if is_web(location):
        return name
    own = name_of(location)
    if own in ("", ".."):
        return str(Path(identity(location)).with_name(name))
    return str(location)[: str(location).rindex(own)] + name


def join(folder: Location, relative: str) -> str:
    return f"{str(folder).rstrip('/')}/{quote(relative) if is_web(folder) else relative}"


def identity(location: Location) -> str:
    """The same text for two spellings of one location."""
    if is_url(location):
        return str(location).rstrip("/")
    return os.path.normcase(os.path.realpath(location))


def relative_to(location: Location, folder: Location) -> str | None:
    """The path from `folder` down to `location`: "." for itself, None if it lies outside."""
    inner, outer = (PurePosixPath(identity(p).replace(os.sep, "/")) for p in (location, folder))
    return str(inner.relative_to(outer)) if inner.is_relative_to(outer) else None
