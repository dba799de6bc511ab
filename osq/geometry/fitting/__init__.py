"""Fits a `Sensor` to points in any order. Only the encoder does this, so floats are fine here."""

from typing import NamedTuple

import numpy as np

from osq.geometry import octree
from osq.geometry.fitting import cones as cone_fit
from osq.geometry.fitting import lattices
from osq.geometry.fitting.cones import RANGE
from osq.geometry.fitting.pose import Pose, View, pose_from_links
from osq.geometry.polar import BEAM, RADIAN, TURN
from osq.geometry.sensor import Sensor

# One turn of a sensor has a number of points between these.
_FEWEST_POINTS, _MOST_POINTS = 1000, 1 << 20
_SAMPLE = 5000
_SURE, _USABLE = 0.9, 0.3
# The bits a point that a more elaborate pose must save.
_WORTH_STORING = 0.05
# Makers count ranges in round units.
_ROUND_PERIODS = np.outer(10.0 ** np.arange(-4, 3), [1, 2, 2.5, 4, 5, 8]).ravel()


class _Trial(NamedTuple):
    misfit: float
    sharpness: float
    pose: Pose
    cones: np.ndarray


def _best(*trials: _Trial) -> _Trial:
    return min(trials, key=lambda trial: trial.misfit)


def fit_sensor(
    points: np.ndarray,
    zero: np.ndarray,
    cell_size: float,
    ring: np.ndarray | None = None,
    *,
    effort: str = "default",
    beams: bool = True,
) -> Sensor:
    """The sensor that took `points`, as far as knowing it pays.

    `points` and `zero`, the file's origin, are in leaf cells, whose size in the file's units is
    `cell_size`. `ring` is each point's beam number, if the file has one. Without `beams`, only
    the origin is recorded.
    """
    if not 1 <= len(points) <= _MOST_POINTS:
        return Sensor()
    zero = np.asarray(zero, np.float64).reshape(3)
    rows = _sample(len(points), _SAMPLE)
    sample = points[rows]
    middle, extent = np.median(sample[:500], axis=0), np.ptp(sample[:500], axis=0).max()
    zero_is_near = bool(np.abs(zero - middle).max() <= 2 * extent < 1 << 22)
    start = zero if zero_is_near else middle
    radii = np.hypot(*(sample - start)[:, :2].T)
    rows = rows[radii > extent / 1000]  # Shots without a return are often stored at the origin.
    bare = _assemble(Pose(), zero, 1.0, cell_size) if zero_is_near else Sensor()
    if len(rows) < _FEWEST_POINTS or not beams:
        return bare
    cell = RANGE / float(np.median(radii[radii > extent / 1000]))
    scaled = points - start
    scaled *= cell
    np.clip(scaled, -1 << 28, 1 << 28, out=scaled)
    pose, cones = _pose_and_cones(scaled, rows, ring, cell)
    if not len(cones):
        return bare
    margin, tie_shift = _rounding_margin(sample[:, 2])
    sensor = _with_lattices(pose, cones, scaled, start + tie_shift, cell, cell_size, margin * cell)
    return sensor if sensor and sensor.is_within_limits() else bare


def _sample(count: int, size: int) -> np.ndarray:
    """Rows spread by the golden ratio, which no scan order's rhythm can match."""
    if count <= size:
        return np.arange(count)
    return (np.arange(size) * 0x9E3779B9 & 0xFFFFFFFF) * count >> 32


def _rounding_margin(heights: np.ndarray) -> tuple[float, float]:
    """How far a source's own rounding can have moved a point without changing its cell.

    Where that rounding puts points on the cells' borders, they all go up. That is as if every
    point lay half a rounding step higher, which is the second result.
    """
    from_border = np.abs(heights % 1 - 0.5)
    on_border = from_border < 3e-3
    gap = float(np.min(from_border[~on_border], initial=0.5))
    return (gap / 2, gap / 2) if on_border.any() else (gap, 0.0)


def _pose_and_cones(
    points: np.ndarray, rows: np.ndarray, ring: np.ndarray | None, cell: float
) -> tuple[Pose, np.ndarray]:
    sample = points[rows]

    def judged(pose: Pose, cones: np.ndarray) -> _Trial:
        view = pose.view(sample)
        return _Trial(cone_fit.misfit(cones, view), cone_fit.sharpness(cones, view), pose, cones)

    def searched(pose: Pose) -> _Trial:
        view = pose.view(sample)
        if ring is not None:
            trial = judged(pose, cone_fit.from_rings(view, ring[rows]))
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
        for pose in pose_from_links(best.pose, *_links(points, ring)):
            trial = searched(pose)
            if trial.sharpness > _USABLE / 3:
                best = _best(best, polished(trial, False))
            if best.sharpness > _SURE:
                break
    for wobbling in (False, True) if best.sharpness > _USABLE else ():
        error = cone_fit.assign(best.cones, best.pose.view(sample))[1]
        if cone_fit.spread(error) < cell / 12:
            break
        trial = (polished if best.sharpness < 0.99 else refined)(best, wobbling)
        best = trial if trial.misfit < best.misfit - _WORTH_STORING else best
    return best.pose, best.cones if best.sharpness >= _USABLE else best.cones[:0]


def _links(points: np.ndarray, ring: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A sample of points, each with a close one that lies beside it rather than above."""
    order = np.argsort(octree.morton_keys((points.astype(np.int64) + (1 << 28)) >> 9))
    places = _sample(len(points) - 12, 2 * _SAMPLE) + 6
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
    usable = usable[np.argsort(-length[usable])[:_SAMPLE]] if len(usable) else np.arange(1)
    return points[first[usable]], points[others[usable, apart[usable].argmin(axis=1)]]


def _with_lattices(
    pose: Pose,
    cones: np.ndarray,
    points: np.ndarray,
    start: np.ndarray,
    cell: float,
    size: float,
    margin: float,
) -> Sensor | None:
    """Completes the cones on all points, and adds the firings and the range lattice."""
    view = pose.view(points)
    beam, error = cone_fit.assign(cones, view)
    strays = np.flatnonzero(~cone_fit.is_on_cone(view, error))
    # At the seam of a moving sensor, the turn's two ends overlap and leave strays of no beam.
    strays = strays[np.abs(view.azimuth[strays] / TURN - 0.5) < 0.47]
    if 20 < len(strays) < len(points) / 20:  # Beams with few returns escape a sample.
        cones = cone_fit.find(view.take(strays[_sample(len(strays), 1000)]), cones)
    if len(strays) > 20 or cone_fit.spread(error) > cell / 16:
        cones = cone_fit.refit(cones, view)
        beam, error = cone_fit.assign(cones, view)
    scatter = cone_fit.spread(error)
    on_cone = cone_fit.is_on_cone(view, error) | (np.abs(error) < 4 * scatter)
    scan = lattices.sort_scan(beam, view.azimuth, view.radius, on_cone, len(cones))
    interval, regularity = lattices.usual_interval(scan)
    if regularity < 0.2:  # Flat ground can pass for cones, but not for even steps along them.
        return None

    unit = 256 / cell
    sensor = _assemble(pose, start, cell, size)
    settings, beams, slots = sensor.settings, np.zeros(len(cones), BEAM), sensor.slots
    settings["coverage"] = min(round(16 * on_cone.sum() / (view.radius > RANGE / 100).sum()), 16)
    # Scatter that is only the source's rounding moves no point out of its true cell.
    is_exact = scatter < 0.9 * margin
    settings["cone_spread"], settings["interval"] = 0 if is_exact else scatter * unit, interval
    precision = max(cell / 12, scatter / 4)
    if is_exact and scatter > cell / 24:
        precision = cell / 48
    precision = min(precision, RANGE / 1200)
    beams["slope"] = _rounded(cones[:, 0] * (1 << 24), precision / (3 * RANGE) * (1 << 24))
    drop = (cones[:, 0] - beams["slope"] / (1 << 24)) * RANGE
    beams["height"] = _rounded((cones[:, 1] + drop) * unit, precision * unit)
    if firings := lattices.find_firings(scan, interval, precision):
        precision = max(precision, firings.spread / 20)
        settings["slot_period"] = max(round(firings.period * 256), 256)
        settings["firing_spread"] = firings.spread * unit * (firings.spread > 0.9 * margin)
        slots = firings.slots[firings.slots * settings["slot_period"] >> 8 < TURN]
        beams["sideways"] = _rounded(firings.sideways * unit, precision * unit)
        turn = _rounded(firings.turn + settings["seam"], precision / (2 * RANGE) * RADIAN)
        beams["turn"] = (turn + TURN // 2) % TURN - TURN // 2
    rows = np.flatnonzero(on_cone)[:: 1 if precision < cell / 12 else 3]
    _add_range_lattice(settings, beams, view, beam, rows, unit, size)
    return Sensor(settings, beams, slots)


def _add_range_lattice(
    settings: np.ndarray,
    beams: np.ndarray,
    view: View,
    beam: np.ndarray,
    rows: np.ndarray,
    unit: float,
    size: float,
) -> None:
    periods = _ROUND_PERIODS * (256 / size)
    periods = periods[(periods >= 96) & (periods < RANGE * unit / 200)]
    if not len(periods):
        return
    radius, beam = view.radius[rows] * unit, beam[rows]
    radius -= beams["sideways"][beam] ** 2 / (2 * radius)
    distance = radius * np.hypot(1, beams["slope"] / (1 << 24))[beam]
    period, phase = lattices.find_range_lattice(distance, beam, len(beams), periods)
    if period:
        settings["range_frequency"] = round(TURN / period)
        beams["range_phase"] = _rounded(phase * TURN, TURN / 256)


def _assemble(pose: Pose, start: np.ndarray, cell: float, cell_size: float) -> Sensor:
    settings = pose.moved(start * cell).settings(256 / cell)
    settings["cell_scale"] = np.clip(round(4 * np.log2(cell_size)), -128, 128)
    settings["interval"], settings["slot_period"] = 1 << 16, 256
    return Sensor(settings)


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    """Rounds to the power of two at or below `step`. Low bits that are all zero are not stored."""
    power = 1 << max(int(np.log2(max(step, 1))), 0)
    return np.rint(values / power).astype(np.int64) * power
