import numpy as np
import pytest

from osq import formats
from osq.cloud import PointCloud
from osq.errors import InputError, LimitError
from osq.features.labelled import Labelled, read_labelled
from osq.features.shapes import sample_rows, sampled

CLOUD = np.random.default_rng(0).normal(size=(300, 3))


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e300, 0), (2, [5e5, 6e6, 100])])
def test_position_and_scale_do_not_matter(scale, offset):
    centred = CLOUD - CLOUD.mean(axis=0)
    expected = centred / np.linalg.norm(centred, axis=1).max()
    np.testing.assert_allclose(sampled(CLOUD * scale + offset, 300)[0], expected, atol=1e-6)


def test_points_that_are_not_finite_are_left_out():
    holed = np.insert(CLOUD, [3, 70], [[np.nan, 0, 0], [0, np.inf, 0]], axis=0)
    assert np.array_equal(sampled(holed, 64), sampled(CLOUD, 64))


def test_equal_points_become_the_origin():
    assert not sampled(np.full((7, 3), [0.1, 0.7, 3]), 16).any()


@pytest.mark.parametrize("count", [1, 255, 256, 257, 10_000])
def test_sampling_takes_as_many_different_rows_as_it_can(count):
    rows = sample_rows(count, 256)
    assert (len(rows), len(set(rows))) == (256, min(count, 256))
    assert 0.99 * count - 1 <= rows.max() < count


def test_sampling_does_not_follow_scan_lines():
    assert len(set(sample_rows(256 * 32, 256) % 32)) == 32


def test_a_folder_is_read_in_the_order_of_its_paths(tmp_path):
    (tmp_path / "a").mkdir()
    formats.write(tmp_path / "c.ply", PointCloud(CLOUD[:50]))
    np.save(tmp_path / "b.npy", CLOUD.reshape(2, 150, 3))
    np.save(tmp_path / "a" / "z.npy", CLOUD)
    (tmp_path / "notes.md").write_text("not a cloud")
    (tmp_path / "._c.ply").write_text("not a cloud")
    expected = sampled([CLOUD, CLOUD[:150], CLOUD[150:], CLOUD[:50]], 32)
    assert np.array_equal(sampled(tmp_path, 32), expected)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (np.zeros((5, 2)), "must be"),
        (np.zeros((5, 3), complex), "must be"),
        (np.zeros((0, 3)), "without a finite point"),
        ([CLOUD, np.full((4, 3), np.nan)], "cloud 1 has a cloud without"),
        (None, "not an array"),
        ("missing.npy", "cannot read"),
    ],
)
def test_bad_shapes_are_refused(shapes, message):
    with pytest.raises(InputError, match=message):
        sampled(shapes, 8)


def test_too_many_clouds_are_refused_before_any_work():
    with pytest.raises(LimitError):
        sampled(np.broadcast_to(CLOUD, (2**20 + 1, 300, 3)), 8)


@pytest.mark.parametrize("count", [0, 511, 512, 513])
def test_no_cloud_is_lost_between_blocks(count):
    clouds = np.random.default_rng(1).random((count, 4, 3), np.float32)
    assert np.array_equal(sampled(clouds, 4, normalise=False), clouds)


def test_distant_clouds_must_be_normalised():
    with pytest.raises(InputError, match="must be normalised"):
        sampled(CLOUD + 1e40, 8, normalise=False)


def test_the_split_holds_out_a_share_of_every_class():
    labels = np.repeat([0, 1], [50, 2])
    training, held = Labelled(np.arange(52), labels, ["a", "b"]).split(0.1)
    assert np.bincount(held.labels).tolist() == [5, 1]
    assert sorted([*training.clouds, *held.clouds]) == list(range(52))
    with pytest.raises(InputError, match="class b needs two"):
        Labelled(np.arange(51), labels[:51], ["a", "b"]).split(0.1)


def test_labels_must_index_the_class_names(tmp_path):
    path = tmp_path / "set.npz"
    np.savez(path, points=CLOUD.reshape(2, 150, 3), labels=[0, 2], class_names=["a", "b"])
    with pytest.raises(InputError, match="labels that index"):
        read_labelled(path)
