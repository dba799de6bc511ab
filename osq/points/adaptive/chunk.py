"""A chunk's fields as numbered columns, and the run of all steps over them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from osq.entropy.range_coder import Coder
from osq.geometry.grid import Grid
from osq.points.adaptive.neighbours import PAD
from osq.points.adaptive.rows import padded
from osq.points.adaptive.segment import Segment
from osq.points.adaptive.steps import AdaptiveStep, Layout
from osq.points.columns import Column
from osq.points.description import Description
from osq.points.forms import Form
from osq.points.values import origin_cell
from osq.runtime.threads import in_order

#: Columns that a full octree gives: each row's cell, the float32 exponent of that cell's centre,
#: and whether the row has no cell. Those of the fields follow.
CELLS, EXPONENTS, NO_CELL = (1, 2, 3), (4, 5, 6), 7
FIRST_COLUMN = 8
MAX_POINTS = 2**22 - 1


@dataclass(eq=False)
class FieldColumns:
    """The columns of one field that varies: its labels, then those of each component in turn.

    Attributes
    ----------
    first
        The number of the label column.
    rank
        Fields are coded by rising rank.
    """

    form: Form
    labels: Column
    columns: list[Column]
    first: int = 0
    rank: int = 0
    steps: list[AdaptiveStep] = field(default_factory=list)

    @property
    def numbered(self) -> dict[int, Column]:
        return dict(enumerate([self.labels, *self.columns], self.first))

    @property
    def leading(self) -> range:
        """The number of each component's first column."""
        return range(
            self.first + 1, self.first + 1 + len(self.columns), self.form.columns_per_value
        )

    def describe(self) -> list[int]:
        numbers = [self.rank + 1, *self.form.describe(), self.labels.low]
        for column in self.columns:
            numbers += column.describe()
        return [*numbers, len(self.steps), *(n for step in self.steps for n in step.describe())]

    @classmethod
    def read(cls, description: Description, rank: int, form: Form, first: int) -> "FieldColumns":
        count = form.patterns.shape[1] * form.columns_per_value
        labels = Column(description.take(high=0), len(form.patterns))
        read = cls(form, labels, [Column.read(description) for _ in range(count)], first, rank)
        numbered, steps = read.numbered, description.take(0, count + 1)
        read.steps = [AdaptiveStep.read(description, numbered) for _ in range(steps)]
        return read


def given_columns(grid: Grid, cells: np.ndarray, row_leaves: np.ndarray) -> dict[int, np.ndarray]:
    """The codes of the columns that the octree gives. Rows past the last leaf get cell 0, 0, 0."""
    row_cells = np.concatenate([cells, np.zeros((1, 3), np.int64)]).take(row_leaves, axis=0)
    given = {NO_CELL: (row_leaves == len(cells)).astype(np.int64)}
    with np.errstate(all="ignore"):
        centres = grid.stored_centres(row_cells, grid.depth).astype(np.float32).view(np.int32)
    for axis in range(3):
        given[CELLS[axis]] = row_cells[:, axis].copy()
        given[EXPONENTS[axis]] = ((centres[:, axis] >> 23) & 255).astype(np.int64)
    return given


def all_columns(fields: Iterable[FieldColumns]) -> dict[int, Column]:
    columns = dict.fromkeys(range(1, FIRST_COLUMN), Column(0, 255))
    columns |= dict.fromkeys(CELLS, Column(0, 2**21))
    for each in fields:
        columns |= each.numbered
    return columns


def segment_rows(layout: Layout, count: int) -> Iterator[slice]:
    bounds = (count * i // layout.segments for i in range(layout.segments + 1))
    return (slice(start, stop) for start, stop in pairwise(bounds))


def code_segments(
    layout: Layout, fields: list[FieldColumns], coders: list[list[Coder]],
    codes: dict[int, np.ndarray], count: int, threads: int,
) -> None:  # fmt: skip
    """Runs the steps of `fields`, which are in coding order, with a coder each for every segment.

    `codes` has the given columns, and every step's: full when encoding, filled in when decoding.
    """
    columns = all_columns(fields)

    def code_segment(index_and_rows: tuple[int, slice]) -> None:
        index, rows = index_and_rows
        segment = Segment(layout, columns, rows.stop - rows.start)
        segment.add({n: padded(codes[n][rows]) for n in range(FIRST_COLUMN) if n in codes})
        for each, field_coders in zip(fields, coders, strict=True):
            for step in each.steps:
                block = np.zeros((len(step.columns), PAD + segment.count), np.int64)
                for row, number in zip(block, step.columns, strict=True):
                    row[PAD:] = codes[number][rows]
                segment.code(step, field_coders[index], block)
                for row, number in zip(block, step.columns, strict=True):
                    codes[number][rows] = row[PAD:]

    list(in_order(code_segment, enumerate(segment_rows(layout, count)), threads))


def anchors(
    form: Form, grid: Grid, given: dict[int, np.ndarray], kept: np.ndarray | slice
) -> list[np.ndarray]:
    """For each axis, the leading numbers of the cells' centres, which rows are measured from."""
    cells = np.array([given[number][kept] for number in CELLS]).T
    if grid.lossy:
        return list((cells + origin_cell(grid)).T)
    centres = grid.stored_centres(cells, grid.depth).T
    if form.dtype.kind == "f":
        return [form.leading(axis) for axis in centres]
    return list(np.clip(np.rint(centres), -(2.0**62), 2.0**62).astype(np.int64))
