"""Files behind fsspec URLs. Each protocol has errors of its own; here they become one."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from osq.errors import ExistsError, RemoteError
from osq.io.storage.locations import Location, is_web
from osq.runtime.extras import require
from osq.runtime.wording import without_secrets

Result = TypeVar("Result")
#: Seconds before each further try.
PAUSES = (0.2, 1, 3, 8)
#: A server's answers are worth waiting for together.
REQUESTS_AT_ONCE = 16
_CONNECT_SECONDS, _SILENT_SECONDS = 30, 120
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# They have no folders to make, and asking for one makes a bucket.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss"}
_LEGAL_IN_A_URL = "%/:?#[]@!$&'()*+,;="


def exists(url: Location) -> bool:
    return bool(_call(url, lambda system, path: system.exists(path)))


def is_folder(url: Location) -> bool:
    if is_web(url):  # Any page of links passes for one.
        return str(url).endswith("/")
    return bool(_call(url, lambda system, path: system.isdir(path)))


def sizes_under(url: Location) -> dict[str, int]:
    """Each file by its relative path. An object store's empty folders end in a slash."""

    def find(system: Any, path: str) -> dict[str, int]:
        found = system.find(path, detail=True).items()
        return {name.removeprefix(path).lstrip("/"): info["size"] or 0 for name, info in found}

    sizes = _call(url, find)
    if is_web(url):  # A page of links also has some that sort it.
        sizes = {unquote(name): size for name, size in sizes.items() if "?" not in name}
    if any(".." in Path(name).parts or name.startswith("/") for name in sizes):
        raise RemoteError(without_secrets(f"{url} holds a name that leads out of it"))
    return {name: size for name, size in sizes.items() if name}


def download(url: Location, copy: Path) -> None:
    _call(url, lambda system, path: system.get_file(path, str(copy)))


def upload(file: Path, url: Location, overwrite: bool) -> None:
    """Without `overwrite`, the store itself refuses an object that has appeared meanwhile."""

    def put(system: Any, path: str) -> None:
        protocols = {system.protocol} if isinstance(system.protocol, str) else {*system.protocol}
        if not protocols & _OBJECT_STORES:
            system.makedirs(system._parent(path), exist_ok=True)
        system.put_file(str(file), path, **({} if overwrite else {"mode": "create"}))

    if is_web(url):
        raise RemoteError(without_secrets(f"{url}: a web server takes no uploads"))
    _call(url, put)


def remove(url: Location) -> None:
    _call(url, lambda system, path: system.rm_file(path))


class RemoteBlob:
    """A URL's content, one range request a slice."""

    def __init__(self, url: Location) -> None:
        self._url = url
        self._size: int | None = _call(url, lambda system, path: system.size(path))
        self._whole: bytes | None = None
        if self._size is None:
            self._whole = _call(url, lambda system, path: system.cat_file(path))

    def __len__(self) -> int:
        return self._size or len(self._whole or b"")

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(len(self))
        if self._whole is None and start < end:
            asked = {"start": start, "end": end}
            data = _call(self._url, lambda system, path: system.cat_file(path, **asked))
            if len(data) == end - start:
                return data
            if len(data) != len(self):
                raise RemoteError(without_secrets(f"{self._url} changed while it was being read"))
            self._whole = data  # A server may answer a range request with the whole file.
        return (self._whole or b"")[span]


def _call(url: Location, action: Callable[[Any, str], Result]) -> Result:
    """The libraries' own errors are not chained, since they spell out passwords and signatures."""
    system_of = require("fsspec", "remote").core.url_to_fs
    text, settings = _request(str(url))
    pauses = iter(PAUSES)
    while True:
        try:
            return action(*system_of(text, **settings))
        except FileExistsError:
            raise ExistsError(without_secrets(f"{url} exists; -f overwrites it")) from None
        except Exception as error:
            if not (is_web(url) and _may_pass(error) and (pause := next(pauses, None))):
                raise RemoteError(without_secrets(f"{url}: {_cause(error)}")) from None
        time.sleep(pause)


def _request(url: str) -> tuple[str, dict[str, Any]]:
    if not is_web(url):
        return url, {"use_listings_cache": False}  # Other processes write there too.
    timeout = require("aiohttp", "remote").ClientTimeout(
        total=None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS
    )
    # A signature covers the query as it is spelled, so only what no URL may hold is escaped.
    settings = {"encoded": True, "client_kwargs": {"timeout": timeout, "trust_env": True}}
    return quote(url, _LEGAL_IN_A_URL), settings


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _may_pass(error: Exception) -> bool:
    """Whether a web server's failure is one that tends to go away. Object stores retry alone."""
    aiohttp = require("aiohttp", "remote")
    broken = aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, TimeoutError
    lasting = aiohttp.ClientSSLError, aiohttp.ClientConnectorError
    return any(
        getattr(link, "status", None) in _PASSING_STATUSES
        or (isinstance(link, broken) and not isinstance(link, lasting))
        for link in _chain(error)
    )


def _cause(error: Exception) -> str:
    for link in _chain(error):
        if status := getattr(link, "status", None):
            return f"the server answers {status} {getattr(link, 'message', '')}".strip()
        if isinstance(link, TimeoutError):
            return "the server stopped answering"
    if isinstance(error, FileNotFoundError):
        return str(error.__cause__ or "no such file")
    return str(error) or type(error).__name__
