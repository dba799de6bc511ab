"""Finds where a driver rounds, so that its floats come out to the last place."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from osq.points.tabled import rays
from osq.points.tabled.rays import BILLION, COSINE_NUDGE, SINE_NUDGE, RayTable, Rounds, step_angle
from osq.points.tabled.reals import DOUBLE, SINGLE, WHOLE, single
from osq.points.tabled.search.sweeps.lattices import TURN, straightened
from osq.points.tabled.search.sweeps.measuring import measure
from osq.points.tabled.search.sweeps.samples import Sample, middle, wrapped
from osq.runtime.compiling import compiled

_SINGLE = Rounds.DISTANCE | Rounds.CONSTANTS | Rounds.PRODUCTS | Rounds.DIRECTION
# The ways that drivers compute a point from its angle. The search goes on from the best.
_FAMILIES: tuple[int, ...] = (
    _SINGLE,
    _SINGLE | Rounds.UNIT,
    _SINGLE | Rounds.UNIT | Rounds.TURNS_DIRECTION,
    _SINGLE | Rounds.TURNS_DIRECTION,
    Rounds.CONSTANTS | Rounds.DIRECTION,
    Rounds.LOOKS_UP,
    0,
)
# The ways that they round the angle, which depends on where their count of steps starts.
_STEP_ANGLES = [Rounds.STEP | r for r in (Rounds.AZIMUTH, Rounds.DEGREES, Rounds.WIDTH, Rounds(0))]
# What each further quarter turn in the count does to the facing.
_FACINGS = 0, 6, 3, 5
# How many steps the beams may point off the count, and how many radians off their estimates.
_SHIFTS = np.array(sorted(range(-640, 641), key=abs), np.float64)
_NUDGES = _SHIFTS[:65] * 8e-9
_FEW, _TRIED_POINTS = 24, 512
# Bits a point that are not worth searching on for.
_GOOD_ENOUGH = 0.3
# With more, the rays are an illusion. Doubles have 29 more places on each axis.
_MOST_BITS = {WHOLE: 6, SINGLE: 24, DOUBLE: 24 + 3 * 29}
# A larger error of an angle counts no more. A mean square under the other is that of the products.
_WORST_ERROR, _EXPLAINED = 3e-7, 5e-8**2


class Fit(NamedTuple):
    """`misfit` runs from 0 for exact points to 1 for the worst that rays are worth it for."""

    table: RayTable | None
    misfit: float


NO_FIT = Fit(None, np.inf)


def fit_arithmetic(
    table: RayTable, points: np.ndarray, numbers: list[np.ndarray], meaning: int, sample: Sample
) -> Fit:
    """The table that gives `numbers` most nearly, if that is near."""
    rows = sample.rows[:, : max(_TRIED_POINTS // len(sample.rows), 4)]
    tried, families = [], _FAMILIES
    for one in chain(_with_angles(table, points, sample), [table]):
        trial = _Trial(one, points, numbers, meaning, sample.beams, rows)
        costs = {family: trial.bits(one.rounds | family) for family in families}
        families = (min(costs, key=costs.__getitem__), *_FAMILIES[-2:])
        tried.append((costs[families[0]], trial, one.rounds | families[0]))
        if tried[-1][0] < _GOOD_ENOUGH:
            break
    bits, trial, rounds = min(tried, key=lambda one: one[0])
    while bits > _GOOD_ENOUGH / 4:
        least, flipped = min((trial.bits(rounds ^ flag), rounds ^ flag) for flag in Rounds)
        if least >= bits:
            break
        bits, rounds = least, flipped
    if bits > _MOST_BITS[meaning]:
        return NO_FIT
    table = replace(trial.table, rounds=int(rounds))
    if bits and rounds & Rounds.CONSTANTS:
        table = _Trial(
            table, points, numbers, meaning, sample.beams, sample.rows[:, :_FEW]
        ).nudged()
    return Fit(table, bits / _MOST_BITS[meaning])


class _Trial:
    """Some `rows` for each of the `beams`, measured once."""

    def __init__(
        self, table: RayTable, points: np.ndarray, numbers: list[np.ndarray], meaning: int,
        beams: np.ndarray, rows: np.ndarray,
    ) -> None:  # fmt: skip
        self.table, self._meaning, self._beams = table, meaning, beams
        self._wanted, beams = np.array([n[rows] for n in numbers]), np.repeat(beams, rows.shape[1])
        measured = measure(table, points.take(rows.ravel(), axis=1), beams)
        self._gaps, self._rays = np.zeros(len(beams), np.bool_), (beams, *measured)

    def bits(self, rounds: int) -> float:
        return 3 * float(self._costs(replace(self.table, rounds=int(rounds))).mean())

    def nudged(self) -> RayTable:
        """Libraries' sines differ in the last place. The height shows one, the rest the other."""
        nudges, costs, parts = np.array([0, -1, 1]), [], self.table.beams.copy()
        for nudge in nudges:
            parts[:, COSINE_NUDGE:] = nudge
            costs.append(self._costs(replace(self.table, beams=parts)).sum(axis=2))
        x, y, z = np.transpose(costs, (1, 0, 2))
        parts[:, COSINE_NUDGE:] = 0
        parts[self._beams, COSINE_NUDGE] = nudges[(x + y).argmin(axis=0)]
        parts[self._beams, SINE_NUDGE] = nudges[z.argmin(axis=0)]
        return replace(self.table, beams=parts)

    def _costs(self, table: RayTable) -> np.ndarray:
        placed = table.place(self._gaps, self._rays, self._meaning).reshape(self._wanted.shape)
        return np.log2(1 + 2 * np.abs((placed - self._wanted).astype(np.float64)))


def _with_angles(table: RayTable, points: np.ndarray, sample: Sample) -> Iterator[RayTable]:
    """Tables whose count of steps may start where the driver's does, if the angles show that."""
    if table.steps % 4 or table.steps > 360_000:
        return
    x, y, _ = points.take(sample.rows, axis=1)
    parts, width = table.beams[sample.beams] / BILLION, TURN / table.steps
    turns = np.radians(parts[:, rays.TURN])
    azimuths = np.arctan2(-y if table.facing else y, x)
    azimuths = straightened(azimuths, np.hypot(x, y), parts[:, rays.SIDE]) - turns[:, None]
    steps, errors = np.rint(azimuths / width).astype(np.int64), wrapped(azimuths, width)
    plain = middle(np.minimum(errors**2, _WORST_ERROR**2).mean(axis=1))
    if plain < _EXPLAINED:
        return

    def misfits(
        way: tuple[int, int], shifts: np.ndarray, size: int | None, beams: slice = slice(None)
    ) -> np.ndarray:
        counted = steps[beams, :size] + way[0] * (table.steps // 4)
        return _misfits(counted, errors[beams], turns[beams], shifts, table.steps, int(way[1]))

    def shifted(way: tuple[int, int], shifts: np.ndarray) -> RayTable:
        whole = table.beams.copy()
        whole[sample.beams, rays.TURN] -= np.rint(shifts * 360 * BILLION / table.steps).astype(int)
        facing = _FACINGS[way[0]] ^ table.facing
        return replace(table, rounds=int(way[1]), facing=facing, beams=whole)

    # The richest beam suggests shifts of the count, and all beams judge them.
    richest = slice(first := sample.counts.argmax(), first + 1)
    ways = [(quarter, rounds) for quarter in range(4) for rounds in _STEP_ANGLES]
    alone = {way: misfits(way, _SHIFTS, _FEW, richest)[0] for way in ways}
    way = min(ways, key=lambda way: alone[way].min())
    likely = _SHIFTS[np.argpartition(alone[way], _FEW)[:_FEW]]
    shift = likely[misfits(way, likely, _FEW).sum(axis=0).argmin()]
    yield shifted(way, shift)
    # The mean of rounded angles is not quite the angle that the driver adds.
    yield shifted(way, (near := shift + _NUDGES / width)[misfits(way, near, None).argmin(axis=1)])
    sums = [(quarter, Rounds.AZIMUTH.value) for quarter in range(4)]
    yield shifted(min(sums, key=lambda way: misfits(way, _SHIFTS[:1], _FEW).sum()), _SHIFTS[0])
    # A driver may count on between the beams of a firing, so that each has a shift of its own.
    yield shifted(way, _SHIFTS[misfits(way, _SHIFTS, _FEW).argmin(axis=1)])


@compiled
def _misfits(
    steps: np.ndarray, errors: np.ndarray, turns: np.ndarray, shifts: np.ndarray, count: int,
    rounds: int,
) -> np.ndarray:  # fmt: skip
    """For each beam and each shift, how badly rounding explains the angles' errors.

    A shift is taken from the beam's turn. Its whole part is added to the steps.
    """
    sums, whole = np.zeros((len(steps), len(shifts))), np.empty(len(shifts), np.int64)
    for i in range(len(shifts)):
        whole[i] = np.rint(shifts[i])
    for beam in range(len(steps)):
        for point in range(steps.shape[1]):
            step, error, turn = steps[beam, point], errors[beam, point], turns[beam]
            for i in range(np.uint64(len(shifts))):
                angle = step_angle(step + whole[i], count, rounds)
                angle += single(turn - shifts[i] * (TURN / count), 1)
                exact = step_angle(step + whole[i], count, 0) + turn - whole[i] * (TURN / count)
                miss = single(angle, rounds & Rounds.AZIMUTH.value) - exact - error
                sums[beam, i] += min(miss * miss, _WORST_ERROR**2) * (1 / steps.shape[1])
    return sums
