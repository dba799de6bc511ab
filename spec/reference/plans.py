"""columns.md, "The first stream": the descriptions of a plan and of the fields."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .basic import at_most, require
from .fields import Column, Description, Form, read_raw_rows
from .rays import RayTable


class Op(IntEnum):
    PREDICTED = 0
    FITTED = 1
    MIXED = 2
    BEAMS = 3
    ROWS_BACK = 4
    LAST_ALIKE = 5
    LAST_NEARBY = 6
    ROW_NUMBERS = 7
    FALLS = 8
    PEAKS = 9
    KINDS = 10
    RAYS = 11
    READINGS = 12
    TRACKS = 13
    EARLIER = 14


CODED = Op.PREDICTED, Op.FITTED, Op.MIXED, Op.BEAMS
COSTLY = Op.MIXED, Op.BEAMS, Op.RAYS, Op.TRACKS
GUIDES = Op.ROWS_BACK, Op.LAST_ALIKE, Op.LAST_NEARBY

Range = tuple[float, float]


def numbered(name: str, count: int) -> list[str]:
    return [f"{name}{k}" for k in range(count)]


CLUES = ["gaps", "sources", "guide", "other", "peer", "keys", "hints"]
TAKES_A_GUIDE = "sources", "guide", "other", "peer"
WEIGHTS = numbered("weight", 5)
STREAM: dict[str, Range] = {"stream": (0, 65535)}
CODING = STREAM | {"alphabet": (0, 3)} | dict.fromkeys(WEIGHTS, (0, 256))

# The names of each op's inputs, and the names and ranges of its settings.
OPS: dict[Op, tuple[list[str], dict[str, Range]]] = {
    Op.PREDICTED: (
        [*CLUES, "parent"],
        CODING | {"predictor": (0, 5), "factor": (-math.inf, math.inf)},
    ),
    Op.FITTED: (
        [*CLUES, *numbered("parent", 4)],
        CODING | {"memory": (0, 255)} | dict.fromkeys(numbered("term", 4), (0, 2)),
    ),
    Op.MIXED: ([*CLUES, "parent", "depths", *numbered("earlier", 2)], STREAM | {"blocks": (0, 2)}),
    Op.BEAMS: ([], STREAM | {"width": (1, 512)}),
    Op.ROWS_BACK: (["gaps"], {"period": (1, 2**22 - 1)}),
    Op.LAST_ALIKE: (["gaps", "keys"], {"mask": (0, 65535), "carry": (0, 65535)}),
    Op.LAST_NEARBY: (["x", "y"], {"shift": (0, 63), "delay": (1, 2**22 - 1)}),
    Op.ROW_NUMBERS: ([], {}),
    Op.FALLS: (["a"], {}),
    Op.PEAKS: (["a"], {}),
    Op.KINDS: (["a", "b"], {}),
    Op.RAYS: (["gaps", "beams", "steps", "counts"], {"meaning": (0, 2), "axis": (0, 2)}),
    Op.READINGS: (["beams", "steps", "counts"], {"of_azimuths": (0, 1)}),
    Op.TRACKS: (
        ["gaps", "sources", "guide", *numbered("misses", 3), "advances"],
        {"angle": (-(2**40), 2**40 - 1), "meaning": (0, 1), "axis": (0, 2)},
    ),
    Op.EARLIER: (["gaps", "beams", "steps"], {"age": (1, 2), "place": (0, 65535)}),
}


@dataclass
class Step:
    op: Op
    inputs: dict[str, int]  # steps are counted from 1, and 0 is none
    settings: dict[str, int]


class Plan:
    def __init__(self, description: Description, most_steps: int) -> None:
        self.steps: dict[int, Step] = {}
        for number in range(1, at_most(description.number(0), most_steps, "steps") + 1):
            self.steps[number] = self.read_step(description, number)
        self.table = None if description.at_end else RayTable(description)

    def read_step(self, description: Description, number: int) -> Step:
        op = Op(description.number(0, len(Op) - 1))
        names, ranges = OPS[op]
        inputs = {}
        for name in names:
            back = description.number(0, number - 1)
            inputs[name] = number - back if back else 0
            fits = not back or self.is_guide(inputs[name]) == (name in TAKES_A_GUIDE)
            require(fits, f"the input {name} is of the wrong sort")
        settings = {name: description.number(*ranges[name]) for name in ranges}
        require(sum(settings.get(name, 0) for name in WEIGHTS) <= 256, "the weights are too large")
        return Step(op, inputs, settings)

    def is_guide(self, number: int) -> bool:
        return number != 0 and self.steps[number].op in GUIDES

    def coded(self) -> list[int]:
        return [number for number, step in self.steps.items() if step.op in CODED]

    def check_work(self, attribute_bytes: int, rows: int) -> None:
        coded, ops = len(self.coded()), [step.op for step in self.steps.values()]
        at_most(len(ops) - coded, 32 + 4 * coded, "steps that are not coded")
        at_most(sum(op in COSTLY for op in ops), 8 + attribute_bytes, "costly steps")
        at_most(len(ops) * rows, 2**26, "steps times rows")

    def needed(self, wanted: set[int]) -> list[int]:
        """Those steps and all that they depend on, in the plan's order."""
        needed = set(wanted)
        for number, step in reversed(self.steps.items()):
            if number in needed:
                needed.update(step.inputs.values())
        return sorted(needed - {0})

    def read_column_step(self, description: Description) -> int:
        number = description.number(0, len(self.steps))
        require(not self.is_guide(number), "a field names a guide")
        return number


def read_scaling(description: Description) -> Column:
    """What turns a coded step's codes into its numbers."""
    low, high, base, pitch, differenced, entries = description.take(6)
    table = np.cumsum(np.array(description.take(max(entries, 0)), np.int64))
    return Column(low, high, base, pitch, differenced=differenced != 0, table=table)


class Field(Form):
    """A field that starts with 1. Each of its `columns` is a step, or 0 and the rows' number."""

    def __init__(
        self, description: Description, width: int, kind: np.dtype, stored: np.dtype, plan: Plan
    ) -> None:
        super().__init__(description, width, kind, stored)
        self.labels = plan.read_column_step(description)
        self.columns = []
        for _ in range(width * self.per_component):
            step = plan.read_column_step(description)
            self.columns.append((step, 0 if step else description.number()))

    @property
    def steps(self) -> set[int]:
        return {self.labels, *(step for step, _ in self.columns)}


def read_field(
    description: Description, width: int, kind: np.dtype, stored: np.dtype, plan: Plan
) -> Field | np.ndarray:
    """The field, or the one row that it repeats."""
    if description.number(0, 1):
        return Field(description, width, kind, stored, plan)
    return read_raw_rows(description, 1, width, stored)
