"""A message split into its cloud and a stub, which is all of it but the points after the first."""

import struct
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import DamagedFileError, InputError, OsqError
from osq.formats import columns, limits, precision
from osq.formats.options import Writing
from osq.formats.ros import messages, pointcloud2
from osq.formats.ros.messages import Layout, Wire
from osq.formats.ros.pointcloud2 import PADDING, Field, Message
from osq.formats.ros.records import MAX_RECORD_BYTES
from osq.io.damage import as_damage

_LIVOX_COUNTS = struct.Struct("<I4sI")  # The number of points twice, around the lidar's id.


class _Points(NamedTuple):
    """A point's record, and the stretches of it that no field covers, each as one opaque field."""

    record: np.dtype
    axes: list[str]
    attributes: list[str]
    gaps: np.dtype
    unused: np.ndarray


def cloud_of(data: bytes, wire: Wire, topic: str, time: int) -> PointCloud:
    """Any readable message's cloud, with its source."""
    message, start, length, _ = messages.parse(data, wire)
    points = _points_in(data, start, length, wire, message)
    fields = tuple(filter(any, message.fields))  # Some drivers list blank ones before their own.
    return pointcloud2.to_cloud(replace(message, fields=fields, topic=topic, log_time=time), points)


def split(data: bytes, wire: Wire) -> tuple[bytes, PointCloud] | None:
    """The stub and the cloud, unless the message is empty, unusual or wrong.

    Bytes that no field covers become the attribute `_` only where they vary.
    """
    try:
        message, start, length, _ = messages.parse(data, wire)
        points = _points_of(message)
        content = _points_in(data, start, length, wire, message)
    except OsqError:
        return None
    count, step = message.height * message.width, message.point_step
    has_rows = message.height == 1 or message.row_step == message.width * step
    if not (points and has_rows and 0 < count * step <= len(content)):
        return None
    records = content[: count * step].view(points.record)
    positions = np.empty((count, 3), points.record[points.axes[0]])
    for number, axis in enumerate(points.axes):
        positions[:, number] = records[axis]
    attributes = {name: records[name].copy() for name in points.attributes}
    gaps = records.view(points.gaps)
    if any((gaps[name] != gaps[name][0]).any() for name in columns.names_of(points.gaps)):
        attributes[PADDING] = content[: count * step].reshape(count, step)[:, points.unused]
    size = min(count * step, length)
    stub = data[: start + min(step, size)] + data[start + size :]
    return stub, PointCloud(positions, attributes)


def layout_of(stub: bytes, wire: Wire) -> Layout:
    with as_damage("a sweep's message"):
        message, _, length, _ = layout = messages.parse(stub, wire, is_stub=True)
    size = min(message.height * message.width * message.point_step, length)
    limits.check("the points of a message", size, MAX_RECORD_BYTES)
    return layout


def join(stub: bytes, wire: Wire, cloud: PointCloud) -> bytes | None:
    """The message with this cloud in its place, if that has the stub's count, fields and types."""
    message, start, length, _ = layout_of(stub, wire)
    count, step, points = message.height * message.width, message.point_step, _points_of(message)
    if not (points and count and len(cloud) == count and _fits(cloud, points)):
        return None
    size = min(count * step, length)
    first_end = start + min(step, size)
    if not start < first_end <= len(stub):
        raise DamagedFileError("the file is damaged: a sweep's message lacks its first point")
    rows = np.empty((count, step), np.uint8)
    if PADDING in cloud.attributes:
        rows[:, points.unused] = cloud.attributes[PADDING]
    elif points.gaps.names:
        rows[:] = np.frombuffer(stub[start:first_end].ljust(step, b"\0"), np.uint8)
    records = rows.reshape(-1).view(points.record)
    for number, axis in enumerate(points.axes):
        records[axis] = cloud.positions[:, number]
    for name in points.attributes:
        records[name] = cloud.attributes[name]
    return b"".join([stub[:start], rows.reshape(-1)[:size].data, stub[first_end:]])


def with_source(stub: bytes, wire: Wire, cloud: PointCloud, topic: str, time: int) -> PointCloud:
    message = replace(layout_of(stub, wire).message, topic=topic, log_time=time)
    return replace(cloud, source=Source(pointcloud2.SOURCE_FORMAT, message.to_bytes()))


def rebuilt(start: bytes, layout: Layout, wire: Wire, cloud: PointCloud, writing: Writing) -> bytes:
    """A message that begins as `start` does, for other points or fields than it had."""
    if not wire.is_livox:
        message, points = pointcloud2.from_cloud(cloud, writing)
        header = start[: layout.header_end]
        before = messages.before_points(header, message, len(points), wire.is_cdr)
        return b"".join([before, points.data, bytes([message.is_dense])])
    record = layout.message.record()[0]
    records = np.zeros(len(cloud), record)
    for name, values in columns.from_cloud(cloud).items():
        if name in columns.names_of(record) and values.ndim == 1:
            records[name] = precision.cast(values, record[name])
    counts, number = layout.start - _LIVOX_COUNTS.size, len(cloud)
    if layout.message.is_bigendian:
        number = int.from_bytes(number.to_bytes(4, "big"), "little")
    lidar = _LIVOX_COUNTS.unpack_from(start, counts)[1]
    points_bytes = records.tobytes()[: messages.livox_length(len(cloud), record.itemsize)]
    return start[:counts] + _LIVOX_COUNTS.pack(number, lidar, number) + points_bytes


def new_stub(cloud: PointCloud, message: Message) -> bytes:
    """That of a ROS 2 PointCloud2 with the stamp, frame and rows of `message`, packed."""
    kind = np.dtype(np.float64) if columns.is_scaled(cloud) else cloud.positions.dtype
    types = [(name, values.dtype, values.shape[1:]) for name, values in cloud.attributes.items()]
    message = pointcloud2.packed(message, [(a, kind, ()) for a in columns.AXES] + types, len(cloud))
    step = message.point_step
    before = messages.before_points(messages.header_of(message), message, len(cloud) * step, True)
    return before + bytes(step * bool(len(cloud))) + bytes([message.is_dense])


def _points_in(data: bytes, start: int, length: int, wire: Wire, message: Message) -> np.ndarray:
    if start + length > len(data):
        raise InputError("the message is shorter than it declares")
    points = np.frombuffer(data, np.uint8, length, start)
    if wire.is_livox and wire.is_cdr and length:  # The last point lacks its padding.
        first = points[message.point_step - 1 : message.point_step]
        return np.concatenate([points, first if len(first) else np.zeros(1, np.uint8)])
    return points


def _points_of(message: Message) -> _Points | None:
    return None if message.is_bigendian else _plain_points(message.fields, message.point_step)


@lru_cache(64)
def _plain_points(fields: tuple[Field, ...], step: int) -> _Points | None:
    """Only where x, y and z are single numbers of one type."""
    try:
        record, unused = Message(point_step=step, fields=fields).record()
        axes = columns.axes_among(columns.names_of(record))
    except OsqError:
        return None
    if len({record[axis] for axis in axes}) > 1 or record[axes[0]].shape:
        return None
    places, sizes = list[int](), list[int]()
    for place in np.flatnonzero(unused).tolist():
        if not places or place >= places[-1] + sizes[-1]:  # Wide words compare fastest.
            places.append(place)
            sizes.append(next(n for n in (8, 4, 2, 1) if unused[place : place + n].sum() == n))
    parts = {"names": [*map(str, places)], "formats": [f"u{n}" for n in sizes], "offsets": places}
    gaps = np.dtype(parts | {"itemsize": step})  # type: ignore[call-overload]
    others = [name for name in columns.names_of(record) if name not in axes]
    return _Points(record, axes, others, gaps, unused)


def _fits(cloud: PointCloud, points: _Points) -> bool:
    wanted = [(n, points.record[n].base, points.record[n].shape) for n in points.attributes]
    found = [(name, values.dtype, values.shape[1:]) for name, values in cloud.attributes.items()]
    padding = PADDING, np.dtype(np.uint8), (int(points.unused.sum()),)
    is_plain = cloud.positions.dtype == points.record[points.axes[0]]
    return is_plain and not columns.is_scaled(cloud) and found in (wanted, [*wanted, padding])
