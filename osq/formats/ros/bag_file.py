"""ROS 1 bags of version 2.0, read front to back so that one without an index opens too."""

import bz2
import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import lz4.frame

from osq.errors import InputError, LimitError
from osq.formats.ros import records as common
from osq.formats.ros.inflating import MAX_CHUNK_BYTES, inflate, read_up_to
from osq.formats.ros.records import SECOND, Catalogue, Definition, Definitions, Record, Role

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([n]) for n in range(2, 8))
_UINT32, _UINT64, _TIME = struct.Struct("<I"), struct.Struct("<Q"), struct.Struct("<II")
_HEADER_BYTES = 4096  # Room to rewrite it in place.
_CHUNK_BYTES = 768 << 10
_MALFORMED = (struct.error, KeyError, ValueError)

Fields = dict[bytes, bytes]


def read(path: Path, file: Definition, catalogue: Catalogue) -> Iterator[Record]:
    with path.open("rb") as stream:
        yield from _Reader(stream, catalogue).records(file)


def write(path: Path, definitions: Definitions, records: Iterable[Record]) -> None:
    with path.open("wb") as stream:
        writer = _Writer(stream, definitions)
        for record in records:
            writer.add(record)
        writer.finish()


def _fields(data: bytes) -> Fields:
    fields, position = {}, 0
    while position < len(data):
        start = position + _UINT32.size
        position = start + _UINT32.unpack_from(data, position)[0]
        name, equals, value = data[start:position].partition(b"=")
        if position > len(data) or not equals:
            raise ValueError
        fields[name] = value
    return fields


def _frames(stream: IO[bytes], end: int) -> Iterator[tuple[Fields, bytes, bool]]:
    """Each record's header and data, and whether all of that is there."""
    while stream.tell() < end:
        header = _fields(read_up_to(stream, _UINT32.unpack(stream.read(_UINT32.size))[0], end))
        (size,) = _UINT32.unpack(stream.read(_UINT32.size))
        data = read_up_to(stream, size, end)
        yield header, data, len(data) == size


class _Reader:
    def __init__(self, stream: IO[bytes], catalogue: Catalogue) -> None:
        self._stream, self._catalogue = stream, catalogue
        self._end = stream.seek(0, io.SEEK_END)
        self._channels: dict[bytes, int] = {}
        self._schemas: dict[Definition, int] = {}
        #: Where the index starts, or 0 if there is none or it has been read.
        self._index = 0

    def records(self, file: Definition) -> Iterator[Record]:
        chunks, compression = self._opening()
        self._catalogue.define(file._replace(pairs=(*file.pairs, ("compression", compression))))
        start, indexed = self._stream.tell(), 0
        try:
            for header, data, is_whole in _frames(self._stream, self._end):
                if header[b"op"] == _CHUNK:
                    yield from self._chunk(start, header, data, is_whole)
                elif not is_whole:
                    raise ValueError
                elif record := self._record(header, data):
                    yield record
                start, indexed = self._stream.tell(), indexed + (header[b"op"] == _CHUNK_INFO)
        except _MALFORMED:
            indexed = -1
        if indexed != chunks:
            self._catalogue.fault(f"the end, which is cut off or damaged near byte {start:,}")

    def _opening(self) -> tuple[int | None, str]:
        """How many chunks the index lists, if there is one, and the first one's compression."""
        self._stream.seek(0)
        if self._stream.read(len(MAGIC)) != MAGIC:
            raise InputError("not a ROS bag of version 2.0" if self._end else "the file is empty")
        try:
            frames = _frames(self._stream, self._end)
            header = next(frames)[0]
            (chunks,) = _UINT32.unpack(header[b"chunk_count"])
            (self._index,), start = _UINT64.unpack(header[b"index_pos"]), self._stream.tell()
        except (*_MALFORMED, StopIteration) as error:
            raise InputError("the bag is cut short or damaged in its header") from error
        if header.get(b"encryptor", b"") not in (b"", b"rosbag/NoEncryptor"):
            raise InputError("the bag is encrypted; rosbag decrypt makes it readable")
        try:
            compression = common.as_text(next(frames)[0][b"compression"])
        except (*_MALFORMED, StopIteration):
            compression = "none"
        self._stream.seek(start)
        return chunks if self._index else None, compression

    def _chunk(self, start: int, header: Fields, data: bytes, is_whole: bool) -> Iterator[Record]:
        compression, (size,) = header[b"compression"].decode(), _UINT32.unpack(header[b"size"])
        if not (size or data or compression == "none"):  # Its writer never came back to it.
            data, size = read_up_to(self._stream, self._end, self._end), MAX_CHUNK_BYTES
            is_whole = False
        plain = inflate(compression, data, size)
        try:
            if is_whole and len(plain) != size:
                raise ValueError
            for inner, content, is_there in _frames(io.BytesIO(plain), len(plain)):
                if not is_there:
                    raise ValueError
                if record := self._record(inner, content):
                    yield record
        except _MALFORMED:
            if is_whole:
                self._catalogue.fault(f"the chunk at byte {start:,}")
        if not is_whole:
            raise ValueError

    def _record(self, header: Fields, data: bytes) -> Record | None:
        if header[b"op"] == _MESSAGE:
            seconds, nanoseconds = _TIME.unpack(header[b"time"])
            time = seconds * SECOND + nanoseconds
            if header[b"conn"] not in self._channels and self._index:
                self._read_index()
            return Record(self._channels[header[b"conn"]], time, time, 0, data)
        if header[b"op"] == _CONNECTION and header[b"conn"] not in self._channels:
            fields, (id,) = _fields(data), _UINT32.unpack(header[b"conn"])
            kind, text = fields.pop(b"type", b""), fields.pop(b"message_definition", b"")
            schema = Definition(Role.SCHEMA, common.as_text(kind), "ros1msg", text)
            if schema not in self._schemas:
                self._schemas[schema] = self._catalogue.define(schema)
            pairs = sorted((common.as_text(k), common.as_text(v)) for k, v in fields.items())
            topic, number = common.as_text(header[b"topic"]), self._schemas[schema]
            channel = Definition(Role.CHANNEL, topic, "ros1", b"", id, number, tuple(pairs))
            self._channels[header[b"conn"]] = self._catalogue.define(channel)
        elif header[b"op"] not in (_CONNECTION, _INDEX, _CHUNK_INFO):
            raise ValueError
        return None

    def _read_index(self) -> None:
        """For the connections that a damaged chunk held."""
        position = self._stream.tell()
        self._stream.seek(min(self._index, self._end))
        self._index = 0
        with suppress(*_MALFORMED):
            for header, data, is_whole in _frames(self._stream, self._end):
                if header[b"op"] == _CONNECTION and is_whole:
                    self._record(header, data)
        self._stream.seek(position)


def _sized(data: bytes) -> bytes:
    return _UINT32.pack(len(data)) + data


def _joined(fields: Fields) -> bytes:
    return b"".join(_sized(name + b"=" + value) for name, value in fields.items())


def _framed(op: bytes, data: bytes, **fields: bytes) -> bytes:
    header = {b"op": op} | {name.encode(): value for name, value in fields.items()}
    return b"".join([_sized(_joined(header)), _UINT32.pack(len(data)), data])


def _time(nanoseconds: int) -> bytes:
    if nanoseconds >= SECOND << 32:
        raise LimitError(f"a bag cannot hold a time of {nanoseconds // SECOND:,} seconds")
    return _TIME.pack(*divmod(nanoseconds, SECOND))


class _Writer:
    def __init__(self, stream: IO[bytes], definitions: Definitions) -> None:
        self._stream = stream
        self._compression = next(iter(definitions.values())).get("compression", "none")
        if self._compression not in ("lz4", "bz2"):
            self._compression = "lz4" if self._compression == "zstd" else "none"
        ids = common.channel_ids(definitions)
        self._ids = {number: _UINT32.pack(id & 0xFFFFFFFF) for number, id in ids.items()}
        self._connections = {n: self._connection(n, definitions) for n in ids}
        self._unwritten = set(ids)
        self._chunk = bytearray()
        self._places: dict[int, list[tuple[int, int]]] = {}
        self._chunk_infos: list[bytes] = []
        stream.write(MAGIC + self._header(0))

    def add(self, record: Record) -> None:
        if record.channel in self._unwritten:
            self._unwritten.remove(record.channel)
            self._chunk += self._connections[record.channel]
        self._places.setdefault(record.channel, []).append((record.time, len(self._chunk)))
        id, time = self._ids[record.channel], _time(record.time)
        self._chunk += _framed(_MESSAGE, record.data, conn=id, time=time)
        if len(self._chunk) > _CHUNK_BYTES:
            self._end_chunk()

    def finish(self) -> None:
        if self._chunk:
            self._end_chunk()
        index = self._stream.tell()
        self._stream.writelines([*self._connections.values(), *self._chunk_infos])
        self._stream.seek(len(MAGIC))
        self._stream.write(self._header(index))

    def _connection(self, number: int, definitions: Definitions) -> bytes:
        channel, is_own = definitions[number], next(iter(definitions.values())).encoding == "bag"
        schema, topic = common.schema_of(channel, definitions), common.as_bytes(channel.name)
        fields = {} if is_own else {b"topic": topic, b"md5sum": b"*"}
        fields |= {common.as_bytes(key): common.as_bytes(value) for key, value in channel.pairs}
        fields |= {b"type": common.as_bytes(schema.name), b"message_definition": schema.data}
        return _framed(_CONNECTION, _joined(fields), conn=self._ids[number], topic=topic)

    def _header(self, index: int) -> bytes:
        fields = {
            "index_pos": _UINT64.pack(index),
            "conn_count": _UINT32.pack(len(self._connections)),
            "chunk_count": _UINT32.pack(len(self._chunk_infos)),
        }
        used = len(_framed(_HEADER, b"", **fields)) - 2 * _UINT32.size
        return _framed(_HEADER, b" " * (_HEADER_BYTES - used), **fields)

    def _end_chunk(self) -> None:
        start, data, version = self._stream.tell(), bytes(self._chunk), _UINT32.pack(1)
        size, counts = _UINT32.pack(len(data)), b""
        if self._compression == "bz2":
            data = bz2.compress(data)
        elif self._compression == "lz4":  # ROS's own decoder accepts only these settings.
            data = lz4.frame.compress(
                data, block_size=lz4.frame.BLOCKSIZE_MAX4MB, block_linked=False,
                content_checksum=True, store_size=False,
            )  # fmt: skip
        self._stream.write(_framed(_CHUNK, data, compression=self._compression.encode(), size=size))
        for number, places in self._places.items():
            id, count = self._ids[number], _UINT32.pack(len(places))
            entries = b"".join(_time(time) + _UINT32.pack(place) for time, place in sorted(places))
            self._stream.write(_framed(_INDEX, entries, ver=version, conn=id, count=count))
            counts += id + count
        times = [time for places in self._places.values() for time, _ in places]
        info = _framed(
            _CHUNK_INFO, counts, ver=version, chunk_pos=_UINT64.pack(start),
            start_time=_time(min(times)), end_time=_time(max(times)),
            count=_UINT32.pack(len(self._places)),
        )  # fmt: skip
        self._chunk_infos.append(info)
        self._chunk, self._places = bytearray(), {}
