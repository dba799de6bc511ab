"""A cloud's attributes: their types, and the names that programs give the same thing."""

import re
from collections.abc import Iterable

import numpy as np

#: Each attribute's type, and its shape after the points' axis.
Schema = dict[str, tuple[np.dtype, tuple[int, ...]]]
COLOURS = ("red", "green", "blue")
NORMALS = ("nx", "ny", "nz")
#: PCL's names for four channels in one 32-bit value.
PACKED_COLOURS = ("rgb", "rgba")
_SYNONYMS = {
    "intensity": ("i", "reflectance", "remission", "reflectivity"),
    "red": ("r", "diffuse_red", "rf"),
    "green": ("g", "diffuse_green", "gf"),
    "blue": ("b", "diffuse_blue", "bf"),
    "gps_time": ("timestamp", "time", "t", "offset_time"),
    "nir": ("infrared", "near_infrared"),
    "classification": ("class",),
    "ring": ("laser_number", "laser_id", "channel", "line"),
    "nx": ("normal_x",),
    "ny": ("normal_y",),
    "nz": ("normal_z",),
    "normal_x": ("nx",),
    "normal_y": ("ny",),
    "normal_z": ("nz",),
}


def find(usual: str, names: Iterable[str]) -> str | None:
    """The one of `names` that stands for the field `usual`, in any letter case."""
    spelled = {_key(name): name for name in reversed(list(names))}
    keys = map(_key, (usual, *_SYNONYMS.get(usual, ())))
    return next((spelled[key] for key in keys if key in spelled), None)


def usual_name(name: str) -> str:
    """The field that a name stands for."""
    return next((usual for usual in _SYNONYMS if find(usual, [name])), name)


def _key(name: str) -> str:
    """`scalar_GpsTime`, as CloudCompare writes it, and `gps_time` have the same key."""
    return re.sub(r"^scalar_|[ _]", "", name.lower())
