"""The cells that an octree is built on, and how they map to a cloud's stored positions."""

import math
import struct
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from osq.cloud import PointCloud, Triple
from osq.errors import DamagedFileError

#: Cell numbers pass through float64, which holds 53 bits.
MAX_GRID_DEPTH = 48
#: The deepest octree: three bits per level fill a signed 64-bit key.
MAX_TREE_DEPTH = 21
#: The most cells in one level of a trunk or a branch, which is decoded in memory.
MAX_NODES = 1 << 20
#: Drivers mark missing returns with NaN, infinity or the largest float. None of them has a cell.
FARTHEST = 1e30
POSITION_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")
MAX_DIGITS = 15
_LOSSY, _SNAPPED = 1, 2
_REPEAT = 255
# Below this, float32 rounds by at most 2**-16: nothing that a sensor in metres could resolve.
_NEAR = 512


def triple(values: object) -> Triple:
    """Three Python floats from one number or three."""
    return cast(Triple, tuple(np.broadcast_to(np.asarray(values, np.float64), 3).tolist()))


def placed_columns(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a cell as a 3 x M float64 array, and the mask of those rows."""
    with np.errstate(invalid="ignore"):
        columns = positions.T.astype(np.float64, order="C")
        if not columns.size or (columns.min() > -FARTHEST and columns.max() < FARTHEST):
            return columns, np.ones(len(positions), bool)
        placed = np.logical_and.reduce(np.abs(columns) < FARTHEST)
    return np.compress(placed, columns, axis=1), placed


@dataclass(frozen=True)
class Grid:
    """A box of 2**depth cells per axis. `GridChooser` chooses it.

    Cell i is centred on the stored value ``(first + i * width) / 10**digits``.

    Attributes
    ----------
    dtype, scale, offset
        How the source stores its positions.
    lossy
        Points move to their cells' centres, by at most `max_error` on any axis.
    snapped
        The source's values are whole multiples of ``10**-digits``, but for float rounding.
    """

    depth: int
    first: Triple
    width: Triple
    digits: int
    dtype: np.dtype
    scale: Triple
    offset: Triple
    lossy: bool = False
    snapped: bool = False
    max_error: float = 0.0

    @property
    def tree_depth(self) -> int:
        """The level whose cells are the octree's keys."""
        return min(self.depth, MAX_TREE_DEPTH)

    @property
    def step(self) -> Triple:
        """The size of a cell at full depth, in real units."""
        return triple(np.abs(np.multiply(self.width, self.scale)) / 10**self.digits)

    def cells(self, cloud: PointCloud) -> tuple[np.ndarray, np.ndarray]:
        """The M x 3 cells of the points that have one, and the mask of those points."""
        from osq.geometry import placing  # Reading a header needs no compiled code.

        cells, placed = placing.cells_of(*self._measuring(cloud))
        return cells if placed.all() else cells.compress(placed, axis=0), placed

    def keys(self, cloud: PointCloud, level: int) -> np.ndarray:
        """The key of each point's cell at a level of the octree, or -1 if it has none."""
        from osq.geometry import placing

        return placing.keys_of(*self._measuring(cloud), self.depth - level)

    def _measuring(self, cloud: PointCloud) -> tuple[np.ndarray, Any]:
        dtype = cloud.positions.dtype if cloud.positions.dtype in ("=i4", "=f4") else np.float64
        with np.errstate(invalid="ignore"):
            flat = np.require(cloud.positions, dtype, ("C", "A", "W")).ravel()
        factors = triple(np.divide(cloud.scale, self.scale))
        terms = triple(np.subtract(cloud.offset, self.offset) / self.scale)
        ends = float(10**self.digits), self.snapped, 2.0**self.depth - 1
        return flat, (factors, terms, triple(self.first), triple(self.width), *ends)

    def to_grid(self, xyz: np.ndarray) -> np.ndarray:
        """Unrounded grid coordinates of real ones: cell i is centred on i."""
        stored = (np.asarray(xyz, np.float64) - self.offset) / self.scale
        return (stored * 10**self.digits - self.first) / self.width

    def centres(self, cells: np.ndarray, level: int) -> np.ndarray:
        """Real coordinates of the centres of a level's cells. `cells` may be fractional."""
        return self.stored_centres(cells, level) * self.scale + self.offset

    def stored_centres(self, cells: np.ndarray, level: int) -> np.ndarray:
        """The same in the source's stored units."""
        size = 2.0 ** (self.depth - level)
        centres = np.empty(cells.shape)
        for axis in range(3):
            values = cells[:, axis] * size + (size - 1) / 2
            centres[:, axis] = (values * self.width[axis] + self.first[axis]) / 10**self.digits
        return centres

    def cloud(self, cells: np.ndarray, level: int) -> PointCloud:
        """The centres of a level's cells, stored so that no point is over half a cell away."""
        dtype, finer, shift = self._storage(level)
        stored = self.stored_centres(cells, level)
        scale, offset = self.scale, self.offset
        if finer != 1:
            stored = (stored - shift) * finer
            scale = triple(np.divide(scale, finer))
            offset = triple(shift * self.scale + offset)
        if dtype.kind != "f":
            limits = np.iinfo(dtype)
            np.clip(np.rint(stored), limits.min, np.nextafter(limits.max + 1.0, 0), out=stored)
        with np.errstate(over="ignore"):
            return PointCloud(stored.astype(dtype, copy=False), scale=scale, offset=offset)

    def given_up(self, error: np.ndarray) -> "Grid":
        """The lossy grid on which points lie within `error` stored units of their centres."""
        dtype, _, _ = self._storage(self.depth)
        reach = self._reach()
        if dtype.kind == "f":
            error = error + (error > 0) * reach * np.finfo(dtype).eps / 2
        real_reach = reach * np.abs(self.scale) + np.abs(self.offset)
        bound = error * np.abs(self.scale) + (error > 0) * real_reach * 2.0**-50
        return replace(self, lossy=True, max_error=float(bound.max()))

    def _ends(self) -> np.ndarray:
        return self.stored_centres(np.array([[-0.5] * 3, [2**self.depth - 0.5] * 3]), self.depth)

    def _reach(self) -> np.ndarray:
        return np.abs(self._ends()).max(axis=0)

    def _storage(self, level: int) -> tuple[np.dtype, int, np.ndarray]:
        """A level's stored type, how many times finer its scale is, and where its zero lies."""
        size, unmoved = 2.0 ** (self.depth - level), np.zeros(3)
        if self.dtype.kind == "f":
            reach = self._reach().max()
            enough = reach < _NEAR or reach * 2.0**-14 <= min(self.width) * size / 10**self.digits
            narrow = self.dtype.itemsize <= 4 and enough
            return np.dtype("f4" if narrow else "f8"), 1, unmoved
        for finer in (1, 10, 100, 1000):
            # Rounding a centre to a whole number must not carry it past half a cell from another.
            if all(
                width * finer % 1 == first * finer % 1 == 0 or width * finer * size % 2 < 0.999
                for width, first in zip(self.width, self.first, strict=True)
            ):
                if finer == 1:
                    return self.dtype, 1, unmoved
                low, high = self._ends()
                for shift in (unmoved, np.rint((low + high) / 2)):
                    if np.abs([low - shift, high - shift]).max() * finer < 2**31:
                        return np.dtype("i4"), finer, shift
        return np.dtype("f8"), 1, unmoved

    def to_bytes(self) -> bytes:
        """The form that spec/grid.md describes."""
        flags = (_LOSSY * self.lossy) | (_SNAPPED * self.snapped)
        stored_type = POSITION_TYPES.index(self.dtype.str[1:])
        parts, previous = [bytes([self.depth, (flags << 4) | stored_type, self.digits])], None
        for number in (*self.first, *self.width, *self.scale, *self.offset, self.max_error):
            packed = struct.pack(">d", number).rstrip(b"\0")
            parts.append(bytes([_REPEAT]) if packed == previous else bytes([len(packed)]) + packed)
            previous = packed
        return b"".join(parts)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Grid":
        """The inverse of `to_bytes`."""
        numbers, at = [0.0], 3
        while at < len(data) and len(numbers) <= 13 and (data[at] <= 8 or data[at] == _REPEAT):
            length = data[at] % _REPEAT
            packed = bytes(data[at + 1 : at + 1 + length]).ljust(8, b"\0")
            numbers.append(numbers[-1] if data[at] == _REPEAT else struct.unpack(">d", packed)[0])
            at += 1 + length
        if at != len(data) or len(numbers) != 14 or not all(map(math.isfinite, numbers)):
            raise DamagedFileError("the grid's description is malformed")
        depth, (flags, stored_type), digits = data[0], divmod(data[1], 16), data[2]
        first, width, scale, offset = (triple(numbers[i : i + 3]) for i in (1, 4, 7, 10))
        if not (
            1 <= depth <= MAX_GRID_DEPTH
            and flags <= (_LOSSY | _SNAPPED)
            and stored_type < len(POSITION_TYPES)
            and digits <= MAX_DIGITS
            and min(width) > 0
            and all(scale)
        ):
            raise DamagedFileError("the grid's description is out of range")
        dtype = np.dtype(POSITION_TYPES[stored_type])
        lossy, snapped = bool(flags & _LOSSY), bool(flags & _SNAPPED)
        return cls(depth, first, width, digits, dtype, scale, offset, lossy, snapped, numbers[13])
