from pathlib import Path

import numpy as np
import pytest

import osq
from osq import simulation
from osq.cloud import PointCloud
from osq.errors import InputError
from osq.evaluation.experiments import odometry, range_image, rates
from osq.evaluation.experiments.labels import IGNORED, TASKS, LabelledScan, class_ious, read_scan
from osq.evaluation.metrics import Surface, compare


@pytest.fixture(scope="module")
def sweep():
    return simulation.sweep(0, beams=16, firings=600, stagger=0, fan=0)


def cells_of(result):
    return [[c.strip() for c in line.split("|")[1:-1]] for line in result.stdout.splitlines()[2:]]


def test_draco_is_brought_to_the_same_size(sweep):
    ours = rates.with_osq([sweep], 0.02, "fast", 1)
    theirs = rates.draco_at_equal_bits([sweep], ours)
    assert theirs.bits == pytest.approx(ours.bits, rel=0.02)
    error = compare(Surface(sweep.xyz), Surface(theirs.clouds[0])).largest_error
    assert theirs.step / 2 < error < theirs.step * 0.87


def test_a_range_image_meets_its_size_and_improves_with_it(sweep):
    image, original, errors = range_image.project(sweep, 1200), Surface(sweep.xyz), []
    for size in (3000, 9000):
        data = range_image.encode(image, size)
        assert len(data) == pytest.approx(size, rel=0.05)
        errors.append(compare(original, Surface(range_image.decode(data).points())).chamfer)
    assert errors[1] < min(errors[0] / 2, 0.1)


def test_a_range_image_needs_beams(make_strips):
    with pytest.raises(InputError, match="spinning"):
        range_image.project(make_strips(), 600)


def test_drift_worked_by_hand():
    reference = np.tile(np.eye(4), (2, 1, 1))
    poses = reference.copy()
    poses[1, :2] = [[0, -1, 0, 3], [1, 0, 0, 4]]
    assert odometry.drift(poses, reference) == pytest.approx((2.5, 5, 90))
    assert odometry.length(poses) == 5


def test_odometry_follows_a_drive(run_osq, sweep):
    pytest.importorskip("kiss_icp")
    for number in range(3):
        osq.write(f"drive/{number}.npy", sweep.xyz - (0.3 * number, 0, 0))
    result = run_osq("experiments odometry drive --steps 0.02 --model fast")
    assert float(result.stderr.split("over ")[1].split()[0]) == pytest.approx(0.6, abs=0.1)
    assert [row[0] for row in cells_of(result)] == ["original, shuffled", "osq fast", "Draco"]


def test_labels_are_grouped_and_scored_at_the_nearest_decoded_point(tmp_path):
    xyz = np.array([(x, 0, 0) for x in range(5)], float)
    osq.write(tmp_path / "a.npy", xyz)
    np.array([40, 44 | 7 << 16, 48, 72, 1], "<u4").tofile(tmp_path / "a.label")
    scan = read_scan(tmp_path / "a.npy", TASKS["sweeps"])
    assert scan.labels.tolist() == [0, 0, 1, 1, IGNORED]
    assert read_scan(tmp_path / "a.npy", TASKS["surveys"]) is None

    seen = np.array([(1.0, 0, 0), (4, 0, 0)])
    scan = LabelledScan(PointCloud(xyz), scan.labels)
    ious = class_ious([scan], [seen], lambda points: (points[:, 0] > 2).astype(int), 3)
    np.testing.assert_equal(ious, [2 / 3, 1 / 2, np.nan])


def test_the_segmentation_learns_and_coarse_cells_hurt_it(run_osq):
    pytest.importorskip("torch")
    osq.write("train/a.las", simulation.survey(0, 8000))
    flags = "--steps 4 --training-steps 60 --model fast -j 1"
    result = run_osq(f"experiments segmentation surveys train train {flags}")
    original, coarse, _ = (float(row[3]) for row in cells_of(result))
    assert original > 85 and coarse < original - 10


def test_ablations_train_only_what_is_missing(run_osq, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("osq_cli.experiments._ABLATIONS", [(2, 0)])
    for seed in range(2):
        osq.write(f"train/{seed}.npy", simulation.sweep(seed, beams=8, firings=100))
    line = "experiments ablations train train/0.npy --training-steps 2 --batch 64 -j 1"
    first, second = run_osq(line), run_osq(line)
    assert Path("ablations/inputs2-k0.onnx").exists()
    assert "training" in first.stderr and "training" not in second.stderr
    ((context, aggregations, *bits),) = cells_of(second)
    assert (context, aggregations) == ("level, parent", "0")
    assert first.stdout == second.stdout and float(bits[0]) < float(bits[2])


def test_a_bad_scan_is_named(run_osq, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "bad.las").write_bytes(b"nothing")
    assert "bad.las: " in run_osq("experiments segmentation surveys . .", status=1).stderr
