"""Computes points as a spinning sensor's driver does, from beam, azimuth step and range count.

Drivers differ in where they round to float32, and the table says where. It need not be right,
as each point is then corrected.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property

import numpy as np

from osq.points.description import Description
from osq.points.tabled.reals import SINGLE, cosines_and_sines, number_of, single
from osq.runtime.compiling import compiled, inlined, kernel

MAX_TABLED_BEAMS = 512
#: A table counts angles in billionths of a degree, and lengths in billionths of the file's unit.
BILLION = 10**9
#: A beam's two angles; what it adds to a range; where it starts, outward, sideways and up; and by
#: how many float32 places the cosine and the sine of its elevation differ from the nearest.
PARTS = ELEVATION, TURN, BIAS, OUT, SIDE, LIFT, COSINE_NUDGE, SINE_NUDGE = range(8)
_MOST_PART, _MOST_STEPS = 1 << 48, 1 << 31
_POSE_BITS = 40
_BLOCK = 1024
# A beam's constants are the table's parts as reals, with these in place of the nudges, and more.
_COSINE, _SINE, _TURN_COSINE, _TURN_SINE, _CONSTANTS = range(COSINE_NUDGE, COSINE_NUDGE + 5)


class Rounds(IntFlag):
    """What a driver holds in float32, and how it arranges its sums."""

    UNIT = 1
    DISTANCE = 2
    CONSTANTS = 4
    PRODUCTS = 8
    DEGREES = 16
    STEP = 32
    AZIMUTH = 64
    DIRECTION = 128
    #: It turns a step's direction by the beam's, and does not add their angles.
    TURNS_DIRECTION = 256
    #: It has a direction and an origin for every ray, and multiplies the one by the count.
    LOOKS_UP = 512
    #: It adds the lens's outward and sideways offsets as one term.
    ONE_OFFSET = 1024
    #: It holds the width of a step in radians, and multiplies that.
    WIDTH = 2048


@dataclass(frozen=True, eq=False)
class RayTable:
    """A sensor and its driver.

    Attributes
    ----------
    steps, unit
        The azimuth steps in a turn, and the length of a range count.
    facing
        Bits that negate x and negate y, after a third has swapped them.
    beams
        A row of `PARTS` for each beam.
    pose
        Empty, or a rotation and a shift that move the points, as 3 x 4 integers in 2**-40.
    """

    rounds: int
    steps: int
    unit: int
    facing: int
    beams: np.ndarray
    pose: np.ndarray

    def describe(self) -> list[int]:
        numbers = [self.rounds, self.steps, self.unit, self.facing, len(self.beams)]
        for part in self.beams.T:
            pitch = int(np.gcd.reduce(part))
            numbers += [pitch, *np.diff(part // pitch, prepend=0).tolist()] if pitch else [0]
        return [*numbers, len(self.pose), *self.pose.ravel().tolist()]

    @classmethod
    def read(cls, description: Description) -> "RayTable":
        rounds, steps = description.take(0, sum(Rounds)), description.take(1, _MOST_STEPS)
        unit, facing = description.take(1, _MOST_PART), description.take(0, 7)
        beams = np.zeros((description.take(1, MAX_TABLED_BEAMS), len(PARTS)), np.int64)
        for part in beams.T:
            if pitch := description.take():
                part[:] = np.cumsum(description.take_many(len(part))) * pitch
        pose = description.take_many(12 * (description.take(0, 3) > 0)).reshape(-1, 4)
        return cls(rounds, steps, unit, facing, beams.clip(-_MOST_PART, _MOST_PART), pose)

    @cached_property
    def constants(self) -> np.ndarray:
        return _constants(self.beams, int(self.rounds))

    def place(self, gaps: np.ndarray, rays: Sequence[np.ndarray], meaning: int) -> np.ndarray:
        """3 x N numbers of that meaning, from beams, steps and counts. They are zero in `gaps`."""
        pose = np.ldexp(self.pose.astype(np.float64), -_POSE_BITS)
        settings = int(self.rounds), self.steps, self.unit / BILLION, self.facing, meaning
        placed, room = np.zeros((3, len(gaps)), np.int64), np.empty((4, _BLOCK))
        _place(settings, self.constants, pose, gaps, tuple(rays), placed, room)
        return placed

    def readings(
        self, beams: np.ndarray, steps: np.ndarray, counts: np.ndarray, of_azimuths: int
    ) -> np.ndarray:
        """The distances or the azimuths, as ordinals of float32."""
        settings = int(self.rounds), self.steps, self.unit / BILLION, of_azimuths
        readings = np.empty_like(beams)
        _readings(settings, self.constants, beams, steps, counts, readings)
        return readings


def pose_numbers(matrix: np.ndarray) -> np.ndarray:
    return np.rint(np.ldexp(matrix, _POSE_BITS)).astype(np.int64)


@compiled
def _constants(parts: np.ndarray, rounds: int) -> np.ndarray:
    count, narrow = len(parts), rounds & Rounds.CONSTANTS.value
    constants, angles = np.empty((count, _CONSTANTS)), np.empty(2 * count)
    for beam in range(count):
        for part in range(LIFT + 1):
            value = parts[beam, part] / BILLION
            if part <= TURN:
                value = angles[part * count + beam] = single(value * math.pi / 180, narrow)
            constants[beam, part] = single(value, narrow and part != BIAS)
    cosines, sines = np.empty(2 * count), np.empty(2 * count)
    cosines_and_sines(angles, cosines, sines)
    for beam in range(count):
        for part, value in ((COSINE_NUDGE, cosines[beam]), (SINE_NUDGE, sines[beam])):
            bits = np.float32(value).view(np.int32) + min(max(parts[beam, part], -64), 64)
            nudged = np.int32(bits).view(np.float32) if value else 0.0
            constants[beam, part] = nudged if narrow else value
        constants[beam, _TURN_COSINE] = single(cosines[count + beam], narrow)
        constants[beam, _TURN_SINE] = single(sines[count + beam], narrow)
    return constants


@inlined
def _row_of(constants: np.ndarray, beam: int) -> np.uint64:
    return min(np.uint64(beam), np.uint64(len(constants) - 1))


@inlined
def step_angle(step: int, steps: int, rounds: int) -> float:
    """A step's azimuth in radians, before the beam's turn is added."""
    whole = np.float64(np.int32(step))
    whole -= steps * np.floor((whole + 0.5) * (1 / steps))
    if rounds & Rounds.WIDTH.value:
        return single(whole * single(2 * math.pi / steps, 1), rounds & Rounds.STEP.value)
    narrow = rounds & Rounds.DEGREES.value
    degrees = single(whole * single(360 / steps, narrow), narrow)
    return single(degrees * (math.pi / 180), rounds & Rounds.STEP.value)


@inlined
def _azimuth(beam: np.ndarray, step: int, steps: int, rounds: int) -> float:
    turn = 0.0 if rounds & Rounds.TURNS_DIRECTION.value else beam[TURN]
    return single(step_angle(step, steps, rounds) + turn, rounds & Rounds.AZIMUTH.value)


@inlined
def distance_of(count: int, unit: float, bias: float, rounds: int) -> float:
    distance = np.int32(count) * single(unit, rounds & Rounds.UNIT.value) + bias
    return single(distance, rounds & Rounds.DISTANCE.value)


@inlined
def _looked_up(count: int, unit: float, bias: float, direction: float, offset: float) -> float:
    along = single(np.int32(count) * single(direction * unit, 1), 1)
    return along + single(offset + direction * bias, 1)


@inlined
def _point(
    beam: np.ndarray, count: int, unit: float, cosine: float, sine: float, rounds: int
) -> tuple[float, float, float]:
    narrow, bias = rounds & Rounds.PRODUCTS.value, beam[BIAS]
    cosine = single(cosine, rounds & Rounds.DIRECTION.value)
    sine = single(sine, rounds & Rounds.DIRECTION.value)
    if rounds & Rounds.TURNS_DIRECTION.value:
        along, across = beam[_TURN_COSINE], beam[_TURN_SINE]
        cosine, sine = (
            single(single(cosine * along, narrow) - single(sine * across, narrow), narrow),
            single(single(sine * along, narrow) + single(cosine * across, narrow), narrow),
        )
    x_side, x_out = -beam[SIDE] * sine, beam[OUT] * cosine
    y_side, y_out = beam[SIDE] * cosine, beam[OUT] * sine
    if rounds & Rounds.LOOKS_UP.value:
        return (
            _looked_up(count, unit, bias, cosine * beam[_COSINE], x_side + x_out),
            _looked_up(count, unit, bias, sine * beam[_COSINE], y_side + y_out),
            _looked_up(count, unit, bias, beam[_SINE], beam[LIFT]),
        )
    if rounds & Rounds.ONE_OFFSET.value:
        x_side, x_out, y_side, y_out = 0.0, x_side + x_out, 0.0, y_side + y_out
    distance = distance_of(count, unit, bias, rounds)
    flat = single(distance * beam[_COSINE], narrow)
    x = single(single(flat * cosine, narrow) + single(x_side, narrow), narrow)
    y = single(single(flat * sine, narrow) + single(y_side, narrow), narrow)
    z = single(distance * beam[_SINE], narrow)
    return x + single(x_out, narrow), y + single(y_out, narrow), z + beam[LIFT]


@kernel
def _place(
    settings: tuple[int, int, float, int, int], constants: np.ndarray, pose: np.ndarray,
    gaps: np.ndarray, rays: tuple[np.ndarray, ...], placed: np.ndarray, room: np.ndarray,
) -> None:  # fmt: skip
    (rounds, steps_per_turn, unit, facing, meaning), (beams, steps, counts) = settings, rays
    rows, angles, cosines, sines = room[0].view(np.uint64), room[1], room[2], room[3]
    for start in range(0, len(gaps), _BLOCK):
        filled = np.uint64(0)
        for row in range(np.uint64(start), np.uint64(min(start + _BLOCK, len(gaps)))):
            rows[filled] = row
            filled += np.uint64(not gaps[row])
        for i in range(filled):
            beam = constants[_row_of(constants, beams[rows[i]])]
            angles[i] = _azimuth(beam, steps[rows[i]], steps_per_turn, rounds)
        cosines_and_sines(angles[:filled], cosines, sines)
        for i in range(filled):
            row = rows[i]
            beam = constants[_row_of(constants, beams[row])]
            x, y, z = _point(beam, counts[row], unit, cosines[i], sines[i], rounds)
            x, y = (y, x) if facing & 4 else (x, y)
            x, y = -x if facing & 1 else x, -y if facing & 2 else y
            for axis, value in enumerate((x, y, z)):
                if len(pose):
                    value = (
                        pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]
                    )
                placed[axis, row] = number_of(value, meaning)


@kernel
def _readings(
    settings: tuple[int, int, float, int], constants: np.ndarray, beams: np.ndarray,
    steps: np.ndarray, counts: np.ndarray, readings: np.ndarray,
) -> None:  # fmt: skip
    rounds, steps_per_turn, unit, of_azimuths = settings
    for row in range(np.uint64(len(beams))):
        if of_azimuths:
            beam = constants[_row_of(constants, beams[row])]
            readings[row] = number_of(_azimuth(beam, steps[row], steps_per_turn, rounds), SINGLE)
        else:
            readings[row] = number_of(distance_of(counts[row], unit, 0.0, rounds), SINGLE)
