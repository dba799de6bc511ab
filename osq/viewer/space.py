"""A cloud's units, and which way is up."""

from typing import NamedTuple

import numpy as np

from osq import formats
from osq.cloud import PointCloud
from osq.formats.crs import LENGTHS

_SYMBOLS = {"metre": "m", "foot": "ft", "US survey foot": "US ft"}
_METRES_PER_DEGREE = 111_320
# A depth camera has x to the right, y down and z ahead.
_FROM_OPTICAL = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
# Its points lie within this tangent of its axis, and within this many metres.
_WIDEST_VIEW, _FARTHEST_DEPTH = 1.5, 30


class Space(NamedTuple):
    """`matrix` gives positions with z up and all axes in `unit`. It stretches heights to that.

    A unit that the file does not state is empty, but heights then take that of x and y.
    """

    matrix: np.ndarray
    unit: str
    height_unit: str
    stretch: float

    @classmethod
    def of(cls, cloud: PointCloud) -> "Space":
        facts = formats.facts(cloud.source)
        # ROS measures in metres.
        unit = str(facts.get("units", "metre" * (cloud.source.format == "mcap")))
        matrix, height_unit = np.eye(3), str(facts.get("vertical_units", unit * (unit in LENGTHS)))
        if formats.is_geographic(cloud.source):
            east = _METRES_PER_DEGREE * np.cos(np.radians(np.median(cloud.xyz[:, 1])))
            matrix, unit = np.diag([east, _METRES_PER_DEGREE, 1]), "metre"
        elif not cloud.source.crs and _is_seen_by_a_camera(cloud.xyz):
            matrix = _FROM_OPTICAL
        stretch = LENGTHS[height_unit] / LENGTHS[unit] if {unit, height_unit} <= {*LENGTHS} else 1
        symbols = _SYMBOLS.get(unit, unit), _SYMBOLS.get(height_unit, height_unit)
        return cls(matrix * (1, 1, stretch), *symbols, stretch)

    def upright(self, xyz: np.ndarray) -> np.ndarray:
        return xyz @ self.matrix


def _is_seen_by_a_camera(xyz: np.ndarray) -> bool:
    sideways, ahead = xyz[:, :2], xyz[:, 2:]
    in_sight = (np.abs(sideways) <= _WIDEST_VIEW * ahead) & (ahead < _FARTHEST_DEPTH)
    surrounds_axis = (sideways < 0).any(axis=0) & (sideways > 0).any(axis=0)
    return bool(surrounds_axis.all() and in_sight.all(axis=1).mean() > 0.98)
