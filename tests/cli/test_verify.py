import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import osq
from osq import formats
from osq.cloud import Source
from osq.formats.las.laz import coding
from osq.jobs.fingerprint import Origin

FLAGS = ["", "--step 0.5", "--unordered", "--unordered --depth 9", "--step 0.5 --geometry-only"]


@pytest.fixture
def cloud(run_osq, make_strips):
    cloud = make_strips(1000).take(np.random.default_rng(0).permutation(1000))
    osq.write("scan.las", cloud)
    return osq.read("scan.las")


def test_only_a_lossless_file_lets_the_original_go(run_osq, cloud):
    assert "can be deleted." in run_osq("encode scan.las --verify").stderr
    assert "byte for byte" in run_osq("verify scan.osq scan.las").stdout
    assert "intact" in run_osq("verify scan.osq").stdout
    for flags in [*FLAGS[1:], "--drop intensity"]:
        message = run_osq(f"encode scan.las -f --verify --chunk-points 300 {flags}").stderr
        assert "Keep the original" in message
        assert "can be deleted" not in message


@pytest.mark.parametrize("flags", FLAGS)
def test_another_original_is_noticed(run_osq, cloud, flags):
    def verify_against(other):
        formats.write("other.las", other, exact=len(other) == len(cloud))
        message = run_osq("verify scan.osq other.las", 1).stderr
        assert "Do not delete" in message
        return message

    run_osq(f"encode scan.las {flags}")
    moved = cloud.positions.copy()
    moved[500, 2] += 5000
    assert "positions" in verify_against(replace(cloud, positions=moved))
    verify_against(cloud.take(slice(900)))
    if "geometry" not in flags:
        swapped = cloud.attributes | {"intensity": cloud.attributes["intensity"][::-1]}
        assert "attribute intensity" in verify_against(replace(cloud, attributes=swapped))


def test_other_metadata_is_noticed(run_osq, cloud):
    plain = osq.PointCloud(cloud.xyz)
    osq.write("a.ply", plain)
    osq.write("b.ply", replace(plain, source=Source(crs="EPSG:32633")))
    run_osq("encode a.ply")
    assert "metadata" in run_osq("verify a.osq b.ply", 1).stderr


def test_damage_that_a_full_decode_passes_over_is_found(run_osq, cloud):
    run_osq("encode scan.las")
    data = bytearray(Path("scan.osq").read_bytes())
    data[osq.open(data).info["levels"][0]["end"] - 1] ^= 1
    Path("scan.osq").write_bytes(data)
    assert "checksum" in run_osq("verify scan.osq", 1).stderr


def test_cells_finer_than_doubles_raise_no_false_alarm(run_osq):
    np.save("far.npy", np.array([[6001660359441177795, 344940257827, 0]], np.uint64))
    assert (
        "matches" in run_osq("encode far.npy --step 37.03703703703704 --unordered --verify").stderr
    )


def test_the_original_may_come_first_or_have_any_name(run_osq, cloud):
    run_osq("encode scan.las")
    assert "can be deleted" in run_osq("verify scan.las scan.osq").stdout
    Path("scan.dat").write_text("1 2 3\n")
    run_osq("encode scan.dat --format xyz")
    assert "can be deleted" in run_osq("verify scan.dat.osq scan.dat").stdout


def test_a_laz_file_that_is_written_wrongly_is_noticed(run_osq, cloud, monkeypatch):
    osq.write("scan.laz", cloud)
    write = formats.write_chunks

    def write_backwards(path, chunks, **keywords):
        write(
            path,
            (chunk.take(slice(None, None, -1)) for chunk in chunks),
            **keywords | {"exact": False},
        )

    monkeypatch.setattr(formats, "write_chunks", write_backwards)
    assert "Do not delete" in run_osq("encode scan.laz --verify", 1).stderr


def test_a_laz_file_that_a_later_lazrs_writes_otherwise_is_kept(run_osq, cloud, monkeypatch):
    osq.write("scan.laz", cloud)
    run_osq("encode scan.laz")
    right = coding.with_lazrs
    monkeypatch.setattr(
        coding, "with_lazrs", lambda chunks, rest: right([c[::-1].copy() for c in chunks], rest)
    )
    monkeypatch.setattr(coding, "with_laszip", lambda *_: b"")
    assert "can be deleted" not in run_osq("verify scan.osq scan.laz", 4).output


def test_exit_status_0_lets_the_original_go(run_osq, cloud):
    run_osq("encode scan.las --step 0.5 --verify")
    assert "given up: precision" in run_osq("verify scan.osq scan.las -q", 4).stderr
    (row,) = json.loads(run_osq("verify scan.osq scan.las --json --allow-loss").stdout)
    assert (row["verdict"], row["can_be_deleted"], row["given_up"]) == (
        "keep",
        False,
        ["precision"],
    )
    run_osq("verify scan.osq")
    (row,) = json.loads(run_osq("verify scan.osq nothing.las --json", 1).stdout)
    assert row["verdict"] == "failed"


def test_equal_points_are_not_enough(run_osq, cloud, monkeypatch):
    def write_and_pad(path, *arguments, **keywords):
        write(path, *arguments, **keywords)
        with Path(path).open("ab") as file:
            file.write(b"\0")

    write = formats.write_chunks
    monkeypatch.setattr(formats, "write_chunks", write_and_pad)
    assert "exact bytes" in run_osq("encode scan.las --verify -q", 4).stderr
    assert "exact bytes" in run_osq("verify scan.osq scan.las", 4).stdout
    Path("in").mkdir()
    Path("scan.las").rename("in/scan.las")
    assert "kept as bytes" in run_osq("encode in -o out --verify").stderr


def test_quiet_does_not_hide_what_a_conversion_leaves_out(run_osq):
    np.save("a.npy", np.array([[1, 2, 3], [np.nan] * 3]))
    run_osq("encode a.npy")
    assert "left out 1 point" in run_osq("decode a.osq -o a.las --allow-loss -q").stderr


def test_a_lossy_file_of_the_first_release_is_judged_by_its_points(run_osq, cloud, monkeypatch):
    def encode_with_other_metadata():
        with monkeypatch.context() as patch:
            patch.setattr(formats, "without_order", lambda source: replace(source, metadata=b""))
            run_osq("encode scan.las --unordered -f")

    encode_with_other_metadata()
    run_osq("verify scan.osq scan.las", 1)
    monkeypatch.setattr(Origin, "of_cloud", lambda *_: bytes(8))
    encode_with_other_metadata()
    assert "order, perhaps metadata" in run_osq("verify scan.osq scan.las", 4).stdout


def test_a_failed_row_has_its_whole_name(run_osq):
    def failed(arguments):
        return [row["file"] for row in json.loads(run_osq(f"verify {arguments} --json", 1).stdout)]

    for path in map(Path, ("coded/day 1: a.osq", "in/day 1: a.las", "in/day 1: b.las")):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"no")
    assert failed("'coded/day 1: a.osq'") == ["coded/day 1: a.osq"]
    assert failed("coded in") == ["coded/day 1: a.osq", "in/day 1: b.las"]
