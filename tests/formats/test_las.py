import struct
import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList

from osq import formats, from_laspy, to_laspy
from osq.cloud import PointCloud
from osq.errors import InputError, LossError
from osq.formats import crs

WKT = 'PROJCS["UTM 33N",GEOGCS["WGS 84",UNIT["degree",0.0174]],UNIT["metre",1]]'
AMPLITUDE = laspy.ExtraBytesParams("Echo width", "u2", scales=[0.01], offsets=[1.0])


def geo_keys(keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return laspy.VLR("LASF_Projection", 34735, "", b"".join(struct.pack("<4H", *r) for r in rows))


def wkt(text=WKT):
    return laspy.VLR("LASF_Projection", 2112, "OGC WKT", text.encode() + b"\0")


def records_of(path):
    header = laspy.read(path).header
    found = [*header.vlrs, *(header.evlrs or [])]
    return [(r.user_id, r.record_id, r.record_data_bytes()) for r in found]


def patched(path, offset, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, *values)
    path.write_bytes(data)
    return path


@pytest.fixture
def written(tmp_path):
    def write(las, name="in.las", vlrs=(), evlrs=()):
        las.vlrs.extend(vlrs)
        if evlrs:
            las.evlrs = VLRList(evlrs)
        las.write(tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_agrees_with_laspy_and_comes_back_byte_for_byte(
    point_format, survey, written, copied
):
    las = survey(point_format)
    path = written(las)
    cloud = formats.read(path)
    assert np.array_equal(cloud.xyz, las.xyz)
    assert list(cloud.attributes) == list(las.point_format.dimension_names)[3:]
    for name, values in cloud.attributes.items():
        assert values.tobytes() == np.array(las[name]).tobytes(), name
    assert copied(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("count", [0, 1, 253, 255, 256, 257, 49_999, 50_000, 50_001])
def test_laz_reads_back_around_its_chunk_boundaries(count, survey, written, copied):
    path = written(survey(8, count))
    packed = copied(path, "packed.laz", chunk_points=20_000)
    assert laspy.read(packed).points.array.tobytes() == laspy.read(path).points.array.tobytes()
    assert copied(packed, "back.las", chunk_points=20_000).read_bytes() == path.read_bytes()


def test_version_1_0_with_vendor_bytes_around_the_points(survey, written, copied):
    path = written(survey(1, version="1.1"))
    data = path.read_bytes()
    path.write_bytes(data[:227] + b"\xdd\xccvendor" + data[227:] + b"trailer")
    patched(patched(path, 25, "B", 0), 96, "<I", 235)
    assert np.array_equal(formats.read(path).xyz, survey(1).xyz)
    assert copied(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
def test_every_record_survives_with_both_kinds_of_coordinate_system(name, survey, written, copied):
    vlrs = [laspy.VLR("vendor", n, "opaque", bytes([n]) * n) for n in range(7)]
    vlrs.append(geo_keys({1024: 1, 3072: 32633, 4096: 5703}))
    path = written(survey(6), name, vlrs, [wkt(), laspy.VLR("vendor", 9, "", bytes(70_000))])
    assert formats.read(path).source.crs == WKT
    assert len(records_of(path)) == 10
    assert records_of(copied(path, "out.las")) == records_of(path)
    assert records_of(copied(path, "out.laz")) == records_of(path)


def test_a_count_of_records_that_is_too_high_does_no_harm(survey, written, copied):
    path = patched(written(survey(), vlrs=[wkt()]), 100, "<I", 2**32 - 1)
    assert copied(path).read_bytes() == path.read_bytes()


def test_extra_bytes_stay_raw_integers_with_their_descriptor(survey, written, copied):
    las = survey(1, extras=[AMPLITUDE, laspy.ExtraBytesParams("normal", "3i2")])
    path = written(las, "in.laz")
    attributes = formats.read(path).attributes
    assert np.array_equal(attributes["Echo width"], las.points.array["Echo width"])
    assert attributes["normal"].shape == (50, 3)
    assert np.array_equal(laspy.read(copied(path))["Echo width"], las["Echo width"])


@pytest.mark.parametrize("described", [0, 3])
def test_extra_bytes_that_are_described_in_pieces_or_not_at_all(described, survey, written, copied):
    las = survey(0, extras=[laspy.ExtraBytesParams(f"f{n}", "u1") for n in range(17)])
    path = written(las)
    data = path.read_bytes()
    head = struct.pack("<H16sHH32s", 0, b"LASF_Spec", 4, 192, b"")
    vlrs = b"".join(head + data[281 + 192 * n :][:192] for n in range(described))
    path.write_bytes(data[:227] + vlrs + data[281 + 192 * 17 :])
    patched(path, 96, "<II", 227 + len(vlrs), described)
    assert formats.read(path).attributes["extra_bytes"].shape == (50, 17 - described)
    assert copied(copied(path, "packed.laz"), "back.las").read_bytes() == path.read_bytes()


def test_external_waveforms_are_named(survey, written):
    path = patched(written(survey(4)), 6, "<H", 4)
    assert ".wdp" in formats.remarks(formats.read(path).source)[0]
    assert formats.remarks(formats.read(written(survey(4))).source) == []


@pytest.mark.parametrize(("declared", "cut"), [(0, 0), (0, 5), (30, 0), (49, 0), (30, 5)])
def test_points_that_the_header_does_not_count_are_refused(declared, cut, survey, written):
    path = patched(written(survey()), 107, "<I", declared)
    path.write_bytes(path.read_bytes()[: -cut or None])
    with pytest.raises(InputError, match=f"more than the {declared} points"):
        formats.read(path)


@pytest.mark.parametrize("trailer", [bytes(340), b"calibration of 2024, by the vendor" * 3 + b"."])
def test_padding_and_vendor_bytes_are_no_points(trailer, survey, written, copied):
    path = written(survey())
    path.write_bytes(path.read_bytes() + trailer)
    assert copied(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
def test_version_1_5(name, survey, written, copied, tmp_path):
    las = survey(6, version="1.5")
    path = written(las, name)
    assert copied(path).read_bytes() == path.read_bytes()
    formats.write(tmp_path / "part.laz", formats.read(path).take(slice(3, 9)))
    header = laspy.read(tmp_path / "part.laz").header
    assert (header.min_gps_time, header.max_gps_time) == (las.gps_time[3], las.gps_time[8])
    assert formats.facts(formats.read(path).source) == {"las_version": "1.5", "point_format": 6}


def test_internal_waveforms_stay_where_the_header_points(survey, written, tmp_path):
    path = written(survey(4))
    end = path.stat().st_size
    path.write_bytes(path.read_bytes() + b"waveforms")
    patched(patched(path, 6, "<H", 2), 227, "<Q", end)
    formats.write(tmp_path / "part.laz", formats.read(path).take(slice(9)))
    formats.write(tmp_path / "part.las", formats.read(tmp_path / "part.laz"))
    data = (tmp_path / "part.las").read_bytes()
    assert data[struct.unpack_from("<Q", data, 227)[0] :] == b"waveforms"


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
@pytest.mark.parametrize("keep", [0, 3, 100, 400, -200, -1])
def test_a_cut_file_is_refused(name, keep, survey, written):
    path = written(survey(6), name, evlrs=[wkt()])
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"cut short|not a LAS|does not fit"):
        next(formats.read_chunks(path, chunk_points=1))


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
@pytest.mark.parametrize("claimed", [51, 2**62])
def test_a_header_that_claims_more_points_is_refused_at_once(name, claimed, survey, written):
    path = patched(written(survey(6), name), 247, "<Q", claimed)
    with pytest.raises(InputError, match=f"declares {claimed} points"):
        next(formats.read_chunks(path, chunk_points=1))


@pytest.mark.parametrize("scale", [0, np.nan, 1e305])
def test_a_scale_that_gives_no_coordinates_is_refused(scale, survey, written):
    with pytest.raises(InputError, match="scale or offset"):
        formats.read(patched(written(survey()), 131, "<d", scale))


def test_laz_sizes_are_checked_before_anything_is_allocated(survey, written):
    path = written(survey(6), "in.laz")
    data = path.read_bytes()
    start = struct.unpack_from("<I", data, 96)[0]
    table = struct.unpack_from("<q", data, start)[0]
    for offset in (table + 4, start + 8 + 30 + 4):
        path.write_bytes(data)
        with pytest.raises(InputError, match="table of"):
            formats.read(patched(path, offset, "<I", 2**32 - 1))


def test_laz_of_an_unknown_version_is_refused(survey, written):
    path = written(survey(0, extras=[AMPLITUDE]), "in.laz")
    start = struct.unpack_from("<I", path.read_bytes(), 96)[0]
    with pytest.raises(InputError, match="compression version 5"):
        formats.read(patched(path, start - 2, "<H", 5))


@pytest.mark.parametrize("name", ["out.las", "out.laz"])
def test_fewer_points_and_fields_get_a_true_header(name, survey, written, tmp_path):
    las = survey(7, extras=[AMPLITUDE, laspy.ExtraBytesParams("tree", "i4")])
    cloud = formats.read(written(las, evlrs=[wkt()])).take(slice(5, 25))
    del cloud.attributes["Echo width"], cloud.attributes["intensity"]
    formats.write(tmp_path / name, cloud)
    back, expected = laspy.read(tmp_path / name), las[5:25]
    assert list(back.point_format.extra_dimension_names) == ["tree"]
    assert np.array_equal(back.tree, expected.tree) and not back.intensity.any()
    assert np.array_equal(
        [back.header.mins, back.header.maxs], [cloud.xyz.min(0), cloud.xyz.max(0)]
    )
    returns = np.bincount(expected.return_number, minlength=16)[1:]
    assert np.array_equal(back.header.number_of_points_by_return, returns)
    assert formats.read(tmp_path / name).source.crs == WKT


def test_moved_positions_keep_the_scale_where_they_can(survey, written, tmp_path):
    cloud = formats.read(written(survey()))
    finer = replace(cloud, positions=cloud.positions * 2 + 1, scale=(0.0005, 0.0005, 0.000125))
    wide = replace(cloud, positions=cloud.positions.astype(np.int64) + 2**33)
    floats = PointCloud(cloud.xyz, cloud.attributes, source=cloud.source)
    for moved, scale in ((finer, finer.scale), (wide, cloud.scale), (floats, cloud.scale)):
        formats.write(tmp_path / "out.las", moved)
        back = laspy.read(tmp_path / "out.las")
        assert tuple(back.header.scales) == scale
        assert np.allclose(back.xyz, moved.xyz, rtol=0, atol=1e-8)


def test_bare_positions_keep_only_the_coordinate_system(survey, written, tmp_path):
    las = survey(8, extras=[AMPLITUDE])
    cloud = formats.read(written(las, vlrs=[laspy.VLR("vendor", 1, "", bytes(999)), wkt()]))
    source = formats.without_points(cloud.source)
    formats.write(tmp_path / "out.las", replace(cloud, attributes={}, source=source))
    back = laspy.read(tmp_path / "out.las")
    assert len(source.metadata) < 520 and back.point_format.size == 30
    assert np.array_equal(back.xyz, las.xyz) and set(back.return_number) == {1}
    assert [r.string for r in back.vlrs] == [WKT]
    assert (back.header.generating_software, back.header.creation_date) == (
        "osq",
        las.header.creation_date,
    )


def test_bare_positions_that_gain_colour_get_a_point_format_for_it(survey, written, tmp_path):
    cloud = formats.read(written(survey(3, version="1.2")))
    colours = {name: cloud.attributes[name] for name in ("red", "green", "blue")}
    preview = replace(cloud, attributes=colours, source=formats.without_points(cloud.source))
    formats.write(tmp_path / "out.las", preview)
    back = laspy.read(tmp_path / "out.las")
    assert back.point_format.id == 2 and np.array_equal(back.blue, colours["blue"])


@pytest.mark.parametrize(
    ("keys", "units"),
    [
        ({3076: 9001, 4099: 9001}, ["metre"]),
        ({3076: 9003}, ["US survey foot"]),
        ({4099: 9002}, ["metre", "foot"]),
    ],
)
def test_a_conversion_keeps_the_units_of_the_keys(keys, units, survey, written, tmp_path):
    cloud = formats.read(written(survey(), vlrs=[geo_keys({1024: 1, 3072: 26995, **keys})]))
    formats.write(tmp_path / "out.ply", cloud)
    system = formats.read(tmp_path / "out.ply").source.crs
    assert crs.units(system) == units
    assert (system == "EPSG:26995") == (units == ["metre"])


def test_facts_need_no_numba(survey, written):
    keys = geo_keys({1024: 1, 3072: 2992, 4099: 9003})
    script = (
        "import sys; from osq import formats, cloud\n"
        "print(formats.facts(formats.read(sys.argv[1]).source))\n"
        """table = b'[",",".","\\\\n",false,0,[],[],-1]'\n"""
        "print(formats.facts(cloud.Source('csv', table)), 'numba' in sys.modules)"
    )
    command = [sys.executable, "-c", script, written(survey(), vlrs=[keys])]
    las, table = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert "'units': 'foot'" in las and "'vertical_units': 'US survey foot'" in las
    assert table == "{'separator': ',', 'decimal_mark': '.'} False"


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_to_and_from_laspy(version, survey, written):
    later = [laspy.VLR("vendor", 9, "", b"tail")] * (version == "1.4")
    path = written(survey(3, version=version, extras=[AMPLITUDE]), vlrs=[wkt()], evlrs=later)
    las = laspy.read(path)
    cloud = from_laspy(las)
    assert cloud.source.crs == WKT and np.array_equal(cloud.xyz, las.xyz)
    back = to_laspy(cloud.take(slice(9)))
    assert back.points.array.tobytes() == las.points.array[:9].tobytes()
    assert (back.header.version, back.header.point_count) == (las.header.version, 9)
    assert [record.record_data for record in back.evlrs or ()] == [b"tail"] * len(later)
    assert to_laspy(PointCloud([[1.5, 2, 3]], {"class": [2]})).classification[0] == 2


@pytest.mark.parametrize(
    ("record", "text", "degrees"),
    [
        (geo_keys({1024: 2, 2048: 4326}), "EPSG:4326", True),
        (geo_keys({1024: 2, 2048: 32767}), "", True),
        (geo_keys({1024: 1, 2048: 4269, 3072: 2992, 4096: 6360}), "EPSG:2992+6360", False),
        (wkt(), WKT, False),
        (wkt('COMPD_CS["a",GEOGCS["b"]]'), 'COMPD_CS["a",GEOGCS["b"]]', True),
    ],
)
def test_coordinate_systems(record, text, degrees, survey, written):
    source = formats.read(written(survey(), vlrs=[record])).source
    assert (source.crs, formats.is_geographic(source)) == (text, degrees)


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("declared", [0, 40, 50_000, 50_040])
def test_laz_points_past_the_declared_count_are_not_dropped(
    point_format, declared, survey, written
):
    path = written(survey(point_format, 50_050), "in.laz")
    patched(path, *((107, "<I") if point_format < 6 else (247, "<Q")), declared)
    with pytest.raises(InputError, match=f"more than the {declared} points"):
        formats.read(path)


def test_vendor_bytes_after_the_points_of_a_laz_file_are_kept(survey, written, copied):
    path = written(survey(), "in.laz")
    path.write_bytes(path.read_bytes() + b"calibration " * 9)
    assert copied(path).read_bytes().endswith(b"calibration " * 9)


def test_a_largest_float_marker_does_not_collapse_the_other_points(tmp_path):
    xyz = np.array([[1.5, 2.5, 3.5], [40, 50, 60], [np.finfo("f4").max] * 3], np.float32)
    with pytest.raises(LossError, match="exactly"):
        formats.write(tmp_path / "out.las", PointCloud(xyz))


def test_no_scale_is_written_that_could_not_be_read(through):
    far = PointCloud(np.array([[0, 0, 0], [1e305, 1, 1]]))
    assert len(through(far, "las", allow_loss=True, lossy=True)) == 2
    with pytest.raises(LossError, match="largest double"):
        through(PointCloud(np.array([[-1e308, 0, 0], [1e308, 1, 1]])), "las", allow_loss=True)
