import json

import numpy as np
import pytest

from osq import features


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
