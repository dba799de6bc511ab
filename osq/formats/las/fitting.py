"""Fits any cloud into LAS: its point format, its extra bytes and its records."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from osq.cloud import PointCloud
from osq.formats import columns, crs, names, precision
from osq.formats.chunking import Replay
from osq.formats.columns import Columns
from osq.formats.las import points, projection, promotion, scaling, translation
from osq.formats.las.header import FIRST_EXTENDED_FORMAT, SOFTWARE, Header
from osq.formats.las.points import AXES, EXTRA_BYTES, RETURNS, Extra, PointLayout, dimensions
from osq.formats.las.translation import BRIGHTNESS, Translation
from osq.formats.options import Writing


@dataclass(frozen=True)
class Fitted:
    """The output, whose header still has the original's totals."""

    header: Header
    layout: PointLayout
    records: Iterable[np.ndarray]
    #: The extra fields that the original lacked.
    added: set[str]


def fitted(
    original: Header | None,
    template: PointCloud,
    replay: Replay,
    writing: Writing,
    point_formats: Sequence[int],
) -> Fitted:
    """A new file, or one that needs a place for more fields, takes one of `point_formats`."""
    header = original and _with_places(original, template, point_formats)
    if header and not writing.lossy and _is_native(header, template):
        header["scale"], header["offset"] = scaling.frame_of(template)
        return _assemble(header, template, replay.last(), dict, writing)

    def finite() -> Iterator[PointCloud]:
        for chunk in replay():
            is_finite = np.isfinite(chunk.positions).all(axis=1)
            yield chunk if is_finite.all() else chunk.take(is_finite)

    def attributes() -> Iterator[Columns]:
        return (chunk.attributes for chunk in replay())

    rename = dict if header else translation.from_other_format(attributes)
    header = header or _new_header(template, map(rename, attributes()), writing, point_formats)
    preferred = [scaling.frame_of(template)] if template.positions.dtype.kind != "f" else []
    preferred += [(original["scale"], original["offset"])] if original else []
    frame = scaling.choose(replay, preferred, writing, writing.lossy or bool(original))
    header["scale"], header["offset"] = (
        scaling.coarsest(finite(), frame) if writing.lossy else frame
    )
    keep = translation.keeping_misfits(header["point_format"], map(rename, attributes()))
    return _assemble(header, template, finite(), lambda given: keep(rename(given)), writing)


def _with_places(original: Header, template: PointCloud, point_formats: Sequence[int]) -> Header:
    """A copy, in a larger point format if the cloud has gained a standard field such as colour."""
    own, layout = original["point_format"], PointLayout.of(original)
    gained = template.attributes.keys() - {extra.name for extra in layout.extras}
    candidates = [own, *(f for f in promotion.family(own) if f in point_formats)]
    best = promotion.smallest_format({*layout.dimensions, *gained}, candidates)
    return original.copy() if best == own else promotion.promoted(original, best)


def _is_native(header: Header, template: PointCloud) -> bool:
    """Whether the types alone show that the cloud fits, so that one pass will do."""
    standard = PointLayout.of(header).dimensions
    return np.can_cast(template.positions.dtype, np.int32) and all(
        values.ndim == 1 and np.can_cast(values.dtype, standard[name][1]) and name not in AXES
        for name, values in template.attributes.items()
        if name in standard
    )


def _new_header(
    template: PointCloud, chunks: Iterable[Columns], writing: Writing, point_formats: Sequence[int]
) -> Header:
    """The smallest point format among those with a place for the most attributes."""
    homeless: dict[int, set[str]] = {point_format: set() for point_format in point_formats}
    for attributes in chunks:
        for point_format, found in homeless.items():
            found |= attributes.keys() - dimensions(point_format).keys()
            found |= translation.misfits(point_format, attributes) - set(BRIGHTNESS)
    best = min(point_formats, key=lambda f: (len(homeless[f]), points.standard_size(f)))
    system = template.source.crs
    old_will_do = best <= 3 and writing.count < 2**32 and (crs.epsg_codes(system) or not system)
    header, today = Header.new(2 if old_will_do else 4), datetime.datetime.now(datetime.UTC)
    header["software"], header["creation"] = SOFTWARE, (today.timetuple().tm_yday, today.year)
    header["point_format"], header["record_size"] = best, points.standard_size(best)
    projection.state(header, system)
    return projection.in_wkt(header) if best >= FIRST_EXTENDED_FORMAT else header


def _assemble(
    header: Header,
    template: PointCloud,
    chunks: Iterable[PointCloud],
    translate: Translation,
    writing: Writing,
) -> Fitted:
    before = PointLayout.of(header)
    sample = translate(template.attributes)
    kept = [extra for extra in before.extras if extra.matches(sample)]
    known = {*before.dimensions, *(extra.name for extra in kept)}

    def new_columns(attributes: Columns) -> Columns:
        flat = columns.flattened({n: v for n, v in attributes.items() if n not in known})
        taken = [*points.reserved_names(before.point_format), *(e.name for e in kept)]
        return names.as_identifiers(flat, taken, points.NAME_BYTES - 1)

    added = [Extra.new(n, precision.storable(v.dtype)) for n, v in new_columns(sample).items()]
    layout = before
    if added or len(kept) < len(before.extras):
        extras = sorted(kept + added, key=lambda extra: not extra.descriptor)
        layout = PointLayout(before.point_format, extras)
        header = header.without(EXTRA_BYTES)
        header["record_size"] = layout.record.itemsize
        header.describe(EXTRA_BYTES, b"".join(extra.descriptor for extra in extras))
    frame = header["scale"], header["offset"]

    def records(chunk: PointCloud) -> np.ndarray:
        attributes = translate(chunk.attributes)
        fields = {n: v for n, v in attributes.items() if n in known} | new_columns(attributes)
        if not fields.keys() & set(RETURNS):
            fields |= dict.fromkeys(RETURNS, np.ones(len(chunk), np.uint8))
        return layout.pack(scaling.integers(chunk, frame), fields, writing)

    return Fitted(header, layout, map(records, chunks), {extra.name for extra in added})
