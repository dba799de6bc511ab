import io
import struct
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from osq import formats, from_laspy
from osq.cloud import PointCloud, Source
from osq.errors import InputError, LossError


@pytest.fixture
def merged(tmp_path):
    def merge(clouds, name="out.laz", **options):
        adapt = formats.reconcile([cloud.take(slice(0)) for cloud in clouds], **options)
        count = sum(map(len, clouds))
        formats.write_chunks(tmp_path / name, map(adapt, clouds), count=count, **options)
        return laspy.read(tmp_path / name) if name.endswith("z") else formats.read(tmp_path / name)

    return merge


def placed(las, system):
    las.header.add_crs(pyproj.CRS(system))
    return from_laspy(las)


def test_tiles_of_one_survey_keep_their_records(survey, merged):
    las = survey(3, extras=[laspy.ExtraBytesParams("tree", "i4")])
    las.vlrs.append(laspy.VLR("vendor", 1, "", b"in both"))
    west = from_laspy(las)
    las.vlrs.append(laspy.VLR("vendor", 2, "", b"in one"))
    back = merged([from_laspy(las), west])
    assert back.points.array.tobytes() == 2 * las.points.array.tobytes()
    assert [record.record_id for record in back.vlrs if record.user_id == "vendor"] == [1]


def test_scales_and_offsets_are_reconciled_exactly(survey, merged):
    one = replace(from_laspy(survey()), scale=(0.01, 0.01, 0.01))
    other = replace(one, scale=(0.025, 0.01, 0.001), offset=(500_100.02, 5_399_000.0, 7.0))
    back = merged([one, other])
    assert back.header.scales.tolist() == [0.005, 0.01, 0.001]
    assert np.abs(back.xyz - np.vstack([one.xyz, other.xyz])).max() < 2e-9
    apart = replace(one, offset=(500_000 + 1 / 3, 5_400_000, 0))
    with pytest.raises(LossError, match="share no grid"):
        merged([one, apart])
    back = merged([one, apart], allow_loss=True)
    assert np.abs(back.xyz - np.vstack([one.xyz, apart.xyz])).max() <= 0.005


def test_point_formats_and_extra_fields_are_united(survey, merged):
    def height(scale):
        return laspy.ExtraBytesParams("height", "i2", scales=[scale], offsets=[0])

    tree = laspy.ExtraBytesParams("tree", "i4", no_data=[-1])
    old, new = survey(2, extras=[height(0.1), tree]), survey(6, extras=[height(0.01)])
    back = merged([placed(old, "EPSG:25832"), placed(new, "EPSG:25832")])
    assert back.point_format.id == 7 and back.header.parse_crs().to_epsg() == 25832
    assert np.array_equal(back.red, np.pad(old.red, (0, 50)))
    assert np.array_equal(back.gps_time, np.pad(new.gps_time, (50, 0)))
    assert np.array_equal(np.rint(back.scan_angle[:50] * 0.006), old.scan_angle_rank)
    assert np.array_equal(back.height, np.append(old.height, new.height))
    assert np.array_equal(back.tree, np.append(old.tree, [-1] * 50))


def test_mixed_systems_and_clocks_are_refused(survey, merged):
    with pytest.raises(InputError, match="different coordinate systems"):
        merged([placed(survey(), "EPSG:25832"), placed(survey(), "EPSG:25833")], allow_loss=True)
    with pytest.raises(LossError, match="without one"):
        merged([from_laspy(survey()), placed(survey(), "EPSG:25832")])
    adjusted = survey()
    adjusted.header.global_encoding.value = 1
    with pytest.raises(LossError, match="GPS times"):
        merged([from_laspy(survey()), from_laspy(adjusted)])


def test_other_formats_share_names_and_depth_of_colour(survey, merged):
    las = survey(2)
    fields = {name: np.array([200], np.uint8) for name in "RGB"} | {"weight": np.ones(1)}
    back = merged(
        [from_laspy(las), PointCloud([[500_001.5, 5_400_002, 3]], fields, source=Source("ply"))]
    )
    assert back.red.tolist() == [*las.red, 200 << 8] and back.x[-1] == 500_001.5
    assert np.isnan(back.weight[:50]).all()


def test_tables_keep_their_words(saved, merged, tmp_path):
    texts = "x;y;z;note\n1,5;2;3;oak\n", "x,y,z,note\n4,5,6,old elm\n"
    merged([formats.read(saved("in.csv", text)) for text in texts], "out.csv")
    assert (tmp_path / "out.csv").read_text() == "x;y;z;note\n1,5;2;3;oak\n4,0;5;6;old elm\n"


def test_extended_records_after_padding_are_kept(survey, merged, saved):
    las, file, evlr_start = survey(6), io.BytesIO(), 235
    las.evlrs = VLRList([laspy.VLR("vendor", 1, "", b"x" * 90)])
    las.write(file)
    data = bytearray(file.getvalue())
    (start,) = struct.unpack_from("<Q", data, evlr_start)
    data[start:start] = bytes(8)
    struct.pack_into("<Q", data, evlr_start, start + 8)
    cloud = formats.read(saved("padded.las", bytes(data)))
    assert [record.record_data for record in merged([cloud, cloud]).evlrs] == [b"x" * 90]


def test_a_tile_without_returns_has_first_returns_beside_others(survey, merged):
    whole = from_laspy(survey())
    back = merged([replace(whole, attributes={}), whole])
    assert {*back.return_number[:50].copy(), *back.number_of_returns[:50].copy()} == {1}


def test_scaled_extra_bytes_enter_a_standard_field_by_their_real_values(survey, merged):
    old = survey(3, extras=[laspy.ExtraBytesParams("nir", "u1", scales=[256], offsets=[0])])
    new = survey(8)
    back = merged([from_laspy(old), from_laspy(new)])
    assert np.array_equal(back.nir, np.append(old.nir, new.nir))
