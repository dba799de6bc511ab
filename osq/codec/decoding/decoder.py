"""Gives back what a selection asks of a file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from osq import formats
from osq.cloud import PointCloud, Source
from osq.codec.decoding import preview
from osq.codec.decoding.query import Query
from osq.codec.decoding.refining import refined
from osq.codec.head import BOUNDS
from osq.codec.options import Selection
from osq.codec.stored import StoredCloud


@dataclass(frozen=True)
class Decoded:
    """At least one chunk.

    `count` is None where it is known only at the end. `exact` promises the source's own points.
    With `is_of_centres`, a writer may round the points within their cells.
    """

    chunks: Iterator[PointCloud]
    count: int | None
    exact: bool
    is_of_centres: bool = False


def decode(stored: StoredCloud, selection: Selection) -> Decoded:
    query = Query.of(selection, stored)
    if query.is_full:
        stored.reader.check_size()
    return as_decoded(stored, query, answer(stored, query))


def foresee(stored: StoredCloud, selection: Selection) -> Decoded:
    """Like `decode`, for a caller who wants only the first chunk's fields, scale and source."""
    query = Query.of(selection, stored)
    if not query.wants_points:
        return decode(stored, selection)
    empty = replace(stored.no_points(), source=_source(stored, query))
    return as_decoded(stored, query, iter([empty]))


def as_decoded(stored: StoredCloud, query: Query, chunks: Iterator[PointCloud]) -> Decoded:
    """A query's answer, filtered."""
    head = stored.head
    counts = dict(enumerate(head.nodes)) | {head.grid.depth: head.points}
    count = None if query.filter.drops_points else counts.get(query.level)
    # A file of release 1.0.0, which states no bounds, is written as that release wrote it.
    is_of_centres = (head.grid.lossy or not query.is_full) and bool(stored.reader.named(BOUNDS))
    return Decoded(map(query.filter.apply, chunks), count, query.is_exact, is_of_centres)


def answer(stored: StoredCloud, query: Query) -> Iterator[PointCloud]:
    """At least one chunk, which may still hold points that the query's filter drops."""
    if query.wants_points:
        return _points(stored, query)
    if query.level <= stored.levels:
        return preview.stored_level(stored, query)
    return preview.derived_level(stored, query)


def _source(stored: StoredCloud, query: Query) -> Source:
    if query.is_exact:
        return stored.source_with_recipe()
    source = stored.frame if query.misses else stored.source
    is_broken = query.filter.drops_points and formats.depends_on_order(source)
    return formats.without_points(source) if is_broken else source


def _points(stored: StoredCloud, query: Query) -> Iterator[PointCloud]:
    source = _source(stored, query)
    entries = query.entries(stored)
    for cloud in stored.chunks(entries, query.filter.needs):
        if query.refine:
            cloud = refined(cloud, query.level, stored)
        yield replace(cloud, source=source)
    if not entries:
        yield replace(stored.no_points(), source=source)
