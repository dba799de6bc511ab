"""Follows a beam round a sensor at the origin whose rays are not known exactly.

A point is expected where its guide lies, turned by a whole number of small angles. The axis that
runs more nearly along that ray is corrected first, and the ray then gives the other two. Each row
passes on where its point lay before rounding, and how far beside and above the origin its ray runs.
"""

import numpy as np

from osq.points.tabled.predictors import GuidedRows
from osq.points.tabled.reals import WHOLE, cosines_and_sines, number_of, tidy, value_of
from osq.runtime.compiling import as_int, inlined, kernel
from osq.runtime.wrapping import either, minus, negated, plus

#: The small angle counts 2**-40 radians.
ANGLE_UNIT = 2.0**-40
_BLOCK = 1024
_X, _Y, _Z, _RADIUS, _SIDE, _LIFT, _STATE = range(7)
# The smaller these are, the less change of range it takes to move a ray's side or lift.
_SIDE_INERTIA, _LIFT_INERTIA = 2.0**-9, 2.0**-6
# Adding and subtracting this keeps a whole number's fraction from dwindling to a subnormal one.
_BULK = 2.0**20

Triple = tuple[np.ndarray, ...]


def follow(
    decoding: bool, given: Triple, advances: np.ndarray, angle: int, meaning: int, rows: GuidedRows
) -> np.ndarray:
    """From x, y and z to three misses, or back, as 3 x N numbers. `advances` count the angles."""
    result, room = np.zeros((3, len(advances)), np.int64), np.empty((3, _BLOCK))
    axes, misses = (tuple(result), given) if decoding else (given, tuple(result))
    states = np.empty((len(advances), _STATE))
    states[:1] = 0
    _follow(decoding, axes, misses, advances, angle * ANGLE_UNIT, meaning, rows, states, *room)
    return result


@inlined
def _code(
    decoding: bool, numbers: np.ndarray, misses: np.ndarray, row: np.uint64, expected: float,
    meaning: int,
) -> float:  # fmt: skip
    """Returns the row's value. A whole miss is negative on the expected value's side."""
    rounded = number_of(expected, meaning)
    flip = meaning == WHOLE and expected > rounded
    if decoding:
        numbers[row] = number = plus(rounded, negated(misses[row], flip))
    else:
        number = numbers[row]
        misses[row] = negated(minus(number, rounded), flip)
    return value_of(number, meaning)


@inlined
def _unrounded(value: float, expected: float, meaning: int) -> float:
    """Near what was expected, as far as that rounds to the value."""
    apart = (expected - value) * 0.875
    apart = either(apart > -0.5, apart, -0.5)
    return value + either(apart < 0.5, apart, 0.5) + _BULK - _BULK if meaning == WHOLE else value


@inlined
def _learnt(offset: float, miss: float, lever: float, inertia: float, most: float) -> float:
    """A miss of `most` or more has another cause, such as the start of the next beam."""
    step = miss * lever * 0.5 / (lever * lever + inertia)
    return either(abs(miss) < most, tidy(offset + step), offset)


@kernel
def _follow(
    decoding: bool, axes: Triple, misses: Triple, advances: np.ndarray, angle: float, meaning: int,
    rows: GuidedRows, states: np.ndarray, angles: np.ndarray, cosines: np.ndarray,
    sines: np.ndarray,
) -> None:  # fmt: skip
    for start in range(0, len(advances), _BLOCK):
        count = np.uint64(min(_BLOCK, len(advances) - start))
        for i in range(count):
            angles[i] = np.int16(advances[np.uint64(start) + i]) * angle
        cosines_and_sines(angles[:count], cosines, sines)
        for i in range(count):
            row = np.uint64(start) + i
            if rows.gaps[row]:
                source = np.uint64(rows.sources[row])
                for axis in range(3 if decoding else 0):
                    axes[axis][row] = axes[axis][source]
                for part in range(_STATE):
                    states[row, part] = states[source, part]
                continue
            last = states[np.uint64(rows.guides[row])]
            radius, side, lift, height = last[_RADIUS], last[_SIDE], last[_LIFT], last[_Z]
            along = last[_X] * cosines[i] - last[_Y] * sines[i]
            across = last[_Y] * cosines[i] + last[_X] * sines[i]
            first = as_int(abs(across) > abs(along))
            along, across = (across, along) if first else (along, across)
            major = _code(decoding, axes[first], misses[0], row, along, meaning)

            over = 1 / along
            nearer = 1 - major * over
            lever, most = (
                nearer * (over * (-radius if first else radius)),
                abs(nearer) * radius / 16,
            )
            expected = major * (across * over) + side * lever
            minor = _code(decoding, axes[1 - first], misses[1], row, expected, meaning)
            states[row, _SIDE] = _learnt(side, minor - expected, lever, _SIDE_INERTIA, most)
            minor = _unrounded(minor, expected, meaning)
            states[row, _X], states[row, _Y] = (minor, major) if first else (major, minor)

            states[row, _RADIUS] = reach = np.sqrt(major * major + minor * minor)
            lever = 1 - reach / radius
            expected = height + (lift - height) * lever
            height = _code(decoding, axes[2], misses[2], row, expected, meaning)
            states[row, _LIFT] = _learnt(lift, height - expected, lever, _LIFT_INERTIA, most)
            states[row, _Z] = _unrounded(height, expected, meaning)
