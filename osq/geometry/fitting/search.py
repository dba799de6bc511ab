"""Searches for the pose from which a sample of points falls on the sharpest cones."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from osq.geometry import octree
from osq.geometry.fitting import cones as cone_fit
from osq.geometry.fitting.cones import RANGE
from osq.geometry.fitting.pose import Links, Pose

SAMPLE = 5000
# Shares of the points that lie on cones.
_SURE, _USABLE, _HOPELESS = 0.9, 0.3, 0.07
# The bits a point that a more elaborate pose must save.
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
    return (np.arange(size) * 0x9E3779B9 & 0xFFFFFFFF) * count >> 32


def find_pose(
    sample: np.ndarray,
    ring: np.ndarray | None,
    linked: Callable[[], Links],
    enough: float,
) -> tuple[Pose, np.ndarray]:
    """A pose, and the cones that `sample` lies on from there: none, if there are no beams.

    `linked` gives `links`, which a sensor at rest at the origin does not need. The search
    ends once points scatter by less than `enough`.
    """

    def judged(pose: Pose, cones: np.ndarray) -> _Trial:
        view = pose.view(sample)
        return _Trial(cone_fit.misfit(cones, view), cone_fit.sharpness(cones, view), pose, cones)

    def searched(pose: Pose) -> _Trial:
        view = pose.view(sample)
        if ring is not None:
            trial = judged(pose, cone_fit.from_rings(view, ring))
            if trial.sharpness > _USABLE:
                return trial
        return judged(pose, cone_fit.find(view))

    def refined(trial: _Trial, wobbling: bool) -> _Trial:
        for _ in range(8):
            before = trial
            step = judged(*cone_fit.refine_pose(trial.pose, trial.cones, sample, wobbling))
            trial = _best(trial, step)
            if trial.misfit > before.misfit - 0.02:
                break
        return trial

    def polished(trial: _Trial, wobbling: bool) -> _Trial:
        """A better pose shows cones that were missed, which give a better pose."""
        for _ in range(4):
            before, trial = trial, refined(trial, wobbling)
            trial = _best(trial, searched(trial.pose))
            if trial.misfit > before.misfit - _WORTH_STORING:
                break
        return trial

    best = searched(Pose())
    if best.sharpness < _SURE:
        pairs = linked()
        for pose in pairs.still_poses():
            trial = searched(pose)
            best = max(best, trial, key=lambda trial: trial.sharpness)
            if trial.sharpness > _USABLE / 2:
                break
        if best.sharpness < _HOPELESS:
            return best.pose, best.cones[:0]
        for pose in chain([best.pose], pairs.moving_poses(best.pose)):
            trial = searched(pose)
            if trial.sharpness > _USABLE / 3:
                best = _best(best, polished(trial, False))
            if best.sharpness > _SURE:
                break
    for wobbling in (False, True) if best.sharpness > _USABLE else ():
        error = cone_fit.assign(best.cones, best.pose.view(sample))[1]
        if cone_fit.spread(error) < enough:
            break
        trial = (polished if best.sharpness < 0.99 else refined)(best, wobbling)
        best = trial if trial.misfit < best.misfit - _WORTH_STORING else best
    return best.pose, best.cones if best.sharpness >= _USABLE else best.cones[:0]


def links(points: np.ndarray, ring: np.ndarray | None) -> Links:
    """A sample of points, each with a close one that lies beside it rather than above."""
    order = np.argsort(octree.morton_keys((points.astype(np.int64) + (1 << 28)) >> 9))
    places = spread_rows(len(points) - 12, 2 * SAMPLE) + 6
    first, others = order[places], order[places[:, None] + np.r_[-6:0, 1:7]]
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
