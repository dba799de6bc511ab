import struct
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest

from osq import formats, from_laspy
from osq.cloud import PointCloud, Source
from osq.errors import LossError


def rows(points):
    return sorted(map(bytes, points.array.view(np.uint8).reshape(len(points), -1)))


def query(path, **options):
    with laspy.CopcReader.open(path) as reader:
        return reader.query(**options)


@pytest.fixture
def small_nodes(monkeypatch):
    for name, value in (("_LEAF_POINTS", 400), ("_SAMPLE_STRIDE", 8), ("_RANGE_BYTES", 50_000)):
        monkeypatch.setattr(f"osq.formats.las.octree.{name}", value)


def test_every_point_lies_in_its_node_and_the_root_is_an_overview(survey, small_nodes, tmp_path):
    las, path = survey(7, 9000), tmp_path / "out.copc.laz"
    las.X, las.Y, las.Z = las.X // 8, las.Y // 8, las.Z // 999
    las.X[:900] = las.Y[:900] = las.Z[:900] = 77  # No depth tells these apart.
    las.X[-1] = 400_000
    cloud = from_laspy(las)
    formats.write_chunks(
        path, [cloud.take(slice(n, n + 1000)) for n in range(0, 9000, 1000)], count=9000
    )
    assert rows(query(path)) == rows(laspy.read(path).points) == rows(las.points)
    assert 200 < len(query(path, level=0)) < 600 < len(query(path, level=range(3))) < 9000
    low, high = np.array([500_010.0005, 5_400_020.0005]), np.array([500_017.0005, 5_400_031.0005])
    inside = ((las.xyz[:, :2] > low) & (las.xyz[:, :2] < high)).all(axis=1)
    assert len(query(path, bounds=laspy.Bounds(low, high))) == inside.sum() > 100


def test_an_old_survey_gets_the_format_and_wkt_that_copc_demands(survey, tmp_path):
    las, path = survey(3, 300), tmp_path / "out.copc.laz"
    las.header.add_crs(pyproj.CRS("EPSG:25832"))
    formats.write(path, from_laspy(las))
    back = laspy.read(path)
    back.points = back.points[np.argsort(back.gps_time)]
    assert (str(back.header.version), back.point_format.id) == ("1.4", 7)
    assert back.header.global_encoding.wkt and back.header.parse_crs().to_epsg() == 25832
    assert np.array_equal(np.rint(back.scan_angle * 0.006), las.scan_angle_rank)
    for name in set(las.point_format.dimension_names) - {"scan_angle_rank"}:
        assert np.array_equal(back[name], las[name]), name


@pytest.mark.parametrize("count", [0, 1, 40])
def test_any_cloud_can_be_copc(count, tmp_path):
    cloud = PointCloud(np.arange(3 * count).reshape(-1, 3) / 4, source=Source(crs="EPSG:4326"))
    formats.write(tmp_path / "out.copc.laz", cloud)
    assert (
        len(query(tmp_path / "out.copc.laz"))
        == len(formats.read(tmp_path / "out.copc.laz"))
        == count
    )


def test_waveforms_are_not_left_behind_silently(survey, tmp_path):
    las = survey(9)
    las.header.global_encoding.waveform_data_packets_external = True
    with pytest.raises(LossError, match="waveforms"):
        formats.write(tmp_path / "out.copc.laz", from_laspy(las))


@pytest.mark.parametrize("chunk_size", [2**32 - 1, 0])
def test_copc_comes_back_as_it_was_and_a_part_as_copc(
    chunk_size, survey, small_nodes, copied, tmp_path
):
    las, path = survey(6, 3000), tmp_path / "in.copc.laz"
    las.X, las.Y = las.X // 99, las.Y // 99
    formats.write(path, from_laspy(las))
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"laszip encoded") + 52 + 12, chunk_size)
    path.write_bytes(data)
    cloud = formats.read(path)
    assert cloud.source.format == "copc.laz" and formats.facts(cloud.source)["index"] == "COPC"
    assert copied(path).read_bytes() == copied(path, "plain.laz").read_bytes() == data
    assert formats.read(tmp_path / "plain.laz").source.format == "copc.laz"
    formats.write(tmp_path / "part.copc.laz", replace(cloud.take(slice(900)), attributes={}))
    assert len(query(tmp_path / "part.copc.laz")) == 900
    assert len(from_laspy(laspy.read(tmp_path / "part.copc.laz"))) == 900
    formats.write(tmp_path / "part.laz", cloud.take(slice(900)))
    assert b"copc" not in (tmp_path / "part.laz").read_bytes()[:2000]


def test_records_left_over_from_copc_do_not_pass_for_an_index(run_osq, survey):
    las = survey(6, 300)
    las.vlrs.insert(0, laspy.VLR("copc", 1, "", bytes(160)))
    las.write("stale.laz")
    run_osq("encode stale.laz --model fast")
    assert "byte for byte" in run_osq("verify stale.osq stale.laz").stdout
    run_osq("decode stale.osq -o out.copc.laz")
    assert rows(query("out.copc.laz")) == rows(las.points)
