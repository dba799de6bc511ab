"""Chooses how to predict a column, by estimates on the sample."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from osq.entropy.tokens import LABELS, NARROW, SKEWED, WIDE
from osq.points.columns import Column
from osq.points.search.proofs import prove
from osq.points.tabled.coding import can_be_mixed
from osq.points.tabled.predictors import BLEND, GUIDE, SLOPE, SMOOTH, ZERO, filled
from osq.points.tabled.search.costs import bits_per_row
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.steps import Clues, Op, Step

# Bits a row that end the search, that a further input must save, and that are worth a mixture.
_NEXT_TO_NOTHING, _WORTH_AN_INPUT, _WORTH_A_MIXTURE = 0.04, 0.015, 0.5
_WORTH_A_RECALL = 0.2
_FEW_LABELS = 16
_RECENT = 4
# Another beam's number times this gives most pairs of beams a slot of their own.
_PAIRS = 131
#: A `Coding`'s weights, by whether there is a peer and whether there is a hint.
WEIGHTS = {
    (False, False): (10, 0, 0, 0, 40),
    (False, True): (7, 0, 0, 11, 32),
    (True, False): (9, 13, 9, 0, 25),
    (True, True): (7, 6, 4, 12, 26),
}


class Prediction(NamedTuple):
    clues: Clues
    predictor: int = GUIDE
    parent: Step | None = None
    factor: int = 0
    alphabet: int = NARROW

    def with_clues(self, **changes: Step | None) -> "Prediction":
        return self._replace(clues=self.clues._replace(**changes))

    def step(self, stream: int) -> Step:
        peer, hints = bool(self.clues.peer), bool(self.clues.hints)
        weights = (1, peer, 0, hints, 0) if self.alphabet == LABELS else WEIGHTS[peer, hints]
        settings = stream, self.alphabet, *map(int, weights), self.predictor, self.factor
        return Step(Op.PREDICTED, (*self.clues, self.parent), settings)


class Search:
    """Keeps the cheapest prediction so far of a column whose `gaps` are skipped."""

    def __init__(self, scene: Scene, codes: np.ndarray, gaps: Step | None) -> None:
        self._scene, self._sheet, self._rows = scene, scene.draft.sheet, scene.draft.rows
        self._codes = codes
        self.clues = Clues(gaps, scene.sources if gaps else None)
        self.near, self.far = scene.near(gaps), scene.far(gaps)
        self.best, self.bits = Prediction(self.clues._replace(guide=self.near)), np.inf
        if gaps:
            self._codes = filled(codes, self._sheet.rows(self.best.step(0)))

    def consider(self, options: Iterable[Prediction], margin: float = 0.0) -> None:
        bar = self.bits - margin
        for option in options:
            if self.bits < _NEXT_TO_NOTHING:
                return
            if (bits := bits_per_row(self._sheet, option.step(0), self._codes, self._rows)) < bar:
                self.best, self.bits, bar = option, bits, bits

    def as_labels(self, parents: list[Step]) -> None:
        """The code itself, under the contexts that say most of it."""
        self.consider([Prediction(self.clues, ZERO, alphabet=LABELS)])
        if self.best.alphabet != LABELS:
            return
        scene = self._scene
        same_beam = scene.beams and scene.same_beam(self.clues.gaps)
        self._vary("peer", dict.fromkeys([self.far, same_beam, scene.near(self.clues.gaps, 2)]))
        self._vary("keys", [*parents, *scene.keys[-_RECENT:]])
        self._vary("hints", [k for k in scene.keys[-_RECENT:] if k is not self.best.clues.keys])

    def as_numbers(self, is_differenced: bool, alphabet: int = NARROW) -> None:
        scene, near, far, gaps = self._scene, self.near, self.far, self.clues.gaps
        guides = [near, far or near, scene.akin or near]
        if scene.beams:
            guides.append(scene.same_beam(gaps, _PAIRS * is_differenced))
        plain = Prediction(self.clues._replace(peer=far), alphabet=alphabet)
        self.consider(plain.with_clues(guide=one) for one in dict.fromkeys(guides))
        if is_differenced:
            return
        along = self.best.clues.guide
        across = (far or scene.near(gaps, 2)) if along is near else scene.near(gaps, scene.stride)
        ways = [(SLOPE, along), (SMOOTH, along), (SMOOTH, across)]
        if far and far is not scene.nearby:
            ways += [(BLEND, across), (SLOPE, far if along is near else near)]
        options = [plain._replace(predictor=p).with_clues(guide=along, other=o) for p, o in ways]
        self.consider([*options, plain._replace(predictor=ZERO, alphabet=SKEWED)])

    def with_parents(self, parents: list[Step]) -> None:
        """Expects a multiple of another column, if their changes mostly have one ratio."""
        plain = self.best
        for parent in parents if plain.alphabet != LABELS and self.bits >= _NEXT_TO_NOTHING else []:
            guide = self.far if self._scene.interleaved else self.near
            values, rows = self._sheet.raw(parent), self._rows[::8]
            rows = rows[~self._sheet.gaps(self.clues.gaps)[rows]]
            guides = self._sheet.guide(guide)[rows]
            ratios = (self._codes[rows] - self._codes[guides]) / (values[rows] - values[guides])
            ratios = np.sort(ratios[np.isfinite(ratios)])
            if len(ratios) and (factor := round(ratios[len(ratios) // 2])) and abs(factor) < 2**62:
                option = plain._replace(parent=parent, factor=factor)
                simple = option._replace(predictor=GUIDE).with_clues(other=None)
                options = option, *(simple.with_clues(guide=one) for one in (self.near, self.far))
                self.consider(dict.fromkeys(options), _WORTH_AN_INPUT)

    def by_recall(self, column: Step) -> None:
        """Expects the code that last came with this value of another column."""
        if self.bits > 1:
            guide = self._scene.draft.derived(
                Op.LAST_ALIKE, (self.clues.gaps, column), 2**16 - 1, 0
            )
            self.consider([Prediction(self.clues._replace(guide=guide))], _WORTH_A_RECALL)

    def with_alphabet(self) -> None:
        alphabet = WIDE if self.bits > 9 else SKEWED
        self.consider([self.best._replace(alphabet=alphabet)], _WORTH_AN_INPUT)

    def with_contexts(self, hints: Step | None) -> None:
        if self.best.alphabet != LABELS:
            self.with_alphabet()
            self._vary("keys", self._scene.keys[-_RECENT:])
            self.best = self.best.with_clues(hints=hints if self.bits > 1 else None)

    def _vary(self, clue: str, steps: Iterable[Step | None]) -> None:
        best = self.best
        self.consider((best.with_clues(**{clue: one}) for one in steps if one), _WORTH_AN_INPUT)


def are_labels(column: Column) -> bool:
    """Whether codes that are near one another have nothing more in common than others."""
    return column.differenced or (column.low >= 0 and column.high < _FEW_LABELS)


def choose_step(
    scene: Scene, stream: int, column: Column, codes: np.ndarray, gaps: Step | None = None,
    parents: Iterable[Step] = (), hints: Step | None = None,
) -> tuple[Step, float]:  # fmt: skip
    """The step, and about its bits per row. `parents` are tried besides the scene's."""
    search = Search(scene, codes, gaps)
    if is_labels := are_labels(column):
        search.as_labels([*parents])
    if not is_labels or scene.beams:
        search.as_numbers(column.differenced)
    if not column.differenced:
        search.with_parents([*parents, *scene.parents[-_RECENT:]])
    if scene.last and not scene.rays:
        search.by_recall(scene.last)
    search.with_contexts(hints)
    is_measured = not is_labels and search.bits > _WORTH_A_MIXTURE and search.best.factor in (0, 1)
    if scene.mixture is not None and is_measured and can_be_mixed(column):
        return _mixed(scene, stream, search, hints), search.bits
    return search.best.step(stream), search.bits


def _mixed(scene: Scene, stream: int, search: Search, parent: Step | None) -> Step:
    prove("mixture")
    draft, gaps, (beams, steps, *counts) = scene.draft, search.clues.gaps, scene.rays
    along, across = search.far, scene.near(gaps, scene.stride)
    if not scene.interleaved:
        along, across = search.near, search.far
    clues = search.best.clues._replace(guide=along, other=across, peer=None, hints=None)
    place = sum(step.op == Op.MIXED for step in draft.parts)
    earlier = (
        draft.derived(Op.EARLIER, (scene.labels, beams, steps), age, place) for age in (1, 2)
    )
    inputs = *clues, parent, counts[0] if counts else None, *earlier
    return Step(Op.MIXED, inputs, (stream, scene.mixture or 0))
