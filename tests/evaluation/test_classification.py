import json
import shutil

import numpy as np
import pytest

from osq import features
from osq.features.shipped import shipped_folder


def test_bench_measures_whole_files_and_draws_them(run_osq, tmp_path):
    pytest.importorskip("DracoPy")
    pytest.importorskip("matplotlib")
    clouds = np.random.default_rng(0).uniform(-1, 1, (2, 300, 3)) * [1, 0.4, 0.05]
    file = features.encode(clouds, "micro-80")
    names = [features.classify(file)[0], "neither"]
    np.savez(tmp_path / "set.npz", points=clouds[[0, 0]], labels=[0, 1], class_names=names)
    result = run_osq("features bench set.npz micro-80 --baseline micro-600 --plot curves.png")
    report = json.loads(result.stdout)
    bits = 4 * len(features.encode(clouds[[0, 0]], "micro-80"))
    assert report["micro, P=256"]["points"] == [{"bits": bits, "accuracy": 50}]
    assert {"osq octree", "Draco"} < report.keys()
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_models_of_one_recipe_in_two_folders_get_two_curves(run_osq, tmp_path):
    clouds = np.random.default_rng(0).uniform(-1, 1, (2, 50, 3))
    np.savez(tmp_path / "set.npz", points=clouds, labels=[0, 1], class_names=["a", "b"])
    (tmp_path / "mine").mkdir()
    shutil.copy(shipped_folder() / "micro-20.onnx", tmp_path / "mine")
    report = json.loads(run_osq("features bench set.npz micro-80 micro-600 mine").stdout)
    counts = {name: len(curve["points"]) for name, curve in report.items()}
    assert counts == {"micro, P=256": 2, "micro, P=256, in mine": 1}
