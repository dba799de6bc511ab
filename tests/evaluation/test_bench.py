import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import osq
import osq.recordings
from osq import simulation
from osq.evaluation.bench import peers, probes, report
from osq.evaluation.bench.case import Case, Osq
from osq.evaluation.bench.run import Plan, Row
from osq.evaluation.bench.summary import summarise

QUICK = "--model fast --repeats 0 --no-memory"
TMC3 = os.environ.get("TMC3") or shutil.which("tmc3")


def rows_of(result):
    return {(row["step"], row["codec"]): row for row in json.loads(result.stdout)["rows"]}


def test_sizes_are_those_of_real_files(run_osq, make_strips):
    osq.write("a.laz", make_strips())
    rows = rows_of(run_osq(f"bench a.laz --lossless --steps 0.1 {QUICK} --json"))
    cloud = osq.read("a.laz")
    assert rows[None, "osq fast"]["bytes"] == len(osq.encode(cloud, model="fast"))
    assert rows[None, "osq fast"]["fields"]["intensity"] > 2500
    assert rows[None, "LAZ"]["bytes"] == Path("a.laz").stat().st_size
    geometry = osq.encode(cloud, step=0.1, geometry_only=True, model="fast")
    assert rows[0.1, "osq fast"]["bytes"] == len(geometry)
    assert {codec for step, codec in rows if step} == {"osq fast", "Draco", "LAZ", "zstd"}

    osq.write("a.las", make_strips())
    from_las = rows_of(run_osq(f"bench a.las --lossless --peer laz {QUICK} --json"))
    assert from_las[None, "LAZ"]["bytes"] == rows[None, "LAZ"]["bytes"]


def test_a_folder_gives_tables_json_and_a_plot(run_osq, make_strips):
    for seed in range(2):
        osq.write(f"in/{seed}.las", make_strips(seed=seed))
    printed = run_osq(
        "bench in --model fast --repeats 1 --no-memory --peer draco -o out -j 2"
    ).stdout
    results = json.loads(Path("out/results.json").read_text())
    assert len(results["plan"]["steps"]) == 5
    assert all(row["encode_seconds"] > 0 for row in results["rows"])
    assert -60 < results["bd_rates"]["osq fast"]["Draco"]["psnr_point"] < 20
    assert Path("out/tables.md").read_text().startswith(printed.rstrip())
    assert "osq has 2 threads and each peer one" in printed
    assert Image.open("out/rate-distortion.png").width == 1200
    assert "exists" in run_osq("bench in -o out", status=1).stderr


def test_a_recording_is_measured_beside_mcap_and_cloudini(run_osq):
    pytest.importorskip("pureini")
    sweeps = [simulation.sweep(seed, beams=8, firings=200) for seed in range(2)]
    osq.recordings.write_messages("a.mcap", sweeps)
    rows = rows_of(run_osq(f"bench a.mcap --lossless --steps 0.01 {QUICK} --json"))
    run_osq("encode a.mcap --model fast")
    assert rows[None, "osq fast"]["bytes"] == Path("a.osq").stat().st_size
    assert rows[None, "MCAP"]["points"] == sum(map(len, sweeps))
    assert rows[0.01, "Cloudini"]["bytes"] < rows[None, "Cloudini"]["bytes"]
    assert rows[None, "zstd"]["bytes"] < Path("a.mcap").stat().st_size


def test_recordings_and_clouds_are_measured_apart(run_osq, make_strips):
    osq.recordings.write_messages("a.mcap", [simulation.sweep(0, beams=8, firings=200)])
    Path("notes.txt").write_text("No cloud")
    assert "size/MCAP" in run_osq(f"bench . {QUICK} --peer mcap").stdout
    osq.write("a.las", make_strips())
    assert "not handled: a.mcap" in run_osq(f"bench . {QUICK} --lossless --peer none").stderr
    assert "separate commands" in run_osq("bench a.mcap a.las", status=2).stderr


def test_ratios_are_geometric_means_over_the_files_that_both_hold():
    sizes = {"osq fast": [100, 400, 900], "LAZ": [400, 400, None]}
    rows = [
        Row(str(file), 100, None, codec, size)
        for codec, of_files in sizes.items()
        for file, size in enumerate(of_files)
    ]
    ratios = summarise(rows)[0].against["LAZ"]
    assert (ratios.files, ratios.size, ratios.worst_size) == (2, pytest.approx(0.5), 1)


def test_a_wrong_round_trip_gives_no_size(run_osq, make_strips, monkeypatch):
    osq.write("a.las", make_strips())
    decode = peers.Draco.decode
    monkeypatch.setattr(peers.Draco, "decode", lambda codec, data: decode(codec, data)[1:])
    result = run_osq(f"bench a.las --steps 0.1 --peer draco {QUICK} --json", status=3)
    assert rows_of(result)[0.1, "Draco"]["bytes"] is None
    assert "Draco: the decoded points differ" in result.stderr


@pytest.mark.parametrize("step", [None, 0.1])
def test_osq_is_checked_too(make_strips, step):
    cloud = make_strips()
    codec, case = Osq(cloud, step, "fast"), Case(cloud, step)
    _, decoded = codec.checked(case)
    assert not codec.is_right(replace(decoded, positions=decoded.positions + 1), case)


def test_laz_takes_floats_only_where_they_are_decimals(run_osq):
    xyz = np.random.default_rng(0).normal(size=(500, 3)).astype("f4")
    osq.write("free.npy", xyz)
    osq.write("decimal.npy", xyz.astype(float).round(3).astype("f4"))
    result = run_osq(f"bench decimal.npy free.npy --lossless {QUICK}")
    assert "free.npy: no LAZ" in result.stderr
    assert "LAZ (1 of 2 files)" in result.stdout and "size/zstd" in result.stdout


def test_a_mesh_is_measured_by_its_vertices(run_osq):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    body = "0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
    header = f"ply\nformat ascii 1.0\nelement vertex 3\n{axes}{faces}end_header\n"
    Path("a.ply").write_text(header + body)
    rows = rows_of(run_osq(f"bench a.ply {QUICK} --json"))
    assert [key for key, row in rows.items() if not row["bytes"]] == [(None, "LAZ")]


def test_bad_input(run_osq, make_strips):
    osq.write("a.las", make_strips())
    Path("bad.las").write_bytes(b"nothing")
    assert "failed: bad.las" in run_osq(f"bench bad.las a.las --lossless {QUICK}", status=3).stderr
    run_osq(f"bench bad.las {QUICK}", status=1)
    for flags in ("--peer gpcc", "--steps 0", "--tmc3 nowhere"):
        run_osq(f"bench a.las {flags}", status=2)


@pytest.mark.skipif(not TMC3, reason="set TMC3 to the path of MPEG's tmc3")
def test_gpcc_round_trips(run_osq, make_strips):
    osq.write("a.las", make_strips())
    rows = rows_of(run_osq(["bench", "a.las", "--tmc3", TMC3, *QUICK.split(), "--json"]))
    sizes = [row["bytes"] for (_, codec), row in rows.items() if codec == "G-PCC"]
    assert len(sizes) == 4 and sizes == sorted(sizes)


def test_peak_memory_is_the_codecs_own():
    ballast = np.ones(40_000_000)
    peak = probes.peak_memory(peers.Zstd(bytes(30_000_000)))
    assert 60e6 < peak < ballast.nbytes


@pytest.mark.parametrize("model", ["fast", "octsqueeze"])
def test_the_profile_finds_every_stage(model):
    cloud = simulation.sweep(0, beams=16, firings=400)
    for split in probes.time_split(Osq(cloud, 0.02, model), 1).values():
        assert all(split[stage] > 0 for stage in ("octree", "context", "network", "range coder"))
        assert split["attributes"] == 0


def test_laz_is_charged_only_for_a_laz_file(run_osq, make_strips):
    def laz_bytes(file):
        rows = rows_of(run_osq(f"bench {file} --lossless --peer laz {QUICK} --json"))
        return rows[None, "LAZ"]["bytes"]

    for name in ("a.laz", "b.copc.laz"):
        osq.write(name, make_strips())
        assert laz_bytes(name) == Path(name).stat().st_size
    run_osq("encode a.laz --model fast")
    assert laz_bytes("a.osq") == laz_bytes("a.laz")

    intensity = np.random.default_rng(0).integers(2000, size=3000, dtype=np.int16)
    for name, values in (("plain.ply", intensity), ("signed.ply", intensity - 1000)):
        osq.write(name, osq.PointCloud(np.zeros((3000, 3)), {"intensity": values}))
    assert laz_bytes("signed.ply") < 1.2 * laz_bytes("plain.ply")


def test_results_hold_no_secrets():
    rows = [Row("https://me:secret@host/a.laz?a=secret&b=secret", 10, None, "LAZ", 100)]
    plan = Plan((None,), (), ("laz",))
    for text in (report.as_text(rows, plan, True), json.dumps(report.as_json(rows, plan))):
        assert "https://host/a.laz" in text and "secret" not in text


def test_the_tables_file_shows_any_name_as_text(run_osq, make_strips):
    osq.write(name := "\udce9\x1b.las", make_strips())
    run_osq(f"bench {name} --lossless --peer none {QUICK} -o out")
    assert r"| \udce9\x1b.las |" in Path("out/tables.md").read_text()
