"""As much of the octree as is cheap, with shades, for the first part of a file."""

from typing import NamedTuple

import numpy as np

from osq.codec.encoding.branches import NO_TREE, Cut, cut_leaves
from osq.codec.encoding.cells import Cells, coarsened
from osq.codec.encoding.job import Job
from osq.codec.encoding.levels import encode_tree
from osq.codec.encoding.shading import Shading, has_shades, shade
from osq.geometry.sensor import Sensor
from osq.io.spool import Blob

# A preview goes on until it has a cell for this many points, as long as it fits its share of the
# file. One too coarse to show much may take more.
_POINTS_PER_CELL = 25
_SHARE, _COARSE_SHARE, _COARSE_LEVELS = 0.029, 0.04, 6
# Finer shades than the cheapest must fit this share.
_SHARE_FOR_FINE_SHADES = 0.018
# What a level's section and a cell take at the least.
_SECTION_BYTES, _CELL_BYTES = 12, 0.15


class Preview(NamedTuple):
    cut: Cut = NO_TREE
    levels: tuple[list[Blob], ...] = ()
    shading: Shading = Shading()


def encode_preview(job: Job, cells: Cells, sensor: Sensor, chunk_bytes: int) -> Preview:
    """For a file whose chunks hold the positions."""
    if job.options.progressive:
        deepest = min(job.depth, job.grid.depth - 1) * (cells.nodes[0] > 0)
        preview = _levels(job, cells, sensor, deepest)
        return with_shades(job, cells, preview, chunk_bytes + _size(preview.levels))
    bare = Preview()
    for level in _candidates(job, cells.nodes, chunk_bytes):
        preview = _levels(job, cells, sensor, level)
        spent = _size(preview.levels)
        if spent > _budget(level, chunk_bytes):
            continue
        if (shading := _shades(job, preview.cut, level, chunk_bytes, spent)) or not has_shades(job):
            return preview._replace(shading=shading or Shading())
        if bare.levels:  # A small file shows more with two levels than with shades.
            break
        bare = preview
    return bare


def with_shades(job: Job, cells: Cells, preview: Preview, file_bytes: int) -> Preview:
    """Shades the first levels of an octree that is stored in any case."""
    for level in _candidates(job, cells.nodes[: len(preview.levels) + 1], file_bytes)[:2]:
        if shading := _shades(job, preview.cut, level, file_bytes, _size(preview.levels[:level])):
            return preview._replace(shading=shading)
    return preview


def _candidates(job: Job, nodes: tuple[int, ...], file_bytes: int) -> range:
    """The levels that a preview might end with, the finest first."""
    counts = np.array(nodes[1:])
    budgets = [_budget(level, file_bytes) for level in range(1, len(nodes))]
    affordable = np.count_nonzero(
        (_SECTION_BYTES * np.arange(1, len(nodes)) + _CELL_BYTES * counts <= budgets) & (counts > 0)
    )
    return range(
        min(affordable, 1 + np.count_nonzero(counts * _POINTS_PER_CELL < len(job.cloud))), 0, -1
    )


def _budget(level: int, file_bytes: int) -> float:
    return (_COARSE_SHARE if level <= _COARSE_LEVELS else _SHARE) * file_bytes


def _levels(job: Job, cells: Cells, sensor: Sensor, level: int) -> Preview:
    keys = coarsened(job, cells.leaves, level)
    cut = cut_leaves(job, keys, cells.nodes[: level + 1], sensor) or NO_TREE
    return Preview(cut, tuple(encode_tree(job, keys, cut, level, sensor)))


def _shades(job: Job, cut: Cut, level: int, file_bytes: int, spent: int) -> Shading | None:
    spent += 2 * _SECTION_BYTES * level
    wished, most = _SHARE_FOR_FINE_SHADES * file_bytes, _budget(level, file_bytes)
    return shade(job, cut, level, wished - spent, most - spent) if cut is not NO_TREE else None


def _size(levels: tuple[list[Blob], ...]) -> int:
    return sum(_SECTION_BYTES + sum(map(len, streams)) for streams in levels)
