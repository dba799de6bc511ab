"""LAS 1.0 to 1.5: plain, as LAZ or as COPC."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from osq.cloud import PointCloud, Source
from osq.formats import crs
from osq.formats.las import projection, promotion, reader, writer
from osq.formats.las.header import (
    EXTERNAL_WAVEFORMS,
    FIRST_EXTENDED_FORMAT,
    LAX,
    LONGEST_HEADER,
    SOFTWARE,
    WKT,
    Header,
)
from osq.formats.las.points import EXTRA_BYTES, WAVEFORM_FORMATS, PointLayout, standard_size
from osq.formats.las.reader import HAD_COPC, HAD_LAX
from osq.formats.options import Reading, Writing
from osq.formats.protocol import Adapter, Facts, Format, Lose


class Las(Format):
    holds_crs = True

    def read(self, file: BinaryIO, reading: Reading) -> Iterator[PointCloud]:
        return reader.read(file, reading)

    def write(
        self, file: BinaryIO, template: PointCloud, chunks: Iterable[PointCloud], writing: Writing
    ) -> None:
        metadata = template.source.metadata
        writer.write(file, _header(metadata) if metadata else None, template, chunks, writing)

    def count_points(self, file: BinaryIO, reading: Reading) -> int:
        return Header.of_block(file.read(LONGEST_HEADER)).count

    def without_points(self, metadata: bytes) -> bytes:
        original = _header(metadata)
        header = Header.new(original["version"][1])
        extended = original["point_format"] >= FIRST_EXTENDED_FORMAT
        header["point_format"] = FIRST_EXTENDED_FORMAT if extended else 0
        header["record_size"] = standard_size(header["point_format"])
        header["software"], header["creation"] = SOFTWARE, original["creation"]
        header["scale"], header["offset"] = original["scale"], original["offset"]
        for record in projection.records_of(original):
            header.add(record)
        header["encoding"] = WKT if extended and not header.vlrs else original["encoding"] & WKT
        return b"\0" + header.to_bytes()

    def without_order(self, metadata: bytes) -> bytes:
        header = _header(metadata)
        return metadata[:1] + header.without(LAX).to_bytes() if header.find(LAX) else metadata

    def without_system(self, metadata: bytes) -> bytes:
        return metadata[:1] + projection.removed(_header(metadata)).to_bytes()

    def remarks(self, metadata: bytes) -> list[str]:
        header, found = _header(metadata), []
        if header["encoding"] & EXTERNAL_WAVEFORMS and header["point_format"] in WAVEFORM_FORMATS:
            found.append(
                "the waveforms are in a separate .wdp file, which is not included: keep it"
            )
        return found

    def left_behind(self, metadata: bytes) -> list[str]:
        header, found = _header(metadata), []
        crs_records = projection.records_of(header)
        if crs_records and not projection.text_of(header):
            found.append(
                "the coordinate system has no WKT or EPSG code, so only LAS and LAZ keep it"
            )
        if metadata[0] & (HAD_COPC | HAD_LAX):
            found.append("only the source's own format keeps its spatial index")
        carried = {EXTRA_BYTES, *(record.key for record in crs_records)}
        if header.slack or any(record.key not in carried for record in header.records):
            found.append("only LAS and LAZ keep the source's variable-length records")
        return found

    def is_geographic(self, source: Source) -> bool:
        return projection.is_geographic(_header(source.metadata))

    def system(self, source: Source) -> str:
        stated = projection.units(_header(source.metadata))
        return crs.with_units(source.crs, stated.get("units", ""), stated.get("vertical_units", ""))

    def facts(self, source: Source) -> Facts:
        header = _header(source.metadata)
        found: Facts = {"las_version": "{}.{}".format(*header["version"])}
        found["point_format"] = header["point_format"]
        if source.metadata[0] & (HAD_COPC | HAD_LAX):
            found["index"] = "COPC" if source.metadata[0] & HAD_COPC else "LAX"
        return {**found, **projection.units(header)}

    def portable(self, cloud: PointCloud) -> PointCloud:
        extras = PointLayout.of(_header(cloud.source.metadata)).extras
        real = {
            e.name: e.real(cloud.attributes[e.name]) for e in extras if e.matches(cloud.attributes)
        }
        return replace(cloud, attributes=cloud.attributes | real)

    def united(self, templates: Sequence[PointCloud], lose: Lose) -> Adapter:
        headers = {template.source: _header(template.source.metadata) for template in templates}
        return promotion.united(headers, {name for t in templates for name in t.attributes}, lose)

    def depends_on_order(self, metadata: bytes) -> None:
        return None


FORMAT = Las()


def _header(metadata: bytes) -> Header:
    return Header.from_bytes(metadata[1:])
