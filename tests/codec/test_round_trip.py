from dataclasses import replace

import numpy as np
import pytest

import osq
from osq import simulation
from osq.cloud import PointCloud, Source
from osq.codec.encoding import cells, job, mode
from osq.errors import InputError, LimitError, OptionError
from osq.io import sorting

FAST = {"model": "fast"}


def shuffled(cloud):
    return cloud.take(np.random.default_rng(0).permutation(len(cloud)))


def cell_set(xyz, step):
    return np.unique(np.rint(xyz / step), axis=0)


@pytest.mark.parametrize("count", [0, 1, 2, 253, 255, 256, 257, 1024])
@pytest.mark.parametrize("chunk_points", [None, 256])
def test_nothing_is_lost_by_default(make_strips, assert_same_cloud, count, chunk_points):
    cloud = replace(make_strips(count), source=Source("", b"\0vendor", "EPSG:32633"))
    back = osq.decode(osq.encode(cloud, chunk_points=chunk_points, **FAST))
    assert_same_cloud(back, cloud)
    assert back.source == cloud.source


@pytest.mark.parametrize("seed", range(40))
def test_random_clouds_and_flags_keep_their_promise(assert_same_cloud, seed):
    random = np.random.default_rng(seed)
    count, extent = int(random.choice([0, 1, 7, 600])), 10.0 ** random.integers(-2, 6)
    xyz = random.normal(0, extent, (count, 3))[random.integers(0, max(count, 1), count)]
    xyz = np.round(xyz, random.choice([2, 12])).astype(random.choice(["f4", "f8", "i4"]))
    if xyz.dtype.kind == "f":
        xyz[random.random(count) < random.choice([0, 0.2, 1])] = random.choice([np.nan, np.inf, 0])
    types = random.choice(["u1", "i2", "u4", "i8", "f4", "f8", "?"], random.integers(3))
    fields = {
        f"field{n}": random.integers(0, 99, (count, *[3] * (n % 2))).astype(dtype)
        for n, dtype in enumerate(types)
    }
    cloud = PointCloud(xyz, fields)
    flags = [{}, {"depth": int(random.integers(1, 26))}, {"step": extent / 50}][seed % 3]
    flags |= {"unordered": seed % 2 == 1, "chunk_points": random.choice([None, 100])}
    data, rows = osq.encode(cloud, return_permutation=True, **flags, **FAST)
    back, expected, info = osq.decode(data), cloud.take(rows), osq.open(data).info

    assert sorted(rows) == list(range(count))
    assert flags["unordered"] or list(rows) == list(range(count))
    if seed % 3:
        np.testing.assert_allclose(back.xyz, expected.xyz, rtol=0, atol=info["max_error"])
        back = replace(expected, attributes=back.attributes)
    assert_same_cloud(back, expected)


@pytest.mark.parametrize("chunk_points", [None, 500])
@pytest.mark.parametrize("step", [0.25, 2.0**-20])
def test_geometry_only_gives_each_cell_once(chunk_points, step):
    xyz = np.random.default_rng(0).normal(0, 3, (1500, 3)).repeat(2, axis=0)
    points = np.vstack([xyz, xyz[:9], [[np.nan] * 3]])
    data = osq.encode(points, step=step, geometry_only=True, chunk_points=chunk_points, **FAST)
    back = osq.decode(data)
    assert len(back) == osq.open(data).info["points"] == len(cell_set(xyz, step))
    assert np.array_equal(cell_set(back.xyz, step), cell_set(xyz, step))


@pytest.mark.parametrize(("dtype", "step"), [("i4", 3**0.5), ("u4", 100 / 9)])
def test_geometry_only_keeps_centres_that_the_sources_type_lacks(dtype, step):
    xyz = np.random.default_rng(0).integers(0, 10**8, (60, 3), dtype) | 1  # None on a cell's face.
    xyz[0] = np.iinfo(dtype).max
    back = osq.decode(osq.encode(PointCloud(xyz), step=step, geometry_only=True, **FAST))
    assert np.array_equal(cell_set(back.xyz, step), cell_set(xyz, step))


def test_a_path_is_not_taken_for_a_sweep():
    steps = np.random.default_rng(0).integers(-20, 30, (3000, 3))
    cloud = PointCloud(steps.cumsum(axis=0).astype(np.int32), scale=(0.001,) * 3)
    assert 8 * len(osq.encode(cloud, **FAST)) / len(cloud) < 3 * np.log2(50) + 4


def test_a_sweep_has_two_branches_and_the_same_bytes_on_any_threads(assert_same_cloud):
    sweep = simulation.sweep(0).take(slice(30_000))
    data = osq.encode(sweep, threads=1, **FAST)
    assert data == osq.encode(sweep, threads=3, **FAST)
    assert_same_cloud(osq.decode(data, threads=3), sweep)
    cells = osq.encode(sweep, geometry_only=True, **FAST)
    assert osq.open(cells).info["branches"] == 2


@pytest.mark.parametrize(("model", "mode"), [("fast", "scan"), ("default", "tree")])
def test_an_unordered_cloud_is_cut_by_space(
    make_strips, assert_same_cloud, monkeypatch, model, mode
):
    monkeypatch.setattr(job, "ONE_CHUNK", 2500)
    cloud = shuffled(make_strips(6000))
    cloud = PointCloud(cloud.xyz, cloud.attributes)
    cloud.positions[::5] = np.nan
    data, rows = osq.encode(
        cloud, unordered=True, chunk_points=800, return_permutation=True, model=model
    )
    info = osq.open(data).info
    assert (info["mode"], info["chunks"]) == (mode, 8)
    assert_same_cloud(osq.decode(data), cloud.take(rows))
    assert len(data) < len(osq.encode(cloud, chunk_points=800, model=model))


def test_more_points_in_a_cell_than_a_chunk_holds(monkeypatch, assert_same_cloud):
    monkeypatch.setattr(job, "most_chunk_points", lambda schema: 300)
    monkeypatch.setattr(job, "most_tabled_points", lambda schema: 300)
    monkeypatch.setattr(mode, "octree_pays", lambda *_: True)
    cloud = PointCloud(np.ones((1000, 3)), {"n": np.arange(1000)})
    data, rows = osq.encode(cloud, unordered=True, return_permutation=True, **FAST)
    assert osq.open(data).info["chunks"] == 4
    assert_same_cloud(osq.decode(data), cloud.take(rows))


@pytest.mark.parametrize("flags", [{}, {"step": 0.5, "geometry_only": True}])
def test_sorting_in_many_runs_gives_the_same_cells(
    make_strips, monkeypatch, assert_same_cloud, flags
):
    cloud = shuffled(make_strips())
    whole = osq.encode(cloud, chunk_points=1000, **flags, **FAST)
    monkeypatch.setattr(job, "ONE_CHUNK", 400)
    monkeypatch.setattr(cells, "_RUN_POINTS", 400)
    monkeypatch.setattr(sorting, "_MERGE_ROWS", 512)
    monkeypatch.setattr(sorting, "_SAMPLE_STRIDE", 16)
    merged = osq.encode(cloud, chunk_points=1000, **flags, **FAST)
    for level in (None, 5, 8):
        assert_same_cloud(osq.decode(merged, max_level=level), osq.decode(whole, max_level=level))


@pytest.mark.parametrize("flags", [{"step": s} for s in (0.001, 0.011, 0.02)] + [{"depth": 12}])
@pytest.mark.parametrize("count", [3, 6000])
def test_a_lossy_file_is_never_larger_than_the_lossless_one(make_strips, flags, count):
    cloud = make_strips(count)
    assert len(osq.encode(cloud, **flags, **FAST)) <= len(osq.encode(cloud, **FAST))


def test_dropping_a_field_loses_only_that(make_strips, assert_same_cloud):
    cloud = make_strips()
    data = osq.encode(cloud, drop="gps_time", **FAST)
    del cloud.attributes["gps_time"]
    assert_same_cloud(osq.decode(data), cloud)
    assert osq.open(data).info["given_up"] == ["attribute gps_time"]


def test_strided_read_only_and_big_endian_arrays_are_taken_as_they_are():
    table = np.random.default_rng(0).normal(size=(50, 4)).astype(">f4")
    table.flags.writeable = False
    back = osq.decode(osq.encode(PointCloud(table[:, :3], {"i": table[:, 3]}), **FAST))
    assert np.array_equal(np.column_stack([back.positions, back.attributes["i"]]), table)


@pytest.mark.parametrize(
    ("attributes", "flags", "error"),
    [
        ({}, {"depth": 3, "step": 1}, OptionError),
        ({}, {"step": -1}, OptionError),
        ({}, {"drop": "colour"}, OptionError),
        ({}, {"device": "tpu"}, OptionError),
        ({}, {"geometry_only": True, "return_permutation": True}, OptionError),
        ({"name": np.array(["a"])}, {}, InputError),
        ({"tensor": np.zeros((1, 2, 2))}, {}, InputError),
        ({"wide": np.zeros((1, 10_000))}, {}, LimitError),
    ],
)
def test_impossible_requests_are_refused(attributes, flags, error):
    with pytest.raises(error):
        osq.encode(PointCloud(np.zeros((1, 3)), attributes), **flags)


def test_degrees_need_a_step_for_each_axis():
    xyz = np.random.default_rng(0).uniform([8, 47, 400], [8.01, 47.01, 500], (50, 3))
    cloud, steps = PointCloud(xyz, source=Source(crs="EPSG:4326")), (1e-6, 1e-6, 0.1)
    with pytest.raises(OptionError, match="degrees"):
        osq.encode(cloud, step=0.1)
    assert (np.abs(osq.decode(osq.encode(cloud, step=steps, **FAST)).xyz - xyz) < steps).all()
