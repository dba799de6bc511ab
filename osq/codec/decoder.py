"""Gives back a file's points, a coarse level of them, a box of them, or what is left of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from osq import formats
from osq.attributes.points import decode_points
from osq.cloud import PointCloud, Source, concatenate
from osq.codec import head as sections
from osq.codec import metadata, refining
from osq.codec.box import Box
from osq.codec.head import chunks_at_once, read_head
from osq.codec.index import Entry, checksums, read_index
from osq.codec.limits import BRANCHES_AT_ONCE
from osq.codec.options import Selection, Work
from osq.codec.salvage import salvaged_cells
from osq.codec.sorting import Runs, cells_of, distinct, key_columns, merged
from osq.codec.tree import DRIFT, Tree, Walk
from osq.container import Reader, Spool
from osq.entropy.model import Model, load_model, shipped_model
from osq.errors import DamagedFileError, ModelError
from osq.geometry import octree
from osq.geometry.sensor import Sensor


@dataclass(frozen=True)
class Decoded:
    """At least one chunk. `missing` fills as they are read, and only in a salvage.

    `count` is None where it is known only at the end. `exact` promises the source's own points.
    """

    chunks: Iterator[PointCloud]
    count: int | None
    exact: bool
    missing: list[str]


class Decoder:
    """`model` is the path of a model that the file needs and does not hold."""

    def __init__(self, reader: Reader, work: Work, model: str | None = None) -> None:
        self.reader, self._work, self._model_path = reader, work, model
        self.head = read_head(reader)
        self._grid = self.head.grid
        self._stored = len(reader.named(sections.LEVEL))

    def decode(self, selection: Selection) -> Decoded:
        head, missing = self.head, list[str]()
        level = min(selection.max_level or head.grid.depth, head.grid.depth)
        full = level == head.grid.depth
        if full and not selection.salvage:
            self.reader.check_size()
        box = Box(selection.bbox, head.grid) if selection.bbox else None
        refine = selection.refine and (head.grid.lossy or not full)
        losses = missing if selection.salvage else None

        if full and (head.has_chunks or not head.geometry_only):
            chunks = self._points(box, refine, losses)
        elif level <= self._stored:
            chunks = self._stored_level(level, box, refine, losses)
        else:
            chunks = self._derived_level(level, box, refine, losses)

        count = head.points if full else head.nodes[level] if level < len(head.nodes) else None
        whole = not (box or selection.salvage)
        chunks = map(box.crop, chunks) if box else chunks
        return Decoded(
            chunks, count if whole else None, full and head.is_a_copy and not box, missing
        )

    def levels(self) -> Iterator[PointCloud]:
        """Levels 1 to the file's depth, none of them decoded twice. The last is the whole cloud."""
        depth, frame, walks = self._grid.depth, self._frame(None), list[Walk]()
        if self._stored:
            for walks in self._tree.level_by_level(self._stored, self._work.threads):
                if walks[0].level < depth or not self.head.has_chunks:
                    yield concatenate([self._centres(walk, False, frame) for walk in walks])
        if self._stored == depth and not self.head.has_chunks:
            return
        if not self.head.scan and walks and self.head.split < depth:
            self._tree.finished = walks
        cloud = concatenate(list(self.decode(Selection()).chunks))
        cells = self._grid.cells(cloud)[0]
        for level in range(self._stored + 1, depth):
            keys = distinct(key_columns(cells >> depth - level, level))
            yield replace(self._grid.cloud(cells_of(keys, level), level), source=frame)
        yield cloud

    def source(self, losses: list[str] | None = None) -> Source:
        """All that the source held besides its points."""
        return self._metadata(sections.SOURCE, self._frame(losses), "the metadata", losses)

    def _frame(self, losses: list[str] | None) -> Source:
        bare = Source(self.head.format)
        return self._metadata(sections.FRAME, bare, "the coordinate system", losses)

    def _metadata(self, name: str, known: Source, what: str, losses: list[str] | None) -> Source:
        try:
            found = self.reader.named(name)
            return metadata.unpack(self.reader.streams(found[0])[0], known) if found else known
        except DamagedFileError:
            if losses is None:
                raise
            losses += [what] * (what not in losses)
            return known

    @cached_property
    def _sensor(self) -> Sensor:
        return Sensor.from_bytes(self.head.sensor)

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self.reader, self.head, self._model(), self._sensor, self._work.device)

    def _model(self) -> Model:
        wanted = self.head.model_hash
        if embedded := self.reader.named(sections.MODEL):
            model: Model | None = Model.from_bytes(self.reader.streams(embedded[0])[0])
        else:
            model = shipped_model(wanted)
            if model is None and self._model_path:
                model = load_model(self._model_path)
        if model is None or model.hash != wanted:
            other = f", not {model.hash.hex()}" if model else "; give its path with --model"
            raise ModelError(f"the file needs the model with hash {wanted.hex()}{other}")
        return model

    def _centres(self, walk: Walk, refine: bool, frame: Source) -> PointCloud:
        cloud = self._grid.cloud(octree.cells_of(walk.keys), walk.level)
        if refine:
            cloud = refining.refined(cloud, walk.level, self._tree)
        return replace(cloud, source=frame)

    def _stored_level(
        self, level: int, box: Box | None, refine: bool, losses: list[str] | None
    ) -> Iterator[PointCloud]:
        frame, tree = self._frame(losses), self._tree
        if losses is not None:
            yield from (replace(c, source=frame) for c in salvaged_cells(tree, level, losses))
            return
        tree.fetch(min(level, self.head.split) if box else level)
        if level <= self.head.split:
            walks: Iterable[Walk] = [tree.trunk()]
        elif box:
            wanted = tree.branches_with(box.meets(tree.roots, self.head.split))
            walks = map(tree.branch, wanted or [0])
        else:
            walks = map(tree.branch, range(len(self.head.branches)))
        clouds = self._work.each(
            lambda walk, _: self._centres(walk.descend(level), refine, frame),
            walks,
            len(self.head.branches),
            "octree",
            BRANCHES_AT_ONCE,
        )
        count = 0
        for cloud in clouds:
            count += len(cloud)
            yield cloud
        if not box:
            tree.check_count(level, count)

    def _derived_level(
        self, level: int, box: Box | None, refine: bool, losses: list[str] | None
    ) -> Iterator[PointCloud]:
        """A level below the stored ones, from the chunks' positions."""
        frame, below = self._frame(losses), self._grid.depth - level
        chunks = self._chunks(box and box.widened(level), losses, positions_only=True)
        keys = (distinct(key_columns(self._grid.cells(c)[0] >> below, level)) for c in chunks)
        with Spool() as spool:
            cells = merged(Runs(spool, keys), spool)
            if losses and not len(cells):
                yield from self._preview_instead(losses)
                return
            whole = not (box or losses) and level < len(self.head.nodes)
            if whole and len(cells) != self.head.nodes[level]:
                raise DamagedFileError(f"level {level}: {DRIFT}")
            parts = (cells_of(piece.read(), level) for piece in cells.pieces)
            for part in parts if len(cells) else [np.empty((0, 3), np.int64)]:
                cloud = self._grid.cloud(part, level)
                if refine and len(part):
                    cloud = refining.refined(cloud, level, self._tree)
                yield replace(cloud, source=frame)

    def _points(
        self, box: Box | None, refine: bool, losses: list[str] | None
    ) -> Iterator[PointCloud]:
        source, count = self.source(losses), 0
        if box and formats.depends_on_order(source):
            source = formats.without_points(source)
        for cloud in self._chunks(box, losses, positions_only=False):
            if refine:
                cloud = refining.refined(cloud, self._grid.depth, self._tree)
            count += 1
            yield replace(cloud, source=source)
        if not count and losses and self.head.has_chunks and not box:
            yield from self._preview_instead(losses)
        elif not count:
            yield replace(self._no_points(), source=source)

    def _preview_instead(self, losses: list[str]) -> Iterator[PointCloud]:
        if not self._stored:
            raise DamagedFileError("the file is damaged, and none of its points is intact")
        losses[:] = ["the points' exact positions, order and attributes"]
        return self._stored_level(self._stored, None, False, losses)

    def _no_points(self) -> PointCloud:
        grid = self._grid
        fields = {n: np.empty((0, *shape), dtype) for n, (dtype, shape) in self.head.schema.items()}
        if grid.lossy:
            return replace(grid.cloud(np.empty((0, 3), np.int64), grid.depth), attributes=fields)
        return PointCloud(np.empty((0, 3), grid.dtype), fields, grid.scale, grid.offset)

    def _chunks(
        self, box: Box | None, losses: list[str] | None, positions_only: bool
    ) -> Iterator[PointCloud]:
        """The chunks that meet the box. With `losses`, damaged ones are listed there."""
        try:
            entries = list(enumerate(self._index()))
        except DamagedFileError:
            if losses is None:
                raise
            losses.append("the index of the chunks")
            return
        if box:
            entries = [(n, e) for n, e in entries if box.meets(e.cells, e.level).any()]

        def decode(numbered: tuple[int, Entry], work: Work) -> PointCloud | None:
            try:
                return self._chunk(*numbered, positions_only, work)
            except DamagedFileError:
                if losses is None:
                    raise
                return None

        at_once = chunks_at_once(self.head.schema, max((e.points for _, e in entries), default=0))
        clouds = self._work.each(decode, entries, len(entries), "points", at_once)
        for (number, entry), cloud in zip(entries, clouds, strict=True):
            if cloud is not None:
                yield cloud
            elif losses is not None:
                last = entry.start + entry.points
                losses.append(f"chunk {number + 1} (points {entry.start + 1:,} to {last:,})")

    def _index(self) -> Sequence[Entry]:
        if not self.head.has_chunks:
            return []
        chunks = self.reader.only(sections.POINTS).streams // self.head.streams_a_chunk
        return read_index(
            self.reader.streams(self.reader.only(sections.INDEX))[0], self.head, chunks
        )

    def _chunk(self, number: int, entry: Entry, positions_only: bool, work: Work) -> PointCloud:
        head, first = self.head, number * self.head.streams_a_chunk
        section = self.reader.only(sections.POINTS)
        streams = self.reader.streams(section, first, first + head.streams_a_chunk)
        leaves = None if head.scan else np.empty(0, np.int64)
        if entry.branches:
            leaves = self._tree.leaves(entry.branches, entry.points, work)
        cloud = decode_points(
            streams,
            head.schema,
            entry.points,
            head.grid,
            leaves,
            self._sensor,
            threads=work.threads,
            positions_only=positions_only,
        )
        positions, attributes = checksums(cloud)
        if positions != entry.positions_checksum or not (
            positions_only or attributes == entry.attributes_checksum
        ):
            raise DamagedFileError(f"chunk {number + 1}: {DRIFT}")
        return cloud
