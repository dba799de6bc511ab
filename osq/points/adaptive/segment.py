"""A run of rows whose columns are coded one after another, each helped by those before it."""

import numpy as np

from osq.entropy.range_coder import Coder
from osq.points.adaptive import counted, measures
from osq.points.adaptive.neighbours import LINKS, PAD, link_rows
from osq.points.adaptive.rows import Rows, last_alike, plain_rows
from osq.points.adaptive.steps import NO_COLUMN, AdaptiveStep, Layout
from osq.points.columns import LISTED, Column
from osq.runtime.float_lanes import LANES


class Segment:
    """The columns coded so far, and all that follows from them. The same in both directions."""

    def __init__(self, layout: Layout, columns: dict[int, Column], count: int) -> None:
        self.layout, self.columns, self.count = layout, columns, count
        #: Padded codes by column number.
        self.codes: dict[int, np.ndarray] = {}
        self._size = size = PAD + count
        self._zeros = np.zeros(size, np.int64)
        self._rows = plain_rows(size)
        if layout.period:
            guides = np.maximum(np.arange(size, dtype=np.int32) - np.int32(layout.period), 0)
            self._rows = self._rows._replace(guides=guides)
        self._points = np.zeros((3, size))
        self._count_hints = np.zeros(size, np.uint8)
        self._guess_hints = np.zeros((size, LANES), np.float32)

    def add(self, codes: dict[int, np.ndarray]) -> None:
        """Makes padded columns known to later steps."""
        self.codes.update(codes)
        layout, rows = self.layout, self._rows
        if layout.return_number in codes:
            number = codes[layout.return_number]
            followed = number < self.codes.get(layout.returns, self._zeros)
            kinds = (number > 1) + np.uint8(2) * followed
            rows = rows._replace(kinds=kinds, akin=last_alike(followed.astype(np.int64)))
        if layout.channel in codes:
            rows = rows._replace(guides=last_alike(codes[layout.channel]))
        if codes.keys() & set(layout.axes) and self.codes.keys() >= {*layout.axes} - {NO_COLUMN}:
            self._points = self._places(layout.axes)
            if not len(rows.links):
                rows = rows._replace(links=link_rows(self._points, layout.spacing))
        self._rows = rows

    def code(self, step: AdaptiveStep, coder: Coder, codes: np.ndarray) -> None:
        """Encodes a step's padded codes, a row for each column, or decodes into them."""
        links = self._run(step, coder, codes, self._count_hints, self._guess_hints)
        self._rows = self._rows._replace(links=links)
        self.add(dict(zip(step.columns, codes, strict=True)))

    def rehearse(self, step: AdaptiveStep, coder: Coder, codes: np.ndarray) -> None:
        """Encodes a step and leaves no trace of it."""
        guess_hints = self._guess_hints.copy() if step.mixture else self._guess_hints
        self._run(step, coder, codes, self._count_hints.copy(), guess_hints)

    def _run(
        self, step: AdaptiveStep, coder: Coder, codes: np.ndarray, count_hints: np.ndarray,
        guess_hints: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """Returns the links as the step leaves them."""
        rows = self._rows
        if step.gaps in self.codes:
            rows = rows._replace(gaps=self.codes[step.gaps] != 0)
        keys = tuple(self.codes.get(key, self._zeros) for key in step.keys)
        if step.mixture:
            return self._run_mixed(step, coder, codes, keys, rows, guess_hints)
        fitted = step.counting.predictor == counted.FROM_FIT
        parents = self._places(step.parents) if fitted else self._points
        counted.code_counted(coder, codes[0], step.counting, keys, parents, rows, count_hints)
        return rows.links

    def _run_mixed(
        self, step: AdaptiveStep, coder: Coder, codes: np.ndarray, keys: tuple[np.ndarray, ...],
        rows: Rows, hints: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        columns, axes = [self.columns[number] for number in step.columns], len(step.columns)
        values = self._places((*step.parents[: 4 - axes], *[NO_COLUMN] * axes))
        tables = [c.places(np.arange(len(c.table) * (c.kind == LISTED))) for c in columns]
        starts = np.cumsum([0, *map(len, tables)])
        domains = np.array([(c.kind, c.low, c.high, starts[i]) for i, c in enumerate(columns)])
        links = rows.links
        if axes > 1 or not len(links):
            rows = rows._replace(links=np.zeros((self._size, LINKS), np.int32))
        measures.code_measures(
            coder, codes, values, domains, np.array([column.gain for column in columns]),
            np.concatenate(tables), float(step.length), keys, rows,
            values[1:] if axes > 1 else self._points, self.layout.spacing, hints,
            measures.initial_state(self._size, axes, step.mixture - 1),
        )  # fmt: skip
        return rows.links if axes > 1 else links

    def _places(self, numbers: tuple[int, ...]) -> np.ndarray:
        places = np.zeros((len(numbers), self._size))
        for row, number in zip(places, numbers, strict=True):
            if number in self.codes:
                row[PAD:] = self.columns[number].places(self.codes[number][PAD:])
        return places
