"""Finds what sensor took a chunk's points, and codes each row's beam."""

from typing import NamedTuple

import numpy as np

from osq.points.columns import Column
from osq.points.tabled import firings
from osq.points.tabled.rays import MAX_TABLED_BEAMS
from osq.points.tabled.search.columns import code_column
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.search.sweeps.fans import (
    Fan,
    find_blurred_fan,
    find_fan,
    firing_order,
)
from osq.points.tabled.search.sweeps.measuring import moved_back
from osq.points.tabled.search.sweeps.samples import middle, sample_beams
from osq.points.tabled.steps import Op, Step

NO_POSE = np.zeros((0, 4))
# With fewer points, any cloud would seem to lie on beams.
_FEWEST_POINTS, _FEWEST_PER_BEAM, _FEWEST_IN_MOST_BEAMS = 256, 32, 6


class BeamRule(NamedTuple):
    """How to tell a point's beam: by a fan in the frame that `pose` moved, or else by its ring.

    Attributes
    ----------
    numbers
        For each of the fan's beams or each ring, its place in a firing.
    period, stride, interleaved
        As in a `Scene`. The period is that of an organised sweep's empty rows.
    """

    fan: Fan | None
    pose: np.ndarray
    numbers: np.ndarray
    period: int
    stride: int
    interleaved: bool

    def of(self, points: np.ndarray, odd: np.ndarray, rings: np.ndarray | None) -> np.ndarray:
        """Every row's beam. The 3 x N points are in the sensor's frame."""
        if self.fan is None:
            return self.numbers.take(0 * odd if rings is None else rings, mode="clip")
        beams = self.numbers[self.fan.beams_of(points)]
        if self.period:
            places, live = np.arange(len(odd)) % self.period, ~odd
            usual = np.zeros(self.period, np.int64)
            usual[places[live]] = beams[live]
            known = np.bincount(places[live], minlength=self.period) > 0
            usual = usual[np.maximum.accumulate(np.arange(self.period) * known)]
            np.copyto(beams, usual[places], where=odd)
        return beams


def rings_of(values: np.ndarray | None) -> np.ndarray | None:
    """An attribute as beam numbers, if it can be that."""
    if values is None or values.shape[1] != 1:
        return None
    are_beams = 0 <= values.min() < values.max() < MAX_TABLED_BEAMS
    return values[:, 0].astype(np.int64) if are_beams else None


def find_beams(
    points: np.ndarray, odd: np.ndarray, rings: np.ndarray | None, pose: np.ndarray = NO_POSE,
    fan: Fan | None = None,
) -> BeamRule | None:  # fmt: skip
    """`fan` serves if the elevations are not sharp."""
    live = np.flatnonzero(~odd)
    if len(live) < _FEWEST_POINTS:
        return None
    returns = moved_back(points.take(live, axis=1) if odd.any() else points, pose)
    if rings is not None:
        beams, width, fan = rings[live], int(rings.max()) + 1, None
    elif fan := find_fan(returns) or fan or find_blurred_fan(returns):
        beams, width = fan.beams_of(returns), int(fan.beams[-1]) + 1
    else:
        return None
    counts = np.bincount(beams)
    counts = counts[counts > 0]
    if counts.mean() < _FEWEST_PER_BEAM or middle(counts) < _FEWEST_IN_MOST_BEAMS:
        return None
    sample, elevations = sample_beams(beams, 8), np.zeros(width)
    x, y, z = returns.take(sample.rows, axis=1)
    elevations[sample.beams] = np.arctan2(z, np.hypot(x, y)).mean(axis=1)
    numbers = firing_order(beams if rings is None else rings, elevations)
    lags = (live[sample.next_rows] - live[sample.rows]).ravel()
    interleaved = bool(np.mean(lags > 1) > 0.25)
    period = _period(live, beams, int(middle(lags[lags > 1]))) if interleaved and fan else 0
    ordered = elevations[np.argsort(numbers)]
    stride = min((1, 2, 4), key=lambda n: middle(np.abs(ordered - np.roll(ordered, n))))
    return BeamRule(fan, pose, numbers, period, stride, interleaved)


def _period(rows: np.ndarray, beams: np.ndarray, usual_lag: int) -> int:
    """After how many rows the same beam always comes again, if some rows have no return."""
    for period in (usual_lag, usual_lag + 1) if rows[-1] >= len(rows) else ():
        places, usual = rows[::7] % period, np.zeros(period, np.int64)
        usual[places] = beams[::7]
        if np.mean(usual[places] == beams[::7]) > 0.95:
            return period
    return 0


def code_beams(scene: Scene, beams: np.ndarray, width: int) -> Step:
    """As an image of returns, where the beams fire in their order."""
    draft, cells = scene.draft, len(firings.cells_of_beams(beams, width))
    if not draft.relies_on("beams fire in order", lambda: cells > 0):
        return code_column(scene, "beams", 0, beams)
    step = draft.choose("image", lambda: Step(Op.BEAMS, (), (0, width)))
    return draft.code(step, Column(0, cells), beams)
