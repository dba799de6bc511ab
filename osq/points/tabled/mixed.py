"""Codes a column of a sweep's image with the adaptive coder's mixture: slow, but sharper."""

from typing import NamedTuple

import numpy as np

from osq.entropy.range_coder import Coder
from osq.points.adaptive import measures
from osq.points.adaptive.neighbours import FAR, LINKS, NEAR, NEXT_FAR, NEXT_NEAR, OTHER_FAR, PAD
from osq.points.adaptive.rows import Rows
from osq.points.columns import WHOLE, Column
from osq.points.tabled.predictors import GuidedRows
from osq.runtime.compiling import compiled
from osq.runtime.float_lanes import LANES

# What is known of a row is held to the range of the codes that can be mixed.
_LARGEST = 1 << 30


class Known(NamedTuple):
    """`earlier` has the column's values on the same rays in up to two earlier sweeps."""

    keys: np.ndarray
    parent: np.ndarray
    depths: np.ndarray
    earlier: list[np.ndarray]


def new_state(blocks: int) -> measures.State:
    return measures.initial_state(0, 1, blocks)


def code_mixed_column(
    coder: Coder, codes: np.ndarray, column: Column, rows: GuidedRows, known: Known,
    state: measures.State,
) -> np.ndarray:  # fmt: skip
    """Encodes the codes of rows that are no gaps, or decodes them. Gaps' codes are left undefined.

    The earlier sweeps stand in front, as rows that are skipped but can be linked to.
    """
    count = len(codes)
    first = PAD + len(known.earlier) * count
    padded, values = np.zeros((1, first + count), np.int64), np.zeros((4, first + count))
    points, keys = np.zeros((3, first + count)), np.zeros(first + count, np.int64)
    padded[0, first:], keys[first:] = codes, known.keys
    for age, earlier in enumerate(known.earlier):
        values[3, PAD + age * count :][:count] = earlier.clip(-_LARGEST, _LARGEST)
    values[0, PAD:].reshape(-1, count)[:] = known.parent.clip(-_LARGEST, _LARGEST)
    points[2, PAD:].reshape(-1, count)[:] = known.depths.clip(-_LARGEST, _LARGEST)
    domains, zeros = np.array([[WHOLE, column.low, column.high, 0]]), np.zeros_like(keys)
    measures.code_measures(
        coder, padded, values, domains, np.ones(1), np.zeros(0), 0.0, (keys, zeros, zeros),
        _linked(rows, known.keys, first), points, 0, np.zeros((first + count, LANES), np.float32),
        state,
    )  # fmt: skip
    return padded[0, first:]


@compiled
def _linked(rows: GuidedRows, keys: np.ndarray, first: int) -> Rows:
    count = len(keys)
    gaps, kinds = np.ones(first + count, np.bool_), np.zeros(first + count, np.uint8)
    guides, akin = np.arange(first + count).astype(np.int32), np.zeros(first + count, np.int32)
    links = np.zeros((first + count, LINKS), np.int32)
    for row in range(count):
        at, guide, other = first + row, rows.guides[row], rows.others[row]
        gaps[at], kinds[at] = rows.gaps[row], keys[row] & 3
        if not row:
            guides[at] = 0
            continue
        guides[at] = first + (rows.sources[row] if rows.gaps[row] else guide)
        akin[at] = first + rows.guides[guide]
        links[at, NEAR], links[at, NEXT_NEAR] = first + guide, first + other
        links[at, FAR] = PAD + row if first > PAD else first + guide
        links[at, NEXT_FAR] = first + min(guide + 1, row - 1)
        links[at, OTHER_FAR] = (
            PAD + count + row if first > PAD + count else first + rows.guides[other]
        )
    return Rows(gaps, kinds, akin, guides, links)
