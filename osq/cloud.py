"""The point cloud that every part of osq passes around."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from osq import fields
from osq.errors import InputError

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Source:
    """What a file holds besides its points.

    Attributes
    ----------
    format
        The file's extension without the dot, such as ``laz`` or ``pcd.bin``; empty for an array.
    metadata
        Whatever that format's writer needs to restore the file. Opaque to the codec.
    crs
        The coordinate system as WKT or ``EPSG:code``; empty if unknown.
    recipe
        What else the writer needs to give back the very bytes, if the points are unchanged. A
        reader may know it only at the end, so that of the last chunk counts.
    """

    format: str = ""
    metadata: bytes = b""
    crs: str = ""
    recipe: bytes = field(default=b"", compare=False, repr=False)


class _Computed(np.ndarray):
    """Coordinates that refuse an assignment, which would change nothing in their cloud.

    They are not read-only, since Open3D and KISS-ICP refuse such arrays.
    """

    is_fresh = False

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.is_fresh:
            raise ValueError(
                "a cloud's xyz, x, y and z are computed, so changing them would do nothing: "
                "change a .copy(), or the cloud's positions"
            )
        super().__setitem__(index, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points as their file stores them.

    As in laspy, ``cloud.x`` and ``cloud.classification`` are fields; ``cloud[mask]`` is a cloud.

    Attributes
    ----------
    positions
        N x 3, integers or floats. ``xyz`` gives them in real units.
    attributes
        Further fields by name, each with one value or one row of values per point.
    scale, offset
        ``xyz = positions * scale + offset``, as in LAS.
    """

    positions: np.ndarray
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    scale: Triple = (1.0, 1.0, 1.0)
    offset: Triple = (0.0, 0.0, 0.0)
    source: Source = Source()

    def __post_init__(self) -> None:
        positions = np.asarray(self.positions)
        if positions.ndim != 2 or positions.shape[1] != 3 or positions.dtype.kind not in "iuf":
            raise InputError(
                f"positions must be N x 3 numbers, not {positions.dtype} of shape {positions.shape}"
            )
        attributes = {name: np.asarray(values) for name, values in self.attributes.items()}
        for name, values in attributes.items():
            if values.shape[:1] != positions.shape[:1]:
                raise InputError(
                    f"attribute {name!r} has shape {values.shape} for {len(positions)} points"
                )
        for name in ("scale", "offset"):
            if not isinstance(given := getattr(self, name), tuple):  # laspy's are arrays.
                object.__setattr__(self, name, tuple(np.full(3, given, np.float64).tolist()))
        object.__setattr__(self, "positions", positions)
        object.__setattr__(self, "attributes", attributes)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def xyz(self) -> np.ndarray:
        """N x 3 float64 coordinates in the file's units."""
        return self._real(slice(None))

    @property
    def x(self) -> np.ndarray:
        return self._real(0)

    @property
    def y(self) -> np.ndarray:
        return self._real(1)

    @property
    def z(self) -> np.ndarray:
        return self._real(2)

    def _real(self, axes: int | slice) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # Signalling NaNs are legitimate no-return markers.
            values = self.positions[:, axes].astype(np.float64)
        if self.scale != (1, 1, 1) or self.offset != (0, 0, 0):
            values *= self.scale[axes]
            values += self.offset[axes]
        computed = values.view(_Computed)
        computed.is_fresh = True
        return computed

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: np.ndarray | slice | list[int]) -> "PointCloud": ...
    def __getitem__(self, key: Any) -> "np.ndarray | PointCloud":
        """A field by its name, or the points that `take` selects."""
        if not isinstance(key, str):
            if np.ndim(key) != 1 and not isinstance(key, slice):
                raise TypeError("a cloud takes a field's name, a slice, a mask or a list of rows")
            return self.take(key)
        if key in ("x", "y", "z") and key not in self.attributes:
            return self._real("xyz".index(key))
        if key in ("X", "Y", "Z") and key not in self.attributes:
            return self.positions[:, "XYZ".index(key)]
        if name := key if key in self.attributes else fields.find(key, self.attributes):
            return self.attributes[name]
        raise KeyError(f"there is no field {key!r}; the cloud has: {', '.join(self.attributes)}")

    if not TYPE_CHECKING:  # Else a checker would let every misspelt name pass.

        def __getattr__(self, name: str) -> np.ndarray:
            if name.startswith("_") or name == "attributes":
                raise AttributeError(name)
            try:
                return self[name]
            except KeyError as error:
                raise AttributeError(*error.args) from None

    def take(self, rows: np.ndarray | slice) -> "PointCloud":
        """The points that an index array, a mask or a slice selects."""
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return replace(self, positions=self.positions[rows], attributes=attributes)


def concatenate(chunks: list[PointCloud]) -> PointCloud:
    """Joins one or more chunks of the same cloud."""
    first = chunks[0]
    if len(chunks) == 1:
        return first
    return replace(
        first,
        positions=np.concatenate([chunk.positions for chunk in chunks]),
        attributes={
            name: np.concatenate([chunk.attributes[name] for chunk in chunks])
            for name in first.attributes
        },
    )


def layout_of(cloud: PointCloud) -> object:
    """What all chunks of one cloud have in common."""
    types = [(name, v.dtype, v.shape[1:]) for name, v in cloud.attributes.items()]
    return cloud.positions.dtype, tuple(cloud.scale), tuple(cloud.offset), types


def check_alike(chunk: PointCloud, first: PointCloud) -> None:
    """Refuses a chunk that cannot be of the same cloud as the first."""
    if layout_of(chunk) != layout_of(first):
        raise InputError("the chunks differ in their fields, types, scale or offset")
    if chunk.source.crs not in ("", first.source.crs):
        raise InputError("the chunks differ in their coordinate systems")


def regrouped(chunks: Iterable[PointCloud], size: int) -> Iterator[PointCloud]:
    """At least one chunk. All but the last have `size` points."""
    waiting: list[PointCloud] = []
    count, is_first = 0, True
    for chunk in chunks:
        waiting.append(chunk)
        if (count := count + len(chunk)) >= size:
            whole, end = concatenate(waiting), count - count % size
            yield from (whole.take(slice(start, start + size)) for start in range(0, end, size))
            waiting, count, is_first = [whole.take(slice(end, None))], count - end, False
    if count or is_first:
        yield concatenate(waiting)
