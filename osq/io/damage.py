"""A source's parser also reads what an .osq file has kept of it. There, a fault means damage."""

from collections.abc import Iterator
from contextlib import contextmanager

from osq.errors import DamagedFileError, InputError, RemoteError


@contextmanager
def as_damage(what: str, cause: str = "") -> Iterator[None]:
    """`cause` replaces the parser's own words."""
    try:
        yield
    except RemoteError:
        raise
    except InputError as error:
        raise DamagedFileError(f"the file is damaged in {what}: {cause or error}") from error
