"""A box around the points of a file that does not state one, from its first bytes."""

from contextlib import suppress

import numpy as np

from osq.codec import head as sections
from osq.codec.bounds import Bounds
from osq.codec.decoding.filters import Filter
from osq.codec.decoding.preview import stored_level
from osq.codec.decoding.query import Query, box_around
from osq.codec.stored import StoredCloud
from osq.errors import DamagedFileError, ModelError

# This many take a few hundredths of a second.
_MOST_CELLS = 1 << 15


def box_of_cells(stored: StoredCloud) -> Bounds:
    """The outer faces of the cells of a stored level, or else of the whole octree."""
    head, grid, reader = stored.head, stored.grid, stored.reader
    present = sum(section.end <= reader.size for section in reader.named(sections.LEVEL))
    level = max(level for level in range(present + 1) if head.nodes[level] <= _MOST_CELLS)
    with suppress(DamagedFileError, ModelError):
        if level:
            chunks = stored_level(stored, Query(head, level, Filter(keep=())))
            centres, size = np.vstack([chunk.xyz for chunk in chunks]), 2 ** (grid.depth - level)
            cells = np.floor((grid.to_grid(centres) + 0.5) / size)
            return box_around(grid, np.array([cells.min(axis=0), cells.max(axis=0) + 1]) * size)
    return box_around(grid)
