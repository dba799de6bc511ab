import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from osq import formats


@pytest.fixture(autouse=True)
def shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    np.save("shapes.npy", rng.uniform(-1, 1, (6, 400, 3)) * rng.uniform(0.02, 1, (6, 1, 3)))


def test_encode_then_classify_describe_and_reconstruct(run_osq):
    assert "micro-80" in run_osq("features encode shapes.npy --model micro --bits 25").stderr
    names = run_osq("features classify shapes.osq").stdout.splitlines()
    rows = json.loads(run_osq("features classify shapes.osq --json").stdout)
    assert [row["class"] for row in rows] == names
    assert [len(row["top"]) for row in rows] == [5] * 6
    assert json.loads(run_osq("info shapes.osq --json").stdout)["clouds"] == 6
    assert "osq features classify" in run_osq("decode shapes.osq", status=1).stderr
    run_osq("features reconstruct shapes.osq")
    assert np.load("shapes.reconstructed.npy").shape == (6, 256, 3)
    run_osq("features reconstruct shapes.osq -o pictures.ply")
    assert np.bincount(formats.read("pictures.ply").attributes["cloud"]).tolist() == [256] * 6


def test_written_critical_points_give_the_same_file(run_osq):
    run_osq("features encode shapes.npy --model lite --critical-points few.npy")
    run_osq("features encode few.npy --model lite --no-normalise")
    assert Path("few.osq").read_bytes() == Path("shapes.osq").read_bytes()
    assert np.load("few.npy").shape[1] < 150


@pytest.mark.parametrize(
    ("flags", "status"),
    [("--bits 1", 2), ("--model huge", 1), ("-f -o shapes.npy", 1), ("--critical-points a.doc", 1)],
)
def test_a_refused_command_leaves_nothing_behind(run_osq, flags, status):
    assert len(run_osq(f"features encode shapes.npy {flags}", status).stderr.splitlines()) == 1
    assert [path.name for path in Path().iterdir()] == ["shapes.npy"]


def test_reading_headers_and_coding_import_only_what_they_need():
    script = """
import sys, osq.features.summary
assert not {"numba", "onnxruntime"} & {*sys.modules}
osq.features.classify(osq.features.encode("shapes.npy", "micro"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_training_on_labelled_folders_gives_a_working_model(run_osq):
    pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    for name, extent in {"plate": (1, 1, 0.05), "rod": (0.1, 0.1, 1)}.items():
        Path("data", name).mkdir(parents=True)
        for index in range(10):
            np.save(f"data/{name}/{index}.npy", rng.uniform(-5, 5, (80 + index, 3)) * extent + 70)
    Path("tiny.toml").write_text(
        "lambdas = [50]\nsteps = 150\npoints = 32\nwidths = [8]\ntransform = [4]\nclassifier = [8]"
        "\nlearning_rate = 0.02\nrounding_from = 0.5\ncontext_rows = 20\npicture_steps = 3"
    )
    run_osq("features train data --recipe tiny.toml -o own -j 1")
    assert sorted(path.name for path in Path("own").iterdir()) == ["tiny-50.md", "tiny-50.onnx"]
    assert "exists" in run_osq("features train data --recipe tiny.toml -o own", status=1).stderr
    assert "no recipe" in run_osq("features train data --recipe none -o own", status=2).stderr
    run_osq("features encode data --model own")
    assert "--model" in run_osq("features classify data.osq", status=1).stderr
    names = run_osq("features classify data.osq --model own/tiny-50.onnx").stdout.split()
    assert names == ["plate"] * 10 + ["rod"] * 10


def test_a_bad_file_in_a_folder_is_named(run_osq, tmp_path):
    (tmp_path / "shapes").mkdir()
    (tmp_path / "shapes/bad.las").write_bytes(b"nothing")
    assert "bad.las: " in run_osq("features encode shapes --model micro", status=1).stderr
