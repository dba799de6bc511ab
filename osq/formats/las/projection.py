"""The coordinate system of a LAS file: WKT, GeoTIFF keys, or both."""

import struct

from osq.formats import crs
from osq.formats.las.header import LAX, WKT, Header, Record

_PROJECTION = b"LASF_Projection"
_WKT, _LIBLAS_WKT, _GEO_KEYS = (_PROJECTION, 2112), (b"liblas", 2112), (_PROJECTION, 34735)
_MODEL, _GEOGRAPHIC, _PROJECTED, _VERTICAL = 1024, 2048, 3072, 4096
_PROJECTED_MODEL, _GEOGRAPHIC_MODEL = 1, 2
_USER_DEFINED = 32767
_UNIT_KEYS = {"units": 3076, "vertical_units": 4099}
_UNITS = dict(enumerate(crs.LENGTHS, 9001))  # By EPSG code.


def text_of(header: Header) -> str:
    """WKT if there is any, else the keys' EPSG codes, else nothing."""
    if wkt := _wkt(header):
        return wkt
    keys = _geo_keys(header)
    horizontal = keys.get(_GEOGRAPHIC if _keys_are_geographic(keys) else _PROJECTED, 0)
    if not 0 < horizontal < _USER_DEFINED:
        return ""
    vertical = keys.get(_VERTICAL, 0)
    return f"EPSG:{horizontal}" + (f"+{vertical}" if 0 < vertical < _USER_DEFINED else "")


def is_geographic(header: Header) -> bool:
    wkt = _wkt(header)
    return crs.is_geographic(wkt) if wkt else _keys_are_geographic(_geo_keys(header))


def records_of(header: Header) -> list[Record]:
    """The records that state the coordinate system, without their descriptions."""
    fallback = None if header.find(_WKT) else _LIBLAS_WKT
    found = [r for r in header.records if r.key[0] == _PROJECTION or r.key == fallback]
    return [Record(*record.key, record.data) for record in found]


def units(header: Header) -> dict[str, str]:
    """As far as GeoTIFF keys state them, which they may do against their EPSG code."""
    keys = {} if _wkt(header) else _geo_keys(header)
    stated = {name: _UNITS.get(keys.get(key, 0), "") for name, key in _UNIT_KEYS.items()}
    stated["units"] = "degree" if _keys_are_geographic(keys) else stated["units"]
    return {name: unit for name, unit in stated.items() if unit}


def in_wkt(header: Header) -> Header:
    """The header with its system as WKT, as the extended point formats demand, if that can be."""
    if not header.find(_WKT) and (_geo_keys(header) or _wkt(header)):
        stated = units(header)
        if not (wkt := crs.to_wkt(text_of(header), *(stated.get(n, "") for n in _UNIT_KEYS))):
            return header
        header = header.without(*(record.key for record in records_of(header)))
        state(header, wkt)
    header["encoding"] |= WKT
    return header


def removed(header: Header) -> Header:
    """A copy with no coordinate system, and no index that goes by coordinates."""
    return header.without(LAX, _LIBLAS_WKT, *(record.key for record in records_of(header)))


def state(header: Header, text: str) -> None:
    """Adds a coordinate system to a new header."""
    if codes := crs.epsg_codes(text):
        geographic = crs.is_geographic(text)
        keys = {_MODEL: _GEOGRAPHIC_MODEL if geographic else _PROJECTED_MODEL}
        keys |= zip((_GEOGRAPHIC if geographic else _PROJECTED, _VERTICAL), codes, strict=False)
        rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
        header.add(Record(*_GEO_KEYS, b"".join(struct.pack("<4H", *row) for row in rows)))
    elif text:
        header["encoding"] |= WKT
        header.add(Record(*_WKT, text.encode(errors="replace") + b"\0"))


def _wkt(header: Header) -> str:
    texts = (header.find(key).partition(b"\0")[0].strip() for key in (_WKT, _LIBLAS_WKT))
    return next((text for text in texts if b"[" in text), b"").decode(errors="replace")


def _geo_keys(header: Header) -> dict[int, int]:
    """The keys whose values stand in the directory itself."""
    data = header.find(_GEO_KEYS)
    rows = struct.iter_unpack("<4H", data[8 : len(data) // 8 * 8])
    return {key: value for key, location, _, value in rows if location == 0}


def _keys_are_geographic(keys: dict[int, int]) -> bool:
    # Some writers call every model geographic; a projected system then shows that it is not.
    if 0 < keys.get(_PROJECTED, 0) < _USER_DEFINED:
        return False
    if _MODEL in keys:
        return keys[_MODEL] == _GEOGRAPHIC_MODEL
    return _GEOGRAPHIC in keys and _PROJECTED not in keys
