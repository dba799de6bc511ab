"""Writes decoded chunks as one point-cloud file, and says what that has left behind."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from osq import formats
from osq.cloud import PointCloud, check_alike
from osq.io.parking import ParkedCloud
from osq.io.spool import Spool
from osq.jobs.reports import Report
from osq.runtime.wording import plural

if TYPE_CHECKING:
    from osq.codec.decoding.decoder import Decoded

LAS = frozenset({"las", "laz", "copc.laz"})
_PARKED_CHUNK = 1 << 19


@dataclass(frozen=True)
class Conversion:
    """`origin` is subtracted from every position."""

    format: str
    allow_loss: bool = False
    origin: tuple[float, ...] | None = None

    def write(self, path: Path, decoded: "Decoded", missing: list[str]) -> Report:
        """`missing` is complete once the chunks have been read."""
        chunks, count = decoded.chunks, decoded.count
        with Spool() as spool:
            if count is None:
                chunks, count = counted(chunks, spool)
            first = next(chunks)
            is_own = first.source.format == self.format or {self.format, first.source.format} <= LAS
            remarks = formats.write_chunks(
                path, chain([first], chunks), count=count, format=self.format,
                allow_loss=self.allow_loss, exact=decoded.exact and is_own and not missing,
                lossy=decoded.is_of_centres, origin=self.origin,
            )  # fmt: skip
        remarks += formats.conversion_remarks(first.source, self.format)
        written = formats.point_count(path, format=self.format) if self.format in LAS else count
        if left_out := count - (written or 0):
            remarks.append(f"left out {plural(left_out, 'point')} without finite coordinates")
        return Report(amount=plural(count - left_out, "point"), remarks=remarks, missing=missing)


def counted(chunks: Iterator[PointCloud], spool: Spool) -> tuple[Iterator[PointCloud], int]:
    """Most formats state the count first, so the points wait in `spool` until it is known."""
    parked = ParkedCloud(spool)
    for number, chunk in enumerate(chunks):
        check_alike(chunk, parked.like if number else chunk)
        parked.add(chunk)
    return parked.chunks(_PARKED_CHUNK), len(parked)
