"""The steps that make a sheet's columns, and their form as a list of numbers."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from osq.entropy.tabled import MOST_WEIGHT, Coding
from osq.entropy.tokens import ALPHABETS
from osq.errors import DamagedFileError
from osq.points.description import Description
from osq.points.tabled.fitted import MEMORY_UNIT, TERM_KINDS, TERMS
from osq.points.tabled.predictors import PREDICTORS
from osq.points.tabled.rays import MAX_TABLED_BEAMS
from osq.points.tabled.reals import MEANINGS


class Op(IntEnum):
    # These read a part of a stream.
    PREDICTED = 0
    FITTED = 1
    MIXED = 2
    BEAMS = 3
    # These make guides.
    ROWS_BACK = 4
    LAST_ALIKE = 5
    LAST_NEARBY = 6
    # These compute a column from others.
    ROW_NUMBERS = 7
    FALLS = 8
    PEAKS = 9
    KINDS = 10
    RAYS = 11
    READINGS = 12
    TRACKS = 13
    EARLIER = 14


class Clues(NamedTuple):
    """The inputs of a step that predicts its column, before its parents.

    Rows in `gaps` copy their row in `sources`. `guide` and `other` name rows to predict from, and
    `peer` one whose token picks the table, together with `keys` and `hints`.
    """

    gaps: "Step | None" = None
    sources: "Step | None" = None
    guide: "Step | None" = None
    other: "Step | None" = None
    peer: "Step | None" = None
    keys: "Step | None" = None
    hints: "Step | None" = None


@dataclass(frozen=True, eq=False)
class Step:
    """Makes one column. An input that is None is zeros, or as a guide names the row before."""

    op: Op
    inputs: tuple["Step | None", ...] = ()
    settings: tuple[int, ...] = ()

    @property
    def is_coded(self) -> bool:
        return self.op <= Op.BEAMS

    @property
    def is_guide(self) -> bool:
        return Op.ROWS_BACK <= self.op <= Op.LAST_NEARBY

    @cached_property
    def clues(self) -> Clues:
        return Clues(*self.inputs[: len(Clues._fields)])

    @property
    def parents(self) -> tuple["Step | None", ...]:
        return self.inputs[len(Clues._fields) :]

    @property
    def stream(self) -> int:
        return self.settings[0]

    @property
    def coding(self) -> Coding:
        return Coding(self.settings[1], self.settings[2:7])

    @property
    def prediction(self) -> tuple[int, ...]:
        """The settings of a step that codes by tables, after those of its coding."""
        return self.settings[7:]


class _Signature(NamedTuple):
    #: A letter for each input: g for a guide, c for any other column.
    inputs: str
    settings: tuple[range, ...]


_ANY, _STREAM, _AXIS = range(-(2**63), 2**63), range(2**16), range(3)
_CODING = _STREAM, ALPHABETS, *[range(MOST_WEIGHT + 1)] * 5
_ROW_COUNT = range(1, 2**22)
_SIGNATURES = {
    Op.PREDICTED: _Signature("cggggccc", (*_CODING, PREDICTORS, _ANY)),
    Op.FITTED: _Signature("cggggcccccc", (*_CODING, range(MEMORY_UNIT), *[TERM_KINDS] * TERMS)),
    Op.MIXED: _Signature("cggggcccccc", (_STREAM, range(3))),
    Op.BEAMS: _Signature("", (_STREAM, range(1, MAX_TABLED_BEAMS + 1))),
    Op.ROWS_BACK: _Signature("c", (_ROW_COUNT,)),
    Op.LAST_ALIKE: _Signature("cc", (range(2**16), range(2**16))),
    Op.LAST_NEARBY: _Signature("cc", (range(64), _ROW_COUNT)),
    Op.ROW_NUMBERS: _Signature("", ()),
    Op.FALLS: _Signature("c", ()),
    Op.PEAKS: _Signature("c", ()),
    Op.KINDS: _Signature("cc", ()),
    Op.RAYS: _Signature("cccc", (MEANINGS, _AXIS)),
    Op.READINGS: _Signature("ccc", (range(2),)),
    Op.TRACKS: _Signature("cggcccc", (range(-(2**40), 2**40), MEANINGS[:2], _AXIS)),
    Op.EARLIER: _Signature("ccc", (range(1, 3), _STREAM)),
}


def describe(steps: list[Step]) -> list[int]:
    """An input is given by how many steps back it is made, or as 0."""
    places: dict[Step | None, int] = {step: place for place, step in enumerate(steps)}
    numbers = [len(steps)]
    for place, step in enumerate(steps):
        numbers += [
            step.op,
            *(place - places.get(one, place) for one in step.inputs),
            *step.settings,
        ]
    return numbers


def read_steps(description: Description, count: int) -> list[Step]:
    steps: list[Step] = []
    for place in range(count):
        op = Op(description.take(0, len(Op) - 1))
        letters, limits = _SIGNATURES[op]
        backs = [description.take(0, place) for _ in letters]
        inputs = tuple(steps[place - back] if back else None for back in backs)
        step = Step(op, inputs, tuple(description.take(r.start, r.stop - 1) for r in limits))
        pairs = zip(inputs, letters, strict=True)
        is_mistyped = any(one and one.is_guide != (letter == "g") for one, letter in pairs)
        if is_mistyped or (op <= Op.FITTED and sum(step.coding.weights) > MOST_WEIGHT):
            raise DamagedFileError("a step of the points' plan is impossible")
        steps.append(step)
    return steps
