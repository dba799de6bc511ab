"""columns.md: a chunk, from its first stream through the steps to values."""

import numpy as np

from .basic import Cursor, at_most, require
from .fields import Description
from .frames import unpack
from .grid import Grid
from .head import Attribute
from .inputs import Made
from .plans import Field, Plan, read_field, read_scaling
from .points import positions_of, shapes_of, values_of
from .steps import Runner
from .tables import read_list


class ColumnChunk:
    """`before` is the runner of the sweep whose plan the chunk has, if it is of kind 2 or 3."""

    def __init__(
        self, streams: list[bytes], attributes: list[Attribute], before: Runner | None = None
    ) -> None:
        self.first, *self.streams = map(Cursor, streams)
        self.attributes = attributes
        self.attribute_bytes = sum(attribute.size for attribute in attributes)
        self.kind = self.first.varint()
        require(self.kind in ((2, 3) if before else (0, 1)), f"a chunk of kind {self.kind}")
        self.runner = before
        if self.kind == 1:
            most_steps = 64 + 4 * self.attribute_bytes
            description = Description(read_list(self.first, 32 * most_steps + 8192))
            self.runner = Runner(Plan(description, most_steps))
        elif before and self.kind == 2:
            self.runner = Runner(before.plan)
        elif before:
            at_most(len(before.plan.steps), 256, "steps of a sweep that builds on others")

    def decode(self, rows: int, grid: Grid) -> list[np.ndarray]:
        """The positions, then each attribute, as arrays of `rows` by the field's width."""
        shapes = shapes_of(grid, self.attributes)
        if self.runner is None:
            record = np.dtype([("", stored, (width,)) for width, _, stored in shapes])
            content = unpack(self.streams[0].rest(), rows * record.itemsize, reason="damaged")
            require(len(content) == rows * record.itemsize, "the records are too short")
            records = np.frombuffer(content, record)
            return [records[name] for name in record.names or ()]

        plan = self.runner.plan
        plan.check_work(self.attribute_bytes, rows)
        most = (len(plan.steps) + sum(width for width, _, _ in shapes)) * (rows + 32)
        description = Description(read_list(self.first, most))
        scalings = {s: read_scaling(description) for s in plan.coded()}
        fields = [read_field(description, *shape, plan) for shape in shapes]
        parts = {}
        for s in plan.coded():
            stream = plan.steps[s].settings["stream"]
            require(stream < len(self.streams), "a step's stream does not exist")
            parts[s] = self.streams[stream].sized()
        wanted = {s for field in fields if isinstance(field, Field) for s in field.steps}
        made = self.runner.run(wanted, rows, parts, scalings)
        return [
            put_together(field, made, rows, grid if index == 0 else None)
            if isinstance(field, Field)
            else np.repeat(field, rows, axis=0)
            for index, field in enumerate(fields)
        ]


def put_together(field: Field, made: dict[int, Made], rows: int, grid: Grid | None) -> np.ndarray:
    """Only the positions have a grid."""
    columns = [made[s].numbers if s else [number] * rows for s, number in field.columns]
    n = np.array(columns, np.int64).reshape(field.width, -1, rows).transpose(1, 2, 0)
    n = np.ascontiguousarray(n)
    values = positions_of(field, n, grid, None) if grid else values_of(field, n)
    if len(field.patterns) and field.labels:
        for i, label in enumerate(made[field.labels].numbers):
            if label >= 2:
                values[i] = field.patterns[min(label - 1, len(field.patterns)) - 1]
    return values
