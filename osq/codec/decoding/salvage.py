"""What a damaged file still holds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from osq.cloud import PointCloud, Source
from osq.codec import head as sections
from osq.codec.decoding.decoder import Decoded, answer, as_decoded, decode
from osq.codec.decoding.query import Query
from osq.codec.index import Entry
from osq.codec.options import Selection
from osq.codec.shades import Channel, attributes_of
from osq.codec.stored import StoredCloud
from osq.codec.tree import Descent, Tree
from osq.errors import DamagedFileError
from osq.geometry import octree
from osq.io.parking import Piece
from osq.io.spool import Spool
from osq.points import Keep
from osq.runtime.work import Work

_METADATA = {
    sections.FRAME: "the coordinate system",
    sections.SOURCE: "the metadata",
    sections.RECIPE: "the original's exact bytes",
}


class Salvage(StoredCloud):
    """A file whose damaged parts read as empty. `missing` names them, as they are met."""

    def __init__(self, stored: StoredCloud) -> None:
        super().__init__(stored.reader, stored.work, stored.model_path)
        self.missing: list[str] = []

    def decode(self, selection: Selection) -> Decoded:
        query = Query.of(selection, self)
        return replace(as_decoded(self, query, self._answer(query)), count=None)

    def index(self) -> Sequence[Entry]:
        try:
            return super().index()
        except DamagedFileError:
            self.missing.append("the index of the chunks")
            return []

    def chunks(self, entries: Sequence[Entry], keep: Keep = None) -> Iterator[PointCloud]:
        for entry, cloud in zip(entries, super().chunks(entries, keep), strict=True):
            if not len(cloud):
                span = f"points {entry.start + 1:,} to {entry.start + entry.points:,}"
                self.missing.append(f"chunk {entry.number + 1} ({span})")
            yield cloud

    def _chunk(self, entry: Entry, keep: Keep, work: Work) -> PointCloud:
        try:
            return super()._chunk(entry, keep, work)
        except DamagedFileError:
            return self.no_points()

    @cached_property
    def bounds(self) -> None:
        """They only save time, and may be damaged."""

    @cached_property
    def channels(self) -> list[Channel]:
        try:
            return super().channels
        except DamagedFileError:
            return []

    def _metadata(self, name: str, known: Source) -> Source:
        try:
            return super()._metadata(name, known)
        except DamagedFileError:
            self.missing.append(_METADATA[name])
            return known

    def _answer(self, query: Query) -> Iterator[PointCloud]:
        if not query.wants_points and query.level <= self.levels:
            yield from self._preview(query.level)
            return
        found = False
        for cloud in answer(self, query):
            if len(cloud):
                found = True
                yield cloud
        if found:
            return
        if query.filter.drops_points or not (self.missing and self.head.has_chunks):
            yield cloud
        elif self.levels:
            self.missing[:] = ["the points' exact positions, order and attributes"]
            yield from self._preview(self.levels)
        else:
            raise DamagedFileError("the file is damaged, and none of its points is intact")

    def _preview(self, level: int) -> Iterator[PointCloud]:
        """Each branch at its deepest intact level, with shades if those reach as far."""
        with Spool() as spool:
            parts = _intact_parts(self.tree, level, False, spool)
            if self.channels:
                shaded = _intact_parts(self.tree, level, True, spool)
                is_whole = [own for own, _ in shaded] == [own for own, _ in parts]
                parts = shaded if is_whole else parts
                self.missing += [] if is_whole else ["the cells' colours, intensities and classes"]
            reached = [own for own, _ in parts]
            if not (finest := max(reached)):
                raise DamagedFileError("the file is damaged, and none of its levels is intact")
            for own in sorted(set(reached) - {level}):
                share = f" of {reached.count(own)} of the {len(parts)} branches"
                share *= reached.count(own) < len(parts)
                self.missing.append(f"the levels after {own}{share}")
            for own, piece in parts:
                # On one level's scale, so that all parts are stored alike.
                (keys, *indices), size = piece.read(), 1 << (finest - own)
                cloud = self.grid.cloud(octree.cells_of(keys) * size + (size - 1) / 2, finest)
                if indices:
                    shades = attributes_of(self.channels, np.array(indices), self.head.schema)
                    cloud = replace(cloud, attributes=shades)
                yield replace(cloud, source=self.frame)


def _intact_parts(tree: Tree, level: int, is_shaded: bool, spool: Spool) -> list[tuple[int, Piece]]:
    """For the trunk or each branch: the level that it reaches, and its keys and any indices."""
    head = tree.head
    trunk = _as_far_as_intact(tree.trunk(is_shaded), min(level, head.split))
    descents = iter([trunk])
    if trunk.level == head.split < level:
        branches = (tree.branch(number, is_shaded) for number in range(len(head.branches)))
        descents = (_as_far_as_intact(branch, level) for branch in branches)
    return [
        (d.level, Piece(spool, [d.keys, *(d.shades.indices if d.shades else ())])) for d in descents
    ]


def _as_far_as_intact(descent: Descent, level: int) -> Descent:
    with suppress(DamagedFileError):
        descent.descend(level)
    return descent


def decode_or_salvage(stored: StoredCloud, selection: Selection) -> tuple[Decoded, list[str]]:
    """Also returns what is missing, which is known once the chunks have been read."""
    if not selection.salvage:
        return decode(stored, selection), []
    salvage = Salvage(stored)
    return salvage.decode(selection), salvage.missing
