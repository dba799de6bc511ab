"""A cloud's file, and each of its parts on demand: model, octree, metadata and chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from osq.cloud import PointCloud, Source
from osq.codec import bounds, metadata
from osq.codec import head as sections
from osq.codec.bounds import Bounds
from osq.codec.head import chunks_at_once, read_head
from osq.codec.index import Entry, checksums, read_index
from osq.codec.shades import Channel, read_channels
from osq.codec.tree import DRIFT, Tree
from osq.container import Reader
from osq.entropy.catalogue import load_model, shipped_model
from osq.entropy.model import Model
from osq.errors import DamagedFileError, ModelError
from osq.geometry.sensor import Sensor
from osq.points import ADAPTIVE, Keep, Placing, decoder_of
from osq.points.values import no_positions
from osq.runtime.work import Work


class StoredCloud:
    """`model_path` is that of a model which the file needs and does not hold."""

    def __init__(self, reader: Reader, work: Work, model_path: str | None = None) -> None:
        self.reader, self.work, self.model_path = reader, work, model_path
        self.head = read_head(reader)
        self.grid = self.head.grid
        #: How many levels of the octree the file holds.
        self.levels = len(reader.named(sections.LEVEL))

    @cached_property
    def frame(self) -> Source:
        """What a file of bare positions needs of the source."""
        return self._metadata(sections.FRAME, Source(self.head.format))

    @cached_property
    def source(self) -> Source:
        """All that the source held besides its points."""
        return self._metadata(sections.SOURCE, self.frame)

    def source_with_recipe(self) -> Source:
        recipe = self._metadata(sections.RECIPE, self.source)
        return recipe if recipe is self.source else replace(self.source, recipe=recipe.metadata)

    @cached_property
    def tree(self) -> Tree:
        model = self.model if self.head.coder == ADAPTIVE else None
        device = self.work.device
        return Tree(self.reader, self.head, model, self.sensor, device, lambda: self.channels)

    @cached_property
    def channels(self) -> list[Channel]:
        """What the cells of the levels carry."""
        found = self.reader.named(sections.PALETTES)
        return read_channels(self.reader.streams(found[0])[0], self.head.schema) if found else []

    @cached_property
    def bounds(self) -> Bounds | None:
        return bounds.read(self.reader, self.grid)

    def index(self) -> Sequence[Entry]:
        if not self.head.has_chunks:
            return []
        chunks = self.reader.only(self.head.coder).streams // self.head.streams_per_chunk
        stream = self.reader.streams(self.reader.only(sections.INDEX))[0]
        return read_index(stream, self.head, chunks)

    def chunks(self, entries: Sequence[Entry], keep: Keep = None) -> Iterator[PointCloud]:
        """The points of these entries of the index, without a source."""
        at_once = chunks_at_once(self.head.schema, max((e.points for e in entries), default=0))
        yield from self.work.each(
            lambda entry, work: self._chunk(entry, keep, work),
            entries, len(entries), "points", at_once,
        )  # fmt: skip

    def no_points(self) -> PointCloud:
        """A chunk of no points, in the types of the others."""
        fields = {n: np.empty((0, *shape), dtype) for n, (dtype, shape) in self.head.schema.items()}
        return replace(no_positions(self.grid), attributes=fields)

    @cached_property
    def sensor(self) -> Sensor:
        return Sensor.from_bytes(self.head.sensor)

    def _metadata(self, name: str, known: Source) -> Source:
        found = self.reader.named(name)
        return metadata.unpack(self.reader.streams(found[0])[0], known) if found else known

    @cached_property
    def model(self) -> Model:
        wanted = self.head.model_hash
        if embedded := self.reader.named(sections.MODEL):
            model: Model | None = Model.from_bytes(self.reader.streams(embedded[0])[0])
        else:
            model = shipped_model(wanted)
            if model is None and self.model_path:
                model = load_model(self.model_path)
        if model is None or model.hash != wanted:
            other = f", not {model.hash.hex()}" if model else "; give its path with --model"
            raise ModelError(f"the file needs the model with hash {wanted.hex()}{other}")
        return model

    def _chunk(self, entry: Entry, keep: Keep, work: Work) -> PointCloud:
        head, first = self.head, entry.number * self.head.streams_per_chunk
        section = self.reader.only(head.coder)
        streams = self.reader.streams(section, first, first + head.streams_per_chunk)
        leaves = None if head.scan else np.empty(0, np.int64)
        if entry.branches:
            leaves = self.tree.leaves(entry.branches, entry.points, work)
        cloud = decoder_of(head.coder)(
            streams, head.schema, entry.points, Placing(head.grid, leaves, self.sensor),
            threads=work.threads, keep=keep,
        )  # fmt: skip
        positions, attributes = checksums(cloud)
        if positions != entry.positions_checksum or not (
            len(cloud.attributes) < len(head.schema) or attributes == entry.attributes_checksum
        ):
            raise DamagedFileError(f"chunk {entry.number + 1}: {DRIFT}")
        return cloud
