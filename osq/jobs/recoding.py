"""An .osq file as the input of another: for a lossy copy, or another model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from osq.bundle.content import Decode
from osq.bundle.contents import content_of
from osq.bundle.reader import Bundle
from osq.cloud import PointCloud
from osq.codec.decoding.decoder import decode
from osq.codec.head import Head
from osq.codec.options import Options, Selection
from osq.codec.stored import StoredCloud
from osq.container import Kind, Reader, framing
from osq.errors import InputError
from osq.info import handed_down
from osq.io import scratch, storage
from osq.jobs.originals import BYTES, OriginalFile


@dataclass(frozen=True)
class OriginalCoded:
    stored: StoredCloud
    path: Path

    def __iter__(self) -> Iterator[PointCloud]:
        return self.chunks(with_recipe=False)

    def chunks(self, with_recipe: bool) -> Iterator[PointCloud]:
        for chunk in decode(self.stored, Selection()).chunks:
            yield chunk if with_recipe else replace(chunk, source=self.stored.source)

    def count(self) -> int:
        return self.stored.head.points

    def size(self) -> int:
        return self.stored.reader.size

    def digest(self) -> bytes:
        return OriginalFile(self.path, BYTES, None).digest()

    def inherited(self, options: Options) -> Options:
        """What is gone already need not be paid for."""
        head = self.stored.head
        return replace(
            options,
            geometry_only=options.geometry_only or head.geometry_only,
            unordered=options.unordered or head.unordered,
        )

    def head_of_copy(self, head: Head) -> Head:
        """A copy claims no more than this file does."""
        own = self.stored.head
        head = replace(head, dropped=(*handed_down(own), *head.dropped))
        # A lossless file with an origin claims to be its source's file, to the byte.
        return replace(head, origin=b"") if head.lossless and not own.is_a_copy else head


def is_coded(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(framing.MAGIC)) == framing.MAGIC


@contextmanager
def unpacked(reader: Reader, path: Path, job: Decode) -> Iterator[OriginalCoded | OriginalFile]:
    """A cloud is decoded as it is read. Anything else is restored first."""
    if reader.kind != Kind.BUNDLE:
        yield OriginalCoded(StoredCloud(reader, job.work, job.model), path)
        return
    bundle = Bundle(reader)
    content, format = content_of(bundle), bundle.head.format
    if not content.formats:
        raise InputError("this is an .osq file already, and holds no points")
    with scratch.folder() as folder:
        restored = folder if content.is_folder(format) else folder / f"restored.{format}"
        content.restore(bundle, restored, format, job)
        storage.keep_private(restored, path)
        yield OriginalFile(restored, format, None)
