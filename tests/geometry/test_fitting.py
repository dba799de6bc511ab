from dataclasses import replace

import numpy as np
import pytest

from osq import simulation
from osq.cloud import concatenate
from osq.errors import DamagedFileError
from osq.geometry.fitting import find_beams, fit_sensor
from osq.geometry.polar import TURN
from osq.geometry.sensor import Sensor, scan_coordinates
from osq.simulation import places

STEP = 0.001
SENSOR = {"beams": 32, "firings": 900}


def beam_of_each(found, rows):
    beam = np.full(rows, -1)
    beam[found.rows] = found.beam
    return beam


def fitted(xyz, **options):
    corner = np.floor(xyz.min(axis=0) / STEP)
    points = xyz / STEP - corner
    return fit_sensor(points, -corner, STEP, **options), points, corner


def metres(sensor, *names):
    return np.array([sensor.settings[name][0] for name in names]) / 256 * STEP


@pytest.mark.parametrize("shuffled", [False, True])
def test_beams_firings_and_ranges_are_found_in_any_order(shuffled):
    cloud = simulation.sweep(**SENSOR, range_step=0.004, encoder_steps=4000)
    if shuffled:
        cloud = cloud.take(np.random.default_rng(0).permutation(len(cloud)))
    sensor, points, _ = fitted(cloud.xyz)
    assert (len(sensor.beams), len(sensor.slots)) == (32, 900)
    assert TURN / sensor.settings["range_frequency"][0] / 256 * STEP == pytest.approx(0.004)
    assert len(sensor.to_bytes()) < 600
    beam, _ = scan_coordinates(sensor, np.rint(points).astype(np.int64))
    assert np.array_equal(beam, cloud.attributes["ring"])


@pytest.mark.parametrize("with_ring", [False, True])
def test_a_moving_sensor_is_found_in_the_frame_of_its_vehicle(with_ring):
    cloud = simulation.sweep(**SENSOR, fan=0, travel=1.0, vehicle_frame=True)
    sensor, _, corner = fitted(cloud.xyz, ring=cloud.attributes["ring"] if with_ring else None)
    assert len(sensor.beams) == 32
    assert metres(sensor, "x", "y", "z") + corner * STEP == pytest.approx([1.2, 0, 1.8], abs=0.03)
    assert metres(sensor, "drift_x", "drift_y") == pytest.approx([1, 0], abs=0.02)


def agreement(found, ring):
    """The share of the points whose beam is the one that most of their ring has, and no other's."""
    pairs = np.zeros((257, 257))
    np.add.at(pairs, (ring, beam_of_each(found, len(ring))), 1)
    return min(pairs[:, :256].max(axis=axis).sum() for axis in (0, 1)) / len(ring)


@pytest.mark.parametrize(
    "layout",
    [
        {"lowest": -70, "highest": 52, "fan": 10, "stagger": 0},
        {"lowest": -45, "highest": 45, "fan": 10, "stagger": 0, "lens": 0.03},
        {"lowest": -25, "highest": 15, "crowding": 0.65, "stagger": 0},
        {"upper_block": 0.08, "stagger": 0.026, "rounding": 0.001},
    ],
    ids=["wide", "lens", "dense", "blocks"],
)
@pytest.mark.parametrize("place", [places.street, places.room])
def test_128_beams_are_told_apart_without_a_ring(layout, place):
    random = np.random.default_rng(1)
    cloud = simulation.Spinner(beams=128, firings=400, height=1.2, **layout).scan(
        place(random), random
    )
    (found,) = find_beams(cloud.xyz)
    assert agreement(found, cloud.attributes["ring"]) > 0.98


@pytest.mark.parametrize("empty", [(0, 0, 0), (np.nan,) * 3, (0.3, 0, 0.5)])
def test_empty_rows_change_nothing(empty):
    xyz = simulation.sweep(**SENSOR, reach=12, keeps_misses=True).xyz.copy()
    is_empty = ~xyz.any(axis=1)
    assert is_empty.mean() > 0.5
    (clean,) = find_beams(xyz[~is_empty])
    xyz[is_empty] = empty
    (found,) = find_beams(xyz)
    assert np.array_equal(found.cones, clean.cones)
    assert np.array_equal(
        beam_of_each(found, len(xyz))[~is_empty], beam_of_each(clean, (~is_empty).sum())
    )
    assert (beam_of_each(found, len(xyz))[is_empty] == -1).all()


def test_both_sensors_of_a_merged_cloud_are_found():
    random = np.random.default_rng(2)
    street, upper = places.street(random), simulation.Spinner(**SENSOR, vehicle_frame=True)
    lower = replace(upper, height=1.65, lowest=-20, highest=9, lean=(0.3, 0.1))
    clouds = [sensor.scan(street, random) for sensor in (upper, lower)]
    merged = concatenate(clouds)
    found = sorted(find_beams(merged.xyz), key=lambda beams: -beams.position[2])
    assert np.array([beams.position for beams in found]) == pytest.approx(
        np.array([[1.2, 0, 1.8], [1.2, 0, 1.65]]), abs=0.02
    )
    assert np.mean(found[0].rows < len(clouds[0])) > 0.9
    assert np.mean(found[1].rows >= len(clouds[0])) > 0.9
    assert len(fitted(merged.xyz)[0].beams) > 32


def test_a_slow_sensor_is_placed_well_enough_to_show_its_range_steps():
    cloud = simulation.sweep(**SENSOR, fan=0, travel=0.05, seam=0.3, range_step=0.004)
    sensor, _, _ = fitted(cloud.xyz)
    assert metres(sensor, "drift_x", "drift_y") == pytest.approx([0.05, 0], abs=0.002)
    assert TURN / sensor.settings["range_frequency"][0] / 256 * STEP == pytest.approx(0.004)


def test_a_ring_field_that_is_not_the_beam_is_ignored():
    cloud = simulation.sweep(**SENSOR)
    (found,) = find_beams(cloud.xyz, np.arange(len(cloud)) % 4)
    assert agreement(found, cloud.attributes["ring"]) > 0.99


def test_a_sweep_in_map_coordinates_is_found():
    sensor, _, corner = fitted(simulation.sweep(**SENSOR).xyz + np.array([5e5, 4e6, 300]))
    assert len(sensor.beams) == 32
    assert metres(sensor, "x", "y") + corner[:2] * STEP == pytest.approx([5e5, 4e6], abs=0.01)


@pytest.mark.parametrize("make", [simulation.survey, simulation.rosette, simulation.depth_image])
def test_other_scans_get_no_beams(make):
    sensor, _, _ = fitted(make(1).xyz[:60_000])
    assert not sensor.has_beams
    assert len(sensor.to_bytes()) < 60


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "shape",
    [
        lambda t: [t * 0, t * 0, t * 0],
        lambda t: [t * 0, t * 0, t],
        lambda t: [t, t * 0, t * 0],
        lambda t: [np.cos(7 * t), np.sin(7 * t), t * 0],
        lambda t: [np.cos(900 * t) * t, np.sin(900 * t) * t, t / 3],
        lambda t: [t > 0.5, t * 0, t > 0.9],
    ],
)
def test_degenerate_clouds_give_a_valid_table(shape):
    sensor, _, _ = fitted(np.column_stack(shape(np.linspace(0, 1, 3000))).astype(float))
    assert Sensor.from_bytes(sensor.to_bytes()).to_bytes() == sensor.to_bytes()


def test_noise_is_not_taken_for_a_sensor_table():
    for seed in range(200):
        try:
            sensor = Sensor.from_bytes(np.random.default_rng(seed).bytes(60))
        except DamagedFileError:
            continue
        assert sensor.is_within_limits()
