"""The first stream of a chunk: how its columns are made, and how they make its fields."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from osq.container import Cursor, sized, varint
from osq.entropy import tabled
from osq.entropy.tabled import Coding
from osq.errors import DamagedFileError
from osq.points.columns import Column
from osq.points.description import Description
from osq.points.forms import Form, bits_of, from_bits
from osq.points.tabled.limits import at_most, most_steps
from osq.points.tabled.rays import MAX_TABLED_BEAMS, PARTS, RayTable
from osq.points.tabled.steps import Op, Step, describe, read_steps

#: The chunk's rows are compressed by Zstandard, and it has no plan; it has a plan of its own; it
#: has that of its run's first sweep; or it has that, and builds on the sweeps before.
KINDS = ZSTANDARD, OWN, SHARED, CONTINUED = range(4)
PLAN = "the plan of the points"
_NUMBERS_PER_STEP = 32


@dataclass(frozen=True, eq=False)
class Plan:
    """What the sweeps of a run can share."""

    steps: list[Step]
    table: RayTable | None

    def to_bytes(self) -> bytes:
        return pack([*describe(self.steps), *(self.table.describe() if self.table else [])])

    @classmethod
    def read(cls, cursor: Cursor, attribute_bytes: int) -> "Plan":
        most = most_steps(attribute_bytes)
        description = unpack(cursor, _NUMBERS_PER_STEP * most + 2 * MAX_TABLED_BEAMS * len(PARTS))
        steps = read_steps(description, at_most(description.take(0), most, "steps"))
        return cls(steps, None if description.at_end else RayTable.read(description))


class FieldType(NamedTuple):
    """A field's type as it is coded and as it is stored, and its values per point."""

    coded: np.dtype
    stored: np.dtype
    width: int


class Assembly(NamedTuple):
    """How a field is put together. Each column is made by a step, or is one number throughout."""

    form: Form
    labels: Step | None
    columns: list[Step | int]

    @property
    def steps(self) -> list[Step]:
        return [one for one in (self.labels, *self.columns) if isinstance(one, Step)]


def pack_fields(
    plan: Plan, columns: dict[Step, Column], fields: list[Assembly | np.ndarray]
) -> bytes:
    """A field that is given as one row has that row throughout."""
    places: dict[Step | None, int] = {step: n for n, step in enumerate(plan.steps, 1)} | {None: 0}
    numbers = [n for step in plan.steps if step.is_coded for n in _describe(step, columns[step])]
    for field in fields:
        if isinstance(field, np.ndarray):
            numbers += [0, *bits_of(field)]
            continue
        numbers += [1, *field.form.describe(), places[field.labels]]
        for one in field.columns:
            numbers += [places[one]] if isinstance(one, Step) else [0, one]
    return pack(numbers)


def read_fields(
    cursor: Cursor, plan: Plan, types: list[FieldType], count: int
) -> tuple[dict[Step, Column], list[Assembly | np.ndarray]]:
    values = sum(one.width for one in types)
    description = unpack(cursor, (len(plan.steps) + values) * (count + _NUMBERS_PER_STEP))
    columns = {step: _read_column(description) for step in plan.steps if step.is_coded}

    def take_step() -> Step | None:
        place = description.take(0, len(plan.steps))
        if place and plan.steps[place - 1].is_guide:
            raise DamagedFileError(f"{PLAN} takes a guide for values")
        return plan.steps[place - 1] if place else None

    fields: list[Assembly | np.ndarray] = []
    for coded, stored, width in types:
        if not description.take(0, 1):
            fields.append(from_bits(description.take_many(width), stored))
            continue
        form, labels = Form.read(description, coded, stored, width), take_step()
        made = [take_step() or description.take() for _ in range(width * form.columns_per_value)]
        fields.append(Assembly(form, labels, made))
    return columns, fields


def _describe(step: Step, column: Column) -> list[int]:
    bounds = (0, 0) if step.op <= Op.FITTED else (column.low, column.high)
    table = np.diff(column.table, prepend=0).tolist() if len(column.table) else []
    return [
        *bounds,
        column.base,
        column.pitch,
        column.differenced,
        len(table),
        *table,
    ]


def _read_column(description: Description) -> Column:
    low, high, base, pitch, differenced, entries = description.take_many(6).tolist()
    table = np.cumsum(description.take_many(max(entries, 0)))
    return Column(low, high, base, pitch, bool(differenced), table)


def pack(numbers: list[int]) -> bytes:
    around = tabled.featureless(len(numbers))
    data = tabled.encode(np.array(numbers, np.int64), Coding(), around, tabled.new_tables())[0]
    return varint(len(numbers)) + sized(data)


def unpack(cursor: Cursor, most: int) -> Description:
    if (count := cursor.varint()) > most:
        raise DamagedFileError(f"{PLAN} holds too many numbers")
    around = tabled.featureless(count)
    return Description(
        tabled.decode(cursor.sized(), Coding(), around, tabled.new_tables())[0], PLAN
    )
