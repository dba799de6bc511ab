"""A chunk's columns. Encoder and decoder make them by the same steps, each once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from osq.entropy import tabled
from osq.entropy.rans import SYMBOLS
from osq.errors import DamagedFileError
from osq.points.columns import Column
from osq.points.tabled import guides, tracks
from osq.points.tabled.earlier import same_rays
from osq.points.tabled.limits import MOST_CONTINUED_STEPS
from osq.points.tabled.predictors import GuidedRows
from osq.points.tabled.rays import RayTable
from osq.points.tabled.steps import Op, Step

#: A row's label is 0 if it is coded, or says that it copies its source, or names a pattern.
ECHO, FIRST_PATTERN = 1, 2


@dataclass(eq=False)
class Sheet:
    """`count` rows.

    Attributes
    ----------
    columns, codes, tokens
        For each coded step: what its codes stand for, the codes, and the tokens that coded them.
    earlier
        The sheets of the sweeps before, latest first, if this one builds on them.
    learnt
        The tables or the mixture that each coded step starts from, and leaves behind.
    """

    count: int
    table: RayTable | None = None
    earlier: tuple["Sheet", ...] = ()
    learnt: dict[Step, Any] = field(default_factory=dict)
    columns: dict[Step, Column] = field(default_factory=dict)
    codes: dict[Step, np.ndarray] = field(default_factory=dict)
    tokens: dict[Step, np.ndarray] = field(default_factory=dict)
    _made: dict[object, np.ndarray] = field(default_factory=dict)

    def numbers(self, step: Step | None) -> np.ndarray:
        if step is None:
            return tabled.zeros(self.count, np.int64)
        if step.is_coded:
            return self._once(step, lambda: self.columns[step].numbers(self.codes[step]))
        return self._once(step, lambda: self._derive(step))

    def raw(self, step: Step | None) -> np.ndarray:
        """A coded column's codes, or any other's numbers."""
        return self.codes[step] if step and step.is_coded else self.numbers(step)

    def guide(self, step: Step | None) -> np.ndarray:
        if step is None:
            return self._once("before", lambda: guides.rows_back(self.gaps(None), 1))
        return self.numbers(step)

    def gaps(self, step: Step | None) -> np.ndarray:
        if step is None:
            return tabled.zeros(self.count, np.bool_)
        return self._once(("gaps", step), lambda: self.numbers(step) != 0)

    def keys(self, step: Step | None) -> np.ndarray:
        return self._small(step, tabled.KEYS)

    def hints(self, step: Step | None) -> np.ndarray:
        return self.tokens[step] if step in self.tokens else self._small(step, SYMBOLS)

    def rows(self, step: Step) -> GuidedRows:
        gaps, sources, first, other = step.inputs[:4]
        return GuidedRows(
            self.gaps(gaps), self.guide(sources), self.guide(first), self.guide(other)
        )

    def learning(self, step: Step, start: Callable[[], Any]) -> Any:
        """What a step has learnt so far. Wide rows have too many steps to keep that for all."""
        if step in self.learnt:
            return self.learnt[step]
        if len(self.learnt) < MOST_CONTINUED_STEPS:
            return self.learnt.setdefault(step, start())
        return start()

    def know(self, step: Step, numbers: np.ndarray) -> None:
        """Spares an encoder computing what it has."""
        self._made[step] = numbers

    def forget(self) -> None:
        """Frees what a later sweep cannot use."""
        self.earlier, self.tokens, self._made = (), {}, {}

    def _once(self, key: object, make: Callable[[], np.ndarray]) -> np.ndarray:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _small(self, step: Step | None, limit: int) -> np.ndarray:
        if step is None:
            return tabled.zeros(self.count, np.uint8)
        return self._once((limit, step), lambda: guides.clipped(self.raw(step), limit))

    def _derive(self, step: Step) -> np.ndarray:
        inputs, settings = step.inputs, step.settings
        match step.op:
            case Op.ROWS_BACK:
                return guides.rows_back(self.gaps(inputs[0]), *settings)
            case Op.LAST_ALIKE:
                return guides.last_alike(self.gaps(inputs[0]), self.numbers(inputs[1]), *settings)
            case Op.LAST_NEARBY:
                return guides.last_nearby(
                    self.numbers(inputs[0]), self.numbers(inputs[1]), *settings
                )
            case Op.ROW_NUMBERS:
                return np.arange(self.count)
            case Op.FALLS:
                return guides.falls(self.numbers(inputs[0]))
            case Op.PEAKS:
                return guides.peaks(self.numbers(inputs[0]))
            case Op.KINDS:
                return guides.kinds(*map(self.numbers, inputs))
            case Op.RAYS:
                return self._once((inputs, settings[0]), lambda: self._rays(step))[settings[1]]
            case Op.TRACKS:
                return self._once((inputs, settings[:2]), lambda: self._tracks(step))[settings[2]]
            case Op.READINGS:
                return self._readings(step)
            case _:
                return self._earlier(step)

    def _ray_table(self) -> RayTable:
        if self.table is None:
            raise DamagedFileError("the points' plan needs a table of rays, and has none")
        return self.table

    def _rays(self, step: Step) -> np.ndarray:
        labels, *rays = step.inputs
        numbers = [self.numbers(one) for one in rays]
        return self._ray_table().place(self.gaps(labels), numbers, step.settings[0])

    def _readings(self, step: Step) -> np.ndarray:
        beams, steps, counts = map(self.numbers, step.inputs)
        return self._ray_table().readings(beams, steps, counts, *step.settings)

    def _tracks(self, step: Step) -> np.ndarray:
        (gaps, sources, guide, *misses, advances), (angle, meaning, _) = step.inputs, step.settings
        rows = GuidedRows(
            self.gaps(gaps), self.guide(sources), self.guide(guide), self.guide(guide)
        )
        given = tuple(map(self.numbers, misses))
        return tracks.follow(True, given, self.numbers(advances), angle, meaning, rows)

    def _earlier(self, step: Step) -> np.ndarray:
        """Zero where the earlier sweep has nothing."""
        (labels, beams, steps), (age, place) = step.inputs, step.settings
        sheet = self.earlier[age - 1] if age <= len(self.earlier) else Sheet(0)
        wanted = [one for one in sheet.codes if one.op == Op.MIXED][place:][:1]
        if not wanted or not {*step.inputs} <= {None, *sheet.codes}:
            return self.numbers(None)
        rows = self._once(
            (age, step.inputs),
            lambda: same_rays(
                self.numbers(beams), self.numbers(steps), sheet.gaps(labels),
                sheet.numbers(beams), sheet.numbers(steps), self._ray_table().steps,
            ),
        )  # fmt: skip
        return np.append(sheet.numbers(wanted[0]), 0)[rows]
