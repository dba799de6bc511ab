"""A ROS `sensor_msgs/PointCloud2` message as a cloud, and back. Needs no ROS library."""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import InputError
from osq.fields import COLOURS
from osq.formats import columns, names, precision
from osq.formats.columns import Columns
from osq.formats.options import Writing

SOURCE_FORMAT = "mcap"
# PointField's data types 1 to 8, and the three that newer ROS 2 releases add.
_TYPES = [np.dtype(code) for code in ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")]
_ALL_TYPES = _TYPES + [np.dtype(code) for code in ("i8", "u8", "u1")]
PADDING = "_"
_MOST_OVERLAP = 4  # Each field is copied out, so overlapping ones multiply the memory.
_USUAL = ("intensity", "ring", *COLOURS, "normal_x", "normal_y", "normal_z")
_FIXED, _FIELD = struct.Struct("<QqI4I??I"), struct.Struct("<IBI")


class Field(NamedTuple):
    name: str
    offset: int
    datatype: int
    length: int


@dataclass(frozen=True)
class Message:
    """All of a message but its points."""

    log_time: int = 0  # When it was recorded, in nanoseconds.
    seconds: int = 0  # The header's stamp.
    nanoseconds: int = 0
    height: int = 1
    width: int = 0
    point_step: int = 0
    row_step: int = 0
    is_bigendian: bool = False
    is_dense: bool = False
    fields: tuple[Field, ...] = ()
    topic: str = "/points"
    frame: str = "map"
    #: The bytes after the points of each row, then any after the last row.
    spare: bytes = b""

    def to_bytes(self) -> bytes:
        times = self.log_time, self.seconds, self.nanoseconds
        shape = self.height, self.width, self.point_step, self.row_step
        fixed = _FIXED.pack(*times, *shape, self.is_bigendian, self.is_dense, len(self.fields))
        texts = [self.topic, self.frame, *(field.name for field in self.fields)]
        if any("\0" in text for text in texts):
            raise InputError("a name in the message holds a zero byte")
        fields = b"".join(_FIELD.pack(*field[1:]) for field in self.fields)
        return fixed + fields + b"\0".join([*(text.encode() for text in texts), self.spare])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Message":
        try:
            *fixed, count = _FIXED.unpack_from(data)
            end = _FIXED.size + count * _FIELD.size
            numbers = _FIELD.iter_unpack(data[_FIXED.size : end])
            *texts, spare = data[end:].split(b"\0", count + 2)
            topic, frame, *labels = (text.decode() for text in texts)
            fields = tuple(Field(n, *rest) for n, rest in zip(labels, numbers, strict=True))
        except (struct.error, ValueError) as error:
            raise InputError("the stored layout of the ROS message is damaged") from error
        return replace(cls(*fixed), fields=fields, topic=topic, frame=frame, spare=spare)

    def flattened(self, count: int) -> "Message":
        """For `count` points in one row."""
        return replace(self, height=1, width=count, row_step=count * self.point_step, spare=b"")

    def record(self) -> tuple[np.dtype, np.ndarray]:
        """A point's fields, and which of its bytes no field covers."""
        columns.check_record_size(self.point_step)
        types, offsets, unused = [], [], np.ones(self.point_step, bool)
        covered = 0
        for name, offset, datatype, length in self.fields:
            if not 1 <= datatype <= len(_ALL_TYPES):
                raise InputError(f"field {name!r} has the unknown data type {datatype}")
            dtype = _ALL_TYPES[datatype - 1].newbyteorder(">" if self.is_bigendian else "<")
            # Some drivers give a single value a count of 0.
            end = offset + dtype.itemsize * max(length, 1)
            if end > self.point_step:
                raise InputError(f"field {name!r} lies outside the {self.point_step}-byte point")
            types.append((dtype, (length,)) if length > 1 else dtype)
            offsets.append(offset)
            unused[offset:end] = False
            covered += end - offset
        if covered > _MOST_OVERLAP * self.point_step:
            raise InputError(f"the fields overlap: they take {covered} of {self.point_step} bytes")
        labels = columns.unique([PADDING, *(field.name for field in self.fields)])[1:]
        parts = {"names": labels, "formats": types, "offsets": offsets, "itemsize": self.point_step}
        return np.dtype(parts), unused  # type: ignore[call-overload]


def to_cloud(message: Message, data: np.ndarray) -> PointCloud:
    """Bytes that no field covers become the attribute `_`."""
    count, row_bytes = message.height * message.width, message.width * message.point_step
    if not count and not message.fields:
        return PointCloud(np.empty((0, 3), np.float32), source=_source(message, data.tobytes()))
    record, unused = message.record()
    columns.axes_among(columns.names_of(record))
    stride = _stride(message, len(data) - message.height * row_bytes)
    if len(data) < message.height * stride:
        raise InputError(f"the message declares {count} points, but has only {len(data)} bytes")
    rows = data[: message.height * stride].reshape(message.height, stride)
    points = np.ascontiguousarray(rows[:, :row_bytes]).reshape(count, message.point_step)
    fields = columns.split(points.reshape(-1).view(record))
    if unused.any():
        fields[PADDING] = points[:, unused]
    spare = rows[:, row_bytes:].tobytes() + data[rows.size :].tobytes()
    return columns.to_cloud(fields, _source(message, spare))


def from_cloud(cloud: PointCloud, writing: Writing) -> tuple[Message, np.ndarray]:
    """The source's layout if the fields are still its own, else a packed one."""
    own = cloud.source.format == SOURCE_FORMAT and cloud.source.metadata
    message = Message.from_bytes(cloud.source.metadata) if own else Message()
    if not message.fields and not len(cloud) and not cloud.attributes and not message.width:
        return message, np.frombuffer(message.spare, np.uint8)
    record, unused = message.record()
    fields = columns.from_cloud(cloud, columns.names_of(record) or columns.AXES)
    padding = fields.pop(PADDING) if own and PADDING in fields else None
    if not own:
        dtype = precision.position_type([cloud], writing)
        fields |= {axis: precision.cast(fields[axis], dtype) for axis in columns.AXES}
        fields = names.pack_colour(names.renamed(fields, _USUAL))
    if not columns.keeps_record(fields, record, writing.exact):
        fields = {name: values for name, values in fields.items() if all(values.shape[1:])}
        message = _repacked(message, fields, len(cloud))
        record, unused = message.record()
        fields = dict(zip(columns.names_of(record), fields.values(), strict=True))
    if len(cloud) != message.height * message.width:
        message = message.flattened(len(cloud))
    points = columns.pack(fields, record, writing).view(np.uint8)
    points = points.reshape(len(cloud), message.point_step)
    if padding is not None and padding.shape[1:] == (unused.sum(),):
        points[:, unused] = padding
    row_bytes, spare = message.width * message.point_step, np.frombuffer(message.spare, np.uint8)
    gap = _stride(message, len(spare)) - row_bytes
    gaps = spare[: message.height * gap].reshape(message.height, gap)
    rows = np.hstack([points.reshape(message.height, row_bytes), gaps])
    return message, np.concatenate([rows.reshape(-1), spare[gaps.size :]])


def packed(
    message: Message, types: Iterable[tuple[str, np.dtype, tuple[int, ...]]], count: int
) -> Message:
    """For `count` points whose fields have these names, types and shapes, with no gaps."""
    fields, offset = [], 0
    for name, dtype, shape in types:
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise InputError(f"attribute {name!r} holds {dtype}, not numbers")
        stored, length = precision.storable(dtype), math.prod(shape)
        fields.append(Field(name, offset, _ALL_TYPES.index(stored) + 1, length))
        offset += stored.itemsize * length
    message = replace(message, fields=tuple(fields), point_step=offset, is_bigendian=False)
    if count != message.height * message.width:
        return message.flattened(count)
    return replace(message, row_step=message.width * offset, spare=b"")


def _stride(message: Message, spare_bytes: int) -> int:
    """Bytes from row to row. Some drivers state a `row_step` that their data does not follow."""
    row_bytes = message.width * message.point_step
    padded = 0 < (message.row_step - row_bytes) * message.height <= spare_bytes
    return message.row_step if padded else row_bytes


def _source(message: Message, spare: bytes) -> Source:
    return Source(SOURCE_FORMAT, replace(message, spare=spare).to_bytes())


def _repacked(message: Message, fields: Columns, count: int) -> Message:
    """Older readers know no 64-bit integers, so only a message that had those gets them."""
    known, types = _TYPES + [_ALL_TYPES[field.datatype - 1] for field in message.fields], []
    for name, values in fields.items():
        dtype = precision.storable(values.dtype)
        types.append((name, dtype if dtype in known else np.dtype(np.float64), values.shape[1:]))
    return packed(message, types, count)
