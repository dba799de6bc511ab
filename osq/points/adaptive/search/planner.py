"""Chooses how to code a chunk, by trying the choices on a sample of its rows. Encoder only."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from osq.entropy import range_coder
from osq.points.adaptive import counted
from osq.points.adaptive.counted import Counting
from osq.points.adaptive.neighbours import FAR, NEAR, PAD, link_rows
from osq.points.adaptive.rows import padded
from osq.points.adaptive.segment import Segment
from osq.points.adaptive.steps import NO_COLUMN, AdaptiveStep, Layout
from osq.points.columns import Column

_RUN, _MOST_RUNS = 1024, 32
_FEW_LABELS = 16
_RECENT_COLUMNS = 12
# Bits a row that a running fit, or the mixture, must save to be worth its time.
_WORTH_A_FIT, _WORTH_A_MIXTURE = 0.2, 0.1


@dataclass(frozen=True)
class Budget:
    """How much time to spend.

    Attributes
    ----------
    mixture
        As in `AdaptiveStep`, for the columns that gain from it.
    least_to_split
        From this many rows on, a chunk is cut into segments for threads to share.
    sample_share
        The share of the rows that choices are tried on.
    """

    mixture: int
    least_to_split: int
    sample_share: float
    axis_orders: tuple[tuple[int, ...], ...]


USUAL = Budget(1, 20_000, 1 / 64, ((2, 0, 1), (0, 1, 2), (1, 0, 2)))
BEST = Budget(3, 400_000, 1 / 16, tuple(permutations(range(3))))


def spacing_and_period(points: np.ndarray, count: int) -> tuple[int, int]:
    """The spacing and the period for `count` rows, of which `points` are 3 x N consecutive ones."""
    steps = np.abs(np.diff(points)).sum(axis=0)
    if not steps.any():
        return 0, 0
    by_area = np.ptp(points, axis=1).max() / math.sqrt(count) * 4
    spacing = min(max(math.frexp(min(np.median(steps[steps > 0]), by_area))[1], 0), 56)
    links = link_rows(np.pad(points, ((0, 0), (PAD, 0))), spacing)
    rows = PAD + 1 + np.flatnonzero(steps)
    rows = rows[len(rows) // 2 :]
    for link in (NEAR, FAR):
        votes = np.bincount(rows - links[rows, link])
        period = int(votes.argmax())
        if period > 2 and period != 17 and votes[period] > 0.4 * len(rows):
            return spacing, period
    return spacing, 0


def _countings(column: Column) -> list[Counting]:
    """The ways worth trying to count a column. The first wins a tie."""
    as_numbers = [Counting(p) for p in (*counted.PREDICTORS[1:], counted.FROM_ZERO)]
    bits = column.high.bit_length()
    if column.low < 0 or bits > counted.MAX_SYMBOL_BITS:
        return as_numbers
    by_identity = (counted.FROM_LAST, counted.FROM_SEQUEL, counted.FROM_RECALL)
    as_labels = [Counting(predictor, bits) for predictor in by_identity]
    return as_labels if column.high <= _FEW_LABELS else [*as_numbers, *as_labels]


class Planner:
    """Plans steps in coding order. `codes` holds every row of each column that is not constant."""

    def __init__(
        self, layout: Layout, columns: dict[int, Column], codes: dict[int, np.ndarray], count: int,
        budget: Budget,
    ) -> None:  # fmt: skip
        runs = min(int(count * budget.sample_share / _RUN) + 1, _MOST_RUNS)
        starts = [max((2 * i + 1) * count // (2 * runs) - _RUN // 2, 0) for i in range(runs)]
        self._sample = {
            number: padded(np.concatenate([values[start : start + _RUN] for start in starts]))
            for number, values in codes.items()
        }
        self._segment = Segment(layout, columns, runs * min(_RUN, count))
        self._columns, self._budget = columns, budget
        # Predictors that this layout makes the same as FROM_LAST.
        self._idle = set() if layout.return_number else {counted.FROM_AKIN}
        self._idle |= set() if layout.period or layout.channel else {counted.FROM_GUIDE}

    def give(self, numbers: Iterable[int]) -> None:
        """Notes columns that the decoder has without any step."""
        self._segment.add({number: self._sample[number] for number in numbers})

    def plan_axes(self, axes: list[int], gaps: int, time: int) -> AdaptiveStep:
        """The step for three coordinates that all vary."""
        orders = [tuple(axes[axis] for axis in order) for order in self._budget.axis_orders]
        layout, paced = self._segment.layout, time and self._columns[time].differenced
        keys = (layout.return_number, layout.returns, time if paced else NO_COLUMN)
        options = [
            AdaptiveStep(order, gaps, keys, (time, 0, 0), self._budget.mixture) for order in orders
        ]
        step = min(options, key=self._cost)
        self.give(axes)
        return step

    def plan_column(self, number: int, gaps: int = NO_COLUMN, key: int = NO_COLUMN) -> AdaptiveStep:
        """The step for one column. `key` is a column that is known to bear on it."""
        column = self._columns[number]
        known = [other for other in self._segment.codes if other != gaps][-_RECENT_COLUMNS:]
        parents, length = self._parents(number, known)
        step = AdaptiveStep((number,), gaps, (key or parents[0], NO_COLUMN, NO_COLUMN), parents)
        step, cost = self._cheapest(step, _countings(column))
        if not key:
            step = self._with_keys(step, known)
        step = replace(step, counting=step.counting._replace(thorough=1))
        wide = column.high - column.low > _FEW_LABELS and not column.differenced and not key
        if wide and column.has_places and cost > 0.3:
            measured = AdaptiveStep(
                (number,), gaps, step.keys, parents, self._budget.mixture, length
            )
            # The network learns more from the rows beyond the sample than the counts do.
            if self._cost(measured) + _WORTH_A_MIXTURE < 1.05 * self._cost(step):
                step = measured
        self._accept(step)
        return step

    def _with_keys(self, step: AdaptiveStep, known: list[int]) -> AdaptiveStep:
        """The step with the three columns of labels that help it most."""
        labels = [k for k in known if self._columns[k].high - self._columns[k].low < 2**12]
        recalls = step.counting.predictor == counted.FROM_RECALL
        # Another key would break the recall, and say nothing of its worth as a context.
        plain = step.counting._replace(predictor=counted.FROM_LAST)
        probe = replace(step, counting=plain) if recalls else step
        costs = {k: self._cost(replace(probe, keys=(k, 0, 0))) for k in (NO_COLUMN, *labels)}
        keys = [k for k in sorted(costs, key=costs.__getitem__) if costs[k] < costs[NO_COLUMN]]
        keys = list(dict.fromkeys([*step.keys[:recalls], *keys]))
        return replace(step, keys=(*keys, NO_COLUMN, NO_COLUMN, NO_COLUMN)[:3])

    def _parents(self, number: int, known: list[int]) -> tuple[tuple[int, ...], int]:
        """The known columns whose changes explain most of this one's, and the vector's length."""
        places = np.array(
            [self._columns[k].places(self._sample[k][PAD:]) for k in (*known, number)]
        )
        if len(known) >= 2:
            lengths = np.sqrt((places[-3:] ** 2).sum(axis=0))
            length = np.median(lengths)
            if length > 64 and np.median(np.abs(lengths - length)) < 1 + length * 1e-6:
                return (known[-1], known[-2], NO_COLUMN), min(round(length), 2**53)
        changes = np.diff(places)
        limits = 4 * np.abs(changes).mean(axis=1, keepdims=True) if changes.size else 0
        changes = np.clip(changes, -limits, limits)
        moments = np.einsum("in,jn->ij", changes, changes)
        parents = []
        for _ in range(min(3, len(known))):
            sizes = np.abs(moments.diagonal()[:-1]) + 1
            gains = moments[-1, :-1] ** 2 / sizes
            best = int(gains.argmax())
            if not gains[best] > 0.001 * moments[-1, -1] or known[best] in parents:
                break
            parents.append(known[best])
            moments = moments - np.outer(moments[best], moments[best]) / sizes[best]
        return (*parents, NO_COLUMN, NO_COLUMN, NO_COLUMN)[:3], 0

    def _cheapest(
        self, step: AdaptiveStep, countings: Iterable[Counting]
    ) -> tuple[AdaptiveStep, float]:
        options = [replace(step, counting=c) for c in countings if c.predictor not in self._idle]
        costs = [
            self._cost(option) + _WORTH_A_FIT * (option.counting.predictor == counted.FROM_FIT)
            for option in options
        ]
        return options[costs.index(min(costs))], min(costs)

    def _accept(self, step: AdaptiveStep) -> None:
        self._segment.code(step, self._coder(step), self._codes(step))

    def _cost(self, step: AdaptiveStep) -> float:
        """Bits a row on the sample."""
        coder = self._coder(step)
        self._segment.rehearse(step, coder, self._codes(step))
        return 8 * len(range_coder.finish(coder)) / self._segment.count

    def _codes(self, step: AdaptiveStep) -> np.ndarray:
        return np.array([self._sample[number] for number in step.columns])

    def _coder(self, step: AdaptiveStep) -> range_coder.Coder:
        return counted.roomy_encoder(self._segment.count * len(step.columns))
