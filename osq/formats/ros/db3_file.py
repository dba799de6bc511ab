"""ROS 2's SQLite files. Their other tables travel as JSON, so every release's layout comes back."""

import errno
import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from osq.errors import InputError
from osq.formats.ros import records as common
from osq.formats.ros.records import UINT64, Catalogue, Definition, Definitions, Record, Role
from osq.io import scratch

MAGIC = b"SQLite format 3\0"
#: What SQLite leaves beside a database that was not closed. The first two hold data.
JOURNALS = ("-wal", "-journal", "-shm")
_MESSAGE_COLUMNS = ["id", "topic_id", "timestamp", "data"]
_TOPIC_COLUMNS = ("id", "name", "type", "serialization_format")
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError)  # SQLite's messages quote the damaged bytes.
_PRAGMAS = ("user_version", "application_id")
_NEW_LAYOUT = {
    "statements": [
        "CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT NOT NULL)",
        "CREATE TABLE metadata(id INTEGER PRIMARY KEY, metadata_version INTEGER NOT NULL, "
        "metadata TEXT NOT NULL)",
        "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL, "
        "serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL)",
        "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, "
        "timestamp INTEGER NOT NULL, data BLOB NOT NULL)",
        "CREATE INDEX timestamp_idx ON messages (timestamp ASC)",
    ],
    "rows": {"schema": [[3, ""]]},
    "pragmas": {},
}
# The statements come from a file, and must not reach any other or run a query of their own.
_ALLOWED = {
    sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_REINDEX,
    sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_READ,
}  # fmt: skip


def read(path: Path, file: Definition, catalogue: Catalogue) -> Iterator[Record]:
    with ExitStack() as stack:
        try:
            database = _opened(path, stack)
            layout = _layout(database)
            catalogue.define(file._replace(data=json.dumps(layout, default=_hexed).encode()))
            channels = _channels(database, layout, catalogue)
            (page,) = database.execute("PRAGMA page_size").fetchone()
        except _UNREADABLE as error:
            raise InputError(f"not a ROS 2 database, or a damaged one: {error}") from error
        yield from _messages(database, channels, catalogue)
    if (rest := path.stat().st_size % page) and not has_journal(path):  # SQLite does not tell.
        catalogue.fault(f"{page - rest:,} bytes, read as zeros, of the last page")


def write(path: Path, definitions: Definitions, records: Iterable[Record]) -> None:
    file, ids = next(iter(definitions.values())), common.channel_ids(definitions)

    def rows() -> Iterator[tuple[int, int, int, bytes]]:
        id = 0
        for record in records:
            id += 1 + (_signed(record.sequence) if file.encoding == "db3" else 0)
            yield id, ids[record.channel], _signed(record.time), record.data

    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; BEGIN")
            is_own = file.encoding == "db3"
            _lay_out(
                database, json.loads(file.data, object_hook=_unhexed) if is_own else _NEW_LAYOUT
            )
            columns = _columns(database, "topics")
            topics = (_topic(definitions[n], id, definitions, columns) for n, id in ids.items())
            _insert(database, "topics", len(columns), topics)
            _insert(database, "messages", len(_MESSAGE_COLUMNS), rows())
            database.execute("COMMIT")
    except (
        sqlite3.Error,
        _LayoutError,
        OverflowError,
        UnicodeError,
        json.JSONDecodeError,
    ) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise InputError(f"the database cannot be written: {error}") from error


def has_journal(path: Path) -> bool:
    journals = (path.with_name(path.name + ending) for ending in JOURNALS[:2])
    return any(journal.is_file() and journal.stat().st_size for journal in journals)


class _LayoutError(Exception):
    pass


def _opened(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """Never changes the file: a journal is played into a copy."""
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError("not a ROS 2 database")
    address = f"{path.absolute().as_uri()}?immutable=1"
    if has_journal(path):
        copy = stack.enter_context(scratch.folder()) / "copy"
        for ending in ("", *JOURNALS[:2]):
            if (source := path.with_name(path.name + ending)).is_file():
                shutil.copyfile(source, f"{copy}{ending}")
        address = copy.as_uri()
    database = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
    database.execute("PRAGMA writable_schema=ON")  # Or a file that is cut short does not open.
    return database


def _layout(database: sqlite3.Connection) -> dict[str, Any]:
    query = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite^_%' ESCAPE '^'"
    found = database.execute(query).fetchall()
    is_text = all(isinstance(value, str) for row in found for value in row)
    is_plain = is_text and all(
        kind in ("table", "index") and not sql.upper().startswith("CREATE VIRTUAL")
        for kind, _, sql in found
    )
    if not is_plain or _columns(database, "messages") != _MESSAGE_COLUMNS:
        raise InputError("the database is not laid out as ROS 2 does it")
    others = [n for kind, n, _ in found if kind == "table" and n not in ("messages", "topics")]
    return {
        "statements": [sql for _, _, sql in found],
        "rows": {n: database.execute(f"SELECT * FROM {_quoted(n)}").fetchall() for n in others},
        "pragmas": {name: database.execute(f"PRAGMA {name}").fetchone()[0] for name in _PRAGMAS},
    }


def _channels(
    database: sqlite3.Connection, layout: dict[str, Any], catalogue: Catalogue
) -> dict[int, int]:
    texts = {}
    if "message_definitions" in layout["rows"]:
        query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
        texts = {kind: (str(how), str(text)) for kind, how, text in database.execute(query)}
    columns, channels = _columns(database, "topics"), {}
    schemas: dict[str, int] = {}
    for values in database.execute("SELECT * FROM topics ORDER BY id").fetchall():
        row = dict(zip(columns, values, strict=True))
        id, topic, kind, encoding = (row.pop(name, None) for name in _TOPIC_COLUMNS)
        is_text = all(isinstance(value, str) for value in (topic, kind, encoding, *row.values()))
        if not (is_text and isinstance(id, int) and id >= 0) or id in channels:
            raise InputError("the database's table of topics is not as ROS 2 writes it")
        if kind not in schemas:
            how, text = texts.get(kind, ("ros2msg", ""))
            schemas[kind] = catalogue.define(Definition(Role.SCHEMA, kind, how, text.encode()))
        channel = Definition(Role.CHANNEL, topic, encoding, b"", id, schemas[kind], (*row.items(),))
        channels[id] = catalogue.define(channel)
    return channels


def _messages(
    database: sqlite3.Connection, channels: dict[int, int], catalogue: Catalogue
) -> Iterator[Record]:
    """A record's sequence number is how many ids were skipped before it: as a rule, none."""
    last, seen, strays = 0, 0, 0
    try:
        for id, topic, time, data in database.execute("SELECT * FROM messages ORDER BY id"):
            if topic in channels and (type(id), type(time), type(data)) == (int, int, bytes):
                if seen and id <= last:
                    raise sqlite3.DatabaseError("the rows are out of order")
                time &= UINT64
                yield Record(channels[topic], time, time, (id - last - 1) & UINT64, data)
                last, seen = id, seen + 1
            else:
                strays += 1
    except _UNREADABLE:
        catalogue.fault(f"whatever follows message {seen:,}, where the database breaks off")
    if strays:
        catalogue.fault(f"{strays:,} rows without a topic, a time or data")


def _lay_out(database: sqlite3.Connection, layout: Any) -> None:
    try:
        for name in _PRAGMAS:
            database.execute(f"PRAGMA {name}={int(layout['pragmas'].get(name, 0))}")
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY
        )
        for statement in layout["statements"]:
            if not statement.upper().startswith("CREATE "):
                raise ValueError(statement)
            database.execute(statement)
        database.set_authorizer(None)
        for table, rows in layout["rows"].items():
            _insert(database, table, len(_columns(database, table)), rows)
    except (TypeError, KeyError, ValueError, AttributeError) as error:
        raise _LayoutError("its stored layout is malformed") from error


def _topic(channel: Definition, id: int, definitions: Definitions, columns: list[str]) -> list[Any]:
    own = id, channel.name, common.schema_of(channel, definitions).name, channel.encoding
    values = dict(channel.pairs) | dict(zip(_TOPIC_COLUMNS, own, strict=True))
    return [values.get(column, "") for column in columns]


def _insert(database: sqlite3.Connection, table: str, width: int, rows: Iterable[Any]) -> None:
    database.executemany(f"INSERT INTO {_quoted(table)} VALUES ({', '.join('?' * width)})", rows)


def _columns(database: sqlite3.Connection, table: str) -> list[str]:
    return [row[1] for row in database.execute(f"PRAGMA table_info({_quoted(table)})")]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _signed(number: int) -> int:
    return number - (number >> 63 << 64)


def _hexed(blob: bytes) -> dict[str, str]:
    return {"hex": blob.hex()}


def _unhexed(item: dict[str, Any]) -> Any:
    return bytes.fromhex(item["hex"]) if isinstance(item.get("hex"), str) else item
