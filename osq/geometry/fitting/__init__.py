"""Fits a `Sensor` to points in any order. Only the encoder does this, so floats are fine here."""

import numpy as np

from osq.entropy.effort import Effort
from osq.geometry.fitting.beams import (
    MOST_POINTS,
    Beams,
    find_beams,
    outline,
    steadied,
    with_stacked,
)
from osq.geometry.fitting.pose import Pose
from osq.geometry.fitting.search import SAMPLE, spread_rows
from osq.geometry.fitting.table import Frame, complete, origin_only
from osq.geometry.sensor import Sensor

__all__ = ["Beams", "find_beams", "fit_sensor"]
# With this many cells in a typical range, a millimetre or two in the pose starts to count.
_FINE_CELLS = 400
# With fewer, the share of the points to fit: such cells hide most of what the rest would add.
_COARSE_SHARES = {Effort.FAST: 0.25, Effort.DEFAULT: 0.5, Effort.BEST: 1.0}
# In cells: the table holds no place further away.
_FURTHEST_ORIGIN = 1 << 21


def fit_sensor(
    points: np.ndarray,
    zero: np.ndarray,
    cell_size: float,
    ring: np.ndarray | None = None,
    *,
    effort: Effort = Effort.DEFAULT,
    beams: bool = True,
) -> Sensor:
    """The sensor that took `points`, as far as knowing it pays.

    `points` and `zero`, the file's origin, are in leaf cells, whose size in the file's units is
    `cell_size`. `ring` is each point's beam number, if the file has one. Without `beams`, only
    the origin is recorded.
    """
    if not 1 <= len(points) <= MOST_POINTS:
        return Sensor()
    zero = np.asarray(zero, np.float64).reshape(3)
    about = outline(points, zero)
    bare = origin_only(Pose(), Frame(zero, 1.0, cell_size)) if about.zero_is_near else Sensor()
    bare = bare if np.abs(zero).max() < _FURTHEST_ORIGIN else Sensor()
    if not beams or not about.radius:
        return bare
    margin, tie_shift = _rounding_margin(points[spread_rows(len(points), SAMPLE), 2])
    is_coarse = about.radius < _FINE_CELLS and len(points) > 50_000
    share = _COARSE_SHARES[effort] if is_coarse else 1.0
    precision = max(1 / 12, 0.9 * margin)
    sensors = find_beams(points, ring, about=about, precision=precision, share=share)
    if (found := next(sensors, None)) is None:
        return bare
    is_thorough = effort != Effort.FAST
    if is_thorough and found.pose.values.any() and about.radius > _FINE_CELLS:
        found = steadied(found, points, share)
    # The table has one pose, so only a sensor on the same axis can join in.
    if is_thorough and found.coverage < 0.7 and (second := next(sensors, None)):
        found = with_stacked(found, second, points)
    frame = Frame(found.start + tie_shift, found.scale, cell_size, margin * found.scale)
    sensor = complete(found, share, frame)
    return sensor if sensor and sensor.is_within_limits() else bare


def _rounding_margin(heights: np.ndarray) -> tuple[float, float]:
    """How far a source's own rounding can have moved a point without changing its cell.

    Where that rounding puts points on the cells' borders, they all go up. That is as if every
    point lay half a rounding step higher, which is the second result.
    """
    from_border = np.abs(heights % 1 - 0.5)
    on_border = from_border < 3e-3
    gap = float(np.min(from_border[~on_border], initial=0.5))
    return (gap / 2, gap / 2) if on_border.any() else (gap, 0.0)
