"""Gives a LAS header a larger point format, and several files one header."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from osq.cloud import PointCloud, Source
from osq.formats import merging, precision
from osq.formats.las import projection
from osq.formats.las.header import (
    ADJUSTED_TIME,
    EXTERNAL_WAVEFORMS,
    FIRST_EXTENDED_FORMAT,
    INTERNAL_WAVEFORMS,
    LAX,
    TIME_OFFSET,
    Header,
)
from osq.formats.las.points import (
    EXTRA_BYTES,
    POINT_FORMATS,
    RETURNS,
    WAVEFORM_FORMATS,
    Extra,
    PointLayout,
    dimensions,
    standard_size,
)
from osq.formats.protocol import Adapter, Lose

_ANGLE_UNIT = 0.006  # Degrees, in the extended formats.
_FIRST_MINORS = (0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4)  # By point format.
_WAVEFORMS = INTERNAL_WAVEFORMS | EXTERNAL_WAVEFORMS


def smallest_format(names: Iterable[str], candidates: Iterable[int]) -> int:
    """Among those with a place for the most of these dimensions."""
    wanted = set(names)
    return min(candidates, key=lambda f: (len(wanted - dimensions(f).keys()), standard_size(f)))


def family(point_format: int) -> range:
    """The formats that lay out returns, classes and angles as this one does."""
    if point_format < FIRST_EXTENDED_FORMAT:
        return POINT_FORMATS[:FIRST_EXTENDED_FORMAT]
    return POINT_FORMATS[FIRST_EXTENDED_FORMAT:]


def promoted(header: Header, point_format: int, minor: int | None = None) -> Header:
    """A copy with another point format, in version `minor` or the lowest that will do."""
    copy = header.in_version(minor or max(header["version"][1], _FIRST_MINORS[point_format]))
    copy["record_size"] += standard_size(point_format) - standard_size(header["point_format"])
    copy["point_format"] = point_format
    return projection.in_wkt(copy) if point_format >= FIRST_EXTENDED_FORMAT else copy


def with_fine_angle(cloud: PointCloud) -> PointCloud:
    """The scan angle in the unit of the extended formats. Whole degrees can be had back."""
    degrees = cloud.attributes.get("scan_angle_rank")
    if degrees is None or degrees.dtype != np.int8 or "scan_angle" in cloud.attributes:
        return cloud
    others = {name: v for name, v in cloud.attributes.items() if name != "scan_angle_rank"}
    angles = precision.cast(degrees / _ANGLE_UNIT, np.dtype(np.int16))
    return replace(cloud, attributes=others | {"scan_angle": angles})


def without_waveforms(header: Header, lose: Lose) -> Header:
    """For points whose offsets into their waveforms lead nowhere any more."""
    if header["encoding"] & _WAVEFORMS and header["point_format"] in WAVEFORM_FORMATS:
        lose("the waveforms that the points refer to")
    header = header.without((b"LASF_Spec", 65535))
    header["encoding"] &= ~_WAVEFORMS
    header["waveform_start"], header.slack = 0, b""
    header["evlr_start"] = header.points_end if header.evlrs else 0
    return header


def united(headers: dict[Source, Header], given: set[str], lose: Lose) -> Adapter:
    """Gives chunks of these sources one header. `given` names all of their attributes."""
    all_of = list(headers.values())
    layouts = {source: PointLayout.of(header) for source, header in headers.items()}
    _check(all_of, lose)
    last = max(layout.point_format for layout in layouts.values())
    wanted = (name for layout in layouts.values() for name in layout.dimensions)
    point_format = smallest_format(wanted, family(last))
    extras: dict[str, Extra] = {}
    for layout in layouts.values():
        extras = {extra.name: extra for extra in layout.extras} | extras
    # Where files store a field differently, only its real values are common to them.
    real = {
        extra.name
        for layout in layouts.values()
        for extra in layout.extras
        if extra.meaning != extras[extra.name].meaning or extra.name in dimensions(point_format)
    }
    kept = sorted(
        (e for e in extras.values() if e.name not in real), key=lambda e: not e.descriptor
    )
    header = _common_header(all_of, point_format, kept, lose)
    common = Source(
        next(iter(headers)).format, b"\0" + header.to_bytes(), projection.text_of(header)
    )
    fillings = {
        name: np.zeros((), dtype) for name, (_, dtype, _) in dimensions(point_format).items()
    }
    fillings |= dict.fromkeys(RETURNS, np.ones((), np.uint8))
    fillings |= {extra.name: extra.no_data for extra in kept if extra.no_data is not None}

    def adapt(chunk: PointCloud) -> PointCloud:
        own = layouts[chunk.source]
        chunk = with_fine_angle(chunk) if point_format >= FIRST_EXTENDED_FORMAT else chunk
        fields = dict(chunk.attributes)
        for extra in own.extras:
            if extra.name in real and extra.matches(fields):
                fields[extra.name] = extra.real(fields[extra.name])
        for name in (fillings.keys() & given) - fields.keys():
            fields[name] = np.full((len(chunk), *fillings[name].shape), fillings[name])
        return replace(chunk, attributes=fields, source=common)

    return adapt


def _check(headers: Sequence[Header], lose: Lose) -> None:
    # Keys without an EPSG code have no text to compare.
    stated = [h for h in headers if projection.records_of(h)]
    unnamed = {tuple(projection.records_of(h)) for h in stated if not projection.text_of(h)}
    if len(unnamed) + any(map(projection.text_of, stated)) > 1:
        raise merging.mixed_systems()
    units = {item for header in stated for item in projection.units(header).items()}
    if len(units) > len(dict(units)):
        raise merging.mixed_systems()
    if unnamed and len(stated) < len(headers):
        lose(merging.WITHOUT_SYSTEM)
    timed = [header for header in headers if "gps_time" in dimensions(header["point_format"])]
    if len({(h["encoding"] & (ADJUSTED_TIME | TIME_OFFSET), h["time_offset"]) for h in timed}) > 1:
        lose("GPS times that count from different starts")


def _common_header(
    headers: Sequence[Header], point_format: int, extras: list[Extra], lose: Lose
) -> Header:
    """The coordinate system, and the records that all have."""
    headers = [without_waveforms(header, lose) for header in headers]
    first = max(headers, key=lambda header: bool(projection.records_of(header)))
    shared = set.intersection(*({(r.key, r.data) for r in header.records} for header in headers))
    shared |= {(record.key, record.data) for record in projection.records_of(first)}
    header = first.without(
        EXTRA_BYTES, LAX, *(r.key for r in first.records if (r.key, r.data) not in shared)
    )
    header = promoted(
        header, point_format, max(_FIRST_MINORS[point_format], *(h["version"][1] for h in headers))
    )
    timed = next((h for h in headers if "gps_time" in dimensions(h["point_format"])), first)
    header["encoding"] = (header["encoding"] & ~ADJUSTED_TIME) | (timed["encoding"] & ADJUSTED_TIME)
    header["file_source"] = header["count"] = header["legacy_count"] = 0
    header["record_size"] = PointLayout(point_format, extras).record.itemsize
    header.describe(EXTRA_BYTES, b"".join(extra.descriptor for extra in extras))
    return header
