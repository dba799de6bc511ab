"""Recordings that are written and read by other libraries than osq."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mcap.reader import NonSeekingReader
from mcap.writer import Writer

START, PERIOD = 1_700_000_000 * 10**9, 10**8
CLOUD, TEXT = "sensor_msgs/msg/PointCloud2", "std_msgs/msg/String"
POINT = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "ring"],
        "formats": ["f4", "f4", "f4", "f4", "u2"],
        "offsets": [0, 4, 8, 16, 20],
        "itemsize": 24,
    }
)


def points(seed, count=600):
    """A wavy ring in millimetres, which the coder does far better on than zstd."""
    random, records = np.random.default_rng(seed), np.zeros(count, POINT)
    angle = np.linspace(0, 6, count) + random.random()
    reach = 9 + np.sin(angle * 3) + random.normal(0, 0.002, count)
    for name, values in zip("xyz", (np.cos(angle), np.sin(angle), angle / 50), strict=True):
        records[name] = (reach * values).round(3)
    records["intensity"], records["ring"] = random.integers(0, 4, count), np.arange(count) % 4
    records.view(np.float32).reshape(count, 6)[:, 3] = 1  # As PCL pads.
    return records


@pytest.fixture(scope="session")
def ros():
    typesys = pytest.importorskip("rosbags.typesys")
    rosbag1 = pytest.importorskip("rosbags.rosbag1")
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    stores = {1: typesys.Stores.ROS1_NOETIC, 2: typesys.Stores.ROS2_HUMBLE}
    stores = {version: typesys.get_typestore(name) for version, name in stores.items()}

    def serialised(version, message):
        store = stores[version]
        serialise = store.serialize_ros1 if version == 1 else store.serialize_cdr
        return bytes(serialise(message, message.__msgtype__))

    def cloud(records, number=0, version=2, **changes):
        types, codes = stores[version].types, {"f4": 7, "u2": 4, "f8": 8, "u1": 2, "u8": 10}
        stamp = types["builtin_interfaces/msg/Time"](*divmod(START + number * PERIOD, 10**9))
        fields = [
            types["sensor_msgs/msg/PointField"](name, offset, codes[kind.str[1:]], 1)
            for name, (kind, offset) in records.dtype.fields.items()
        ]
        parts = {
            "header": types["std_msgs/msg/Header"](*[number] * (version == 1), stamp, "lidar"),
            "height": 2,
            "width": len(records) // 2,
            "fields": fields,
            "is_bigendian": False,
            "point_step": records.itemsize,
            "row_step": records.nbytes // 2,
            "data": records.view(np.uint8),
            "is_dense": True,
        }
        return serialised(version, types[CLOUD](**parts | changes))

    def drive(count, version=2):
        """Sweeps at 10 Hz and chatter, as (topic, type, time, data)."""
        for k in range(count):
            text = serialised(version, stores[version].types[TEXT](f"line {k}"))
            yield "/points", CLOUD, START + k * PERIOD, cloud(points(k), k, version)
            yield "/chatter", TEXT, START + k * PERIOD + 7, text

    def write_mcap(path, messages, **settings):
        with Path(path).open("wb") as file:
            writer, channels = Writer(file, **settings), {}
            writer.start("ros2", "a test")
            writer.register_channel("/silent", "json", writer.register_schema("a", "b", b"\xff"))
            writer.add_attachment(5, 6, "calibration.yaml", "text/yaml", b"height: 1.7")
            for number, (topic, kind, time, data) in enumerate(messages):
                if topic not in channels:
                    schema = writer.register_schema(kind, "ros2msg", b"text of " + kind.encode())
                    channels[topic] = writer.register_channel(topic, "cdr", schema, {"qos": topic})
                writer.add_message(channels[topic], time, data, time - 40, 3 * number)
            writer.add_metadata("vehicle", {"number": "7"})
            writer.finish()
        return Path(path)

    def write_bag(path, messages, compression=None, plugin=None, mode=None):
        """A ROS 1 bag; or with a storage plugin, a ROS 2 folder."""
        if plugin:
            writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[plugin])
            if mode:
                writer.set_compression(
                    rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD
                )
        else:
            writer = rosbag1.Writer(path)
            writer.chunk_threshold = 30_000
            if compression:
                writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        with writer:
            connections = {}
            for topic, kind, time, data in messages:
                if topic not in connections:
                    store = stores[2 if plugin else 1]
                    connections[topic] = writer.add_connection(topic, kind, typestore=store)
                writer.write(connections[topic], time, data)
        return Path(path)

    def read(path):
        """Every message as (topic, ..., data), and whatever else the recording says."""
        path = Path(path)
        if path.suffix == ".mcap":
            with path.open("rb") as file:
                found = NonSeekingReader(file, validate_crcs=True).iter_messages(
                    log_time_order=False
                )
                messages = [
                    (c.topic, m.log_time, m.publish_time, m.sequence, c, s, m.data)
                    for s, c, m in found
                ]
            with path.open("rb") as one, path.open("rb") as other:
                rest = (
                    NonSeekingReader(one).iter_attachments(),
                    NonSeekingReader(other).iter_metadata(),
                )
                return messages, [record for records in rest for record in records]
        if path.suffix == ".db3":
            with closing(sqlite3.connect(path)) as database:
                query = (
                    "SELECT name, timestamp, data FROM messages m JOIN topics t ON t.id = topic_id"
                )
                return database.execute(query).fetchall(), list(database.iterdump())
        with (rosbag2 if path.is_dir() else rosbag1).Reader(path) as bag:
            messages = [(c.topic, time, bytes(data)) for c, time, data in bag.messages()]
            return messages, [repr(connection[:7]) for connection in bag.connections]

    return SimpleNamespace(**locals(), points=points, START=START, PERIOD=PERIOD, CLOUD=CLOUD)
