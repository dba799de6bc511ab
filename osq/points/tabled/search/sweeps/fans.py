"""Tells which beam each point of a sweep is on, and numbers the beams as they fire."""

from typing import NamedTuple

import numpy as np

from osq.points.tabled.rays import MAX_TABLED_BEAMS
from osq.points.tabled.search.sweeps.samples import least_squares
from osq.runtime.compiling import as_int, compiled

_BINS = 1 << 14
_SAMPLE = 4096
# A blurred beam has at least one in so many points within so many bins.
_RAREST, _BLUR = 4000, 3
_PROBES, _LOOK_BACK = 384, 300


class Fan(NamedTuple):
    """Seen from `apex`, a distance from the axis and a height, each beam has one elevation."""

    apex: tuple[float, float]
    #: The beam for each bin of an elevation's sine.
    beams: np.ndarray

    def beams_of(self, points: np.ndarray) -> np.ndarray:
        return self.beams[_bins(points, *self.apex)]


def find_fan(points: np.ndarray) -> Fan | None:
    """For 3 x N points that all are returns."""
    spread = np.arange(min(_SAMPLE, points.shape[1])) * 0.6180339887 % 1 * points.shape[1]
    sample, apex = points.take(spread.astype(np.intp), axis=1), (0.0, 0.0)
    if not _is_sharp(sample, apex) and not _is_sharp(sample, apex := _find_apex(points)):
        return None
    occupied = np.flatnonzero(np.bincount(_bins(points, *apex), minlength=_BINS))
    gaps = np.flatnonzero(np.diff(occupied) > 2)
    return _between(apex, occupied[gaps], occupied[gaps + 1])


def find_blurred_fan(points: np.ndarray) -> Fan | None:
    """The same for points that were rounded, whose elevations only crowd around their beams'."""
    counts = np.bincount(_bins(points, 0.0, 0.0), minlength=_BINS)
    smooth = np.convolve(counts, np.ones(_BLUR))[_BLUR // 2 :][:_BINS]
    occupied = np.flatnonzero(smooth > counts.sum() / _RAREST)
    gaps = np.flatnonzero(np.diff(occupied) > _BLUR)
    if (
        len(gaps) < 3
        or len(occupied) > np.ptp(occupied) / 2
        or counts[occupied].sum() < 0.95 * counts.sum()
    ):
        return None
    return _between((0.0, 0.0), occupied[gaps], occupied[gaps + 1])


def fan_of(sines: np.ndarray) -> Fan | None:
    """The fan that gives each point the nearest of these rising elevations."""
    bins = np.rint((sines + 1) * (_BINS / 2 - 1)).astype(np.intp)
    return _between((0.0, 0.0), bins[:-1], bins[1:])


def _between(apex: tuple[float, float], below: np.ndarray, above: np.ndarray) -> Fan | None:
    widths = np.diff((below + above + 1) // 2, prepend=0, append=_BINS)
    if len(widths) > MAX_TABLED_BEAMS:
        return None
    return Fan(apex, np.repeat(np.arange(len(widths)), widths))


def _is_sharp(sample: np.ndarray, apex: tuple[float, float]) -> bool:
    """Whether the elevations fill far fewer bins than lie between them, and each of those well."""
    counts = np.bincount(_bins(sample, *apex))
    occupied = np.flatnonzero(counts)
    clusters = 1 + np.count_nonzero(np.diff(occupied) > 2)
    return bool(len(occupied) < min(1.5 * clusters + 2, sample.shape[1] / 8))


@compiled
def _bins(points: np.ndarray, out: float, lift: float) -> np.ndarray:
    bins = np.empty(points.shape[1], np.intp)
    for row in range(np.uint64(len(bins))):
        x, y = np.float32(points[0, row]), np.float32(points[1, row])
        along, up = np.sqrt(x * x + y * y) - np.float32(out), np.float32(points[2, row] - lift)
        sine = up / np.sqrt(along * along + up * up)
        bins[row] = as_int((sine + 1) * (_BINS / 2 - 1) + 0.5) if abs(sine) <= 1 else 0
    return bins


def _find_apex(points: np.ndarray) -> tuple[float, float]:
    """Two points of one beam lie on a line through the apex."""
    slopes, intercepts, weights = _lines(points)
    if len(slopes) < 16:
        return 0.0, 0.0
    basis, misses = np.array([-slopes, np.ones(len(slopes))]), intercepts - np.median(intercepts)
    for _ in range(12):
        misfits = misses**2 * weights
        weighted = basis * (weights / (misfits + np.median(misfits) + 1e-30) ** 2)
        apex = least_squares(weighted @ basis.T, weighted @ intercepts)
        misses = intercepts - apex @ basis
    return apex[0], apex[1]


@compiled
def _lines(points: np.ndarray) -> np.ndarray:
    """Joins some points to the recent one of nearest elevation that is at another range.

    Returns the slopes, the heights at the axis, and how well each of those is known.
    """
    lines, found, count = np.empty((3, _PROBES)), 0, points.shape[1]
    for row in range(_LOOK_BACK, count, count // _PROBES + 1):
        radius, height = np.sqrt(points[0, row] ** 2 + points[1, row] ** 2), points[2, row]
        least = np.inf
        for other in range(row - _LOOK_BACK, row):
            run = np.sqrt(points[0, other] ** 2 + points[1, other] ** 2) - radius
            rise = points[2, other] - height
            apart = abs(rise * radius - height * run) / (radius + run)
            if apart < least and abs(run) > radius / 500:
                least, lines[0, found], lines[2, found] = apart, rise / run, run / radius**2
        if least < np.inf:
            lines[1, found], lines[2, found] = (
                height - lines[0, found] * radius,
                lines[2, found] ** 2,
            )
            found += 1
    return lines[:, :found]


def firing_order(beams: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    """New numbers for the beams, which rise through a firing. It starts at the largest leap."""
    counts = np.bincount(beams, minlength=len(elevations))
    order = np.argsort(_places(beams, int(counts.argmax()), len(counts)), kind="stable")
    order = order[counts[order] > 0]
    order = np.roll(order, -np.abs(elevations[order] - np.roll(elevations[order], 1)).argmax())
    return np.argsort(np.append(order, np.flatnonzero(counts == 0)))


@compiled
def _places(beams: np.ndarray, first: int, width: int) -> np.ndarray:
    """The longest chain from beam `first` to each, in stretches where no beam comes twice."""
    places, stamps = np.zeros(width, np.int64), np.full(width, -1, np.int64)
    start, is_clean = 0, True
    for row in range(1, len(beams) + 1):
        if row == len(beams) or beams[row] == first != beams[row - 1]:
            for at in range(start + 1, row if is_clean else 0):
                beam, before = beams[at], beams[at - 1]
                places[beam] = max(places[beam], places[before] + (beam != before))
            start, is_clean = row, True
        elif beams[row] != beams[row - 1]:
            is_clean &= stamps[beams[row]] != start
            stamps[beams[row]] = start
    return places
