"""Conversions come out as Open3D, PCL, PDAL and laspy need them."""

import datetime
import re
from dataclasses import replace

import laspy
import numpy as np
import pytest

import osq
from osq import formats, from_laspy
from osq.cloud import PointCloud, Source
from osq.errors import LossError
from osq.fields import COLOURS

RANDOM = np.random.default_rng(9)
LOCAL = RANDOM.integers(0, 10**5, (40, 3)) / 1000
ORIGIN = (500_000, 5_400_000, 0)
UTM = np.round(LOCAL + ORIGIN, 3)
LEVELS = RANDOM.integers(0, 256, 40)


def coloured(values):
    return PointCloud(LOCAL, dict.fromkeys(COLOURS, values))


@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_a_long_coordinate_system_takes_several_short_lines(format, through, tmp_path):
    system = "PROJCS[" + '" é %", ' * 400 + "]"
    assert through(PointCloud(LOCAL, source=Source(crs=system)), format).source.crs == system
    header = re.split(b"end_header|DATA", (tmp_path / f"out.{format}").read_bytes())[0]
    assert max(map(len, header.splitlines())) < 1000


def test_pcd_has_float32_where_that_is_exact_and_else_says_so(survey, through, tmp_path):
    path, las = tmp_path / "out.pcd", from_laspy(survey())
    assert through(PointCloud(LOCAL), "pcd").positions.dtype == np.float32
    for cloud in (PointCloud(UTM), las):
        assert "--origin X,Y,Z" in formats.write(path, cloud)[0]
        assert np.array_equal(formats.read(path).xyz, cloud.xyz)
        assert "up to 0.2" in formats.write(path, cloud, allow_loss=True)[0]
        assert formats.read(path).positions.dtype == np.float32
        assert formats.write(path, cloud, origin=ORIGIN) == []
        back = formats.read(path)
        assert back.positions.dtype == np.float32
        assert np.abs(back.xyz + ORIGIN - cloud.xyz).max() < 2e-5


def test_an_array_in_a_new_pcd_is_named(tmp_path):
    assert "PDAL" in formats.write(tmp_path / "out.pcd", PointCloud(LOCAL, {"echo": LOCAL}))[0]


def test_an_origin_leaves_the_coordinate_system_behind(through, tmp_path):
    cloud = through(PointCloud(UTM, source=Source(crs="EPSG:25832")), "las")
    assert "coordinate system" in formats.write(tmp_path / "out.las", cloud, origin=ORIGIN)[0]
    back = formats.read(tmp_path / "out.las")
    assert not back.source.crs and np.allclose(back.xyz, LOCAL, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "values",
    [
        *((LEVELS * factor).astype(np.uint16) for factor in (1, 256, 257)),
        np.round(LEVELS / 255, 6),
        LEVELS.astype(np.float32),
    ],
)
def test_colour_that_8_bits_hold_is_written_in_8_bits(values, through):
    back = through(coloured(values), "ply").attributes
    assert list(back) == list(COLOURS) and back["red"].tobytes() == LEVELS.astype("u1").tobytes()
    assert list(through(coloured(values), "pcd").attributes) == ["rgb"]
    assert np.array_equal(through(coloured(values), "pts").attributes["red"], LEVELS)
    if values.dtype != np.uint16:
        assert np.array_equal(through(coloured(values), "las").attributes["red"], LEVELS * 256)


@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_deeper_colour_is_shown_and_kept(format, through):
    deep = (LEVELS * 256 + 77).astype(np.uint16)
    back = through(coloured(deep), format)
    assert np.array_equal(back.attributes["original_red"], deep)
    assert np.array_equal(through(back, "las").attributes["red"], deep)
    shown = through(through(coloured(deep), format, allow_loss=True), "ply").attributes
    assert list(shown) == list(COLOURS) and np.array_equal(shown["red"], LEVELS)


@pytest.mark.parametrize(
    ("given", "shown"),
    [([-2047, 0, 2047], [1, 2048, 4095]), ([-20.0, -10.0, 0.0], [0, 32768, 65535])],
)
def test_signed_intensity_stays_apart_in_las(given, shown, through):
    back = through(PointCloud(LOCAL[:3], {"intensity": given}), "las").attributes
    assert (back["intensity"].tolist(), back["original_intensity"].tolist()) == (shown, given)


@pytest.mark.parametrize("format", ["las", "ply", "pcd"])
def test_names_are_those_that_pdal_takes(format, through):
    names = ["Volume density (r=0.1)", "Höhe [m]", "3d", "3D", "Rf", "Gf", "Bf"]
    back = through(PointCloud(LOCAL, dict.fromkeys(names, LEVELS / 255)), format).attributes
    assert {
        "Volume_density_r_0_1",
        "Hohe_m",
        "field_3d",
        "field_3D_2",
    } < back.keys() and "Rf" not in back


@pytest.mark.parametrize("scales", [None, [0.01]])
def test_no_data_leaves_las_as_nan(scales, survey, through):
    offsets = scales and [0]
    las = survey(0, 3, extras=[laspy.ExtraBytesParams("h", "i2", "", offsets, scales, [-32768])])
    las.points.array["h"] = 100, -32768, 0
    back = through(from_laspy(las), "csv").attributes["h"]
    assert np.array_equal(back, [1 if scales else 100, np.nan, 0], equal_nan=True)


def test_a_new_las_header_is_complete_and_a_cut_has_fresh_ranges(through, tmp_path):
    fields = {"classification": LEVELS, "depth": np.arange(40.0) - 5}
    cloud = through(PointCloud(UTM, fields, source=Source(crs="EPSG:25832")), "las")
    for part, ends in ((cloud, [-5, 34]), (cloud.take(slice(10, 20)), [5, 14])):
        formats.write(tmp_path / "part.las", part)
        header = laspy.read(tmp_path / "part.las").header
        (described,) = header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
        assert [described.min[0], described.max[0]] == ends
    assert header.point_format.id == 6 and header.global_encoding.wkt
    assert header.parse_crs().to_epsg() == 25832 and header.generating_software == "osq"
    assert abs(header.creation_date - datetime.date.today()).days <= 1


@pytest.mark.parametrize("step", [0.01, 0.05])
def test_a_lossy_file_s_step_becomes_the_scale(step, survey, through):
    for cloud in (from_laspy(survey()), PointCloud(UTM), PointCloud(LOCAL.astype(np.float32))):
        coarse = osq.decode(osq.encode(cloud, step=step, model="fast"))
        back = through(coarse, "las", lossy=True)
        assert back.scale == (step,) * 3 and np.abs(back.xyz - coarse.xyz).max() < 1e-5


@pytest.mark.parametrize("format", [name for name in formats.FORMATS if name != "mcap"])
@pytest.mark.parametrize("options", [{"depth": 16}, {"step": 1 / 7000, "geometry_only": True}])
def test_a_lossy_file_goes_back_to_its_own_format(format, options, through):
    xyz = np.random.default_rng(1).integers(0, 10**6, (40, 3)) / 10**4 + 1500
    cloud = through(PointCloud(xyz), format, allow_loss=True)
    coarse = osq.decode(osq.encode(cloud, model="fast", **options))
    back = through(coarse, format)
    assert np.abs(np.sort(back.xyz, 0) - np.sort(coarse.xyz, 0)).max() < 1e-4


def test_points_that_were_moved_far_are_not_rounded_as_if_lossy(through, tmp_path):
    sweep = through(PointCloud(LOCAL.astype(np.float32)), "bin")
    with pytest.raises(LossError, match="float32"):
        formats.write(tmp_path / "far.bin", replace(sweep, positions=UTM))


def test_a_value_past_the_largest_float32_does_not_become_infinite(through):
    intensity = np.array([-np.finfo(np.float64).max, 1])
    cloud = PointCloud(np.array([[1e39, 0, 0], [1, 2, 3]]), {"intensity": intensity})
    back = through(cloud, "pcd")
    assert np.array_equal(back.xyz, cloud.xyz)
    assert np.array_equal(back.attributes["intensity"], intensity)


def test_sparse_lossy_points_are_rounded_to_float32_only_near_the_origin(through):
    assert np.array_equal(through(PointCloud(UTM[:2]), "pcd", lossy=True).xyz, UTM[:2])
    assert through(PointCloud(LOCAL / 7), "pcd", lossy=True).positions.dtype == np.float32
    degrees = PointCloud(LOCAL[:2] / 7, source=Source(crs="EPSG:4326"))
    assert np.array_equal(through(degrees, "pcd", lossy=True).xyz, degrees.xyz)


def test_a_dark_channel_of_deep_colour_is_not_taken_for_8_bits(through):
    levels = LEVELS.astype(np.uint8), LEVELS.astype(np.uint16) + 900, LEVELS.astype(np.uint8)
    back = through(PointCloud(LOCAL, dict(zip(COLOURS, levels, strict=True))), "las")
    assert np.array_equal([back.attributes[name] for name in COLOURS], levels)


def test_pts_has_no_place_for_deeper_colour(through):
    deep = coloured((LEVELS * 256 + 77).astype(np.uint16))
    with pytest.raises(LossError, match="original_red"):
        through(deep, "pts")
    assert np.array_equal(through(deep, "pts", allow_loss=True).attributes["red"], LEVELS)


def test_an_origin_keeps_the_rest_of_a_las_header(survey, tmp_path):
    las = survey(1, extras=[laspy.ExtraBytesParams("Pulse width", "u2")])
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    formats.write(tmp_path / "out.las", from_laspy(las), origin=ORIGIN)
    back = laspy.read(tmp_path / "out.las")
    assert back.header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD
    assert np.array_equal(back["Pulse width"], las["Pulse width"])
    assert np.allclose(back.xyz, las.xyz - ORIGIN, rtol=0, atol=1e-8)
