import io
import json
import pickle
import time
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import zstandard
from click.testing import CliRunner

import osq
from osq import recordings
from osq.bundle.reader import Bundle
from osq.bundle.recording import recorder
from osq.bundle.recording.numbers import Filter
from osq.bundle.recording.summary import Second, Summary
from osq.bundle.recording.table import FIRST_BASE, RECORDS
from osq.container import Reader
from osq.errors import DamagedFileError, ExistsError, LimitError, OptionError
from osq.formats.ros.records import Definition, Role
from osq.points.tabled.search import encoder
from osq.simulation.drivers import Driver
from osq_cli.main import osq as program

FAST = "--model fast -j 1"


@pytest.fixture(scope="module")
def drive(ros, tmp_path_factory):
    """Three seconds, as messages and as the bytes of an .osq file."""
    source = ros.write_mcap(tmp_path_factory.mktemp("drive") / "a.mcap", ros.drive(30))
    assert not CliRunner().invoke(program, f"encode {source} {FAST}").exit_code
    return ros.read(source)[0], source.with_suffix(".osq").read_bytes()


def flipped(data, position, length=1):
    return (
        data[:position]
        + bytes(b ^ 16 for b in data[position:][:length])
        + data[position + length :]
    )


def test_info_lists_the_topics(run_osq, drive):
    Path("a.osq").write_bytes(drive[1])
    info = json.loads(run_osq("info a.osq --json").stdout)
    rows = {row["topic"]: (row["messages"], row["points"]) for row in info["topics"]}
    assert rows == {"/chatter": (30, None), "/points": (30, 18_000), "/silent": (0, None)}
    assert 0.9 * info["bytes"] < sum(row["bytes"] for row in info["topics"]) < info["bytes"]
    assert round(info["duration"], 3) == 2.9
    assert "18,000" in run_osq("info a.osq").stdout


def test_a_cut_has_its_messages_and_reads_only_their_part(run_osq, ros, drive):
    messages, data = drive
    third = [group for group in Bundle(Reader(data)).groups if group.tag == RECORDS][2]
    Path("a.osq").write_bytes(flipped(data, third.bounds()[0], 3000))
    run_osq("decode a.osq --topic /points --start 0.9 --stop 1.2 -o part.mcap")
    assert [(*m[:4], m[-1]) for m in ros.read("part.mcap")[0]] == [
        (*m[:4], m[-1]) for m in messages[18:24:2]
    ]
    run_osq("decode a.osq --topic /points --start 0.9 --stop 1.2 -o sweeps/ --format pcd")
    first, *others = sorted(Path("sweeps").iterdir())
    assert (first.name, len(others)) == (f"{ros.START + 9 * ros.PERIOD}.pcd", 2)
    assert np.array_equal(osq.read(first).attributes["ring"], ros.points(9)["ring"])
    run_osq("decode a.osq --start 2 --stop 1", 2)
    assert "--format" in run_osq("decode a.osq -o one.pcd", 2).stderr


def test_sweeps_are_a_sequence(ros, drive, tmp_path):
    (path := tmp_path / "a.osq").write_bytes(drive[1])
    sweeps = osq.sweeps(path, "points", start=0.55, stop=2.1, threads=1)
    assert sweeps.times.tolist() == [ros.START + k * ros.PERIOD for k in range(6, 21)]
    copy = pickle.loads(pickle.dumps(sweeps))
    for cloud, number in ((sweeps[-1], 20), (sweeps[np.int64(0)], 6), (copy[3::4][1], 13)):
        assert np.array_equal(cloud.positions[:, 1], ros.points(number)["y"])
        assert recordings.message_of(cloud.source).log_time == ros.START + number * ros.PERIOD
    with pytest.raises(IndexError):
        sweeps[15]
    assert osq.sweeps(path, bbox=(0, 0, 99, 99))[4].positions[:, :2].min() >= 0
    (topic,) = recordings.cloud_topics(path)
    assert (topic.name, next(topic.sweeps())[0]) == ("/points", ros.START)


def test_a_folder_of_files_is_a_sequence_too(run_osq, ros, make_strips):
    ros.write_mcap("a.mcap", ros.drive(3))
    run_osq(f"encode a.mcap --topic /points -o messages {FAST}")
    sweeps = osq.sweeps("messages", "/points", start=0.1)
    assert sweeps.times.tolist() == [ros.START + ros.PERIOD, ros.START + 2 * ros.PERIOD]
    assert [len(cloud) for _, cloud in recordings.cloud_topics("a.mcap")[0].sweeps()] == [600] * 3
    for number in (9, 10):
        osq.write(f"in/{number}.ply", make_strips(number))
    Path("in/poses.txt").write_text("1 0 0")
    run_osq(f"encode in -o out {FAST}")
    assert [len(cloud) for cloud in osq.sweeps("out")] == [9, 10]
    assert recordings.cloud_topics("out") is recordings.cloud_topics("out/9.osq") is None


def test_damage_anywhere_costs_at_most_a_second(run_osq, ros, drive):
    messages, data = drive
    bundle = Bundle(Reader(data))
    places = [place for g in bundle.groups[:4] for place in (g.start, *g.bounds()[:2])]
    places += [bundle.groups[-1].bounds()[-2], len(data) - 30, len(data) - 1]
    for place in places[::2] + places[-2:]:
        Path("a.osq").write_bytes(flipped(data, place))
        run_osq("verify a.osq", 1)
    for place, least in ((places[1], 60), (places[7], 40), (places[-3], 59), (places[-2], 60)):
        Path("a.osq").write_bytes(flipped(data, place))
        run_osq("decode a.osq --salvage -f", 0 if place == places[1] else 3)
        kept = ros.read("a.decoded.mcap")[0]
        assert len(kept) >= least and all(message in messages for message in kept)
    Path("a.osq").write_bytes(data[: len(data) * 4 // 5])
    assert "cut short" in run_osq("decode a.osq -f", 1).stderr
    with pytest.raises(DamagedFileError):
        osq.sweeps("a.osq")
    with pytest.warns(match="missing"):
        assert len(osq.sweeps("a.osq", salvage=True)) == 20


@pytest.mark.parametrize("period", [1, 12])
def test_repeats_cost_no_more_than_with_zstd_and_survive_damage(run_osq, ros, period):
    random, kind = np.random.default_rng(0), np.dtype([(axis, "f4") for axis in "xyz"])
    clouds = random.normal(0, 9, (period, 6000 // period * 3)).astype("f4").view(kind)
    data = [ros.cloud(clouds[k % period], k) for k in range(36)]
    ros.write_mcap(
        "a.mcap", (("/map", ros.CLOUD, k * ros.PERIOD + 40, d) for k, d in enumerate(data))
    )
    run_osq(f"encode a.mcap {FAST}")
    coded = Path("a.osq").read_bytes()
    assert len(coded) <= 1.02 * len(zstandard.compress(b"".join(data), 19))
    base = next(group for group in Bundle(Reader(coded)).groups if group.tag >= FIRST_BASE)
    Path("a.osq").write_bytes(flipped(coded, base.bounds()[3] - 50, 300))
    run_osq("decode a.osq")
    assert [message[-1] for message in ros.read("a.decoded.mcap")[0]] == data


def test_the_bytes_do_not_depend_on_the_threads(run_osq, ros, drive):
    ros.write_mcap("a.mcap", ros.drive(30))
    run_osq("encode a.mcap --model fast -j 3")
    assert Path("a.osq").read_bytes() == drive[1]


def test_filters_are_undone():
    data = np.random.default_rng(0).bytes(101)
    for period, word in [(0, 0), (1, 0), (7, 0), (7, 1), (7, 4), (8, 4), (7, 7), (50, 3), (51, 0)]:
        filtered = Filter(period, word).apply(data)
        assert (filtered != data) == (
            period in (1, 7, 8, 50) and word != 7 and (period, word) != (50, 3)
        )
        assert Filter(period, word).undo(filtered) == data


def test_a_recorder_keeps_every_kind_of_cloud(run_osq, ros, make_strips, assert_same_cloud):
    plain = osq.PointCloud(make_strips(300).xyz.astype("f4"), {"_": np.ones((300, 2), "u1")})
    flagged = osq.PointCloud(np.eye(3), {"ok": np.ones(3, bool), "t": np.full(3, 2**60 + 1)})
    clouds = [make_strips(300), plain, plain.take(slice(0)), plain.take(slice(5)), flagged]
    with osq.record("a.osq", model="fast") as out:
        for number, cloud in enumerate(clouds):
            out.write(cloud, topic="/front", time=number * 4 * ros.PERIOD, frame="base")
            out.write(np.eye(3), topic="/rear", time=number * 4 * ros.PERIOD)
        with pytest.raises(OptionError, match="nanoseconds"):
            out.write(plain, time=1.5)
    for stored, cloud in zip(osq.sweeps("a.osq", "/front"), clouds, strict=True):
        assert_same_cloud(stored, cloud)
    run_osq("decode a.osq --stop 1.5")
    first = ros.stores[2].deserialize_cdr(ros.read("a.decoded.mcap")[0][0][-1], ros.CLOUD)
    assert first.header.frame_id == "base"
    assert np.array_equal(first.data.reshape(300, -1)[:, :24].copy().view("f8"), clouds[0].xyz)
    run_osq("verify a.osq")
    with pytest.raises(OptionError, match="'/front', '/rear'"):
        osq.sweeps("a.osq")
    with pytest.raises(ExistsError):
        osq.record("a.osq")


def test_the_last_sweeps_reach_the_disk_though_no_more_arrive(run_osq, monkeypatch):
    monkeypatch.setattr(recorder, "PATIENCE", 0.02)
    with osq.record("a.osq", model="fast") as out:
        size, deadline = Path("a.osq").stat().st_size, time.monotonic() + 30
        out.write(np.eye(3))
        while not osq.open("a.osq").info["messages"]:
            assert time.monotonic() < deadline
        Path("killed.osq").write_bytes(
            Path("a.osq").read_bytes() + Path("a.osq").read_bytes()[size:][:9]
        )
    assert len(osq.sweeps("killed.osq")) == 1
    assert "never closed" in run_osq("info killed.osq").stderr
    assert "never closed" in run_osq("decode killed.osq", 3).stderr


def test_a_recorder_notices_a_sensor_that_repeats_itself():
    cloud = np.random.default_rng(0).normal(size=(3000, 3)).astype("f4")
    with osq.record(file := io.BytesIO(), model="fast") as out:
        for number in range(12):
            out.write(cloud, time=number * 3 * 10**8)
    assert len(file.getvalue()) < 1.1 * cloud.nbytes
    assert np.array_equal(osq.sweeps(file.getvalue())[11].positions, cloud)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, LimitError])
def test_a_recorder_may_carry_on_after_a_sweep_has_failed(monkeypatch, assert_same_cloud, error):
    monkeypatch.setattr(recorder, "PATIENCE", 1000)
    first, lost, last = islice(Driver(beams=16, firings=600, blank=0.0).sweeps(), 3)
    with osq.record(file := io.BytesIO()) as out:
        out.write(first, time=0)
        with mock.patch.object(encoder, "pack_fields", side_effect=error), pytest.raises(error):
            out.write(lost, time=1)
        out.write(last, time=2)
    for stored, cloud in zip(osq.sweeps(file.getvalue()), (first, last), strict=True):
        assert_same_cloud(stored, cloud)


def test_a_recorder_refuses_what_it_could_not_give_back_and_keeps_the_rest():
    wide = osq.PointCloud(np.eye(3), {f"a{k}": np.zeros(3, "u1") for k in range(1023)})
    with osq.record(file := io.BytesIO(), model="fast", drop=["a0"]) as out:
        out.write(np.eye(3), time=0)
        with pytest.raises(LimitError, match="1,026 fields"):
            out.write(wide, time=1)
        with pytest.raises(OptionError, match="not text"):
            out.write(np.eye(3), topic="\ud800", time=2)
    (stored,) = osq.sweeps(file.getvalue())
    assert np.array_equal(stored.positions, np.eye(3))


def test_an_index_that_claims_too_much_is_refused():
    summary = Summary([Definition(Role.FILE, ""), Definition(Role.CHANNEL, "/a")])
    summary.seconds.append(Second(0, 0, {1: 2**63}))
    with pytest.raises(DamagedFileError, match="more records"):
        Summary.from_bytes(summary.to_bytes(with_definitions=True), print)


@pytest.mark.parametrize("option", [{"depth": 100}, {"step": -1}, {"step": (1, 2)}])
def test_a_recorder_refuses_a_wrong_option_before_it_starts(tmp_path, option):
    with pytest.raises(OptionError, match=r"the (depth|step) must"):
        osq.record(tmp_path / "a.osq", **option)
    assert not list(tmp_path.iterdir())


def test_a_recording_too_long_for_an_index_stays_readable(monkeypatch):
    monkeypatch.setattr("osq.bundle.writer.MAX_INDEX_BYTES", 20)
    out = osq.record(file := io.BytesIO(), model="fast")
    out.write(np.eye(3))
    with pytest.raises(LimitError, match="too much for one file"):
        out.close()
    assert len(osq.sweeps(file.getvalue())) == 1


@pytest.mark.parametrize(("most", "are_repeated"), [(10_000, True), (100, False)])
def test_large_definitions_stay_out_of_the_index(monkeypatch, most, are_repeated):
    monkeypatch.setattr("osq.bundle.recording.encoding.writer._REPEATED_BYTES", most)
    with osq.record(file := io.BytesIO(), model="fast") as out:
        out.write(np.random.default_rng(0).random((5000, 3)))
    assert (b"PointCloud2" in Bundle(Reader(file.getvalue())).summary) == are_repeated
    assert len(osq.sweeps(file.getvalue())) == 1
