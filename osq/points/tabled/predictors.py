"""Predicts each code of a column from earlier rows. What the prediction misses is then coded."""

from typing import NamedTuple

import numpy as np

from osq.points.tabled.reals import number_of, value_of
from osq.runtime.compiling import as_int, compiled, inlined, kernel
from osq.runtime.wrapping import minus, plus, times

#: Zero; the guide's value; that plus the step which led to the other guide; a mean of the
#: guide, its guide and the other; the guide's value plus what its own step and the other's agree
#: on; and the guide's ratio to a parent.
PREDICTORS = ZERO, GUIDE, SLOPE, SMOOTH, BLEND, RATIO = range(6)


class GuidedRows(NamedTuple):
    """Rows in `gaps` copy the code of their row in `sources`. The others are guides."""

    gaps: np.ndarray
    sources: np.ndarray
    guides: np.ndarray
    others: np.ndarray


@inlined
def _value(codes: np.ndarray, parent: np.ndarray, factor: int, row: int) -> int:
    return minus(codes[np.uint64(row)], times(parent[np.uint64(row)], factor))


@inlined
def prediction(
    codes: np.ndarray, parent: np.ndarray, factor: int, predictor: int, rows: GuidedRows, row: int
) -> int:
    if predictor == RATIO and row:
        guide = np.uint64(rows.guides[row])
        ratio = value_of(codes[guide], factor) / value_of(parent[guide], factor)
        return number_of(value_of(parent[row], factor) * ratio, factor)
    own = times(parent[row], factor)
    if predictor == ZERO or not row:
        return own
    guided = _value(codes, parent, factor, rows.guides[row])
    if predictor == GUIDE:
        return plus(own, guided)
    other = as_int(rows.others[row])
    beside = _value(codes, parent, factor, other)
    step = minus(beside, _value(codes, parent, factor, rows.guides[np.uint64(other)]))
    if predictor != SLOPE:
        older = _value(codes, parent, factor, rows.guides[np.uint64(rows.guides[row])])
        trend = minus(guided, older)
        if predictor == BLEND:
            step = max(min(step, trend), min(max(step, trend), 0))
        else:
            step = (plus(minus(minus(beside, guided), trend), 2)) >> 2
    return plus(plus(own, guided), step)


@kernel
def find_misses(
    codes: np.ndarray, parent: np.ndarray, factor: int, predictor: int, rows: GuidedRows,
    misses: np.ndarray,
) -> None:  # fmt: skip
    """`factor` times `parent` is expected of a code.

    For a ratio, `factor` instead says what the numbers stand for.
    """
    for row in range(np.uint64(len(misses))):
        miss = minus(codes[row], prediction(codes, parent, factor, predictor, rows, row))
        misses[row] = 0 if rows.gaps[row] else miss


@kernel
def undo_misses(
    codes: np.ndarray, parent: np.ndarray, factor: int, predictor: int, rows: GuidedRows
) -> None:
    """Turns misses into codes, in place."""
    for row in range(np.uint64(len(codes))):
        code = plus(codes[row], prediction(codes, parent, factor, predictor, rows, row))
        codes[row] = codes[np.uint64(rows.sources[row])] if rows.gaps[row] else code


@compiled
def filled(given: np.ndarray, rows: GuidedRows) -> np.ndarray:
    """The codes, with those that a decoder will give the skipped rows."""
    codes = np.empty_like(given)
    codes[0] = 0
    for row in range(np.uint64(len(codes))):
        codes[row] = codes[np.uint64(rows.sources[row])] if rows.gaps[row] else given[row]
    return codes
