import io
import json
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest

import osq
from osq.cloud import PointCloud, Source
from osq.codec.stored import StoredCloud
from osq.errors import InputError, OptionError

ORIGIN = np.array([5e5, 4e6])
RING = (np.array([[5, 5], [55, 5], [5, 65], [5, 5]]) + ORIGIN).tolist()
RING_IN_DEGREES = list(pyproj.Transformer.from_crs(32633, 4326, always_xy=True).itransform(RING))


@pytest.fixture(scope="module")
def cloud(make_strips):
    cloud = make_strips(4000)
    fields = {
        "Classification": (np.arange(4000) % 7).astype(np.uint8),
        "ns": 1_700_000_000_000_000_000 + np.arange(4000),
        "share": (np.arange(4000) % 10 / 10).astype(np.float32),
    }
    return replace(cloud, attributes=cloud.attributes | fields, source=Source(crs="EPSG:32633"))


@pytest.fixture(scope="module", params=["fast", "default"])
def data(request, cloud):
    return osq.encode(cloud, model=request.param, chunk_points=500)


def in_triangle(cloud):
    x, y = (cloud.xyz[:, :2] - ORIGIN - 5).T
    return (x >= 0) & (y >= 0) & (x / 50 + y / 60 <= 1)


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ("classification=2,5", lambda n, z: np.isin(n % 7, [2, 5])),
        (" class = 2 : 4 ", lambda n, z: np.isin(n % 7, [2, 3, 4])),
        (["class=:1,6", "z=0:"], lambda n, z: np.isin(n % 7, [0, 1, 6]) & (z >= 0)),
        ({"Classification": 3}, lambda n, z: n % 7 == 3),
        ({"class": [1, slice(5, 300)]}, lambda n, z: np.isin(n % 7, [1, 5, 6])),
        ("ns=1700000000000000003", lambda n, z: n == 3),
        ("share=0.1:0.3", lambda n, z: np.isin(n % 10, [1, 2, 3])),
        ("class=-1,2.5,999", lambda n, z: n < 0),
    ],
)
def test_conditions_pick_points(cloud, data, where, wanted, assert_same_cloud):
    rows = wanted(np.arange(len(cloud)), cloud.xyz[:, 2])
    assert_same_cloud(osq.decode(data, where=where), cloud.take(rows))


def test_fields_that_are_not_kept_can_still_be_asked_about(cloud, data):
    back = osq.decode(data, where="class=2", keep="intensity")
    assert list(back.attributes) == ["intensity"]
    assert np.array_equal(back.attributes["intensity"], cloud.attributes["intensity"][2::7])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "colour=1"}, "no field 'colour'.*intensity"),
        ({"keep": ["colour"]}, "no field 'colour'"),
        ({"where": "class>=2"}, "FIELD=LOW:HIGH"),
        ({"where": "class=ground"}, "needs numbers"),
        ({"where": "class=5:2"}, "no value"),
        ({"where": "ns=1", "max_level": 2}, "carry no ns"),
    ],
)
def test_a_mistake_is_named(data, options, cause):
    with pytest.raises(OptionError, match=cause):
        osq.decode(data, **options)


def test_a_polygon_comes_in_any_usual_form(cloud, data, tmp_path, assert_same_cloud):
    polygon = {"type": "Polygon", "coordinates": [RING]}
    feature = {"type": "Feature", "properties": {}, "geometry": polygon}
    named = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    collection = {"type": "FeatureCollection", "crs": named, "features": [feature, feature]}
    (tmp_path / "area.geojson").write_text(json.dumps(collection), "utf-8-sig")
    for form in (RING, polygon, feature, tmp_path / "area.geojson"):
        assert_same_cloud(osq.decode(data, polygon=form), cloud.take(in_triangle(cloud)))


def test_a_polygon_in_degrees_is_brought_to_the_cloud_s_system(cloud, data):
    assert abs(len(osq.decode(data, polygon=RING_IN_DEGREES)) - in_triangle(cloud).sum()) <= 2
    with pytest.raises(InputError, match="in degrees"):
        bare = osq.encode(replace(cloud, source=Source()), model="fast")
        osq.decode(bare, polygon=RING_IN_DEGREES)


def test_a_polygon_in_degrees_finds_a_tile_with_a_stray_point_or_without_bounds(
    cloud, data, monkeypatch
):
    wanted = len(osq.decode(data, polygon=RING_IN_DEGREES))
    stray = PointCloud(np.vstack([cloud.xyz, [0.5, 0.5, 0.5]]), source=cloud.source)
    assert len(osq.decode(osq.encode(stray, model="fast"), polygon=RING_IN_DEGREES)) == wanted
    assert len(osq.decode(data, polygon=RING_IN_DEGREES, salvage=True)) == wanted
    monkeypatch.setattr(StoredCloud, "bounds", None)  # As in release 1.0.0.
    assert len(osq.decode(data, polygon=RING_IN_DEGREES)) == wanted


def test_a_polygon_in_degrees_finds_a_tile_whose_keys_make_its_system_one_of_feet(cloud):
    las = laspy.create(point_format=0, file_version="1.2")
    las.header.offsets = [*ORIGIN // 0.3048, 0]
    las.x, las.y, las.z = cloud.xyz.T / 0.3048
    keys = [1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, 32633, 3076, 0, 1, 9002]
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(keys, "<u2").tobytes()))
    data = osq.encode(osq.from_laspy(las), model="fast")
    assert abs(len(osq.decode(data, polygon=RING_IN_DEGREES)) - in_triangle(cloud).sum()) <= 9


def test_an_extra_field_counts_by_its_own_name_and_its_real_values():
    las = laspy.create(point_format=0, file_version="1.2")
    las.add_extra_dim(laspy.ExtraBytesParams("Reflectance", "i2", scales=[0.01], offsets=[0]))
    las.X = las.intensity = np.arange(100)
    las.Reflectance = np.arange(100) / 100
    data = osq.encode(osq.from_laspy(las), model="fast")
    found = osq.decode(data, where="reflectance=0.33:0.35", keep="reflectance")
    assert (found.X.tolist(), list(found.attributes)) == ([33, 34, 35], ["Reflectance"])


@pytest.mark.parametrize(
    "text", ["", "[1]", '{"type": "Point", "coordinates": [1, 2]}', "[" * 9999]
)
def test_what_is_no_polygon_is_refused(data, tmp_path, text):
    (tmp_path / "area.geojson").write_text(text)
    with pytest.raises(InputError, match=r"area\.geojson"):
        osq.decode(data, polygon=tmp_path / "area.geojson")


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_a_box_holds_the_points_on_its_faces(dtype):
    numbers = np.arange(300)[:, None] + [0, 0, 0]
    cloud = PointCloud(numbers.astype(dtype), {}, (0.01,) * 3, (277990.0, 6122330.0, 0.0))
    cloud = cloud if dtype == "i4" else PointCloud((cloud.xyz % 1000).astype(dtype))
    data, texts = osq.encode(cloud, model="fast", chunk_points=100), cloud.xyz.round(2)
    for row in range(0, 300, 7):
        assert len(osq.decode(data, bbox=[*texts[row], *texts[row]])) == 1


def test_a_tile_that_misses_the_box_costs_its_first_bytes(data):
    class Watched(io.BytesIO):
        furthest = 0

        def read(self, size=-1):
            self.furthest = max(self.furthest, self.tell() + size)
            return super().read(size)

    assert len(osq.decode(file := Watched(data), bbox=(0, 0, 9, 9))) == 0
    assert 0 < file.furthest <= 512
