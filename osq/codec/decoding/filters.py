"""Which of the decoded points, and which of their fields, a selection keeps."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from osq import fields, formats
from osq.cloud import PointCloud, Source
from osq.codec.options import Selection
from osq.codec.selecting import Area, Condition, Number
from osq.errors import InputError, OptionError

_AXES = "x", "y", "z"
_DEGREES, _MOST_DEGREES = "OGC:CRS84", np.array([180, 90])
# A cloud that names a system and reaches further from its origin is on the map.
_WIDEST_SITE = 1e4
# The share by which applying a scale and an offset may miss a decimal.
_NOISE = 2.0**-48


@dataclass(frozen=True)
class Filter:
    """`corners` bound the points, lows first. `polygon` is a prepared Shapely geometry."""

    corners: np.ndarray | None = None
    polygon: Any = None
    conditions: tuple[Condition, ...] = ()
    keep: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls, selection: Selection, names: Collection[str], crs: str = "", is_in_degrees: bool = True
    ) -> "Filter":
        """For a cloud with these fields. `is_in_degrees` says that its positions might be."""
        conditions = [c._replace(field=_named(c.field, [*names, *_AXES])) for c in selection.where]
        keep = selection.keep and tuple(_named(name, [*names, *_AXES]) for name in selection.keep)
        polygon = selection.polygon and _in_system(selection.polygon, crs, is_in_degrees)
        boxes = [box for box in (selection.bbox, polygon and polygon.bounds) if box]
        corners = np.array([[-np.inf] * 3, [np.inf] * 3])
        for box in boxes:
            (low, high), axes = np.reshape(box, (2, -1)), slice(len(box) // 2)
            corners[:, axes] = np.maximum(corners[0, axes], low), np.minimum(corners[1, axes], high)
        return cls(corners if boxes else None, polygon, tuple(conditions), keep)

    @classmethod
    def within(
        cls, selection: Selection, names: Collection[str], frame: Source, bounds: np.ndarray
    ) -> "Filter":
        """The same for a cloud of this source, whose points lie in `bounds`, lows first."""
        if not selection.polygon:
            return cls.of(selection, names)
        low, high = flat = bounds[:, :2]
        is_near_origin = bool(((low <= _MOST_DEGREES) & (high >= -_MOST_DEGREES)).all())
        # One stray point at 0, 0 brings the bounds of any tile to the origin.
        is_on_the_map = bool(frame.crs and np.abs(flat).max() > _WIDEST_SITE)
        system = formats.system_of(frame)
        return cls.of(selection, names, system, is_near_origin and not is_on_the_map)

    def misses(self, bounds: np.ndarray, margin: np.ndarray | float = 0) -> bool:
        """Whether it keeps no point that lies within `margin` of `bounds`."""
        if self.corners is None:
            return False
        low, high = self.corners
        margin = margin + np.abs(bounds).max(axis=0) * 2.0**-22  # As float32 rounds.
        return bool(((low > bounds[1] + margin) | (high < bounds[0] - margin)).any())

    @property
    def drops_points(self) -> bool:
        return self.corners is not None or bool(self.conditions)

    @property
    def needs(self) -> set[str] | None:
        """The attributes to decode, if not all."""
        return None if self.keep is None else {*self.keep, *(c.field for c in self.conditions)}

    def apply(self, cloud: PointCloud) -> PointCloud:
        kept = {n: v for n, v in cloud.attributes.items() if self.keep is None or n in self.keep}
        result = replace(cloud, attributes=kept)
        return result.take(self._rows(cloud)) if self.drops_points else result

    def _rows(self, cloud: PointCloud) -> np.ndarray:
        inside = np.ones(len(cloud), np.bool_)
        for axis, ends in enumerate([] if self.corners is None else self.corners.T.tolist()):
            inside &= _on_axis(cloud, axis, [ends])
        for name, ranges in self.conditions:
            if name in cloud.attributes:
                inside &= _in_field(cloud, name, ranges)
            elif name in _AXES:
                inside &= _on_axis(cloud, _AXES.index(name), ranges)
            else:
                raise OptionError(f"this level's cells carry no {name}; the whole cloud does")
        rows = np.flatnonzero(inside)
        if self.polygon is None:
            return rows
        import shapely

        xyz = replace(cloud, attributes={}).take(rows).xyz
        return rows[shapely.intersects_xy(self.polygon, xyz[:, 0], xyz[:, 1])]


def _named(name: str, names: list[str]) -> str:
    """A field of that name, however it is spelled, comes before one that means the same."""
    if name in names:
        return name
    if found := fields.find(name, names) or fields.find(fields.usual_name(name), names):
        return found
    raise OptionError(f"there is no field {name!r}; the cloud has: {', '.join(names)}")


def _in_field(cloud: PointCloud, name: str, ranges: Sequence[Sequence[Number]]) -> np.ndarray:
    """LAS's scaled extra bytes count by their real values, as other programs show them."""
    values = cloud.attributes[name]
    alone = formats.portable(replace(cloud, attributes={name: values}), lambda _: None)
    if (real := alone.attributes.get(name, values)).dtype != values.dtype:
        values, ranges = real, _widened(ranges)
    return np.asarray(_within(values, ranges).any(axis=tuple(range(1, values.ndim))))


def _on_axis(cloud: PointCloud, axis: int, ranges: Sequence[Sequence[Number]]) -> np.ndarray:
    """Compares stored values, so that a point whose coordinate reads as an end is within."""
    stored, scale, offset = cloud.positions[:, axis], cloud.scale[axis], cloud.offset[axis]
    if (scale, offset) != (1, 0):
        ranges = [sorted((end - offset) / scale for end in ends) for ends in ranges]
        ranges = _widened(ranges, abs(offset / scale))
    return _within(stored, ranges) & np.isfinite(stored)


def _widened(ranges: Sequence[Sequence[Number]], offset: float = 0) -> list[tuple[float, float]]:
    return [(a - (abs(a) + offset) * _NOISE, b + (abs(b) + offset) * _NOISE) for a, b in ranges]


def _within(values: np.ndarray, ranges: Sequence[Sequence[Number]]) -> np.ndarray:
    inside = np.zeros(values.shape, np.bool_)
    values = values.view(np.uint8) if values.dtype == np.bool_ else values
    for low, high in ranges:
        if values.dtype.kind == "f":
            with np.errstate(all="ignore"):
                inside |= (values >= values.dtype.type(low)) & (values <= values.dtype.type(high))
        else:
            low, high = (min(max(end, -(2**65)), 2**65) for end in (low, high))
            inside |= (values >= math.ceil(low)) & (values <= math.floor(high))
    return inside


def _in_system(area: Area, crs: str, is_in_degrees: bool) -> Any:
    """GeoJSON is in degrees unless it names a system, though many programs ignore that rule."""
    import shapely

    polygon = shapely.from_wkb(area.wkb)
    could_be_degrees = (np.abs(polygon.bounds).reshape(2, 2) <= _MOST_DEGREES).all()
    own = area.crs or _DEGREES * bool(could_be_degrees and not is_in_degrees)
    if own and crs and not (crs.startswith("EPSG:") and own.endswith(crs.removeprefix("EPSG"))):
        import pyproj

        try:
            convert = pyproj.Transformer.from_crs(own, crs, always_xy=True).transform
        except pyproj.exceptions.ProjError as error:
            raise InputError(
                f"the polygon cannot be brought to the cloud's system: {error}"
            ) from error
        polygon = shapely.segmentize(polygon, polygon.length / 1000)
        polygon = shapely.transform(polygon, lambda xy: np.transpose(convert(*xy.T)))
    elif own and not (area.crs or crs):
        raise InputError(
            "the polygon is in degrees, and the cloud names no coordinate system: "
            "give the polygon in the cloud's own coordinates"
        )
    shapely.prepare(polygon)
    return polygon
