"""Coordinate systems as text: WKT, or ``EPSG:code`` with an optional ``+vertical code``."""

import re
import string
from collections.abc import Iterable
from urllib.parse import quote, unquote

_LAST_CODE = 32766
_COMMENT = "crs "
_PLAIN = string.punctuation.replace("%", "") + " "
# The block of EPSG's older geographic systems, less its geocentric ones, and common newer ones.
_GEOGRAPHIC_CODES = {*range(4120, 4327), *range(4600, 4766), 4979, 6318, 6319, 6668, 7844}


def epsg_codes(crs: str) -> list[int]:
    """The horizontal code and, if given, the vertical one. Empty for WKT."""
    match = re.fullmatch(r"EPSG:([0-9]{1,5})(?:\+([0-9]{1,5}))?", crs, re.IGNORECASE)
    codes = [int(code) for code in match.groups() if code] if match else []
    return codes if all(code <= _LAST_CODE for code in codes) else []


def is_geographic(crs: str) -> bool:
    if codes := epsg_codes(crs):
        return codes[0] in _GEOGRAPHIC_CODES
    # A projected system holds a geographic one, so the outermost keyword decides.
    outermost = re.search(r"\b(PROJ|GEOG|GEOD|GEOC)[A-Z]*?(?:CS|CRS)\s*[\[(]", crs.upper())
    if outermost and outermost[1] == "GEOD":
        return "ELLIPSOIDAL" in crs.upper()
    return bool(outermost and outermost[1] == "GEOG")


def to_comments(crs: str) -> list[str]:
    """No line or one, in ASCII, so that nothing in `crs` can pass for another header line."""
    return [_COMMENT + quote(crs, safe=_PLAIN, errors="replace")] if crs else []


def from_comments(comments: Iterable[str]) -> str:
    stated = (line.removeprefix(_COMMENT) for line in comments if line.startswith(_COMMENT))
    return unquote(next(stated, "").strip())
