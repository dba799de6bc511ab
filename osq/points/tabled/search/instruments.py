"""Finds what took a chunk's points: a spinning sensor, a camera, or neither."""

from typing import NamedTuple

import numpy as np

from osq.points.tabled.rays import RayTable
from osq.points.tabled.search.beams import BeamRule, find_beams
from osq.points.tabled.search.coordinates import Coordinates, is_around_origin
from osq.points.tabled.search.rays import find_table
from osq.points.tabled.search.scenes import LONGEST_PERIOD, find_period
from osq.points.tabled.search.sweeps.arithmetic import NO_FIT, Fit
from osq.points.tabled.search.sweeps.fans import fan_of
from osq.points.tabled.search.sweeps.measuring import moved_back
from osq.points.tabled.search.sweeps.poses import find_pose
from osq.points.tabled.search.sweeps.samples import middle

# From one point of a beam to its next, as a share of the range.
_LONGEST_ADVANCE = 0.015
_CLOSE_FIT = 0.25


class Instrument(NamedTuple):
    """`period` is the number of rows in a line of an image, or 0."""

    beams: BeamRule | None
    table: RayTable | None
    period: int


def find_instrument(
    coordinates: Coordinates, odd: np.ndarray, rings: np.ndarray | None
) -> Instrument:
    coordinates, beams, table = coordinates.for_rays(), None, None
    if is_around_origin(coordinates.values):
        beams, table = _find_rays(coordinates, odd, rings)
    elif rings is not None:
        beams = find_beams(coordinates.points, odd, rings)
    if beams and beams.interleaved:
        return Instrument(beams, table, 0)
    slab = slice(max(len(odd) // 2 - 2 * LONGEST_PERIOD, 0), len(odd) // 2 + LONGEST_PERIOD)
    period = find_period(coordinates.take(slab).points, odd[slab])
    if rings is not None and not period:
        lengths = set(np.bincount(rings).tolist()) - {0}
        period = lengths.pop() if len(lengths) == 1 else 0
    return Instrument(beams if table else None, table, period)


def _find_rays(
    coordinates: Coordinates, odd: np.ndarray, rings: np.ndarray | None
) -> tuple[BeamRule | None, RayTable | None]:
    """In the cloud's own frame, or else in one that it was moved from."""
    points = coordinates.points

    def fit(beams: BeamRule | None) -> Fit:
        if beams is None:
            return NO_FIT
        own = moved_back(points, beams.pose)
        return find_table(coordinates, own, odd, beams.of(own, odd, rings), beams.pose)

    unmoved = fit(beams := find_beams(points, odd, rings))
    if unmoved.misfit < _CLOSE_FIT or not (beams or _leaps(coordinates, odd)):
        return beams, unmoved.table
    known = beams.of(points, odd, rings)[~odd] if beams else None
    if (found := find_pose(points.compress(~odd, axis=1), known)) is None:
        return beams, unmoved.table
    moved = fit(others := find_beams(points, odd, rings, found[0], fan_of(found[1])))
    if moved.misfit < unmoved.misfit or not beams:
        return others, moved.table
    return beams, unmoved.table


def _leaps(coordinates: Coordinates, odd: np.ndarray) -> bool:
    """Whether rows are too far apart to follow one beam round, so that beams may take turns."""
    rows = np.arange(1, len(odd), len(odd) // 256 + 1)
    rows = rows[~odd[rows] & ~odd[rows - 1]]
    points = coordinates.points[:, rows]
    steps = np.abs(points - coordinates.points[:, rows - 1]).sum(axis=0)
    return middle(steps[steps > 0]) > _LONGEST_ADVANCE * middle(np.abs(points).sum(axis=0))
