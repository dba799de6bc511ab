"""One chunk of points to streams."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from osq.cloud import PointCloud
from osq.entropy.effort import Effort
from osq.errors import LimitError
from osq.geometry import octree
from osq.geometry.grid import Grid
from osq.points import EncodedPoints, Placing, PointEncoder
from osq.points.adaptive import chunk
from osq.points.adaptive.chunk import MAX_POINTS
from osq.points.adaptive.description import pack
from osq.points.adaptive.order import encode_order
from osq.points.adaptive.search import ranking
from osq.points.adaptive.search.planner import BEST, USUAL, Budget
from osq.points.forms import DIVIDED, MULTIPLIED
from osq.points.search.forming import choose_form
from osq.points.search.labelling import label_copies, label_patterns, odd_rows
from osq.points.search.proofs import prove
from osq.points.values import as_table, values_of
from osq.runtime.threads import in_order


def new_encoder(effort: Effort, *, ordered: bool, alone: bool) -> PointEncoder:
    """Only with the leaves can it give up the order."""
    prove("mixture")
    budget = BEST if effort == Effort.BEST else USUAL
    budget = budget if alone else replace(budget, least_to_split=MAX_POINTS + 1)
    return partial(_encode, ordered=ordered, budget=budget)


def _encode(
    cloud: PointCloud, placing: Placing, threads: int, *, ordered: bool, budget: Budget
) -> EncodedPoints:
    grid, leaves, sensor, _ = placing
    if len(cloud) > MAX_POINTS:
        raise LimitError(f"a chunk holds at most {MAX_POINTS:,} points")
    if not grid.lossy:  # Otherwise they may be cells' centres, which the source's type cannot hold.
        cloud = replace(cloud, positions=cloud.positions.astype(grid.dtype, copy=False))
    odd = odd_rows(cloud.positions, are_positions=True)
    order, permutation, given = b"", None, {}
    if leaves is not None and sensor is not None:
        cells, row_leaves = octree.cells_of(leaves), np.full(len(cloud), len(leaves))
        kept = PointCloud(cloud.positions[~odd], {}, cloud.scale, cloud.offset)
        keys = octree.morton_keys(grid.cells(kept)[0])
        row_leaves[~odd] = np.searchsorted(leaves, keys)
        order, rows = encode_order(row_leaves, cells, sensor, ordered)
        if not ordered:
            permutation = rows
            cloud, odd, row_leaves = cloud.take(rows), odd[rows], row_leaves[rows]
        given = chunk.given_columns(grid, cells, row_leaves)

    arrays = {name: as_table(name, values) for name, values in cloud.attributes.items()}
    work: list[Callable[[], Any]] = [partial(_split_positions, cloud, odd, grid, given)]
    work += [partial(ranking.split_attribute, name, values) for name, values in arrays.items()]
    (positions, decoded), *splits = in_order(call, work, threads)
    varying = {name: split for name, split in zip(arrays, splits, strict=True) if split}
    layout, (positions_stream, *others) = ranking.encode_fields(
        positions, varying, given, budget, threads
    )
    coded = dict(zip(varying, others, strict=True))
    streams = [coded.get(name) or ranking.constant_stream(arrays[name]) for name in arrays]
    streams = [pack(layout.describe()) + order, positions_stream, *streams]
    return EncodedPoints(streams, decoded, permutation)


def _split_positions(
    cloud: PointCloud, odd: np.ndarray, grid: Grid, given: dict[int, np.ndarray]
) -> tuple[ranking.Split, PointCloud]:
    """The positions' field, and the cloud as it will decode."""
    values, decoded = values_of(cloud, odd, grid)
    values, positions = values[~odd] if odd.any() else values, decoded.positions
    with np.errstate(all="ignore"):
        patterns, labels = label_patterns(positions, odd)
        form = choose_form(values, patterns, is_packed=False)
        anchors = chunk.anchors(form, grid, given, ~odd) if given else None
        if values.dtype.kind == "f" and not given:
            label_copies(positions, labels, only_runs=form.method in (DIVIDED, MULTIPLIED))
            values = values[labels[~odd] == 0] if (labels < 0).any() else values
        split = ranking.split_field(form, values, labels, anchors, are_positions=True)
    return split, decoded
