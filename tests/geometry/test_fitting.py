import numpy as np
import pytest

from osq import simulation
from osq.errors import DamagedFileError
from osq.geometry.fitting import fit_sensor
from osq.geometry.polar import TURN
from osq.geometry.sensor import Sensor, scan_coordinates

STEP = 0.001
SENSOR = {"beams": 32, "firings": 900}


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
