"""Searches for the pose from which a sample of points falls on the sharpest cones."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from osq.geometry import octree
from osq.geometry.fitting import voting
from osq.geometry.fitting.adjustment import refine_pose, seam_shift
from osq.geometry.fitting.cones import NO_CONES, RANGE, TOLERANCE, assign, from_rings, rate, spread
from osq.geometry.fitting.pose import Links, Pose

SAMPLE = 5000
# Shares of the points that lie on cones.
_SURE, _ONE_SENSOR, _USABLE, _HOPELESS = 0.9, 0.75, 0.3, 0.07
# Links that cross beams rise by more than this over their length.
_ROUGHEST = 0.03
# The bits per point that a more elaborate pose must save.
_WORTH_STORING = 0.05


class _Trial(NamedTuple):
    misfit: float
    sharpness: float
    pose: Pose
    cones: np.ndarray


def _best(*trials: _Trial) -> _Trial:
    return min(trials, key=lambda trial: trial.misfit)


def spread_rows(count: int, size: int) -> np.ndarray:
    """Rows spread by the golden ratio, which no scan order's rhythm can match."""
    if count <= size:
        return np.arange(count)
    return np.sort((np.arange(size) * 0x9E3779B9 & 0xFFFFFFFF) * count >> 32)


def find_pose(
    scaled: Callable[[np.ndarray], np.ndarray],
    rows: np.ndarray,
    ring: np.ndarray | None,
    enough: float,
) -> tuple[Pose, np.ndarray]:
    """A pose, and the cones that many of `rows` lie on from there: none, if there are no beams.

    `scaled` gives the points of some rows. The search ends once they scatter by less than `enough`.
    """
    whole = _Search(scaled, rows, ring)
    best = whole.rough()
    if _HOPELESS < best.sharpness < _ONE_SENSOR and not whole.is_exact(best):
        for part in _parts(rows, ring):
            search = _Search(scaled, part, ring)
            trial = search.rough()
            if trial.sharpness > _ONE_SENSOR:
                best = whole.extended(trial)
                break
    if best.sharpness < _USABLE:
        return best.pose, NO_CONES
    best = whole.finished(best, enough)
    # A mirror's rows pass for blurred cones, which tell the networks nothing.
    return best.pose, best.cones if best.sharpness > 0.45 or whole.is_exact(best) else NO_CONES


def _parts(rows: np.ndarray, ring: np.ndarray | None) -> Iterator[np.ndarray]:
    """Rows that may be all of one sensor, if the cloud was merged from several."""
    if len(rows) < SAMPLE:
        return
    yield rows[: len(rows) * 2 // 5]
    if ring is not None:
        low = rows[ring[rows] < np.max(ring[rows]) / 2]
        if len(low) > SAMPLE / 2:
            yield low


class _Search:
    def __init__(
        self, scaled: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, ring: np.ndarray | None
    ) -> None:
        self._scaled, self._rows, self._ring = scaled, rows, ring
        self._draw_sample(rows)

    def _draw_sample(self, rows: np.ndarray) -> None:
        rows = rows[spread_rows(len(rows), SAMPLE)]
        self._sample = self._scaled(rows)
        self._sampled_ring = None if self._ring is None else self._ring[rows]

    def extended(self, trial: _Trial) -> _Trial:
        """Takes a sensor from part of the rows to all. Among others, it keeps to its own."""
        rows = self._rows[spread_rows(len(self._rows), 3 * SAMPLE)]
        points, pose, cones = self._scaled(rows), trial.pose, trial.cones
        shift = seam_shift(pose, cones, pose.view(points), RANGE * TOLERANCE / 3, 0.35)
        pose = pose.with_seam_moved(shift)
        if (alone := self.polished(self.searched(pose), False)).sharpness > _ONE_SENSOR:
            return alone
        view = pose.view(points)
        self._draw_sample(rows[np.abs(assign(cones, view)[1]) < TOLERANCE * view.lever])
        return self.polished(self.judged(pose, cones), False)

    def judged(self, pose: Pose, cones: np.ndarray) -> _Trial:
        view = pose.view(self._sample)
        # From far enough away, any cloud lies on a cone.
        is_inside = np.median(view.lever[::16]) < 6 * RANGE
        return _Trial(*rate(cones if is_inside else NO_CONES, view), pose, cones)

    def searched(self, pose: Pose) -> _Trial:
        view, trials = pose.view(self._sample), []
        if self._sampled_ring is not None:
            trials.append(self.judged(pose, from_rings(view, self._sampled_ring)))
        if not trials or trials[0].sharpness < _SURE:
            trials.append(self.judged(pose, voting.find(view)))
        return _best(*trials)

    def refined(self, trial: _Trial, wobbling: bool) -> _Trial:
        for _ in range(8):
            before = trial
            step = self.judged(*refine_pose(trial.pose, trial.cones, self._sample, wobbling))
            trial = _best(trial, step)
            if trial.misfit > before.misfit - 0.02:
                break
        return trial

    def polished(self, trial: _Trial, wobbling: bool) -> _Trial:
        """A better pose shows cones that were missed, which give a better pose."""
        for _ in range(4):
            before, trial = trial, self.refined(trial, wobbling)
            trial = _best(trial, self.searched(trial.pose))
            if trial.misfit > before.misfit - _WORTH_STORING:
                break
        return trial

    def rough(self) -> _Trial:
        """Tries a sensor at rest at the origin, then elsewhere, and then in motion."""
        best = self.searched(Pose())
        if best.sharpness > _SURE or self.is_exact(best):
            return best
        ring = None if self._ring is None else self._ring[self._rows]
        pairs = links(self._scaled(self._rows), ring)
        trials = [best] if best.sharpness > _USABLE / 2 else []
        for pose in pairs.still_poses():
            if pairs.roughness(pose) < _ROUGHEST:
                trials.append(self.searched(pose))
                if trials[-1].sharpness > _USABLE / 2:
                    break
        if not trials:
            return best._replace(sharpness=0.0)
        best = max(trials, key=lambda trial: trial.sharpness)
        for pose in chain([best.pose], pairs.moving_poses(best.pose)):
            trial = self.searched(pose)
            if trial.sharpness > _USABLE / 3:
                best = _best(best, self.polished(trial, False))
            if best.sharpness > _SURE or self.is_exact(best):
                break
        return best

    def is_exact(self, trial: _Trial) -> bool:
        """Whether many points lie so close to the cones that the rest must be another sensor's."""
        if trial.sharpness < _USABLE:
            return False
        view = trial.pose.view(self._sample)
        off = np.abs(assign(trial.cones, view)[1]) / view.lever
        return bool(np.mean(off < TOLERANCE / 30) > 0.75 * np.mean(off < TOLERANCE))

    def finished(self, best: _Trial, enough: float) -> _Trial:
        if best.pose.values.any() and self._scatter(best) > enough / 16:
            best = _best(best, self._with_other_seam(best))
        for wobbling in (False, True):
            if self._scatter(best) < enough and (best.sharpness > _SURE or self.is_exact(best)):
                break
            trial = (self.polished if best.sharpness < 0.99 else self.refined)(best, wobbling)
            best = trial if trial.misfit < best.misfit - _WORTH_STORING else best
        return best

    def _with_other_seam(self, trial: _Trial) -> _Trial:
        """At low speed a wrong seam still shows every cone, but only as a compromise."""
        few, trials = self._sample[::3], []
        for turns in np.arange(-5, 7) / 12:
            found = trial.pose.with_seam_moved(turns), trial.cones
            for _ in range(2):
                found = refine_pose(*found, few, False)
            trials.append(self.judged(*found))
        return self.refined(_best(*trials), False)

    def _scatter(self, trial: _Trial) -> float:
        return spread(assign(trial.cones, trial.pose.view(self._sample))[1])


def links(points: np.ndarray, ring: np.ndarray | None) -> Links:
    """A sample of points, each with a close one that lies beside it rather than above."""
    order = np.argsort(octree.morton_keys((points.astype(np.int64) + (1 << 28)) >> 9))
    places = spread_rows(len(points) - 16, 2 * SAMPLE) + 8
    first, others = order[places], order[places[:, None] + np.r_[-8:0, 1:9]]
    # In a file that goes beam by beam, the row before is the best of all.
    others[:, 0] = first - 1
    x, y, _ = points[first].T[..., None]
    dx, dy, dz = (points[others, axis] - points[first, axis, None] for axis in range(3))
    radius = np.hypot(x, y) + 1
    beside = np.abs(dx * y - dy * x) / radius
    apart = np.where(beside > 1.5 * np.abs(dz), np.sqrt(dx * dx + dy * dy + 9 * dz * dz), np.inf)
    if ring is not None and np.ptp(ring[first]) > 0:
        apart[ring[others] != ring[first, None]] = np.inf
    length = apart.min(axis=1) / radius[:, 0]
    usable = np.flatnonzero((length < 1 / 20) & (radius[:, 0] > RANGE / 4))
    # Longer links say more.
    usable = usable[np.argsort(-length[usable])[:SAMPLE]] if len(usable) else np.arange(1)
    return Links(points[first[usable]], points[others[usable, apart[usable].argmin(axis=1)]])
