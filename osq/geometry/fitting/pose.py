"""Finds where the sensor stood, how it leaned, and how it moved while it turned."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from osq.geometry import polar
from osq.geometry.polar import SETTING, SETTING_LIMITS, TURN, WOBBLE_KNOTS
from osq.jit import compiled

#: The pose at mid-turn, then its change over one turn. Lengths are in the points' units.
NAMES = ("x", "y", "z", "tilt_x", "tilt_y", "drift_x", "drift_y", "drift_z", "spin_x", "spin_y")
_IS_LENGTH = np.array([True, True, True, False, False] * 2)
_LIMITS = np.array([SETTING_LIMITS[name][1] for name in NAMES])
_SEAMS_TRIED = 12


class View(NamedTuple):
    """Points in the sensor's frame. Azimuths are in 2**-32 turns from the seam."""

    radius: np.ndarray
    azimuth: np.ndarray
    height: np.ndarray

    def take(self, rows: np.ndarray) -> "View":
        return View(self.radius[rows], self.azimuth[rows], self.height[rows])


@compiled
def _view(settings: np.ndarray, columns: np.ndarray) -> np.ndarray:
    view = np.empty(columns.shape)
    for i in range(columns.shape[1]):
        x, y, z = np.int64(columns[0, i]), np.int64(columns[1, i]), np.int64(columns[2, i])
        radius, azimuth, _, _, height = polar.sight(settings[0], x, y, z)
        view[0, i] = radius
        view[1, i] = (azimuth - settings[0]["seam"]) & (TURN - 1)
        view[2, i] = height
    return view


@dataclass(frozen=True)
class Pose:
    values: np.ndarray = field(default_factory=lambda: np.zeros(len(NAMES)))
    #: In turns.
    seam: float = 0.5
    wobble: np.ndarray = field(default_factory=lambda: np.zeros(WOBBLE_KNOTS))

    def settings(self, unit: float = 1.0) -> np.ndarray:
        """The pose as a sensor's settings, with lengths multiplied by `unit`."""
        settings = np.zeros(1, SETTING)
        whole = np.rint(self.values * np.where(_IS_LENGTH, unit, 1 << 24))
        for name, value in zip(NAMES, np.clip(whole, -_LIMITS, _LIMITS), strict=True):
            settings[name] = value
        settings["seam"] = round((self.seam + 0.5) % 1 * 0x10000) * 0x10000 - TURN // 2
        settings["wobble"] = np.clip(np.rint(self.wobble * 0x10000), *SETTING_LIMITS["wobble"])
        return settings

    def view(self, points: np.ndarray) -> View:
        return View(*_view(self.settings(), np.ascontiguousarray(points.T)))

    def moved(self, change: np.ndarray) -> "Pose":
        return replace(self, values=self.values + np.pad(change, (0, len(NAMES) - len(change))))

    def with_seam_moved(self, turns: float) -> "Pose":
        """The same path, with the turn starting later."""
        return replace(self.moved(self.values[5:] * turns), seam=self.seam + turns)

    def sensitivity(self, view: View, slope: np.ndarray) -> np.ndarray:
        """How each value of the pose raises each point above a cone of that slope."""
        time = view.azimuth / TURN - 0.5
        angle = ((time + 0.5 + self.seam) * (2 * np.pi)).astype(np.float32)
        cos, sin, lever = np.cos(angle), np.sin(angle), view.radius + slope * view.height
        fixed = np.stack([slope * cos, slope * sin, -np.ones_like(slope), lever * cos, lever * sin])
        return np.concatenate([fixed, fixed * time])


def tents(place: np.ndarray, knots: int) -> np.ndarray:
    """The weights with which values at even knots over 0 .. 1 interpolate at each place."""
    return np.maximum(1 - np.abs(place * (knots - 1) - np.arange(knots)[:, None]), 0)


def robust_step(sensitivity: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, float]:
    """The change that cancels most of `error`, ignoring outliers, and the cost that is left."""
    tolerance = 2 * np.median(np.abs(error)) + 1e-9
    left = error
    for _ in range(2):
        weighted = sensitivity / (1 + (left / tolerance) ** 2)
        normal = weighted @ sensitivity.T
        damping = np.diag(np.diag(normal) * 1e-6 + 1e-9)
        change = -np.linalg.solve(normal + damping, weighted @ error)
        left = error + change @ sensitivity
    return change, float(np.log1p((left / tolerance) ** 2).sum())


def pose_from_links(start: Pose, first: np.ndarray, second: np.ndarray) -> Iterator[Pose]:
    """Poses, at rest and moving, from which the two ends of most links have equal elevation.

    A link joins two close points, which mostly share a beam. This needs no beams yet, and
    converges from metres away.
    """

    def equations(pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        a, b = pose.view(first), pose.view(second)
        slope = (a.height + b.height) / (a.radius + b.radius)
        rise = b.radius - a.radius
        # Lasers sit at different heights. These rows keep that from passing for motion.
        rank = np.argsort(np.argsort(slope)) / len(slope)
        stagger = tents(rank, 12)[:-1] * (rise / a.radius)
        change = pose.sensitivity(b, slope) - pose.sensitivity(a, slope) * (b.radius / a.radius)
        return np.concatenate([change, stagger]), b.height - a.height - slope * rise

    def step(pose: Pose, unknowns: int, rows: int = 21) -> tuple[Pose, float]:
        sensitivity, error = equations(pose)
        sensitivity = np.delete(sensitivity[:rows], slice(unknowns, 10), axis=0)
        change, cost = robust_step(sensitivity, error)
        return pose.moved(change[:unknowns]), cost

    still = start
    for _ in range(8):
        still, _ = step(still, 5, 5)
    yield still
    trials = [step(Pose(still.values, i / _SEAMS_TRIED), 10) for i in range(_SEAMS_TRIED)]
    trials.sort(key=lambda trial: trial[1])
    for moving, _ in trials[:4]:
        yield step(step(moving, 10)[0], 10)[0]
