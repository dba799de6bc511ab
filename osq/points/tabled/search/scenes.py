"""How a chunk's rows relate to one another, and which columns so far may say most of the next."""

from dataclasses import dataclass, field

import numpy as np

from osq.points.tabled.rays import MAX_TABLED_BEAMS
from osq.points.tabled.search.drafts import Draft
from osq.points.tabled.steps import Clues, Op, Step
from osq.runtime.compiling import compiled

_PROBES, _RECENT_ROWS, LONGEST_PERIOD = 24, 16, 4200


@dataclass
class Scene:
    """The coders of a chunk's columns fill it in as they go.

    Attributes
    ----------
    beams, interleaved
        Each row's beam or channel, and whether they take turns.
    period
        The rows in a line of an image, or 0.
    stride
        How many rows back the next beam up or down comes.
    labels, patterns
        Which rows have no position of their own, and how many kinds of odd row there are.
    nearby
        A guide to a row that is near in space, on an earlier line.
    time
        A column that rises with the rows.
    pulses, akin
        Each row's kind of return, and the guide to the last row of that kind.
    rays
        The beams, steps and counts, if the points are on rays.
    mixture
        The size of the mixture for measured values, or None if there is no time for one.
    last
        The latest attribute that varies.
    keys, parents
        Columns of labels, and of other numbers, the likeliest last.
    """

    draft: Draft
    beams: Step | None = None
    interleaved: bool = False
    period: int = 0
    stride: int = 1
    labels: Step | None = None
    patterns: int = 0
    nearby: Step | None = None
    time: Step | None = None
    pulses: Step | None = None
    akin: Step | None = None
    last: Step | None = None
    rays: tuple[Step, ...] = ()
    mixture: int | None = None
    keys: list[Step] = field(default_factory=list)
    parents: list[Step] = field(default_factory=list)

    def near(self, gaps: Step | None, rows: int = 1) -> Step | None:
        """The guide to the last row that is no gap, and at least that many back."""
        return self.draft.derived(Op.ROWS_BACK, (gaps,), rows) if gaps or rows > 1 else None

    def far(self, gaps: Step | None) -> Step | None:
        """The guide to the firing or the line before, if there is one."""
        if self.interleaved:
            return self.same_beam(gaps)
        return self.near(gaps, self.period) if self.period else self.nearby

    def same_beam(self, gaps: Step | None, carry: int = 0) -> Step:
        mask = MAX_TABLED_BEAMS - 1 + (carry > 0) * (2**16 - MAX_TABLED_BEAMS)
        return self.draft.derived(Op.LAST_ALIKE, (gaps, self.beams), mask, carry)

    @property
    def along(self) -> Step | None:
        """The guide to the last point of the same beam or line."""
        is_far = self.interleaved or 0 < self.period <= _RECENT_ROWS
        return self.far(self.labels) if is_far else self.near(self.labels)

    @property
    def skipping(self) -> Clues:
        """The clues of a column that skips the labelled rows."""
        return Clues(self.labels, self.sources if self.labels else None)

    @property
    def sources(self) -> Step | None:
        """The guide to the row that a gap copies."""
        return self.far(None) if self.interleaved or (self.period and not self.beams) else None


def find_period(points: np.ndarray, odd: np.ndarray) -> int:
    """How many rows back 3 x N points mostly have their nearest neighbour, besides the last few."""
    for least in (1, _RECENT_ROWS + 1):
        lags = _nearest_lags(points, odd, least)
        votes = np.bincount(lags, minlength=1)
        if votes.max() > 0.4 * max(len(lags), _PROBES / 2) and votes.argmax() > least + (least > 1):
            return int(votes.argmax())
    return 0


@compiled
def _nearest_lags(points: np.ndarray, odd: np.ndarray, least: int) -> np.ndarray:
    count, lags, found = len(odd), np.empty(_PROBES, np.int64), 0
    distances = np.empty(min(LONGEST_PERIOD, count // 3))
    for probe in range(_PROBES if len(distances) > least else 0):
        row = len(distances) + int(probe * 0.6180339887 % 1 * (count - len(distances)))
        while row < count - 1 and odd[row]:
            row += 1
        first = np.uint64(row - len(distances))
        for i in range(np.uint64(len(distances))):
            apart = abs(points[0, first + i] - points[0, row])
            apart += abs(points[1, first + i] - points[1, row])
            apart += abs(points[2, first + i] - points[2, row])
            distances[i] = np.inf if odd[first + i] | (apart == 0) else apart
        nearest = np.inf
        for lag in range(least, len(distances)):
            if distances[np.uint64(len(distances) - lag)] < nearest:
                nearest, lags[found] = distances[np.uint64(len(distances) - lag)], lag
        found += nearest < np.inf
    return lags[:found]
