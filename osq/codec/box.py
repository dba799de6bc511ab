"""A box in real coordinates, and the cells and points that it meets."""

from collections.abc import Sequence

import numpy as np

from osq.cloud import PointCloud
from osq.geometry import octree
from osq.geometry.grid import Grid


class Box:
    """Four bounds for x and y or six for all axes, lows first. Its faces belong to it."""

    def __init__(self, bounds: Sequence[float], grid: Grid) -> None:
        self._grid = grid
        self._corners = np.array([[-np.inf] * 3, [np.inf] * 3])
        self._corners[:, : len(bounds) // 2] = np.reshape(bounds, (2, -1))

    def meets(self, keys: np.ndarray, level: int) -> np.ndarray:
        """Which of a level's cells may hold a point of the box."""
        low, high = np.sort(self._grid.to_grid(self._corners), axis=0)  # A scale may be negative.
        size = 2.0 ** (self._grid.depth - level)
        first = octree.cells_of(keys) * size
        return ((first - 1 <= high) & (first + size >= low)).all(axis=1)

    def widened(self, level: int) -> "Box":
        """A box that holds every point whose cell of that level has its centre in this one."""
        half = np.multiply(self._grid.step, 2.0 ** (self._grid.depth - level - 1))
        return Box((self._corners + np.array([-half, half])).ravel().tolist(), self._grid)

    def crop(self, cloud: PointCloud) -> PointCloud:
        xyz = cloud.xyz
        inside = (xyz >= self._corners[0]) & (xyz <= self._corners[1]) & np.isfinite(xyz)
        return cloud.take(inside.all(axis=1))
