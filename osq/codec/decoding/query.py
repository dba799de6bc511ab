"""Which cells and chunks of a file are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from osq.codec.bounds import Bounds, around
from osq.codec.decoding.filters import Filter
from osq.codec.head import Head
from osq.codec.index import Entry
from osq.codec.options import Selection
from osq.codec.stored import StoredCloud
from osq.geometry import octree
from osq.geometry.grid import Grid


@dataclass(frozen=True)
class Query:
    """A selection as it applies to one file. `misses` says that the file has nothing for it."""

    head: Head
    level: int
    filter: Filter = field(default_factory=Filter)
    refine: bool = False
    misses: bool = False

    @classmethod
    def of(cls, selection: Selection, stored: StoredCloud) -> "Query":
        head, grid = stored.head, stored.grid
        level = min(selection.max_level or grid.depth, grid.depth)
        refine = selection.refine and (grid.lossy or level < grid.depth)
        if not (selection.bbox or selection.polygon):
            return cls(head, level, Filter.of(selection, head.schema), refine)
        bounds = np.reshape(stored.bounds or box_around(grid), (2, 3))
        filter = Filter.within(selection, head.schema, stored.frame, bounds)
        # A cell's centre may lie outside the points' bounds.
        cell = np.multiply(grid.step, 2.0 ** (grid.depth - level))
        return cls(head, level, filter, refine, bool(stored.bounds) and filter.misses(bounds, cell))

    @property
    def has_box(self) -> bool:
        return self.filter.corners is not None

    @property
    def is_full(self) -> bool:
        return self.level == self.head.grid.depth

    @property
    def is_exact(self) -> bool:
        """Whether the answer is the very points of the source's file."""
        keeps_all = self.filter.keep is None or {*self.head.schema} <= {*self.filter.keep}
        return self.is_full and self.head.is_a_copy and keeps_all and not self.filter.drops_points

    @property
    def wants_points(self) -> bool:
        """Whether the chunks hold the answer, and not a level of the octree."""
        return self.is_full and (self.head.has_chunks or not self.head.geometry_only)

    def meets(self, keys: np.ndarray, level: int) -> np.ndarray:
        """Which of a level's cells may add to the answer."""
        grid, corners = self.head.grid, self.filter.corners
        if corners is None:
            return np.ones(len(keys), np.bool_)
        # A cell of the wanted level counts where its centre lies.
        reach = 2.0 ** (grid.depth - self.level - 1) * (not self.is_full)
        finite = np.where(np.isfinite(corners), np.abs(corners), 0).max(axis=0)
        reach += (
            finite * 2.0**-22 / grid.step * (grid.dtype.kind == "f" and grid.dtype.itemsize < 8)
        )
        low, high = np.sort(grid.to_grid(corners), axis=0)  # A scale may be negative.
        size = 2.0 ** (grid.depth - level)
        first = octree.cells_of(keys) * size
        return ((first - 1 <= high + reach) & (first + size >= low - reach)).all(axis=1)

    def entries(self, stored: StoredCloud) -> Sequence[Entry]:
        """The chunks that may add to the answer."""
        if self.misses:
            return []
        return [e for e in stored.index() if not self.has_box or self.meets(e.cells, e.level).any()]


def box_around(grid: Grid, ends: np.ndarray | None = None) -> Bounds:
    """The box from one of the finest cells to before another; by default, the whole octree's."""
    ends = np.array([[0] * 3, [2**grid.depth] * 3]) if ends is None else ends
    return around(grid.centres(ends - 0.5, grid.depth))
