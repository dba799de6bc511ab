from dataclasses import replace

import numpy as np
import pytest

import osq
from osq import simulation
from osq.cloud import PointCloud
from osq.codec.head import read_head
from osq.container import Reader


@pytest.fixture(scope="module")
def survey():
    cloud = simulation.survey(points=60_000)
    random, (x, y, _) = np.random.default_rng(0), cloud.xyz.T
    west, fields = x < np.median(x), {"gps_time": random.random(len(cloud))}
    fields["classification"] = np.where(y < np.median(y), 2, 66).astype(np.uint8)
    fields["intensity"] = (1000 * west + random.integers(0, 50, len(cloud))).astype(np.uint16)
    for name, level in zip(("red", "green", "blue"), (60_000, 30_000, 0), strict=True):
        fields[name] = np.where(west, level, 20_000).astype(np.uint16)
    return replace(cloud, attributes=fields)


def last_stored(info):
    return [row for row in info["levels"] if row["bytes"]][-1]


def assert_shaded_as(preview, survey, step):
    x, y, _ = (preview.xyz - np.median(survey.xyz, axis=0)).T
    clear, fields = np.minimum(np.abs(x), np.abs(y)) > step, preview.attributes
    assert list(fields) == ["classification", "intensity", "red", "green", "blue"]
    assert clear.any()
    assert np.array_equal(fields["classification"][clear], np.where(y < 0, 2, 66)[clear])
    assert np.abs(fields["intensity"] - 1000.0 * (x < 0) - 25)[clear].max() <= 25
    assert np.array_equal(fields["red"][clear], np.where(x < 0, 60_000, 20_000)[clear])


@pytest.mark.parametrize("options", [{"model": "fast"}, {"model": "fast", "chunk_points": 999}, {}])
def test_a_small_prefix_shows_colour_intensity_and_class(survey, options):
    data = osq.encode(survey, **options)
    row = last_stored(osq.open(data).info)
    assert row["nodes"] >= len(survey) / 25
    assert row["end"] < 0.035 * len(data)
    preview = osq.decode(data[: row["end"]], max_level=row["level"])
    assert len(preview) == row["nodes"]
    assert_shaded_as(preview, survey, row["step"])
    assert_shaded_as(osq.decode(data, max_level=row["level"] + 2), survey, row["step"])
    assert not osq.decode(data, max_level=row["level"], keep=[]).attributes


def test_every_level_is_the_one_that_is_asked_for_alone(survey, assert_same_cloud):
    file = osq.open(osq.encode(survey, model="fast", depth=10))
    for level, cloud in enumerate(file.levels(), 1):
        assert_same_cloud(cloud, file.read(max_level=level))


def test_levels_are_the_same_where_branches_are_too_many_to_keep_open(
    survey, monkeypatch, assert_same_cloud
):
    data = osq.encode(survey, model="fast", depth=10, progressive=True, chunk_points=10_000)
    head, file = read_head(Reader(data)), osq.open(data)
    assert head.split + 1 < last_stored(file.info)["level"]
    expected = list(file.levels())
    monkeypatch.setattr("osq.codec.tree._MOST_OPEN_BRANCHES", 0)
    for cloud, kept_open in zip(file.levels(), expected, strict=True):
        assert_same_cloud(cloud, kept_open)


def test_packed_colours_are_shaded_channel_by_channel(survey):
    west = survey.attributes["intensity"] >= 1000
    rgb = np.where(west, 0xFF102030, 0xFFF0E0D0).astype(np.uint32)
    noise = {"noise": survey.attributes["gps_time"]}
    cloud = replace(survey, attributes=noise | {"rgb": rgb.view(np.float32)})
    preview = osq.decode(osq.encode(cloud, model="fast"), max_level=5)
    assert set(preview.attributes["rgb"].view(np.uint32)) == set(rgb)


@pytest.mark.parametrize("model", ["fast", "default"])
@pytest.mark.parametrize("chunk_points", [None, 20_000])
def test_a_progressive_file_gives_any_level_from_a_prefix(survey, model, chunk_points):
    data = osq.encode(survey, depth=12, progressive=True, model=model, chunk_points=chunk_points)
    for row in osq.open(data).info["levels"][8:11]:
        assert row["end"] < 0.3 * len(data)
        preview = osq.decode(data[: row["end"]], max_level=row["level"])
        assert len(preview) == row["nodes"]
        assert_shaded_as(preview, survey, 8)


def test_damaged_shades_do_not_cost_the_cells(survey):
    data = bytearray(osq.encode(survey, model="fast"))
    data[osq.open(bytes(data)).info["levels"][1]["end"] - 1] ^= 1
    with pytest.warns(match="colours"):
        assert len(osq.decode(bytes(data), max_level=5, salvage=True)) > 100


@pytest.mark.parametrize("flags", [{"depth": 12}, {"geometry_only": True}], ids=str)
def test_a_stray_row_does_not_set_the_grid(flags):
    xyz = (np.random.default_rng(0).random((2000, 3)) * 40 + [5e5, 4e6, 0]).round(2)
    clean, stray = (osq.encode(PointCloud(p), **flags) for p in (xyz, np.r_[xyz, [[1.0, 0, 0]]]))
    assert osq.open(stray).info["step"] == osq.open(clean).info["step"]
    assert np.abs(osq.decode(stray).xyz - [1, 0, 0]).max(axis=1).min() <= 0.01
