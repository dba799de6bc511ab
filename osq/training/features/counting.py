"""The integer prior, from counts of the training codes."""

import heapq

import numpy as np

from osq.entropy.range_coder import CERTAIN
from osq.features.prior import OFF_TREE, Prior

#: A row of the tree starts from its channel's chance, with the weight of this many codes.
_CHANNEL_WEIGHT = 4.0
_LEAST_CODES_PER_ROW = 8


def _chance(yes: float, total: float) -> int:
    return min(max(round(CERTAIN * yes / total), 1), CERTAIN - 1)


def count_prior(codes: np.ndarray, context_rows: int) -> Prior:
    """The prior of uint8 [N, channels], with a row for each of the commonest prefixes."""
    sizes = codes.max(axis=0).astype(int) + 1
    tables = []
    for column in codes.T:
        at_least = np.bincount(column)[::-1].cumsum()[::-1]
        tables.append(
            [_chance(at_least[s + 1] + 0.5, at_least[s] + 1) for s in range(column.max())]
        )
    chances = [chance for table in tables for chance in table]
    return Prior.from_lists(sizes.tolist(), chances, _prefix_tree(codes, tables, context_rows))


def _prefix_tree(codes: np.ndarray, tables: list[list[int]], most_rows: int) -> list[list[int]]:
    tree: list[list[int]] = []
    # The commonest prefix first: its parent row and answer, its next question, and its codes.
    waiting = [(-len(codes), OFF_TREE, 0, 0, 0, np.arange(len(codes)))]
    while waiting and len(tree) < most_rows:
        _, parent, answer, channel, symbol, members = heapq.heappop(waiting)
        while channel < len(tables) and symbol == len(tables[channel]):
            channel, symbol = channel + 1, 0
        if channel == len(tables) or len(members) < _LEAST_CODES_PER_ROW:
            continue
        row = len(tree)
        if parent != OFF_TREE:
            tree[parent][1 + answer] = row
        above = codes[members, channel] > symbol
        yes, no = members[above], members[~above]
        expected = _CHANNEL_WEIGHT * tables[channel][symbol] / CERTAIN
        tree.append(
            [_chance(len(yes) + expected, len(members) + _CHANNEL_WEIGHT), OFF_TREE, OFF_TREE]
        )
        heapq.heappush(waiting, (-len(no), row, 0, channel + 1, 0, no))
        heapq.heappush(waiting, (-len(yes), row, 1, channel, symbol + 1, yes))
    return tree
