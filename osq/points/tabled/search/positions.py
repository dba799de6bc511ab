"""The ways to code positions that need no table of rays, and the choice between them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from osq.entropy.tokens import WIDE
from osq.points.search.numbering import listed, scaled
from osq.points.search.proofs import prove
from osq.points.tabled import tracks
from osq.points.tabled.fitted import IF_EVEN, PARENT, TERMS, TO_OTHER
from osq.points.tabled.predictors import RATIO, ZERO, filled
from osq.points.tabled.reals import DOUBLE
from osq.points.tabled.search.columns import LISTED, code_cheapest, code_column
from osq.points.tabled.search.coordinates import Coordinates, is_around_origin
from osq.points.tabled.search.costs import bits_per_row
from osq.points.tabled.search.drafts import stretches
from osq.points.tabled.search.predicting import WEIGHTS, Prediction, Search
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.search.sweeps.turning import advances_of, find_angle
from osq.points.tabled.steps import Clues, Op, Step

Axes = list[Step]
Way = Callable[[Scene, Coordinates], Axes]
_SHORT_MEMORY, _LONG_MEMORY = 192, 240
# Bits a row that a fit must save, as it takes time.
_WORTH_A_FIT = 0.15
# With one row less, these stretches are a fit's strips.
_STRIP, _SAMPLE = 129, 16 * 129


def code_axes(scene: Scene, coordinates: Coordinates) -> Axes:
    return scene.draft.choose("axes", lambda: _cheapest_way(scene, coordinates))(scene, coordinates)


def _cheapest_way(scene: Scene, coordinates: Coordinates) -> Way:
    """Each way codes a sample, whose stretches are long enough to look a line or a firing back."""
    period = max(scene.period, 1)
    length = period * max(3, -(-(_SAMPLE // 2 if scene.interleaved else _STRIP) // period))
    rows = stretches(scene.draft.sheet.count, max(_SAMPLE // length, 1), length, period)
    rows = rows[: max(len(rows) - 1, 1)]
    sample, rehearsal = coordinates.take(rows), scene.draft.rehearsal(rows)

    def size(way: Way) -> int:
        rehearsal.parts.clear()
        way(replace(scene, draft=rehearsal, parents=[*scene.parents]), sample)
        return rehearsal.size()

    ways: list[Way] = [partial(_by_fit, order) for order in ((0, 1, 2), (2, 0, 1))]
    if coordinates.meaning != DOUBLE and is_around_origin(sample.values):
        guides = rehearsal.sheet.guide(scene.along)
        if angle := find_angle(sample.points, guides, coordinates.meaning):
            ways.append(partial(_by_tracks, angle))
        if scene.period and not scene.beams:
            ways.append(_by_pinhole)
    return min(ways, key=size)


def _by_fit(order: tuple[int, ...], scene: Scene, coordinates: Coordinates) -> Axes:
    """Each axis follows from the steps of the time and of the axes before it."""
    coded: dict[int, Step] = {}
    for axis in order:
        plain = scaled(coordinates.numbers[axis])
        column, codes = listed(*plain, is_axis=True) or plain
        choose = partial(_choose_fit, scene, codes, [*coded.values()])
        coded[axis] = scene.draft.code(scene.draft.choose((order, axis), choose), column, codes)
    return [coded[axis] for axis in range(3)]


def _choose_fit(scene: Scene, codes: np.ndarray, axes: Axes) -> Step:
    prove("fit")
    draft, parents = scene.draft, [one for one in (scene.time, *axes) if one]
    along, far, hints = replace(scene, labels=None).along, scene.far(None), [None, *parents][-1]
    clues = Clues(None, None, along, None if along is far else far, far, scene.pulses, hints)
    kinds = (*[PARENT] * len(parents), IF_EVEN, *[TO_OTHER] * bool(far), *[PARENT] * TERMS)[:TERMS]

    def fit(clues: Clues, memory: int) -> tuple[float, Step]:
        inputs = *clues, *(*parents, *[None] * TERMS)[:TERMS]
        step = Step(Op.FITTED, inputs, (0, WIDE, *WEIGHTS[bool(far), bool(hints)], memory, *kinds))
        return bits_per_row(draft.sheet, step, codes, draft.rows), step

    if axes:
        return min(fit(clues, _SHORT_MEMORY), fit(clues, _LONG_MEMORY), key=itemgetter(0))[1]
    # The first axis has the least to gain from a fit.
    search = Search(scene, codes, None)
    search.clues = search.clues._replace(keys=scene.pulses, hints=hints)
    search.as_numbers(is_differenced=False, alphabet=WIDE)
    guide = scene.akin if scene.akin and search.best.clues.guide is scene.akin else along
    plain = search.bits - _WORTH_A_FIT, search.best.step(0)
    return min(plain, fit(clues._replace(guide=guide), _LONG_MEMORY), key=itemgetter(0))[1]


def _by_tracks(angle: int, scene: Scene, coordinates: Coordinates) -> Axes:
    """Each point is on a ray from the origin, some small angles on from its guide's."""
    prove("tracks")
    draft, meaning, numbers = scene.draft, coordinates.meaning, tuple(coordinates.numbers)
    rows = draft.sheet.rows(Prediction(scene.skipping._replace(guide=scene.along)).step(0))
    numbers = tuple(filled(one, rows) for one in numbers) if scene.labels else numbers
    advances = advances_of(coordinates.points, rows.guides, angle)
    misses = tracks.follow(False, numbers, advances, angle, meaning, rows)
    turned = code_column(scene, "advances", 0, advances, gaps=scene.labels)
    major = code_column(scene, "major", 0, misses[0], gaps=scene.labels)
    plain = Prediction(scene.skipping._replace(peer=scene.far(scene.labels), hints=major), ZERO)
    others = [code_cheapest(scene, ("track", axis), misses[axis], plain) for axis in (1, 2)]
    inputs = *scene.skipping[:2], scene.along, major, *others, turned
    axes = [draft.derived(Op.TRACKS, inputs, angle, meaning, axis) for axis in range(3)]
    for step, its_numbers in zip(axes, numbers, strict=True):
        draft.sheet.know(step, its_numbers)
    scene.parents.append(major)
    return axes


def _by_pinhole(scene: Scene, coordinates: Coordinates) -> Axes:
    """In a depth image, x over z depends on the column alone, and y over z on the line."""
    (x, y, z), exponent, gaps = coordinates.numbers, coordinates.form.exponent, scene.labels
    depth = code_column(scene, "depth", 0, z, gaps=gaps, exponent=exponent, styles=(LISTED,))

    def by_ratio(name: str, numbers: np.ndarray, guide: Step | None) -> Step:
        clues = scene.skipping._replace(guide=guide, hints=depth)
        return code_cheapest(
            scene, name, numbers, Prediction(clues, RATIO, depth, coordinates.meaning)
        )

    return [by_ratio("columns", x, scene.far(None)), by_ratio("lines", y, scene.near(gaps)), depth]
