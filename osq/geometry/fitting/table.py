"""Turns a pose and cones into a `Sensor`, with its lattices, no more precise than pays."""

from typing import NamedTuple

import numpy as np

from osq.geometry.fitting.beams import Beams
from osq.geometry.fitting.cones import RANGE, sharpness, spread
from osq.geometry.fitting.firings import Firings, find_firings, sort_scan, usual_interval
from osq.geometry.fitting.lattices import find_range_lattice
from osq.geometry.fitting.pose import Pose
from osq.geometry.polar import BEAM, RADIAN, TURN
from osq.geometry.sensor import Sensor

# What knowing its ray saves on a point, measured on sweeps of seven sensors.
_BYTES_PER_RAY = 0.035
# Makers count ranges in round units.
_ROUND_PERIODS = np.outer(10.0 ** np.arange(-4, 3), [1, 2, 2.5, 4, 5, 8]).ravel()


class Frame(NamedTuple):
    """How the lengths that the fit works in relate to the grid."""

    #: Their origin, in cells.
    start: np.ndarray
    #: A cell's size in them, and in the file's units.
    cell: float
    cell_size: float
    #: How far the source's own rounding can have moved a point without changing its cell.
    margin: float = 0.0

    @property
    def unit(self) -> float:
        return 256 / self.cell


def origin_only(pose: Pose, frame: Frame) -> Sensor:
    settings = pose.moved(frame.start * frame.cell).settings(frame.unit)
    settings["cell_scale"] = np.clip(round(4 * np.log2(frame.cell_size)), -128, 128)
    settings["interval"], settings["slot_period"] = 1 << 16, 256
    return Sensor(settings)


def complete(found: Beams, share: float, frame: Frame) -> Sensor | None:
    """The whole sensor, from a random `share` of its points. None if the cones are an accident."""
    cones, view, scatter = found.cones, found.view, spread(found.error)
    scan = sort_scan(found.beam, view.azimuth, view.radius, len(cones))
    interval, regularity = usual_interval(scan, share)
    # Flat ground can pass for blurred cones, but not for even steps along them.
    if regularity < 0.2 and sharpness(view, found.error) * found.coverage < 0.8:
        return None

    settings, beams = origin_only(found.pose, frame).settings, np.zeros(len(cones), BEAM)
    settings["coverage"], settings["interval"] = min(round(16 * found.coverage), 16), interval
    # Scatter that is only the source's rounding moves no point out of its true cell.
    is_exact = scatter < 0.9 * frame.margin
    settings["cone_spread"] = 0 if is_exact else scatter * frame.unit
    decides_cells = is_exact and scatter > frame.cell / 24
    precision = frame.cell / 48 if decides_cells else max(frame.cell / 12, scatter / 4)
    precision = min(precision, RANGE / 1200)
    beams["slope"] = _rounded(cones[:, 0] * (1 << 24), precision / (3 * RANGE) * (1 << 24))
    drop = (cones[:, 0] - beams["slope"] / (1 << 24)) * RANGE
    beams["height"] = _rounded((cones[:, 1] + drop) * frame.unit, precision * frame.unit)

    sensor = Sensor(settings, beams)
    # Rays tell something of points that lie further apart than a cell is wide.
    resolved = np.count_nonzero(view.radius > frame.cell * RADIAN / interval) / share
    expected = scatter if decides_cells else np.inf
    if resolved > len(cones) / _BYTES_PER_RAY and (
        firings := find_firings(scan, interval, share, precision, expected)
    ):
        richer = _with_firings(sensor, firings, precision, frame)
        cost = len(richer.to_bytes()) - len(sensor.to_bytes())
        sensor = richer if cost < resolved * _BYTES_PER_RAY else sensor
    rows = slice(None, None, 1 if decides_cells else 3)
    _add_range_lattice(sensor.settings, sensor.beams, view.radius[rows], found.beam[rows], frame)
    return sensor


def _with_firings(sensor: Sensor, firings: Firings, precision: float, frame: Frame) -> Sensor:
    settings, beams = sensor.settings.copy(), sensor.beams.copy()
    precision = max(precision, firings.spread / 20)
    settings["slot_period"] = max(round(firings.period * 256), 256)
    settings["firing_spread"] = firings.spread * frame.unit * (firings.spread > 0.9 * frame.margin)
    beams["sideways"] = _rounded(firings.sideways * frame.unit, precision * frame.unit)
    turn = _rounded(firings.turn + settings["seam"], precision / (2 * RANGE) * RADIAN)
    beams["turn"] = (turn + TURN // 2) % TURN - TURN // 2
    in_turn = firings.slots * settings["slot_period"] >> 8 < TURN
    return Sensor(settings, beams, firings.slots[in_turn])


def _add_range_lattice(
    settings: np.ndarray, beams: np.ndarray, radius: np.ndarray, beam: np.ndarray, frame: Frame
) -> None:
    periods = _ROUND_PERIODS * (256 / frame.cell_size)
    # On a coarser lattice, a ring on the ground would keep to one period by itself.
    longest = max(RANGE, np.quantile(radius[::16], 0.9) / 2) * frame.unit / 200
    periods = periods[(periods >= 96) & (periods < longest)]
    if not len(periods):
        return
    radius = radius * frame.unit
    radius -= (beams["sideways"] ** 2 / 2)[beam] / radius
    distance = radius * np.hypot(1, beams["slope"] / (1 << 24))[beam]
    period, phase = find_range_lattice(distance, beam, len(beams), periods)
    if period:
        settings["range_frequency"] = round(TURN / period)
        beams["range_phase"] = _rounded(phase * TURN, TURN / 256)


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    """Rounds to the power of two at or below `step`. Low bits that are all zero are not stored."""
    power = 1 << max(int(np.log2(max(step, 1))), 0)
    return np.rint(values / power).astype(np.int64) * power
