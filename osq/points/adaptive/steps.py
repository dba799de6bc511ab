"""The encoder's choices for a chunk: which coder takes each column, and what it is told."""

from dataclasses import astuple, dataclass, replace

from osq.errors import DamagedFileError
from osq.points.adaptive.counted import MAX_SYMBOL_BITS, PLAINLY, PREDICTORS, Counting
from osq.points.columns import Column
from osq.points.description import Description

#: The number of a column of zeros. A column that is not coded yet reads as zeros too.
NO_COLUMN = 0
MAX_SEGMENTS = 16
MAX_MIXTURE = 4
_NONE = (NO_COLUMN,) * 3


@dataclass(frozen=True)
class AdaptiveStep:
    """One column, or three axes together, and how it is coded.

    Attributes
    ----------
    gaps
        The column that is not zero in the rows to skip.
    mixture
        Zero for the counted coder; else one more than the mixture's blocks of hidden units.
    keys, parents
        Columns whose codes are contexts, and columns whose places are terms.
    length
        The length of the vector that this column makes with two parents, or zero.
    """

    columns: tuple[int, ...]
    gaps: int = NO_COLUMN
    keys: tuple[int, ...] = _NONE
    parents: tuple[int, ...] = _NONE
    mixture: int = 0
    length: int = 0
    counting: Counting = PLAINLY

    def describe(self) -> list[int]:
        coding = (self.mixture, self.length) if self.mixture else (0, *self.counting)
        return [len(self.columns), *self.columns, self.gaps, *self.keys, *self.parents, *coding]

    @classmethod
    def read(cls, description: Description, columns: dict[int, Column]) -> "AdaptiveStep":
        """`columns` are those of the step's field."""
        own = tuple(description.take_many(description.take(1, 3)).tolist())
        gaps, *others = description.take_many(7).tolist()
        keys, parents = tuple(others[:3]), tuple(others[3:])
        step = cls(own, gaps, keys, parents, description.take(0, MAX_MIXTURE))
        if step.mixture:
            step = replace(step, length=description.take(0, 2**53))
        else:
            limits = (PREDICTORS[-1], MAX_SYMBOL_BITS, 1)
            step = replace(step, counting=Counting(*(description.take(0, n) for n in limits)))
        known = all(number in columns for number in own)
        mixable = known and len(own) != 2 and all(columns[number].has_places for number in own)
        if not (mixable if step.mixture else known and len(own) == 1):
            raise DamagedFileError("a field's coding step names the wrong columns")
        return step


@dataclass(frozen=True)
class Layout:
    """What all of a chunk's steps share.

    Attributes
    ----------
    segments
        The number of equal runs of rows that are coded apart, and so in parallel.
    axes
        The columns that place rows in space, for finding neighbours. None are sought without them.
    spacing
        The finest cell of the search for neighbours is 2**spacing wide.
    return_number, returns
        The columns that give each row's kind.
    channel, period
        A row's guide is the last one with its code in `channel`, or else `period` rows back.
    """

    segments: int = 1
    spacing: int = 0
    period: int = 0
    channel: int = NO_COLUMN
    return_number: int = NO_COLUMN
    returns: int = NO_COLUMN
    axes: tuple[int, ...] = _NONE

    def describe(self) -> list[int]:
        return [*astuple(self)[:-1], *self.axes]

    @classmethod
    def read(cls, description: Description) -> "Layout":
        segments, spacing = description.take(1, MAX_SEGMENTS), description.take(0, 56)
        period = description.take(0, 2**30)
        channel, return_number, returns, *axes = description.take_many(6).tolist()
        return cls(segments, spacing, period, channel, return_number, returns, tuple(axes))
