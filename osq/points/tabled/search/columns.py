"""Codes one column of integers: numbers them, chooses their step, and adds them to a draft."""

from collections.abc import Hashable, Sequence
from functools import cache

import numpy as np

from osq.points.columns import Column
from osq.points.search.numbering import Numbered, differenced, listed, scaled
from osq.points.tabled.coding import can_be_mixed
from osq.points.tabled.predictors import filled
from osq.points.tabled.search.drafts import StaleChoicesError
from osq.points.tabled.search.predicting import Prediction, Search, choose_step
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.steps import Op, Step

PLAIN, LISTED, DIFFERENCED = range(3)
# About what a table's entry takes, and the bits per row that leave no other style to try.
_ENTRY_BITS, _FEW_BITS = 10, 0.1


def code_column(
    scene: Scene, name: Hashable, stream: int, numbers: np.ndarray, *, gaps: Step | None = None,
    exponent: int | None = None, styles: tuple[int, ...] = (), parents: Sequence[Step] = (),
    hints: Step | None = None,
) -> Step:  # fmt: skip
    """Rows in `gaps` decode to their sources' numbers, unless the column comes out differenced.

    `styles` are the tables to try. `exponent` is given for ordinals of float32.
    """
    draft, plain = scene.draft, scaled(numbers, exponent)

    @cache
    def numbered(style: int) -> Numbered | None:
        if style == DIFFERENCED:
            return differenced(*plain, ranked=True)
        return listed(*plain) if style == LISTED else plain

    def choose() -> tuple[int, Step]:
        tried: list[tuple[float, int, Step]] = []
        first = LISTED if LISTED in styles and numbered(LISTED) else PLAIN
        for style in (first, DIFFERENCED) if DIFFERENCED in styles else (first,):
            if not (tried and tried[0][0] < _FEW_BITS) and (option := numbered(style)):
                skipped = None if style == DIFFERENCED else gaps
                step, bits = choose_step(scene, stream, *option, skipped, parents, hints)
                tried.append(
                    (bits + _ENTRY_BITS * len(option[0].table) / len(numbers), style, step)
                )
        return min(tried)[1:]

    style, step = draft.choose((name, "step"), choose)
    option = numbered(style)
    if option is None and draft.is_fresh:  # A table suited a rehearsal's rows, but not all.
        option = plain
    if option is None or (step.op == Op.MIXED and not can_be_mixed(option[0])):
        raise StaleChoicesError
    return _code(scene, step, *option)


def code_cheapest(scene: Scene, name: Hashable, numbers: np.ndarray, *options: Prediction) -> Step:
    """Codes positions' numbers that stand for themselves, in one of these ways."""

    def choose() -> Step:
        search = Search(scene, numbers, scene.labels)
        search.consider(options)
        search.with_alphabet()
        return search.best.step(0)

    return _code(scene, scene.draft.choose(name, choose), Column(), numbers)


def _code(scene: Scene, step: Step, column: Column, codes: np.ndarray) -> Step:
    if step.clues.gaps:
        codes = filled(codes, scene.draft.sheet.rows(step))
    return scene.draft.code(step, column, codes)
