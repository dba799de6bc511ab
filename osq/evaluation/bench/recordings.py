"""A recording through osq, MCAP's own zstd, Cloudini and zstd -19: from records to records."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import zstandard

from osq.bundle.content import Cut, Decode
from osq.bundle.reader import Bundle
from osq.bundle.recording.comparing import keeps_promise
from osq.bundle.recording.encoding.writer import head_of, write_records
from osq.bundle.recording.stored import Promise, StoredRecording
from osq.codec.options import Options
from osq.container import Cursor, Reader, sized
from osq.errors import InputError, OsqError
from osq.evaluation.bench import run
from osq.evaluation.bench.case import Codec, UnsuitableError
from osq.evaluation.bench.peers import ZSTD_LEVEL
from osq.evaluation.bench.run import PEERS, Plan, Row
from osq.formats import columns
from osq.formats.ros import containers, mcap_file, messages, stubs
from osq.formats.ros.messages import Layout, Wire
from osq.formats.ros.records import Catalogue, Definition, Record, Role
from osq.jobs.fingerprint import ORIGIN_BYTES
from osq.runtime.work import Work

MOST_BYTES = 512 << 20
_ORIGIN = bytes(ORIGIN_BYTES)
_MCAP = Definition(Role.FILE, "", "mcap", pairs=(("compression", "zstd"),))


@dataclass(frozen=True)
class Drive:
    """A recording's messages in memory. With a `step`, its points may move by half of that."""

    definitions: list[Definition]
    records: list[Record]
    step: float | None = None

    def wire(self, record: Record) -> Wire | None:
        return messages.wire_of(self.definitions[record.channel], self.definitions)

    def is_given_back(self, decoded: list[bytes], with_padding: bool = True) -> bool:
        promise = Promise(step=(self.step or 0.0,) * 3)

        def is_right(record: Record, data: bytes) -> bool:
            if data == record.data or not (wire := self.wire(record)):
                return data == record.data
            if self.step:
                return keeps_promise(data, record.data, wire, promise)
            return not with_padding and _fields(data, wire) == _fields(record.data, wire)

        return len(decoded) == len(self.records) and all(map(is_right, self.records, decoded))


@dataclass(frozen=True)
class _OfMessages(Codec):
    drive: Drive

    def is_right(self, decoded: list[bytes], case: Drive) -> bool:
        return case.is_given_back(decoded)


@dataclass(frozen=True)
class Osq(_OfMessages):
    model: str
    threads: int

    def encode(self) -> bytes:
        options, file = (
            Options(step=self.drive.step, model=self.model, embed_model=False),
            io.BytesIO(),
        )
        head, catalogue = head_of(options, "mcap", _ORIGIN), Catalogue(self.drive.definitions)
        write_records(file, head, self.drive.records, catalogue, options, Work(self.threads))
        return file.getvalue()

    def decode(self, data: bytes) -> list[bytes]:
        job = Decode(work=Work(self.threads), model=self.model)
        stored = StoredRecording(Bundle(Reader(data)), job)
        return [r.data for r in stored.records(stored.channels(Cut()), stored.window(Cut()))]


@dataclass(frozen=True)
class Mcap(_OfMessages):
    """The `mcap` library's defaults: zstd -3 on chunks of 1 MiB."""

    def encode(self) -> bytes:
        return self._written(self.drive.records)

    def decode(self, data: bytes) -> list[bytes]:
        records = mcap_file.read_stream(io.BytesIO(data), _MCAP, Catalogue())
        return [record.data for record in records]

    def _written(self, records: list[Record]) -> bytes:
        own = enumerate(self.drive.definitions)
        definitions = {0: _MCAP} | {n: each for n, each in own if each.role != Role.FILE}
        mcap_file.write_stream(file := io.BytesIO(), definitions, records)
        return file.getvalue()


@dataclass(frozen=True)
class Cloudini(Mcap):
    """Each PointCloud2's points through Cloudini with zstd, in such an MCAP file."""

    def encode(self) -> bytes:
        return self._written(
            [record._replace(data=self._packed(record)) for record in self.drive.records]
        )

    def decode(self, data: bytes) -> list[bytes]:
        decoder, decoded = import_module("pureini").PointcloudDecoder(), []
        for record, packed in zip(self.drive.records, super().decode(data), strict=True):
            if self._layout(record):
                cursor = Cursor(packed, "a message")
                packed = cursor.sized() + decoder.decode(cursor.sized())[0] + cursor.rest()
            decoded.append(packed)
        return decoded

    def is_right(self, decoded: list[bytes], case: Drive) -> bool:
        """It does not keep the bytes that no field covers."""
        return case.is_given_back(decoded, with_padding=False)

    def _layout(self, record: Record) -> Layout | None:
        wire = self.drive.wire(record)
        try:
            layout = messages.parse(record.data, wire) if wire and not wire.is_livox else None
        except OsqError:
            return None
        if not layout or (message := layout.message).is_bigendian:
            return None
        is_plain = all(1 <= field.datatype <= 8 and field.length <= 1 for field in message.fields)
        is_full = 0 < layout.length == message.height * message.width * message.point_step
        return layout if is_plain and is_full else None

    def _packed(self, record: Record) -> bytes:
        if not (layout := self._layout(record)):
            return record.data
        library, (message, start, length, _) = import_module("pureini"), layout
        fields = [
            library.PointField(
                name,
                offset,
                library.FieldType(kind),
                self.drive.step if name in columns.AXES else None,
            )
            for name, offset, kind, _ in message.fields
        ]
        how = library.EncodingOptions.LOSSY if self.drive.step else library.EncodingOptions.LOSSLESS
        settings = library.EncodingInfo(
            fields, message.width, message.height, message.point_step, how,
            library.CompressionOption.ZSTD,
        )  # fmt: skip
        points = memoryview(record.data)[start : start + length]
        try:
            packed = library.PointcloudEncoder(settings).encode(points)
        except (ValueError, RuntimeError) as error:
            raise UnsuitableError(str(error)) from error
        return sized(record.data[:start]) + sized(packed) + record.data[start + length :]


@dataclass(frozen=True)
class Zstd(_OfMessages):
    """The messages' bytes alone, in one frame: no times, no schemas, and no way to seek."""

    def encode(self) -> bytes:
        return zstandard.compress(b"".join(r.data for r in self.drive.records), ZSTD_LEVEL)

    def decode(self, data: bytes) -> list[bytes]:
        cursor = Cursor(zstandard.decompress(data), "the frame")
        return [cursor.take(len(record.data)) for record in self.drive.records]


def measure(name: str, path: Path, plan: Plan, say: Callable[[str], None]) -> Iterator[Row]:
    drive = _read(path, say)
    points = sum(_count(record, drive.wire(record)) for record in drive.records)
    if not points:
        raise InputError("the recording has no points")
    for step in plan.steps:
        case = replace(drive, step=step)
        codecs: dict[str, Codec] = {f"osq {m}": Osq(case, m, plan.threads) for m in plan.models}
        peers = {"mcap": Mcap, "cloudini": Cloudini, "zstd": Zstd}
        able = [peer for peer in peers if peer in plan.peers and (not step or peer == "cloudini")]
        codecs |= {PEERS[peer]: peers[peer](case) for peer in able}
        rows = [Row(name, points, step, codec) for codec in codecs]
        pairs = [(r, c) for r in rows if (c := run.sized(r, partial(_only, codecs[r.codec]), case))]
        run.time_all(pairs, plan.repeats)
        yield from rows


def _only(codec: Codec) -> list[Codec]:
    if isinstance(codec, Cloudini) and not find_spec("pureini"):
        raise UnsuitableError("the pureini package is not installed")
    return [codec]


def _read(path: Path, say: Callable[[str], None]) -> Drive:
    catalogue, records, size = Catalogue(), [], 0
    for record in containers.read(path, catalogue, once=True):
        if catalogue.definitions[record.channel].role == Role.CHANNEL:
            records.append(record)
            if (size := size + len(record.data)) > MOST_BYTES:
                say(f"measuring only the first {len(records):,} messages")
                break
    return Drive(catalogue.definitions, records)


def _count(record: Record, wire: Wire | None) -> int:
    try:
        message = messages.parse(record.data, wire).message if wire else None
    except OsqError:
        return 0
    return message.height * message.width if message else 0


def _fields(data: bytes, wire: Wire) -> Any:
    cloud = columns.without_padding(stubs.cloud_of(data, wire, "", 0))
    values = cloud.positions, *cloud.attributes.values()
    return [each.tobytes() for each in values], cloud.source
