"""Turns a chunk's fields into columns, plans their steps and writes their streams."""

import numpy as np

from osq import fields
from osq.container import sized
from osq.entropy import range_coder
from osq.points.adaptive import chunk
from osq.points.adaptive.chunk import CELLS, EXPONENTS, FIRST_COLUMN, NO_CELL, FieldColumns
from osq.points.adaptive.counted import roomy_encoder
from osq.points.adaptive.description import pack
from osq.points.adaptive.search.planner import Budget, Planner, spacing_and_period
from osq.points.adaptive.steps import NO_COLUMN, Layout
from osq.points.columns import Column
from osq.points.forms import Form, bits_of
from osq.points.search.forming import choose_form
from osq.points.search.labelling import label_patterns, odd_rows
from osq.points.search.numbering import choose_column

#: A field and the codes of its columns, labels first.
Split = tuple[FieldColumns, list[np.ndarray]]

# A segment starts with no knowledge, so a pair of them is added only for this many more rows.
_ROWS_PER_PAIR = 800_000
_SAMPLED_ROWS = 6144


def split_field(
    form: Form, values: np.ndarray, labels: np.ndarray, anchors: list[np.ndarray] | None = None,
    are_positions: bool = False,
) -> Split:  # fmt: skip
    """`values` are those of the rows whose label is zero."""
    columns, all_codes = [], [labels]
    # Skipped rows repeat the code before them, as the coders will have it.
    spread = np.maximum(np.cumsum(labels == 0) - 1, 0) if labels.any() else slice(None)
    for component in range(values.shape[1]):
        leading, *rest = form.split(values[:, component])
        if anchors is None:
            choices = [choose_column(leading, form.exponent, are_positions)]
        else:
            choices = [choose_column(leading - anchors[component])]
        for column, codes in (*choices, *map(choose_column, rest)):
            columns.append(column)
            all_codes.append(codes if column.is_constant else codes[spread])
    return FieldColumns(
        form, Column(int(labels.min(initial=0)), len(form.patterns)), columns
    ), all_codes


def split_attribute(name: str, values: np.ndarray) -> Split | None:
    """None for an N x k attribute whose rows are all the same."""
    bits = values.view(f"i{values.itemsize}")
    if (bits[-1:] == bits[:1]).all() and (bits == bits[:1]).all():
        return None
    is_packed = name.lower() in fields.PACKED_COLOURS and values.itemsize == 4
    with np.errstate(all="ignore"):
        odd = odd_rows(bits if is_packed else values, are_positions=False)
        patterns, labels = label_patterns(values, odd)
        values = values[~odd] if len(patterns) else values
        return split_field(choose_form(values, patterns, is_packed), values, labels)


def constant_stream(values: np.ndarray) -> bytes:
    """The stream of a field whose rows are all the same: nothing at all for zeros."""
    bits = bits_of(values[:1])
    return pack([0, *bits]) if any(bits) else b""


def encode_fields(
    positions: Split, attributes: dict[str, Split], given: dict[int, np.ndarray], budget: Budget,
    threads: int,
) -> tuple[Layout, list[bytes]]:  # fmt: skip
    """The layout, and the streams of the positions and then of each attribute."""
    codes, first = dict(given), FIRST_COLUMN
    for each, its_codes in (positions, *attributes.values()):
        each.first = first
        first += len(its_codes)
        for (number, column), values in zip(each.numbered.items(), its_codes, strict=True):
            if not column.is_constant:
                codes[number] = values
    count = len(positions[1][0])
    named = {name: each for name, (each, _) in attributes.items()}
    layout, ranked = _plan(positions[0], named, codes, count, budget)
    coders = [
        [
            roomy_encoder((rows.stop - rows.start) * len(each.numbered))
            for rows in chunk.segment_rows(layout, count)
        ]
        for each in ranked
    ]
    chunk.code_segments(layout, ranked, coders, codes, count, threads)
    streams = {
        each: pack(each.describe()) + b"".join(sized(range_coder.finish(c)) for c in its_coders)
        for each, its_coders in zip(ranked, coders, strict=True)
    }
    return layout, [streams[each] for each in (positions[0], *named.values())]


def _plan(
    positions: FieldColumns, attributes: dict[str, FieldColumns], codes: dict[int, np.ndarray],
    count: int, budget: Budget,
) -> tuple[Layout, list[FieldColumns]]:  # fmt: skip
    """Gives every field its rank and steps."""
    columns = chunk.all_columns([positions, *attributes.values()])
    leading = {n: each.leading[0] for n, each in attributes.items() if each.leading[0] in codes}

    def find(usual: str) -> int:
        """Names only suggest what to code first. Any field round-trips under any name."""
        name = fields.find(usual, leading)
        return NO_COLUMN if name is None else leading[name]

    in_tree = NO_CELL in codes
    axes = CELLS if in_tree else tuple(n if n in codes else NO_COLUMN for n in positions.leading)
    middle = slice(max(count - _SAMPLED_ROWS, 0) // 2, (count + _SAMPLED_ROWS) // 2)
    points = np.zeros((3, min(count, _SAMPLED_ROWS)))
    for row, number in zip(points, axes, strict=True):
        row[:] = columns[number].places(codes[number][middle]) if number else 0
    channel, time = find("ring") or find("scanner_channel"), find("gps_time")
    interleaved = channel and np.diff(codes[channel][middle]).astype(bool).mean() > 0.5
    if time and (np.diff(columns[time].places(codes[time][middle])) < 0).mean() > 0.3:
        time = NO_COLUMN
    layout = Layout(
        2 * (1 + count // _ROWS_PER_PAIR) if count >= budget.least_to_split else 1,
        *spacing_and_period(points, count),
        channel if interleaved else NO_COLUMN,
        find("return_number"),
        find("number_of_returns"),
        axes,
    )

    early = (channel, layout.returns, layout.return_number, time)
    ranked = [each for number in early for each in attributes.values() if each.leading[0] == number]
    later = [each for each in attributes.values() if each not in ranked]
    # Flags and classes are cheap to code without the measurements, and say much about them.
    later.sort(key=lambda each: max(column.high - column.low for column in each.columns) > 16)
    ranked += [positions, *later]

    planner = Planner(layout, columns, codes, count, budget)
    planner.give(CELLS if in_tree else ())
    for rank, each in enumerate(ranked):
        each.rank = rank
        waiting = [number for number in each.numbered if number in codes]
        gaps = each.first if each.first in codes else NO_COLUMN
        keys: dict[int, int] = {}
        if each is positions and in_tree:
            planner.give((*EXPONENTS, NO_CELL))
            stride = each.form.columns_per_value
            keys = {n: EXPONENTS[(n - each.first - 1) // stride] for n in waiting} | {gaps: NO_CELL}
        if gaps:
            each.steps.append(planner.plan_column(waiting.pop(0), key=keys.get(gaps, NO_COLUMN)))
        if each is positions and not in_tree and all(n and columns[n].has_places for n in axes):
            each.steps.append(planner.plan_axes(list(axes), gaps, time))
            waiting = [number for number in waiting if number not in axes]
        each.steps += [planner.plan_column(n, gaps, keys.get(n, NO_COLUMN)) for n in waiting]
    return layout, ranked
