"""Sorts any number of LAS records into the nodes of a COPC octree, in bounded memory.

In Morton order, the first point of each cell stands for it. A node takes those of a grid of 128
cells per side that no node above it took, and a leaf takes all that are left.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from osq.cloud import Triple
from osq.formats.las.points import AXES
from osq.geometry.octree import cells_of, morton_keys
from osq.io.parking import Piece
from osq.io.sorting import Runs, without_repeats
from osq.io.spool import Spool

GRID_LEVELS = 7
_KEY_LEVELS = 21
_LEAF_POINTS = 100_000
_SAMPLE_STRIDE = 512
_RANGE_BYTES = 1 << 25


class Node(NamedTuple):
    level: int
    x: int
    y: int
    z: int

    @property
    def parent(self) -> "Node":
        return Node(self.level - 1, self.x >> 1, self.y >> 1, self.z >> 1)


class Cube:
    """The root node, around two corners in real coordinates."""

    @np.errstate(all="ignore")
    def __init__(self, corners: np.ndarray, scale: Triple, offset: Triple) -> None:
        self._scale, self._offset, (low, high) = scale, offset, corners
        # A little room keeps the outermost points inside, whatever a reader's rounding.
        self.half = float((high / 2 - low / 2).max() + np.abs(scale).max())
        self.centre = low + self.half - np.abs(scale) / 2

    @np.errstate(all="ignore")
    def keys(self, records: np.ndarray) -> np.ndarray:
        cells = np.empty((len(records), 3), np.int64)
        for index, axis in enumerate(AXES):
            places = records[axis] * self._scale[index] + (self._offset[index] - self.centre[index])
            cells[:, index] = (places / self.half + 1) * 2 ** (_KEY_LEVELS - 1)
        return morton_keys(np.clip(cells, 0, 2**_KEY_LEVELS - 1, out=cells))


def parked(blocks: Iterable[np.ndarray], spool: Spool) -> list[Piece]:
    """The records as rows of bytes, until their cube is known."""
    rows = (block.view(np.uint8).reshape(len(block), block.itemsize) for block in blocks)
    return [Piece(spool, [block]) for block in rows if len(block)]


def nodes(
    pieces: list[Piece], record: np.dtype, cube: Cube, spool: Spool
) -> Iterator[tuple[Node, np.ndarray]]:
    """Each node that has points, with its records in their first order, which LAZ likes best."""
    runs = Runs(spool, _sorted(pieces, record, cube))
    if not len(runs):
        return
    # Staggered, or short runs with the same distribution would all give the same keys.
    parts = enumerate(runs.key_arrays())
    sample = np.sort(
        np.concatenate([k[i * 197 % _SAMPLE_STRIDE :: _SAMPLE_STRIDE].copy() for i, k in parts])
    )
    leaf_firsts, leaf_levels = np.array(list(_leaves(sample, 0, 0))).T
    stride = max(_RANGE_BYTES // (record.itemsize + 16) // _SAMPLE_STRIDE, 1)
    waiting: dict[int, tuple[int, list[np.ndarray], list[np.ndarray]]] = {}
    previous = -1
    for keys, numbers, rows in runs.ranges(without_repeats(np.append(0, sample[stride::stride]))):
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        levels = np.minimum(
            _first_levels(keys, previous),
            leaf_levels[np.searchsorted(leaf_firsts, keys, "right") - 1],
        )
        previous = keys[-1] if len(keys) else previous
        for level in np.flatnonzero(np.bincount(levels)).tolist():
            chosen = np.flatnonzero(levels == level)
            names, starts = np.unique(keys[chosen] >> _shift(level), return_index=True)
            for name, part in zip(names.tolist(), np.split(order[chosen], starts[1:]), strict=True):
                if level in waiting and waiting[level][0] != name:
                    yield _finished(level, *waiting.pop(level), record)
                _, its_numbers, its_rows = waiting.setdefault(level, (name, [], []))
                its_numbers.append(numbers[part])
                its_rows.append(rows.take(part, axis=0))
    for level, rest in waiting.items():
        yield _finished(level, *rest, record)


def _shift(level: int) -> int:
    return 3 * (_KEY_LEVELS - level)


def _sorted(pieces: list[Piece], record: np.dtype, cube: Cube) -> Iterator[list[np.ndarray]]:
    """Each piece by key, with every point's number in the whole."""
    done = 0
    for piece in pieces:
        rows = piece.column(0)
        keys = cube.keys(rows.reshape(-1).view(record))
        order = np.argsort(keys)
        yield [keys[order], order + done, rows.take(order, axis=0)]
        done += len(piece)


def _leaves(sample: np.ndarray, first: int, level: int) -> Iterator[tuple[int, int]]:
    """The first key and the level of each leaf below a node. The root is never one."""
    if level == _KEY_LEVELS or (level and len(sample) * _SAMPLE_STRIDE <= _LEAF_POINTS):
        yield first, level
        return
    firsts = [first + (child << _shift(level + 1)) for child in range(8)]
    for start, part in zip(
        firsts, np.split(sample, np.searchsorted(sample, firsts[1:])), strict=True
    ):
        yield from _leaves(part, start, level + 1)


def _first_levels(keys: np.ndarray, previous: int) -> np.ndarray:
    """The highest level in whose grid each key is the first of its cell."""
    changes = (keys ^ np.append(previous, keys[:-1])).view(np.uint64)
    bounds = np.array(
        [1 << _shift(GRID_LEVELS + n) for n in range(_KEY_LEVELS - GRID_LEVELS, -1, -1)], np.uint64
    )
    levels = len(bounds) - np.searchsorted(bounds, changes, "right")
    return np.where(changes == 0, _KEY_LEVELS, levels)


def _finished(
    level: int, name: int, numbers: list[np.ndarray], rows: list[np.ndarray], record: np.dtype
) -> tuple[Node, np.ndarray]:
    ordered = np.concatenate(rows).take(np.argsort(np.concatenate(numbers)), axis=0)
    return Node(level, *cells_of(np.array([name]))[0].tolist()), ordered.reshape(-1).view(record)
