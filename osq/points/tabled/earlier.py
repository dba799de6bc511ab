"""Finds, for each point of a sweep, the point that an earlier sweep has on nearly the same ray."""

import numpy as np

from osq.points.tabled.rays import MAX_TABLED_BEAMS
from osq.runtime.compiling import as_int, compiled, inlined

_BINS = 4096
# How many bins to look on each side.
_REACH = 3


@inlined
def _bin(step: int, steps_per_turn: int) -> int:
    return as_int(np.floor(np.int32(step) * (_BINS / steps_per_turn) + 0.25))


@inlined
def _line(lines: np.ndarray, beam: int) -> int:
    """The last entry stands for all numbers that are no beam's."""
    return lines[min(np.uint64(beam), np.uint64(MAX_TABLED_BEAMS))]


@compiled
def same_rays(
    beams: np.ndarray, steps: np.ndarray, earlier_gaps: np.ndarray, earlier_beams: np.ndarray,
    earlier_steps: np.ndarray, steps_per_turn: int,
) -> np.ndarray:  # fmt: skip
    """The earlier row for each, or -1. Of several returns on one ray, the first counts."""
    # Only the beams that occur get a line of the image, so that a small sweep costs little.
    lines, width = np.full(MAX_TABLED_BEAMS + 1, -1, np.int64), 0
    for beam in beams:
        if 0 <= beam < MAX_TABLED_BEAMS and lines[beam] < 0:
            lines[beam], width = width, width + 1
    image = np.full(_BINS * width, -1, np.int32)
    for row in range(len(earlier_beams) - 1, -1, -1):
        line = _line(lines, earlier_beams[row])
        if not earlier_gaps[row] and line >= 0:
            image[_bin(earlier_steps[row], steps_per_turn) % _BINS * width + line] = row
    found = np.full(len(beams), -1, np.int32)
    for row in range(len(beams)):
        centre, line = _bin(steps[row], steps_per_turn), _line(lines, beams[row])
        for tried in range(2 * _REACH + 1 if line >= 0 else 0):
            away = (tried + 1) >> 1 if tried & 1 else -(tried >> 1)
            found[row] = image[np.uint64((centre + away) % _BINS * width + line)]
            if found[row] >= 0:
                break
    return found
