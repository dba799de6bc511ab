import io
import struct

import numpy as np
import pytest

from osq import formats
from osq.fields import NORMALS
from osq.formats.scans import packets
from osq.formats.scans.outline import read_outline, xml_of
from osq.formats.scans.pages import Pages
from tests.bundle import scan_files
from tests.bundle.scan_files import cartesian, e57, ptx, rays, real

SCAN = rays(3, 4)
ALONG_X = {f"normal{axis}": real(np.full(len(SCAN["row"]), float(axis == "X"))) for axis in "XYZ"}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("in.e57", e57([cartesian(SCAN) | ALONG_X] * 2)),
        ("in.ptx", ptx([SCAN] * 2, "{} {} {} {} {} {} {} 1 0 0")),
    ],
    ids=["e57", "ptx"],
)
def test_normals_turn_with_their_scan(name, data, saved):
    fields = formats.read(saved(name, data)).attributes
    normals = np.column_stack([fields[axis] for axis in NORMALS])
    assert np.allclose(normals, np.eye(3)[fields["scan"]], atol=1e-7)


def test_packets_without_data_are_read_many_at_a_time(monkeypatch):
    fields = cartesian(SCAN)
    hollow = struct.pack("<BBHH", 1, 0, 31, len(fields)).ljust(32, b"\0")
    stream = (struct.pack("<BBH", 2, 0, 3) + hollow) * 300 + scan_files._packets(fields, [1], False)
    monkeypatch.setattr(scan_files, "_packets", lambda *_: stream)
    monkeypatch.setattr(packets, "_BLOCK_BYTES", 1001)
    pages, reads, read = Pages(io.BytesIO(e57([fields]))), [], Pages.read
    (section,) = packets.sections_of(pages, read_outline(xml_of(pages)).scans)
    monkeypatch.setattr(Pages, "read", lambda *given: reads.append(given) or read(*given))
    layout = section.layout()
    assert len(reads) < 20
    assert stream.rstrip(b"\0") == b"".join(packets.joined(layout, section.records())).rstrip(b"\0")
