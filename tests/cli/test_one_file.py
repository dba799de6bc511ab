import errno
import json
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest

import osq
from osq.codec.encoding.encoder import Encoded
from osq.container import Reader

MESH = """ply
format ascii 1.0
element vertex 3
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
0 0 1
1 0 0
0 1 0
3 0 1 2
"""


@pytest.fixture
def scan(run_osq, make_strips):
    osq.write("scan.las", make_strips())
    return Path("scan.las").read_bytes()


def names():
    return sorted(path.name for path in Path().iterdir())


def test_the_main_job(run_osq, scan):
    assert "lossless" in run_osq("encode scan.las").stderr
    run_osq("decode scan.osq")
    assert Path("scan.decoded.las").read_bytes() == scan
    assert "given up: precision" in run_osq("encode scan.las --depth 10 -f").stderr
    run_osq("decode scan.osq --max-level 8")
    info = json.loads(run_osq("info scan.osq --json").stdout)
    assert len(laspy.read("scan.level8.las").points) == info["levels"][7]["nodes"]
    assert sum(info["sections"].values()) == Path("scan.osq").stat().st_size
    assert (info["points"], info["depth"], info["model"]) == (3000, 10, "default")
    assert info["fields"]["intensity"] > 2000
    assert "3,000" in run_osq("info scan.osq").stdout


def test_pipes(run_osq, scan):
    coded = run_osq("encode - -q", input=scan)
    assert not coded.stderr
    assert run_osq("decode -", input=coded.stdout_bytes).stdout_bytes == scan
    assert run_osq("decode - --format ply", input=coded.stdout_bytes).stdout_bytes[:3] == b"ply"
    assert "--format" in run_osq("encode -", 1, input=bytes(64)).stderr
    assert names() == ["scan.las"]


def test_a_box_and_a_salvage_from_the_command_line(run_osq, scan):
    run_osq("encode scan.las --chunk-points 1000")
    run_osq("decode scan.osq --bbox 500000,4000000,500020,4000020 -o box.laz")
    xyz = osq.read("scan.las").xyz
    inside = ((xyz[:, :2] >= (5e5, 4e6)) & (xyz[:, :2] <= (500020, 4000020))).all(axis=1)
    assert np.array_equal(osq.read("box.laz").xyz, xyz[inside])

    data = Path("scan.osq").read_bytes()
    Path("scan.osq").write_bytes(data[: Reader(data).only("Points").end - 1])
    assert "cut short" in run_osq("decode scan.osq", 1).stderr
    assert "cut short" in run_osq("info scan.osq").stderr
    assert "chunk 3" in run_osq("decode scan.osq --salvage", 3).stderr
    assert np.array_equal(osq.read("scan.decoded.las").xyz, xyz[:2000])


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("encode nothing.las", 1, "No such file"),
        ("decode scan.las", 1, "not an .osq file"),
        ("info scan.las", 1, "not an .osq file"),
        ("encode scan.las -o scan.las -f", 1, "never overwritten"),
        ("encode scan.las -o taken.osq", 1, "-f overwrites"),
        ("encode scan.las --model nothing", 1, "no model"),
        ("encode cut.las", 1, "cut.las"),
        ("encode mesh.ply --unordered", 1, "faces"),
        ("encode scan.las --depth 9 --step 1", 2, "not both"),
        ("encode scan.las --drop colour", 2, "intensity"),
        ("decode taken.osq -o a.docx", 2, "names no format"),
        ("decode taken.osq -o a.bin", 1, "--allow-loss"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(run_osq, scan, line, status, cause):
    Path("cut.las").write_bytes(scan[:-100])
    Path("mesh.ply").write_text(MESH)
    osq.write("taken.osq", osq.read("scan.las").take(slice(20)))
    before = names()
    (message,) = run_osq(line, status).stderr.splitlines()
    assert cause in message
    assert names() == before
    assert Path("scan.las").read_bytes() == scan


def test_geometry_only_says_that_it_gives_up_a_mesh(run_osq):
    Path("mesh.ply").write_text(MESH)
    assert "faces" in run_osq("encode mesh.ply --geometry-only").stderr
    run_osq("decode mesh.osq")
    assert b"face" not in Path("mesh.decoded.ply").read_bytes()


def test_a_full_disk_leaves_the_old_output(run_osq, scan, monkeypatch):
    def fill_up(_):
        yield b"half a file"
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("scan.osq").write_bytes(b"old")
    monkeypatch.setattr(Encoded, "pieces", fill_up)
    assert "No space left" in run_osq("encode scan.las -f", 1).stderr
    assert (names(), Path("scan.osq").read_bytes()) == (["scan.las", "scan.osq"], b"old")


def test_an_edited_cloud_does_not_get_its_old_header_back(run_osq, scan):
    Path("half.osq").write_bytes(osq.encode(osq.read("scan.las").take(slice(1500))))
    run_osq("decode half.osq")
    back = laspy.read("half.decoded.las")
    assert back.header.point_count == 1500
    assert back.header.maxs[0] == back.x.max()


def test_version_and_completion(run_osq, monkeypatch):
    assert run_osq("--version").stdout == f"osq {osq.__version__}\n"
    monkeypatch.setenv("_OSQ_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "osq encode --geo")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert run_osq("").stdout == "plain,--geometry-only\n"


def test_an_osq_file_never_gets_the_name_of_another_format(run_osq):
    np.save("a.npy", np.ones((2, 3)))
    assert "osq decode" in run_osq("encode a.npy -o a.laz", 2).stderr


def test_points_that_las_leaves_out_are_not_counted(run_osq):
    np.save("a.npy", np.array([[1, 2, 3], [np.nan] * 3, [4, 5, 6]]))
    run_osq("encode a.npy")
    message = run_osq("decode a.osq -o a.las --allow-loss").stderr
    assert "left out 1 point" in message
    assert "2 points" in message


def test_too_many_points_are_refused_before_the_file_is_hashed(run_osq, monkeypatch):
    np.save("many.npy", np.ones((11, 3)))
    monkeypatch.setattr("osq.jobs.encoding.MAX_POINTS", 10)
    monkeypatch.delattr("osq.jobs.originals.OriginalFile.digest")
    assert "11 points; the limit is 10" in run_osq("encode many.npy", 1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_jobs_set_the_threads_of_lazrs(run_osq, make_strips):
    osq.write("scan.laz", make_strips())
    script = (
        "import os, sys; from osq_cli.main import osq;"
        "osq(sys.argv[1:], standalone_mode=False); print(len(os.listdir('/proc/self/task')))"
    )

    def threads_left(jobs):
        command = ["encode", "scan.laz", "-f", "--model", "fast", "-j", str(jobs)]
        return int(subprocess.check_output([sys.executable, "-c", script, *command]))

    assert threads_left(6) - threads_left(1) == 5
