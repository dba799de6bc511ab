"""Coordinate systems as text: WKT, or ``EPSG:code`` with an optional ``+vertical code``."""

import re
import string
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from osq.formats import epsg

if TYPE_CHECKING:
    import pyproj

#: In metres.
LENGTHS = {"metre": 1.0, "foot": 0.3048, "US survey foot": 1200 / 3937}
_UNKNOWN_HEIGHT = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'
_LAST_CODE = 32766
_COMMENT = "crs "
_PLAIN = string.punctuation.replace("%", "") + " "
_CONTINUED = "crs-part "
_LONGEST_COMMENT = 900  # Open3D reads a header's lines into 1,024 bytes.


def epsg_codes(crs: str) -> list[int]:
    """The horizontal code and, if given, the vertical one. Empty for WKT."""
    match = re.fullmatch(r"EPSG:([0-9]{1,5})(?:\+([0-9]{1,5}))?", crs, re.IGNORECASE)
    codes = [int(code) for code in match.groups() if code] if match else []
    return codes if all(code <= _LAST_CODE for code in codes) else []


def is_geographic(crs: str) -> bool:
    if codes := epsg_codes(crs):
        return epsg.is_geographic(codes[0])
    # A projected system holds a geographic one, so the outermost keyword decides.
    outermost = re.search(r"\b(PROJ|GEOG|GEOD|GEOC)[A-Z]*?(?:CS|CRS)\s*[\[(]", crs.upper())
    if outermost and outermost[1] == "GEOD":
        return "ELLIPSOIDAL" in crs.upper()
    return bool(outermost and outermost[1] == "GEOG")


def to_wkt(crs: str, unit: str = "", vertical_unit: str = "") -> str:
    """WKT 1, as LAS wants it; empty for a code that PROJ does not know.

    A unit of `LENGTHS` replaces the code's own, as GeoTIFF keys may do.
    """
    import pyproj

    if not (codes := epsg_codes(crs)):
        return crs
    horizontal, *others = (_looked_up(f"EPSG:{code}") for code in codes)
    vertical = next((system for system in others if system and system.is_vertical), None)
    with suppress(pyproj.exceptions.CRSError):  # Some systems have no form in WKT 1.
        if horizontal and not (others or vertical_unit):
            return _in_unit(horizontal, unit).to_wkt("WKT1_GDAL")
        if horizontal:
            vertical = _in_unit(vertical or pyproj.CRS.from_wkt(_UNKNOWN_HEIGHT), vertical_unit)
            parts = [_in_unit(horizontal, unit), vertical]
            name = " + ".join(part.name for part in parts)
            return pyproj.crs.CompoundCRS(name, parts).to_wkt("WKT1_GDAL")
    return ""


@lru_cache
def with_units(crs: str, unit: str, vertical_unit: str) -> str:
    """`crs` itself, or as WKT if these units of `LENGTHS` are not its own."""
    own = units(crs) if (unit or vertical_unit) and not is_geographic(crs) else []
    if not own or (unit in ("", own[0]) and vertical_unit in ("", own[-1])):
        return crs
    return to_wkt(crs, unit, vertical_unit)


def _in_unit(system: "pyproj.CRS", unit: str) -> "pyproj.CRS":
    if unit not in LENGTHS or system.is_geographic or system.axis_info[0].unit_name == unit:
        return system
    described = system.to_json_dict()
    described.pop("id", None)
    for axis in described.get("coordinate_system", {}).get("axis", ()):
        axis["unit"] = {"type": "LinearUnit", "name": unit, "conversion_factor": LENGTHS[unit]}
    return system.from_json_dict(described)


def are_same(one: str, other: str) -> bool:
    """Whether two texts state one system, however they spell it."""
    if one == other or not (one and other):
        return one == other
    first, second = _looked_up(one), _looked_up(other)
    return bool(first and second and first.equals(second, ignore_axis_order=True))


def units(crs: str) -> list[str]:
    """The unit of x and y and, if it is stated, that of z."""
    system = _looked_up(crs) if crs else None
    return [axis.unit_name for axis in system.axis_info[1:3]] if system else []


def to_comments(crs: str) -> list[str]:
    """Short lines in ASCII, so that nothing in `crs` can pass for another header line."""
    text = quote(crs, safe=_PLAIN, errors="replace")
    if len(text) <= _LONGEST_COMMENT:
        return [_COMMENT + text] if text else []
    parts = (text[at : at + _LONGEST_COMMENT] for at in range(0, len(text), _LONGEST_COMMENT))
    return [_CONTINUED + re.sub(r"^ | $", "%20", part) for part in parts]


def from_comments(comments: Sequence[str]) -> str:
    stated = (line.removeprefix(_COMMENT) for line in comments if line.startswith(_COMMENT))
    parts = (line.removeprefix(_CONTINUED) for line in comments if line.startswith(_CONTINUED))
    return unquote(next(stated, "".join(parts)).strip())


def _looked_up(crs: str) -> "pyproj.CRS | None":
    """Only WKT and codes: PROJ would also take other text as a name to search for, or a file."""
    import pyproj

    with suppress(pyproj.exceptions.CRSError, UnicodeError):
        return pyproj.CRS(crs) if epsg_codes(crs) else pyproj.CRS.from_wkt(crs)
    return None
