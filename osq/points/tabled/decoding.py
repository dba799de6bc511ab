"""Reads a chunk's plan, and decodes the columns that the wanted fields depend on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osq.cloud import PointCloud
from osq.container import Cursor
from osq.errors import DamagedFileError
from osq.fields import Schema
from osq.geometry.grid import Grid
from osq.points import Keep, Placing
from osq.points.tabled import plan as plans
from osq.points.tabled.coding import decode_column
from osq.points.tabled.limits import MOST_CONTINUED_STEPS, at_most, check_work
from osq.points.tabled.plan import CONTINUED, OWN, PLAN, ZSTANDARD, Assembly, FieldType, Plan
from osq.points.tabled.records import decompress_rows
from osq.points.tabled.sheet import FIRST_PATTERN, Sheet
from osq.points.tabled.steps import Step
from osq.points.values import coded_type, no_positions, positions_of, table_type, table_width

_MOST_EARLIER = 2


@dataclass
class Run:
    """What a sweep may take from those before it: a plan, and their sheets, latest first."""

    plan: Plan | None = None
    sheets: tuple[Sheet, ...] = ()

    @classmethod
    def of(cls, stream: bytes, schema: Schema) -> "Run":
        """One that has the plan in a sweep's first stream, if that has any."""
        cursor = Cursor(stream, PLAN)
        return cls(Plan.read(cursor, _bytes_of(schema)) if cursor.varint() == OWN else None)

    def sheet(self, count: int, plan: Plan, continued: bool) -> Sheet:
        if not continued:
            return Sheet(count, plan.table)
        return Sheet(count, plan.table, self.sheets, self.sheets[0].learnt)

    def advance(self, plan: Plan, sheet: Sheet) -> None:
        self.plan, self.sheets = plan, (sheet, *sheet.earlier)[:_MOST_EARLIER]
        sheet.forget()


def has_own_plan(stream: bytes) -> bool:
    return Cursor(stream, PLAN).varint() <= OWN


def builds_on_earlier(stream: bytes) -> bool:
    return Cursor(stream, PLAN).varint() == CONTINUED


def _bytes_of(schema: Schema) -> int:
    return sum(dtype.itemsize * math.prod(shape) for dtype, shape in schema.values())


def _field_types(schema: Schema, grid: Grid) -> list[FieldType]:
    """Those of the positions, then of each attribute."""
    types = [FieldType(coded_type(grid), no_positions(grid).positions.dtype, 3)]
    for dtype, shape in schema.values():
        types.append(FieldType(table_type(dtype), table_type(dtype), table_width(dtype, shape)))
    return types


def decode_points(
    streams: Sequence[bytes], schema: Schema, count: int, placing: Placing, *, threads: int,
    keep: Keep = None, run: Run | None = None,
) -> PointCloud:  # fmt: skip
    """`run` is needed by a sweep without a plan of its own, and is brought up to date."""
    grid, names = placing.grid, [name for name in schema if keep is None or name in keep]
    types, cursor = _field_types(schema, grid), Cursor(streams[0], PLAN)
    kind, places = cursor.varint(), {name: place for place, name in enumerate(schema, 1)}
    if placing.leaves is not None or kind not in plans.KINDS:
        raise DamagedFileError(f"{PLAN} is of an impossible kind")
    wanted = [0, *(places[name] for name in names)]
    if kind == ZSTANDARD:
        tables = decompress_rows(streams[1], types, count)
        tables = [tables[place] for place in wanted]
    else:
        run = run or Run()
        plan = Plan.read(cursor, _bytes_of(schema)) if kind == OWN else run.plan
        if plan is None or (kind == CONTINUED and not run.sheets):
            raise DamagedFileError("a sweep builds on earlier ones, and there are none")
        check_work(plan.steps, _bytes_of(schema), count)
        if kind == CONTINUED:
            at_most(len(plan.steps), MOST_CONTINUED_STEPS, "steps that build on earlier sweeps")
        sheet = run.sheet(count, plan, kind == CONTINUED)
        sheet.columns, fields = plans.read_fields(cursor, plan, types, count)
        chosen = [fields[place] for place in wanted]
        _decode_steps(sheet, plan, chosen, streams)
        tables = [_table(sheet, one, None if n else grid) for n, one in enumerate(chosen)]
        run.advance(plan, sheet)
    like, (positions, *tables) = no_positions(grid), tables
    attributes = {
        name: table.view(schema[name][0]).reshape(count, *schema[name][1])
        for name, table in zip(names, tables, strict=True)
    }
    return PointCloud(positions, attributes, like.scale, like.offset)


def _decode_steps(
    sheet: Sheet, plan: Plan, fields: list[Assembly | np.ndarray], streams: Sequence[bytes]
) -> None:
    needed: set[Step | None] = {step for f in fields if isinstance(f, Assembly) for step in f.steps}
    for step in reversed(plan.steps):
        if step in needed:
            needed.update(step.inputs)
    cursors = [Cursor(stream, "a field of the points") for stream in streams[1:]]
    for step in plan.steps:
        if step.is_coded:
            if step.stream >= len(cursors):
                raise DamagedFileError(f"{PLAN} names a stream that they lack")
            data = cursors[step.stream].sized()
            if step in needed:
                decode_column(sheet, step, data)
        elif step in needed:
            sheet.numbers(step)  # In order, so that a long chain of steps needs no recursion.


def _table(sheet: Sheet, field: Assembly | np.ndarray, grid: Grid | None) -> np.ndarray:
    """A field's N x k values. Only the positions come with the grid."""
    if isinstance(field, np.ndarray):
        return np.full((sheet.count, len(field)), field)
    form, stride = field.form, field.form.columns_per_value
    numbers = [
        np.full(sheet.count, one) if one and isinstance(one, int) else sheet.numbers(one or None)
        for one in field.columns
    ]
    values = np.empty((sheet.count, len(numbers) // stride), form.dtype)
    with np.errstate(all="ignore"):
        for component in range(values.shape[1]):
            values[:, component] = form.join(numbers[component * stride :][:stride])
    values = positions_of(values, grid) if grid else values
    if len(form.patterns):
        labels = sheet.numbers(field.labels)
        rows = np.flatnonzero(labels >= FIRST_PATTERN)
        values[rows] = form.patterns.take(labels[rows] - FIRST_PATTERN, axis=0, mode="clip")
    return values
