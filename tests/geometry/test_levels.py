from dataclasses import replace

import numpy as np
import pytest

import osq
from osq import simulation
from osq.entropy.catalogue import ALIASES, load_model
from osq.errors import DamagedFileError, ModelError
from osq.geometry import octree, polar
from osq.geometry.fitting import fit_sensor
from osq.geometry.levels import LevelDecoder, encode_levels
from osq.geometry.sensor import Sensor


def tree_of(xyz, step):
    points = xyz / step
    corner = np.floor(points.min(axis=0))
    cells = np.rint(points - corner).astype(np.int64)
    sensor = fit_sensor(points - corner, -corner, step)
    return np.unique(octree.morton_keys(cells)), int(cells.max()).bit_length(), sensor


@pytest.fixture(scope="module")
def sweep():
    return tree_of(simulation.sweep(beams=16, firings=500).xyz, 0.004)


def assert_round_trip(keys, depth, start, model, sensor):
    streams = encode_levels(keys, depth, start, depth, model, sensor)
    decoder = LevelDecoder(np.unique(keys >> 3 * (depth - start)), depth, start, model, sensor)
    for level, stream in enumerate(streams, start + 1):
        assert np.array_equal(decoder.next_level(stream), np.unique(keys >> 3 * (depth - level)))
    return sum(map(len, streams))


def test_keys_interleave_with_x_highest():
    cells = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 3], [(1 << 21) - 1] * 3])
    keys = octree.morton_keys(cells)
    assert keys.tolist() == [4, 2, 9, (1 << 63) - 1]
    assert np.array_equal(octree.cells_of(keys), cells)


def test_levels_of_a_small_tree():
    keys = np.array([0, 9, 10, 63])
    assert [level.tolist() for level in octree.occupancy_levels(keys, 2)] == [[131], [1, 6, 128]]
    assert octree.level_counts(keys, 2).tolist() == [1, 3, 4]


@pytest.mark.parametrize("name", ALIASES)
@pytest.mark.parametrize("start", [0, 7])
def test_every_level_of_a_sweep_comes_back(sweep, name, start):
    keys, depth, sensor = sweep
    assert_round_trip(keys, depth, start, load_model(name), sensor)


@pytest.mark.parametrize("name", ALIASES)
@pytest.mark.parametrize("count", [1, 2, 63, 64, 253, 2049])
@pytest.mark.parametrize("depth", [1, 4, 21])
def test_random_cells_come_back(name, count, depth):
    count = min(count, 64) if depth == 21 else count
    cells = np.random.default_rng(count).integers(0, 1 << depth, (count, 3))
    assert_round_trip(np.unique(octree.morton_keys(cells)), depth, 0, load_model(name), Sensor())


def test_beams_and_larger_models_each_pay(sweep):
    keys, depth, sensor = sweep
    blind = assert_round_trip(keys, depth, 0, load_model("default"), Sensor(sensor.settings))
    names = "octsqueeze", "fast", "default", "best"
    sizes = [assert_round_trip(keys, depth, 0, load_model(name), sensor) for name in names]
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[2] < 0.75 * blind


def test_adapting_pays_on_a_depth_image():
    keys, depth, sensor = tree_of(simulation.depth_image(9001).xyz[:40_000], 0.002)
    model = load_model("default")
    fixed = replace(model, settings={**model.settings, "adapts": 0})
    sizes = [assert_round_trip(keys, depth, 0, each, sensor) for each in (model, fixed)]
    assert sizes[0] < 0.9 * sizes[1]


@pytest.mark.parametrize("seed", range(12))
def test_any_valid_sensor_is_only_a_hint(seed):
    random = np.random.default_rng(seed)
    settings, beams = np.zeros(1, polar.SETTING), np.zeros([1, 2, 256][seed % 3], polar.BEAM)
    for records, limits in ((settings, polar.SETTING_LIMITS), (beams, polar.LIMITS)):
        for name, (low, high) in limits.items():
            choices = [low, high, random.integers(low, high), min(max(low, 0), high)]
            records[name] = random.choice(choices, records[name].shape)
    slots = np.unique(random.integers(0, (1 << 40) // settings["slot_period"][0], 50 * (seed % 2)))
    sensor = Sensor.from_bytes(Sensor(settings, beams, slots).to_bytes())
    depth = [3, 21][seed % 4 // 2]
    keys = np.unique(octree.morton_keys(random.integers(0, 1 << depth, (100, 3))))
    assert_round_trip(keys, depth, 0, load_model(list(ALIASES)[seed % 4]), sensor)


@pytest.mark.parametrize("name", ALIASES)
def test_any_bytes_decode_to_a_tree_of_at_most_the_stated_size(sweep, name):
    _, depth, sensor = sweep
    noisy, full = (
        LevelDecoder(np.zeros(1, np.int64), depth, 0, load_model(name), sensor) for _ in range(2)
    )
    for level in range(7):
        assert (np.diff(noisy.next_level(np.random.default_rng(level).bytes(4000))) > 0).all()
    assert len(full.next_level(b"", most=8)) == 8
    with pytest.raises(DamagedFileError, match="more cells"):
        full.next_level(b"", most=63)


def test_a_model_that_does_not_fit_its_context_is_refused(sweep):
    keys, depth, sensor = sweep
    model = load_model("fast")
    for change in ({"settings": {**model.settings, "near": 3}}, {"context": "later-2"}):
        with pytest.raises(ModelError):
            encode_levels(keys, depth, 0, depth, replace(model, **change), sensor)


@pytest.mark.parametrize("level", [None, 10])
def test_refining_lowers_the_error_and_stays_in_the_cell(level):
    xyz = simulation.sweep(beams=16, firings=500).xyz
    coded = osq.encode(xyz, step=0.032, geometry_only=True)
    plain, refined = (osq.decode(coded, max_level=level, refine=r).xyz for r in (False, True))
    step = osq.open(coded).info["levels"][level - 1 if level else -1]["step"]
    assert np.abs(refined - plain).max() <= step / 2
    spatial = pytest.importorskip("scipy.spatial")
    before, after = (spatial.KDTree(cloud).query(xyz)[0].mean() for cloud in (plain, refined))
    assert after < 0.95 * before


@pytest.mark.parametrize("levels", [0, 1, 4])
def test_the_nodes_before_each_root_are_counted(levels):
    keys = np.sort(np.random.default_rng(levels).integers(0, 1 << 15, 3000))
    roots = np.unique(keys >> 3 * levels)
    before = octree.nodes_before_roots(keys, levels, len(roots))
    assert before.shape == (len(roots) + 1, levels)
    for row in (0, 1, len(roots) // 2, len(roots)):
        own = keys[np.isin(keys >> 3 * levels, roots[:row])]
        assert before[row].tolist() == [len(set(own >> 3 * up)) for up in range(levels, 0, -1)]
