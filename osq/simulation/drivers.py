"""Sweeps as drivers compute them: a sensor's whole numbers, turned into float32 in several ways."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from osq.cloud import PointCloud
from osq.simulation import places
from osq.simulation.ranging import measured
from osq.simulation.scene import unit

_HEIGHT, _REACH, _NOISE = 1.8, 100, 0.008
_FIRINGS_PER_PACKET = 10
_FIRING_SECONDS, _BEAM_SECONDS = 55e-6, 1.3e-6


class Packets(NamedTuple):
    """By firing and beam. Angles are in degrees, and steps count `steps` per turn."""

    counts: np.ndarray
    step: np.ndarray
    steps: int
    elevation: np.ndarray
    turn: np.ndarray


Axes = tuple[np.ndarray, np.ndarray, np.ndarray]


def _single(values: np.ndarray) -> np.ndarray:
    return np.asarray(values).astype(np.float32)


def _cosine_and_sine(radians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    angles = _single(radians).astype(np.float64)
    return _single(np.cos(angles)), _single(np.sin(angles))


def _adding_angles(data: Packets) -> Axes:
    """All in float32, clockwise from y."""
    distance = _single(data.counts * 0.004)
    azimuth = _single(data.step * 2 * np.pi / data.steps) + _single(np.radians(data.turn))
    (flat, up), (ahead, aside) = map(_cosine_and_sine, (np.radians(data.elevation), azimuth))
    return distance * flat * aside, distance * flat * ahead, distance * up


def _turning_directions(data: Packets) -> Axes:
    """Tables of sines for the steps and for the beams, joined by the angle-sum formula."""
    distance = _single(data.counts) * np.float32(0.002)
    degrees = _single(data.step) * np.float32(360 / data.steps)
    angles = degrees.astype(np.float64), data.turn, data.elevation
    (cos, sin), (turn_cos, turn_sin), (flat, up) = (_cosine_and_sine(np.radians(a)) for a in angles)
    ahead, aside = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
    return distance * flat * ahead, -(distance * flat * aside), distance * up


def _looking_up(data: Packets) -> Axes:
    """Millimetres times a direction, plus an offset for the lens at the front of the head."""
    front, lift, head = 0.015806, 0.03618, -2 * np.pi * data.step / data.steps
    directions = np.stack(_towards(head - np.radians(data.turn), data.elevation), axis=-1)
    lens = np.stack([front * np.cos(head), front * np.sin(head), lift + 0 * head], axis=-1)
    offsets = _single(lens - front * directions)
    x, y, z = np.moveaxis(
        _single(data.counts)[..., None] * _single(directions / 1000) + offsets, -1, 0
    )
    return x, y, z


def _in_doubles(data: Packets) -> Axes:
    """Rounded only at the end, with lasers that sit beside the axis."""
    azimuth = 2 * np.pi * data.step / data.steps + np.radians(data.turn)
    x, y, z = (data.counts * 0.005 * axis for axis in _towards(azimuth, data.elevation))
    return _single(x - 0.013 * np.sin(azimuth)), _single(y + 0.013 * np.cos(azimuth)), _single(z)


def _towards(azimuth: np.ndarray, elevation: np.ndarray) -> Axes:
    flat, up = np.cos(np.radians(elevation)), np.sin(np.radians(elevation))
    return flat * np.cos(azimuth), flat * np.sin(azimuth), up + 0 * azimuth


#: Each way's function, and the metres in a count.
ARITHMETICS: dict[str, tuple[Callable[[Packets], Axes], float]] = {
    "adding angles": (_adding_angles, 0.004),
    "turning directions": (_turning_directions, 0.002),
    "looking up": (_looking_up, 0.001),
    "in doubles": (_in_doubles, 0.005),
}


@dataclass(frozen=True)
class Driver:
    """A sensor that stands still, and the program that turns its packets into clouds."""

    arithmetic: str = "adding angles"
    beams: int = 32
    firings: int = 900
    steps: int = 36_000
    #: Whether points come beam by beam, and not firing by firing.
    by_beam: bool = False
    #: What a shot without an echo leaves on each axis, if it leaves a row.
    blank: float | None = None
    #: Whether each shot gives two returns, most of them the same.
    dual: bool = False
    #: The share of the packets that are lost.
    lost: float = 0

    def sweeps(self, seed: int = 0) -> Iterator[PointCloud]:
        """Turn after turn, with the fields intensity, ring, distance and time."""
        random = np.random.default_rng(seed)
        scene, (compute, metres) = places.street(random), ARITHMETICS[self.arithmetic]
        elevation = (np.linspace(12, -24, self.beams) + random.normal(0, 0.03, self.beams)).round(3)
        turn = random.choice([-3.125, -1.042, 1.042, 3.125], self.beams)
        interval, shape = self.steps / self.firings, (self.firings, self.beams, 1 + self.dual)
        firing, beam, _ = np.indices(shape)
        for number in range(2**31):
            # An encoder with many steps does not stop on the same ones twice.
            wander = random.normal(0, 0.02, self.firings).cumsum() * (interval > 1)
            step = np.rint(firing * interval + wander[firing]).astype(int) % self.steps
            data = Packets(
                0 * step + round(10 / metres), step, self.steps, elevation[beam], turn[beam]
            )
            aims = unit(*(axis.ravel().astype(np.float64) for axis in compute(data)))
            echoes = scene.cast(0 * aims + [0, 0, _HEIGHT], aims, _REACH, seed)
            ranges = measured(echoes, np.full(len(aims), _NOISE), _REACH, random)
            count = np.rint(np.nan_to_num(ranges, posinf=0) / metres).reshape(shape)
            intensity = np.clip(255 * echoes.reflectance + random.normal(0, 2, len(aims)), 0, 255)
            intensity = np.rint(intensity.reshape(shape))
            for field in (count, intensity):
                repeats = np.random.default_rng(number).random(shape) < 0.9
                field[:] = np.where(repeats, field[..., :1], field)
            count *= (random.random(self.firings) >= self.lost)[firing // _FIRINGS_PER_PACKET]
            seconds = number / 10 + firing * _FIRING_SECONDS + beam * _BEAM_SECONDS
            fields = {
                "intensity": _single(intensity * (count > 0)),
                "ring": beam.astype(np.uint16),
                "distance": _single(count * metres),
                "time": 1.7e9 + seconds,
            }
            yield self._cloud(np.stack(compute(data._replace(counts=count)), axis=-1), fields)

    def _cloud(self, xyz: np.ndarray, fields: dict[str, np.ndarray]) -> PointCloud:
        shots = np.arange(xyz.size // 3).reshape(xyz.shape[:3])
        rows = (shots.swapaxes(0, 1) if self.by_beam else shots).ravel()
        xyz, is_blank = xyz.reshape(-1, 3), fields["distance"].ravel() == 0
        xyz[is_blank] = self.blank or 0
        rows = rows[~is_blank[rows]] if self.blank is None else rows
        return PointCloud(xyz[rows], {name: v.ravel()[rows] for name, v in fields.items()})
