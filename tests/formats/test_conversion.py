import subprocess
import sys
import weakref
from dataclasses import replace

import laspy
import numpy as np
import pytest
from plyfile import PlyData

from osq import formats
from osq.cloud import PointCloud, Source
from osq.codec import limits as codec_limits
from osq.errors import InputError, LossError, OptionError
from osq.formats import limits
from osq.formats.protocol import Format

RANDOM = np.random.default_rng(6)
UTM = RANDOM.integers(0, 10**5, (40, 3)) / 1000 + (500_000, 5_400_000, 0)
KITTI = PointCloud(
    (RANDOM.integers(-80_000, 80_000, (40, 3)) / 1000).astype(np.float32),
    {"intensity": (RANDOM.integers(0, 100, 40) / 100).astype(np.float32)},
)
COLOURS = {name: RANDOM.integers(0, 256, 40, np.uint8) for name in ("red", "green", "blue")}
WKT = 'GEOGCS["Réseau 100%",\nend_header\nUNIT["degree",0.0174]]'
OUTPUTS = [format for format in formats.FORMATS if format not in ("mcap", "copc.laz")]


@pytest.mark.parametrize("format", OUTPUTS)
def test_a_sweep_fits_every_format(format, through):
    back = through(KITTI, format)
    assert np.array_equal(back.xyz.astype(np.float32), KITTI.positions)
    intensity = back.attributes.get("original_intensity", back.attributes["intensity"])
    assert np.array_equal(intensity.astype(np.float32), KITTI.attributes["intensity"])


@pytest.mark.parametrize("target", OUTPUTS)
@pytest.mark.parametrize("origin", OUTPUTS)
def test_bare_positions_go_from_any_format_to_any_other(origin, target, through):
    source = formats.without_points(through(KITTI, origin).source)
    for count in (0, 11):
        centres = PointCloud(KITTI.xyz[:count] // 0.5 * 0.5 + 0.25, source=source)
        assert np.array_equal(through(centres, target).xyz, centres.xyz)


@pytest.mark.parametrize("format", ["ply", "pcd", "npy", "xyz", "csv", "txt"])
def test_a_survey_keeps_its_precision_and_fields_there_and_back(format, survey, through, tmp_path):
    las = survey(7)
    las.write(tmp_path / "in.las")
    other = through(formats.read(tmp_path / "in.las"), format)
    assert np.abs(other.xyz - las.xyz).max() < 2e-9
    through(other, "laz")
    back = laspy.read(tmp_path / "out.laz")
    assert back.point_format.id == 7 and np.abs(back.xyz - las.xyz).max() < 2e-9
    for name in list(las.point_format.dimension_names)[3:]:
        assert np.array_equal(back[name], las[name]), name


def test_text_shows_the_decimals_of_the_grid(through, tmp_path):
    through(PointCloud(np.array([[7, 57, 1]], np.int32), scale=(0.01, 0.01, 0.1)), "xyz")
    assert (tmp_path / "out.xyz").read_text() == "0.07 0.57 0.1\n"


def test_scaled_extra_bytes_leave_las_as_real_values(survey, through, tmp_path):
    width = laspy.ExtraBytesParams("Echo width", "u2", scales=[0.01], offsets=[1.0])
    las = survey(0, extras=[width])
    las.write(tmp_path / "in.las")
    back = through(formats.read(tmp_path / "in.las"), "ply")
    assert np.array_equal(back.attributes["Echo_width"], las["Echo width"])


@pytest.mark.parametrize(
    ("cloud", "format", "cause"),
    [
        (PointCloud(UTM), "bin", "'x' as float32"),
        (PointCloud(UTM.astype(np.int32), scale=(1.001, 1.001, 1)), "bin", "float32"),
        (PointCloud(KITTI.positions, COLOURS), "bin", "'red', 'green', 'blue'"),
        (PointCloud(UTM, {"ring": np.arange(40)}), "pts", "'ring'"),
        (PointCloud(UTM, {"ns": np.arange(40) + 2**60}), "ply", "'ns' as float64"),
        (PointCloud(RANDOM.normal(size=(40, 3))), "las", "32-bit integers"),
        (PointCloud(np.vstack([UTM, [np.nan] * 3])), "las", "not finite"),
    ],
)
def test_what_does_not_fit_needs_allow_loss(cloud, format, cause, through):
    with pytest.raises(LossError, match=f"{cause}.*--allow-loss"):
        through(cloud, format)
    back = through(cloud, format, allow_loss=True)
    assert np.allclose(back.xyz, cloud.xyz[:40], rtol=1e-7, atol=1e-8)


def test_a_fine_scan_gets_a_scale_as_fine(through):
    fine = PointCloud(RANDOM.integers(0, 10**6, (40, 3)) / 10**7)
    back = through(fine, "las")
    assert back.scale == (1e-7,) * 3 and np.allclose(back.xyz, fine.xyz, rtol=0, atol=1e-16)


def test_the_usual_names_find_their_place_in_las(through, tmp_path):
    given = {"r": COLOURS["red"], "g": COLOURS["green"], "b": COLOURS["blue"]}
    given |= {"scalar_Intensity": np.arange(40.0), "timestamp": np.arange(40) / 8}
    given |= {"class": np.arange(40) + 100, "a very long name " * 3: np.ones((40, 2), np.float16)}
    through(PointCloud(UTM, given), "las")
    las = laspy.read(tmp_path / "out.las")
    assert np.array_equal(las.green, COLOURS["green"].astype(int) * 256)
    assert np.array_equal(las.intensity, np.arange(40)) and las.gps_time[4] == 0.5
    assert las.classification[0] == 100 and len(list(las.point_format.extra_dimensions)) == 2


def test_a_fraction_of_intensity_shows_in_las(through):
    expected = np.rint(KITTI.attributes["intensity"].astype(float) * 65535)
    assert np.array_equal(through(KITTI, "las").attributes["intensity"], expected)


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_passes_through_las_quietly(through):
    bits = np.full(40, 0x7FF0000000000001, np.uint64)
    back = through(PointCloud(UTM, {"intensity": bits.view(np.float64)}), "las")
    assert back.attributes["original_intensity"].tobytes() == bits.tobytes()


def test_colour_is_packed_for_pcd_and_unpacked_for_ply(through, tmp_path):
    packed = through(PointCloud(UTM, COLOURS | {"nx": np.ones(40, np.float32)}), "pcd")
    assert list(packed.attributes) == ["normal_x", "rgb"]
    assert np.array_equal(packed.attributes["rgb"].view(np.uint8)[2::4], COLOURS["red"])
    through(packed, "ply")
    vertex = PlyData.read(tmp_path / "out.ply")["vertex"]
    assert vertex["x"].dtype == np.float64 and vertex["nx"].all()
    assert all(np.array_equal(vertex[name], values) for name, values in COLOURS.items())


@pytest.mark.parametrize("system", [WKT, "EPSG:4326+5703"])
def test_the_coordinate_system_travels_in_a_comment(system, through):
    cloud = PointCloud(UTM, source=Source(crs=system))
    for format in ("ply", "pcd", "las", "ply"):
        assert formats.conversion_remarks(cloud.source, format) == []
        cloud = through(cloud, format)
        assert cloud.source.crs == system and formats.is_geographic(cloud.source)
    assert "coordinate system" in formats.conversion_remarks(cloud.source, "xyz")[0]


@pytest.mark.parametrize("format", ["las", "ply", "pcd", "npy", "csv", "bin", "mcap"])
def test_forged_metadata_is_refused(format, tmp_path):
    with pytest.raises((InputError, OptionError)):
        formats.write(tmp_path / f"out.{format}", replace(KITTI, source=Source(format, b"[x" * 9)))


def test_wrong_calls_are_named(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        formats.read(tmp_path / "absent.las")
    with pytest.raises(InputError, match="unknown format"):
        formats.read("a.fls")
    with pytest.raises(OptionError, match="names its own fields"):
        formats.read("a.ply", fields="x,y,z")
    with pytest.raises(InputError, match="41 points were announced"):
        formats.write_chunks(tmp_path / "a.ply", [KITTI], count=41)
    with pytest.raises(InputError, match="chunks differ"):
        formats.write_chunks(tmp_path / "a.ply", [KITTI, PointCloud(UTM)], count=80)


@pytest.mark.parametrize("format", ["las", "laz", "ply", "bin"])
def test_writers_take_one_chunk_at_a_time(format, through, tmp_path):
    cloud, alive = through(KITTI, format), []

    def chunks():
        for _ in range(20):
            chunk = cloud.take(np.arange(40))
            alive.append(weakref.ref(chunk))
            assert sum(reference() is not None for reference in alive) <= 4
            yield chunk

    formats.write_chunks(tmp_path / f"big.{format}", chunks(), count=800)
    assert formats.point_count(tmp_path / f"big.{format}") == 800


def test_a_format_imports_only_what_it_needs(tmp_path):
    script = (
        "import sys, numpy; from osq import formats, cloud\n"
        "for name in ('a.ply', 'a.bin'):\n"
        "    formats.write(name, cloud.PointCloud(numpy.ones((2, 3)))); formats.read(name)\n"
        "print(*{'laspy', 'lazrs', 'numba', 'rosbags'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout.strip()) == (0, b"")


def test_a_format_with_a_misspelt_or_missing_method_is_refused():
    with pytest.raises(TypeError, match="depends_on_ordre"):
        type("Misspelt", (Format,), {"depends_on_ordre": print})
    with pytest.raises(TypeError, match="depends_on_order"):
        type("Silent", (Format,), {"read": print, "write": print})()


def test_a_reader_takes_in_what_an_osq_file_holds():
    for name in ("MAX_METADATA_BYTES", "MAX_POINT_BYTES"):
        assert getattr(limits, name) == getattr(codec_limits, name)


@pytest.mark.parametrize("format", ["las", "ply", "csv"])
def test_a_lone_r_is_no_colour(format, through):
    back = through(PointCloud(UTM, {"r": COLOURS["red"]}), format).attributes
    assert "red" not in back and np.array_equal(back["r"], COLOURS["red"])
