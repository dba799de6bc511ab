"""The one search for spinning sensors in a cloud: their poses, and the beam of each point."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from osq.geometry.fitting import voting
from osq.geometry.fitting.adjustment import refine_by_firings
from osq.geometry.fitting.completion import all_cones
from osq.geometry.fitting.cones import CLOSE, RANGE, TOLERANCE, assign, fitted, from_rings, spread
from osq.geometry.fitting.firings import aside_from_firings, find_firings, sort_scan, usual_interval
from osq.geometry.fitting.pose import Pose, View
from osq.geometry.fitting.search import SAMPLE, find_pose, spread_rows

# One turn of a sensor has a number of points between these.
FEWEST_POINTS, MOST_POINTS = 1000, 1 << 20
_MOST_SENSORS = 4


class Beams(NamedTuple):
    """One spinning sensor. Its lengths are those of ``(points - start) * scale``."""

    start: np.ndarray
    scale: float
    pose: Pose
    #: Slope and offset, from the lowest beam up.
    cones: np.ndarray
    #: The rows that lie on a beam. For each: that beam, the point as the sensor sees it, and how
    #: far it lies above the beam's cone.
    rows: np.ndarray
    beam: np.ndarray
    view: View
    error: np.ndarray
    #: Their share of the points that were looked at.
    coverage: float

    @property
    def position(self) -> np.ndarray:
        """Where the sensor was at mid-turn, in the points' own coordinates."""
        return self.start + self.pose.values[:3] / self.scale


class Outline(NamedTuple):
    """What a sample says of a cloud."""

    #: Rows that hold a return, or None for all.
    returns: np.ndarray | None
    #: The file's origin if that is near the cloud, or else the cloud's middle.
    start: np.ndarray
    zero_is_near: bool
    #: The usual distance from `start` in x and y. 0 if the cloud cannot be a sweep.
    radius: float


def outline(points: np.ndarray, zero: np.ndarray) -> Outline:
    sample, returns = points[spread_rows(len(points), 1000)], None
    # Shots without a return are stored as NaN, or all at one place.
    x = np.sort(sample[:, 0])
    repeated = x[8:][x[8:] == x[:-8]]
    if len(repeated) or not np.isfinite(sample).all():
        is_return = np.isfinite(points).all(axis=1)
        if len(repeated):
            places, counts = np.unique(sample, axis=0, return_counts=True)
            is_return &= (points != places[counts.argmax()]).any(axis=1)
        returns = np.flatnonzero(is_return)
        sample = points[returns[spread_rows(len(returns), 1000)]]
    if not len(sample):
        return Outline(returns, zero, False, 0.0)
    middle, extent = np.median(sample, axis=0), np.ptp(sample, axis=0).max()
    zero_is_near = bool(np.abs(zero - middle).max() <= 2 * extent)
    start = zero if zero_is_near else middle
    radii = np.hypot(*(sample - start)[:, :2].T)
    radii = radii[radii > extent / 300]
    count = len(radii) / len(sample) * len(points if returns is None else returns)
    if not FEWEST_POINTS <= count <= MOST_POINTS:
        return Outline(returns, start, zero_is_near, 0.0)
    # Away from the file's origin, only a cloud that thins out with distance can be a sweep.
    near, far = np.percentile(radii, [50, 90])
    return Outline(returns, start, zero_is_near, near if zero_is_near or far > 1.8 * near else 0.0)


def find_beams(
    points: np.ndarray,
    ring: np.ndarray | None = None,
    *,
    about: Outline | None = None,
    precision: float = 0.0,
    share: float = 1.0,
) -> Iterator[Beams]:
    """Each spinning sensor in a cloud, the clearest first. Later ones are sought when asked for.

    Parameters
    ----------
    points
        N x 3 floats in any unit and order. Rows without a return may be NaN or all at one place.
    ring
        Each point's beam number, if the file has one. It is only a hint.
    about
        The points' `outline`, if the file's origin is not at 0.
    precision
        A pose is good enough once points lie this close to their cones.
    share
        The share of the points to assign to beams, chosen at random.
    """
    returns, start, _, radius = about or outline(points, np.zeros(3))
    if not radius:
        return
    scale, left = RANGE / radius, np.arange(len(points)) if returns is None else returns
    scaled = partial(_scaled, points, start, scale)
    for number in range(_MOST_SENSORS):
        pose, cones = find_pose(scaled, left, ring, precision * scale)
        if not len(cones):
            return
        rows = left
        if share < 1 and not number:  # What the first sensor leaves is already such a share.
            rows = left[np.random.default_rng(0).random(len(left), np.float32) < share]
        view = pose.view(scaled(rows))
        cones, beam, error, on_cone = all_cones(cones, view, precision * scale)
        is_far = view.lever > CLOSE
        coverage = np.count_nonzero(on_cone & is_far) / (np.count_nonzero(is_far) or 1)
        left = rows[~on_cone]
        if len(left):
            rows, beam, view, error = (
                rows[on_cone],
                beam[on_cone],
                view.take(on_cone),
                error[on_cone],
            )
        if len(rows):
            yield Beams(start, scale, pose, cones, rows, beam, view, error, coverage)
        if len(left) < max(FEWEST_POINTS, len(points) * share / 20):
            return


def steadied(found: Beams, points: np.ndarray, share: float) -> Beams:
    """The same sensor, with a pose that puts its points on their firings as well as their cones."""
    scaled, beam = _scaled(points, found.start, found.scale, found.rows), found.beam
    few = spread_rows(len(beam), SAMPLE)
    few = few[found.view.lever[few] > CLOSE]
    for _ in range(2):
        scan = sort_scan(beam, found.view.azimuth, found.view.radius, len(found.cones))
        interval = usual_interval(scan, share)[0]
        firings = find_firings(scan, interval, share, RANGE * 2e-5, np.inf)
        if firings is None or not len(few):
            break
        sample = found.view.take(few)
        aside = aside_from_firings(firings, beam[few], sample)
        pose = refine_by_firings(found.pose, found.cones, sample, beam[few], aside)
        view = pose.view(scaled)
        cones = fitted(found.cones, view, beam, found.error)
        error = view.height - cones[beam, 0] * view.radius - cones[beam, 1]
        if spread(error) > 1.3 * spread(found.error):
            break
        found = found._replace(pose=pose, cones=cones, view=view, error=error)
    return found


def with_stacked(first: Beams, second: Beams, points: np.ndarray) -> Beams:
    """`first`, with those cones of a sensor above or below it that fit between its own."""
    apart = second.pose.values[:5] - first.pose.values[:5]
    if np.abs(apart[:3]).max() > RANGE / 8 or np.abs(apart[3:]).max() > 0.02:
        return first
    rows = np.concatenate([first.rows, second.rows])
    view = first.pose.view(_scaled(points, first.start, first.scale, rows))
    theirs = from_rings(view.take(np.arange(len(first.rows), len(rows))), second.beam)
    cones = voting.distinct(first.cones, theirs, 0.0)
    beam, error = assign(cones, view)
    on_cone = np.abs(error) < TOLERANCE * view.lever
    found = rows[on_cone], beam[on_cone], view.take(on_cone), error[on_cone]
    coverage = first.coverage * np.count_nonzero(on_cone) / len(first.rows)
    return Beams(first.start, first.scale, first.pose, cones, *found, coverage)


def _scaled(points: np.ndarray, start: np.ndarray, scale: float, rows: np.ndarray) -> np.ndarray:
    is_all = len(rows) == len(points) and (rows[1:] > rows[:-1]).all()
    moved = np.subtract(points.T if is_all else points.T[:, rows], start[:, None], order="C")
    moved *= scale
    np.fmin(moved, 1 << 28, out=moved)  # This also puts a NaN far out of the way.
    return np.maximum(moved, -1 << 28, out=moved).T
