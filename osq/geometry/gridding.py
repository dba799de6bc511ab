"""Looks over a cloud, chunk by chunk, and chooses its grid."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from osq.cloud import PointCloud
from osq.errors import InputError, LimitError, OptionError
from osq.geometry.grid import (
    MAX_DIGITS,
    MAX_GRID_DEPTH,
    MAX_TREE_DEPTH,
    POSITION_TYPES,
    Grid,
    placed_columns,
    triple,
)

_MOST_DECIMALS = 9
_SAMPLE = 256
# Rows at a time, so that the temporaries stay in the cache.
_BLOCK = 16384
# A point strays if it lies this many times the size of the rest away from them.
_STRAY_DISTANCE, _DEEPEST_STRAY, _FEWEST_FOR_STRAYS = 100, 26, 16
_METRES_PER_DEGREE = 111_320


def bare_grid(cloud: PointCloud) -> Grid:
    """A grid that only says how the positions are stored, if a file can hold them."""
    if cloud.positions.dtype.str[1:] not in POSITION_TYPES:
        raise InputError(f"positions of type {cloud.positions.dtype} are not supported")
    if not (np.isfinite([cloud.scale, cloud.offset]).all() and all(cloud.scale)):
        raise InputError(f"scale {cloud.scale} with offset {cloud.offset} places no point")
    dtype = cloud.positions.dtype.newbyteorder("=")
    return Grid(1, triple(0), triple(1), 0, dtype, triple(cloud.scale), triple(cloud.offset))


class GridChooser:
    """Gathers a cloud's bounds, and the lattice that its values lie on, if any."""

    def __init__(self) -> None:
        self._like = PointCloud(np.empty((0, 3)))
        self._low, self._high = np.full(3, np.inf), np.full(3, -np.inf)
        # Values are `_anchor + k * _pitch` in units of 10**-_decimals, to within `_deviation`.
        self._decimals: int | None = 0
        self._anchor = np.zeros(3)
        self._pitch = 0
        self._deviation = 0.0
        self._count = 0
        # Every `_stride`th point, and the sides of the box around all but stray points.
        self._sample, self._stride = np.empty((3, 0)), 1
        self._sides: np.ndarray | None = None

    def add(self, chunk: PointCloud) -> None:
        """Takes in the next chunk."""
        bare_grid(chunk)
        self._like = PointCloud(chunk.positions[:0].copy(), {}, chunk.scale, chunk.offset)
        for start in range(0, len(chunk), _BLOCK):
            columns, _ = placed_columns(chunk.positions[start : start + _BLOCK])
            if columns.size:
                self._add_block(columns)

    def _add_block(self, columns: np.ndarray) -> None:
        self._low = np.minimum(self._low, columns.min(axis=1))
        self._high = np.maximum(self._high, columns.max(axis=1))
        if not self._count:
            self._anchor = columns[:, 0].copy()
        self._sample = np.hstack(
            [self._sample, columns[:, -self._count % self._stride :: self._stride]]
        )
        while self._sample.shape[1] > 4 * _SAMPLE:
            self._sample, self._stride = self._sample[:, ::2], 2 * self._stride
        self._count += columns.shape[1]
        if (whole := self._as_whole_numbers(columns)) is not None:
            self._narrow_pitch(whole)

    def _as_whole_numbers(self, columns: np.ndarray) -> np.ndarray | None:
        """The values in units of the fewest decimals that hold all chunks so far."""
        dtype = self._like.positions.dtype
        reach = max(-self._low.min(), self._high.max())
        if dtype.kind != "f" and reach < 2**MAX_GRID_DEPTH:
            return columns
        sample = columns[:, :: max(1, columns.shape[1] // _SAMPLE)]
        single = dtype.itemsize <= 4 or np.array_equal(sample.astype(np.float32), sample)
        tolerance = reach * (2.0**-23 if single else 2.0**-50)
        while self._decimals is not None:
            power = 10**self._decimals
            # Where floats are sparser than decimals, only an exact match means anything.
            allowed = tolerance * power if tolerance * power < 0.125 else 0
            if self._decimals > _MOST_DECIMALS or reach * power >= 2**MAX_GRID_DEPTH:
                break
            if np.abs(sample * power - np.rint(sample * power)).max() <= allowed:
                scaled = columns * power
                whole = np.rint(scaled)
                scaled -= whole
                if (worst := max(scaled.max(), -scaled.min())) <= allowed:
                    self._deviation = max(self._deviation, worst / power)
                    return whole
            self._decimals += 1
            self._pitch *= 10
        self._decimals = None
        return None

    def _narrow_pitch(self, whole: np.ndarray) -> None:
        anchor = self._in_units(self._anchor)[:, None]
        for values in (whole[:, :_SAMPLE], whole):
            if self._pitch != 1:
                steps = (values - anchor).astype(np.int64).ravel()
                rest = steps[steps % self._pitch != 0] if self._pitch else steps
                self._pitch = math.gcd(self._pitch, int(np.gcd.reduce(rest)))

    def _in_units(self, stored: np.ndarray) -> np.ndarray:
        return np.rint(stored * 10 ** (self._decimals or 0))

    def ends(self) -> np.ndarray | None:
        """The lowest and the highest stored value of each axis, if any point has a cell."""
        return np.array([self._low, self._high]) if self._count else None

    def look_past_strays(self, chunks: Iterable[PointCloud]) -> None:
        """Sizes cells by the cloud without its few far points, such as a row of zeros.

        The grid still holds those, and is deeper for it. `chunks` are read only if there are any.
        """
        count = self._sample.shape[1]
        if count < _FEWEST_FOR_STRAYS:
            return
        ends = np.sort(self._sample)[:, [count // 100 + 1, -2 - count // 100]].T
        reach = _STRAY_DISTANCE * (ends[1] - ends[0]).max()
        low, high = ends[0] - reach, ends[1] + reach
        if not reach or ((low <= self._low) & (self._high <= high)).all():
            return
        for chunk in chunks:
            columns = placed_columns(chunk.positions)[0].T
            near = np.vstack([ends, columns[((low <= columns) & (columns <= high)).all(axis=1)]])
            ends = np.array([near.min(axis=0), near.max(axis=0)])
        # No grid is deep enough for a point that is further still.
        if (self._high - self._low).max() < (ends[1] - ends[0]).max() * 2**_DEEPEST_STRAY:
            self._sides = ends[1] - ends[0]

    @property
    def _extent(self) -> np.ndarray:
        return self._high - self._low if self._sides is None else self._sides

    def choose(
        self,
        depth: int | None = None,
        step: float | Sequence[float] | None = None,
        geographic: bool = False,
        centres_only: bool = False,
    ) -> Grid:
        """The grid for `depth` levels or cells of size `step`; with neither, a lossless one.

        `geographic` says that x and y are degrees. `centres_only` says that the file will hold
        nothing but cells, so that the grid is lossy and states its error in any case.
        """
        if depth is not None and step is not None:
            raise OptionError("give a depth or a step, not both")
        if not self._count:
            self._low, self._high = np.zeros(3), np.zeros(3)
        # The length of one stored unit on each axis.
        lengths = np.abs(self._like.scale)
        if geographic:
            latitude = (self._low[1] + self._high[1]) / 2 * self._like.scale[1]
            shrink = max(abs(math.cos(math.radians(latitude + self._like.offset[1]))), 0.01)
            lengths = lengths * (_METRES_PER_DEGREE * shrink, _METRES_PER_DEGREE, 1)
        if step is not None:
            widths = self._widths_for_step(step)
        elif depth is not None:
            widths = self._widths_for_depth(depth, lengths)
        else:
            widths = self._lattice()
            if not (centres_only and widths.all() and self._depth_for(widths) <= MAX_TREE_DEPTH):
                widths = self._lossless_widths(lengths)
            if not centres_only:
                return self._grid(widths)
        exact = widths <= self._lattice() * (1 + 1e-9)
        if exact.all() and not centres_only:
            return self._grid(self._lossless_widths(lengths))
        widths = np.where(exact, self._lattice(), widths)
        grid = self._grid(widths, None if exact.all() else depth)
        return grid.given_up(np.where(exact, 0, widths / 2) + self._deviation * grid.snapped)

    def _lattice(self) -> np.ndarray:
        """The spacing of the source's values in stored units: zero if they have none."""
        if self._decimals is None:
            return np.zeros(3)
        # A handful of points share a large divisor by chance.
        pitch = max(self._pitch, 1) if self._count >= _SAMPLE else 1
        return np.full(3, pitch / 10**self._decimals)

    def _longest_side(self, lengths: np.ndarray) -> float:
        return float((self._extent * lengths).max()) or 1.0

    def _depth_for(self, widths: np.ndarray) -> int:
        """Levels that hold the cloud, however the cells are aligned."""
        cells = np.ceil((self._extent / widths).max())
        return max(1, math.frexp(cells)[1]) if math.isfinite(cells) else MAX_GRID_DEPTH + 1

    def _widths_for_step(self, step: float | Sequence[float]) -> np.ndarray:
        steps = np.asarray(step, np.float64).ravel()
        if len(steps) not in (1, 3) or not ((steps > 0) & (steps < 1e30)).all():
            raise OptionError(f"the step must be one positive number or three, not {step}")
        return steps / np.abs(self._like.scale)

    def _widths_for_depth(self, depth: int, lengths: np.ndarray) -> np.ndarray:
        if not 1 <= depth <= MAX_GRID_DEPTH:
            raise OptionError(f"the depth must lie between 1 and {MAX_GRID_DEPTH}, not {depth}")
        least = self._longest_side(lengths) / (2**depth - 1)
        lattice = self._lattice()
        if lattice.all():
            doublings = np.ceil(np.log2(least / (lattice * lengths)) - 1e-9)
            return lattice * 2 ** np.maximum(doublings, 0)
        # Three digits, rounded up, make a step that a person can read.
        return np.array([float(f"{width * 1.006:.3g}") for width in least / lengths])

    def _lossless_widths(self, lengths: np.ndarray) -> np.ndarray:
        """Near-cubic cells: the source's lattice if an octree can reach it, else about 1 mm."""
        side, lattice = self._longest_side(lengths), self._lattice()
        size = 1e-3
        while side / size < 2**13 and size > 1e-15:
            size /= 10
        while side / size >= 2**MAX_TREE_DEPTH - 1:
            size *= 10
        if not lattice.all():
            return size / lengths
        coarsest = (lattice * lengths).max()
        if side / coarsest < 2**MAX_TREE_DEPTH - 1:
            size = coarsest
        widths = lattice * 2 ** np.maximum(np.rint(np.log2(size / (lattice * lengths))), 0)
        return widths * 2 ** max(self._depth_for(widths) - MAX_TREE_DEPTH, 0)

    def _grid(self, widths: np.ndarray, depth: int | None = None) -> Grid:
        """Cells centred on multiples of their size, or on the lattice where they match it."""
        like, snapped = self._like, self._decimals is not None
        digits = self._decimals or 0
        if like.positions.dtype.kind == "f":
            digits = next(
                (d for d in range(digits, MAX_DIGITS) if _whole(widths * 10**d).all()), digits
            )
        power = 10**digits
        on_lattice = np.isclose(widths, self._lattice(), rtol=1e-9, atol=0)
        widths = widths * power
        whole = _whole(widths)
        widths = np.where(whole, np.rint(widths), widths)
        zero = -np.divide(like.offset, like.scale) * power
        zero = np.where(whole & snapped, np.rint(zero), zero)
        zero = np.where(
            on_lattice, self._in_units(self._anchor) * 10 ** (digits - (self._decimals or 0)), zero
        )
        ends = np.array([self._low, self._high]) * power
        lowest, highest = np.floor(((np.rint(ends) if snapped else ends) - zero) / widths + 0.5)
        cells = (highest - lowest).max()
        if not cells < 2**MAX_GRID_DEPTH:
            raise LimitError(
                f"the cloud is over 2**{MAX_GRID_DEPTH} cells across: "
                "use a larger step, or remove its outliers"
            )
        depth = max(depth or 1, int(cells).bit_length())
        first, width = triple(zero + lowest * widths), triple(widths)
        dtype = like.positions.dtype.newbyteorder("=")
        scale, offset = triple(like.scale), triple(like.offset)
        return Grid(depth, first, width, digits, dtype, scale, offset, snapped=snapped)


def _whole(values: np.ndarray) -> np.ndarray:
    return np.abs(values - np.rint(values)) <= values * 1e-12
