import json
import os
import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import zstandard
from mcap.records import Chunk
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType

import osq
from osq.bundle.reader import Bundle
from osq.bundle.recording.table import RECORDS, Table
from osq.container import Reader
from osq.errors import InputError
from osq.formats.ros import db3_file
from osq.formats.ros.records import Definition, Role

FAST = "--model fast -j 1"


def round_trip(run_osq, ros, source):
    run_osq(f"encode {source} -o coded.osq -f {FAST}")
    assert "can be deleted" in run_osq(f"verify coded.osq {source}").stdout
    run_osq(f"decode coded.osq -o back_{source} -f")
    assert ros.read(f"back_{source}") == ros.read(source)


def coded_sweeps(name="coded.osq"):
    bundle = Bundle(Reader(Path(name).read_bytes()))
    tables = (Table.from_bytes(bundle.part(g, 0)) for g in bundle.groups if g.tag == RECORDS)
    return sum(table.is_sweep.sum() for table in tables)


@pytest.mark.parametrize("compression", ["ZSTD", "LZ4", "NONE"])
def test_an_mcap_file_comes_back_compressed_as_it_was(run_osq, ros, compression):
    def compressions(name):
        with Path(name).open("rb") as file:
            records = StreamReader(file, emit_chunks=True).records
            return {record.compression for record in records if isinstance(record, Chunk)}

    ros.write_mcap("a.mcap", ros.drive(3), compression=CompressionType[compression])
    round_trip(run_osq, ros, "a.mcap")
    assert compressions("back_a.mcap") == compressions("a.mcap")
    assert coded_sweeps() == 3


@pytest.mark.parametrize("compression", [None, "LZ4", "BZ2"])
def test_a_ros_1_bag_comes_back_and_converts(run_osq, ros, compression):
    ros.write_bag("a.bag", ros.drive(4, version=1), compression)
    round_trip(run_osq, ros, "a.bag")
    assert f"compression={compression}".lower().encode() in Path("back_a.bag").read_bytes()
    run_osq("decode coded.osq -o a.mcap")
    assert [m[-1] for m in ros.read("a.mcap")[0]] == [m[-1] for m in ros.read("a.bag")[0]]
    assert "ros1" in run_osq("decode coded.osq -o a.db3", 1).stderr


@pytest.mark.parametrize(
    ("plugin", "mode"), [("MCAP", None), ("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE")]
)
def test_a_bags_folder_comes_back(run_osq, ros, plugin, mode):
    ros.write_bag("bag", ros.drive(2), plugin=plugin, mode=mode)
    Path("bag/notes.txt").write_text("rain")
    os.utime("bag/notes.txt", (5, 5))
    Path("bag/notes.txt").chmod(0o600)
    round_trip(run_osq, ros, "bag")
    assert Path("coded.osq").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir("back_bag")) == sorted(os.listdir("bag"))  # noqa: PTH208
    assert Path("back_bag/notes.txt").stat().st_mtime == 5
    assert coded_sweeps() == 2
    run_osq("decode coded.osq -o back_bag -f")
    assert "notes.txt" in run_osq("decode coded.osq --topic points -q").stderr
    (cut,) = Path().glob("coded.decoded.*")
    assert [m[-1] for m in ros.read(cut)[0]] == [m[-1] for m in ros.drive(2)][::2]
    Path("bag/notes.txt").write_text("snow")
    run_osq("verify coded.osq bag", 1)


def test_a_split_bag_without_metadata_is_one_recording(run_osq, ros):
    Path("run").mkdir()
    messages = list(ros.drive(3))
    for k, number in enumerate((2, 9, 10)):
        ros.write_bag(f"b{k}", messages[2 * k :][:2], plugin="SQLITE3")
        Path(f"b{k}/b{k}.db3").rename(f"run/run_{number}.db3")
    run_osq(f"encode run {FAST} --verify")
    run_osq("decode run.osq")
    assert ros.read("run.decoded/run_10.db3") == ros.read("run/run_10.db3")
    for name in ("all.db3", "all.mcap"):
        run_osq(f"decode run.osq -o {name}")
        assert [m[-1] for m in ros.read(name)[0]] == [m[-1] for m in messages]


@pytest.mark.parametrize("name", ["open.db3", "OPEN.DB3"])
def test_what_a_database_has_only_in_its_journal_is_kept(run_osq, ros, name):
    ros.write_bag("open", ros.drive(1), plugin="SQLITE3")
    Path("open/open.db3").rename(f"open/{name}")
    with closing(sqlite3.connect(f"open/{name}")) as database, database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("INSERT INTO messages VALUES (40, 2, -5, x'beef')")
        database.commit()
        shutil.copytree("open", "crashed")
    run_osq(f"encode crashed {FAST} --verify")
    run_osq("decode crashed.osq -o back")
    assert not list(Path("back").glob("*-wal"))  # It would be played into a new database.
    restored, original = (Path(each, name).rename(f"{each}.db3") for each in ("back", "open"))
    assert ros.read(restored) == ros.read(original)


def test_private_records_and_a_zstd_wrapper_come_back(run_osq, ros):
    data = ros.write_mcap("a.mcap", ros.drive(1), use_chunking=False).read_bytes()
    private, first = struct.pack("<BQ", 0x90, 6) + b"vendor", 17 + data[9]
    Path("a.mcap.zstd").write_bytes(zstandard.compress(data[:first] + private + data[first:]))
    run_osq(f"encode a.mcap.zstd {FAST} --verify")
    run_osq("decode a.osq")
    assert private in zstandard.decompress(Path("a.decoded.mcap.zstd").read_bytes())
    assert "attachments" in run_osq("verify a.osq a.mcap", 1).stderr


def test_a_drivers_mistakes_stay_bytes_and_noisy_padding_survives(run_osq, ros):
    records, noisy = ros.points(0), ros.points(1)
    noisy.view(np.uint8).reshape(600, 24)[::9, 23] = 77
    longer = np.append(records.view(np.uint8), np.uint8([1, 2, 3]))
    odd = [
        {"width": 301},
        {"point_step": 8},
        {"fields": []},
        {"is_bigendian": True},
        {"row_step": 1},
    ]
    data = [ros.cloud(records, **changes) for changes in odd] + [b"", b"\0\1\0\0\xff"]
    data += [ros.cloud(noisy), ros.cloud(ros.points(2), data=longer) + b"\0\0"]
    data += [ros.cloud(ros.points(k)) for k in range(3, 12)]
    ros.write_mcap("a.mcap", (("/points", ros.CLOUD, ros.START, each) for each in data))
    round_trip(run_osq, ros, "a.mcap")
    sweeps = osq.sweeps("coded.osq")
    assert coded_sweeps() == 11
    assert len(sweeps[3]) == len(sweeps[4]) == 600
    assert list(sweeps[7].attributes) == ["intensity", "ring"]
    with pytest.raises(InputError, match=r"sweep 0: .*602 points"):
        sweeps[0]
    assert "sweep 1" in run_osq("decode coded.osq -o out --format pcd", 3).stderr
    assert len(list(Path("out").iterdir())) == 13


def test_a_field_that_cannot_be_dropped_is_not_kept_in_silence(run_osq, ros):
    data = [ros.cloud(ros.points(0)), ros.cloud(ros.points(1), is_bigendian=True)]
    ros.write_mcap("a.mcap", (("/points", ros.CLOUD, ros.START, each) for each in data))
    refusal = run_osq(f"encode a.mcap --drop intensity {FAST}", 1).stderr
    assert "cannot drop 'intensity' from /points" in refusal
    assert not Path("a.osq").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_livox_messages_are_clouds(run_osq, ros, version):
    typesys, store = ros.typesys, ros.stores[version]
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    point += "uint8 reflectivity\nuint8 tag\nuint8 line"
    whole = (
        "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd"
    )
    kinds = "livox_ros_driver/msg/CustomPoint", "livox_ros_driver/msg/CustomMsg"
    for text, name in zip((point, whole + "\nCustomPoint[] points"), kinds, strict=True):
        store.register(typesys.get_types_from_msg(text, name))
    types, records = store.types, ros.points(0)
    stamp = types["builtin_interfaces/msg/Time"](5, 6)
    header = types["std_msgs/msg/Header"](*[0] * (version == 1), stamp, "livox_frame")
    rows = [
        types[kinds[0]](9 * k, *row[:3], 7, 0, row[4]) for k, row in enumerate(records.tolist())
    ]
    data = ros.serialised(version, types[kinds[1]](header, 99, 600, 4, np.uint8([1, 2, 3]), rows))
    if version == 2:  # A writer may leave anything between the points.
        data = bytearray(data)
        data[-20 : -600 * 20 : -20] = b"\xfb" * 599
    name, write = ("a.bag", ros.write_bag) if version == 1 else ("a.mcap", ros.write_mcap)
    write(name, [("/livox", kinds[1], ros.START, data)])
    round_trip(run_osq, ros, name)
    assert coded_sweeps() == 1
    assert np.array_equal(osq.sweeps("coded.osq")[0].attributes["line"], records["ring"])

    run_osq(f"decode coded.osq --bbox 0,0,99,99 -o box_{name}")
    parse = store.deserialize_ros1 if version == 1 else store.deserialize_cdr
    box = parse(ros.read(f"box_{name}")[0][0][-1], kinds[1])
    inside = records["x"][(records["x"] >= 0) & (records["y"] >= 0)].tolist()
    assert (box.point_num, box.lidar_id, [p.x for p in box.points]) == (len(inside), 4, inside)


@pytest.mark.parametrize("kind", ["mcap", "bag", "db3"])
def test_a_recording_that_was_cut_off_gives_what_is_intact(run_osq, ros, kind):
    messages, name = list(ros.drive(6, version=1 if kind == "bag" else 2)), f"a.{kind}"
    if kind == "db3":
        ros.write_bag("a", messages, plugin="SQLITE3").joinpath("a.db3").rename(name)
    elif kind == "bag":
        ros.write_bag(name, messages)
    else:
        ros.write_mcap(name, messages, compression=CompressionType.NONE)
    os.truncate(name, Path(name).stat().st_size * 3 // 4)
    assert "missing" in run_osq(f"encode {name} -q {FAST}", 3).stderr
    assert "not intact" in run_osq(f"verify a.osq {name}", 4).stdout
    run_osq("decode a.osq")
    kept = [message[-1] for message in ros.read(f"a.decoded.{kind}")[0]]
    assert 6 <= len(kept) < 12
    assert kept == [message[-1] for message in messages[: len(kept)]]


@pytest.mark.parametrize("kind", ["mcap", "bag"])
def test_a_damaged_first_chunk_costs_only_its_own_messages(run_osq, ros, kind):
    if kind == "bag":
        path = ros.write_bag("a.bag", ros.drive(4, version=1), "BZ2")
    else:
        path = ros.write_mcap("a.mcap", ros.drive(3), chunk_size=9000)
    data = bytearray(path.read_bytes())
    data[5000 if kind == "bag" else 2000] ^= 1
    path.write_bytes(data)
    run_osq(f"encode {path} {FAST}", 3)
    assert len(osq.sweeps("a.osq")) == 2


@pytest.mark.parametrize("change", ["data", "time", "topic", "fewer", "metadata"])
def test_another_recording_is_noticed(run_osq, ros, change):
    messages = [list(message) for message in ros.drive(2)]
    run_osq(f"encode {ros.write_mcap('a.mcap', messages)} {FAST}")
    place, value = {"data": (3, b"other"), "time": (2, ros.START), "topic": (0, "/b")}.get(
        change, (0, "/chatter")
    )
    messages[3][place] = value
    data = ros.write_mcap("b.mcap", messages[: 3 if change == "fewer" else 4]).read_bytes()
    if change == "metadata":
        Path("b.mcap").write_bytes(data.replace(b"number", b"driver"))
    assert "Do not delete" in run_osq("verify a.osq b.mcap", 1).stderr


@pytest.mark.parametrize(
    "flags", ["--step 0.1", "--depth 6 --unordered", "--drop ring", "--step 0.5 --geometry-only"]
)
def test_lossy_flags_touch_only_the_clouds(run_osq, ros, flags):
    messages = list(ros.drive(2))
    ros.write_mcap("a.mcap", messages)
    assert "Keep the original" in run_osq(f"encode a.mcap {FAST} --verify {flags}").stderr
    run_osq("decode a.osq")
    (before, extras), (after, extras_after) = ros.read("a.mcap"), ros.read("a.decoded.mcap")
    assert (before[1::2], extras) == (after[1::2], extras_after)
    cloud = ros.stores[2].deserialize_cdr(after[2][-1], ros.CLOUD)
    assert before[2] != after[2]
    assert (cloud.header.frame_id, cloud.height) == (
        "lidar",
        1 + ("--un" not in flags and "--geo" not in flags),
    )
    assert len(cloud.data) == cloud.height * cloud.width * cloud.point_step
    moved = ros.points(1)
    moved["z"][5] += 3
    messages[2] = (*messages[2][:3], ros.cloud(moved, 1))
    run_osq(f"verify a.osq {ros.write_mcap('b.mcap', messages)} --allow-loss", 1)


def test_chosen_topics_are_a_loss_and_mistakes_are_named(run_osq, ros):
    ros.write_mcap("a.mcap", ros.drive(1))
    assert "/points, /silent" in run_osq("encode a.mcap --topic chatter -q").stderr
    assert "other topics" in run_osq("verify a.osq a.mcap", 4).stdout
    info = json.loads(run_osq("info a.osq --json").stdout)
    assert [row["topic"] for row in info["topics"]] == ["/chatter"]
    assert "'/points'" in run_osq("encode a.mcap --topic a --topic b -f", 1).stderr
    assert "intensity, ring" in run_osq(f"encode a.mcap --drop colour -f {FAST}", 2).stderr
    assert "osq.sweeps" in run_osq("compare a.osq a.osq", 1).stderr


def test_recordings_in_a_folder_come_back_in_their_places(run_osq, ros):
    Path("in/day").mkdir(parents=True)
    ros.write_bag("in/day/bag", ros.drive(1), plugin="MCAP")
    whole = ros.write_mcap("in/a.mcap", ros.drive(1)).read_bytes()
    Path("in/torn.mcap").write_bytes(whole[:-99])
    shutil.copytree("in/day/bag", "in/broken")
    os.truncate("in/broken/bag.mcap", 20)
    assert run_osq(f"encode in -o out {FAST}").stderr.count("kept as bytes") == 2
    assert len(osq.sweeps("out/day/bag.osq")) == 1
    run_osq("verify out in -j 1")
    run_osq("decode out -o back -j 1")
    assert "4 up to date" in run_osq("decode out -o back -j 1").stderr
    assert ros.read("back/day/bag") == ros.read("in/day/bag")
    for name in ("torn.mcap", "broken/bag.mcap"):
        assert Path("back", name).read_bytes() == Path("in", name).read_bytes()


@pytest.mark.parametrize(
    "statement",
    ["ATTACH 'planted' AS other", "CREATE TABLE a AS SELECT 1", "CREATE VIEW a AS SELECT 1"],
)
def test_a_stored_database_can_only_create_tables(run_osq, statement):
    layout = json.dumps({"statements": [statement], "rows": {}, "pragmas": {}}).encode()
    with pytest.raises(InputError, match=r"malformed|not authorized"):
        db3_file.write(Path("a.db3"), {0: Definition(Role.FILE, "", "db3", layout)}, [])
    assert not Path("planted").exists()


def test_a_database_whose_rows_are_out_of_order_is_damaged(run_osq, ros):
    chatter = [("/a", ros.CLOUD, 0, bytes([number]) * 9) for number in range(3)]
    data = bytearray(ros.write_bag("a", chatter, plugin="SQLITE3").joinpath("a.db3").read_bytes())
    data[data.index(b"\1" * 9) - 6] = 77  # The second row's id.
    Path("a.db3").write_bytes(data)
    assert "breaks off" in run_osq("encode a.db3", 3).stderr


def test_a_database_that_ends_inside_a_page_is_not_whole(run_osq, ros):
    chatter = [("/a", ros.CLOUD, 0, b"\7" * 20_000)]
    data = ros.write_bag("a", chatter, plugin="SQLITE3").joinpath("a.db3").read_bytes()
    Path("a.db3").write_bytes(data[:-2000])
    assert "read as zeros" in run_osq("encode a.db3", 3).stderr


def test_a_64_bit_time_stays_exact_when_another_field_is_dropped(run_osq, ros):
    records = np.ones(600, [*((name, "f4") for name in "xyzi"), ("time", "u8")])
    records["time"] = ros.START + np.arange(600)
    ros.write_mcap("a.mcap", [("/points", ros.CLOUD, ros.START, ros.cloud(records))])
    run_osq(f"encode a.mcap --drop i {FAST} --verify")
    run_osq("decode a.osq")
    cloud = ros.stores[2].deserialize_cdr(ros.read("a.decoded.mcap")[0][0][-1], ros.CLOUD)
    assert cloud.data.reshape(600, 20)[:, 12:].tobytes() == records["time"].tobytes()


def test_a_bag_whose_last_file_is_empty_comes_back(run_osq, ros):
    Path("run").mkdir()
    ros.write_mcap("run/run_0.mcap", ros.drive(2))
    Path("run/run_1.mcap").touch()
    run_osq(f"encode run {FAST} --verify")
    run_osq("decode run.osq")
    assert len(osq.sweeps("run.osq")) == 2
    assert Path("run.decoded/run_1.mcap").read_bytes() == b""


def test_a_compressed_bag_that_was_played_has_each_message_once(run_osq, ros):
    messages = list(ros.drive(2))
    packed = ros.write_bag("bag", messages, plugin="SQLITE3", mode="FILE") / "bag.db3.zstd"
    Path("bag/bag.db3").write_bytes(zstandard.decompress(packed.read_bytes(), 1 << 20))
    assert "can be deleted" in run_osq(f"encode bag {FAST} --verify").stderr
    run_osq(f"encode bag --topic points -o points.osq {FAST} --verify")
    run_osq(f"encode bag --topic points -o each {FAST}")
    assert [len(osq.sweeps(name)) for name in ("bag.osq", "points.osq", "each")] == [2] * 3
    assert json.loads(run_osq("info bag.osq --json").stdout)["messages"] == 4
    run_osq("decode bag.osq -o all.mcap")
    assert [m[-1] for m in ros.read("all.mcap")[0]] == [m[-1] for m in messages]


def test_a_cloud_with_blank_fields_can_be_read(run_osq, ros):
    records, field = ros.points(0), ros.stores[2].types["sensor_msgs/msg/PointField"]
    fields = [field("", 0, 0, 0)] * 3 + [field(name, 4 * k, 7, 1) for k, name in enumerate("xyz")]
    ros.write_mcap("a.mcap", [("/points", ros.CLOUD, 99, ros.cloud(records, fields=fields))])
    round_trip(run_osq, ros, "a.mcap")
    assert np.array_equal(osq.sweeps("coded.osq")[0].positions[:, 2], records["z"])


def test_a_wrapper_that_is_not_zstd_is_named(run_osq, ros):
    ros.write_mcap("a.mcap.zstd", ros.drive(1))
    assert "cannot be unpacked" in run_osq("encode a.mcap.zstd", 1).stderr
