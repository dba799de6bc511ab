from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import osq
from osq import simulation
from osq.cloud import PointCloud
from osq.errors import DamagedFileError
from osq.viewer.colours import field_colours, with_shown_fields
from osq.viewer.pyramid import load


def as_set(xyz):
    return set(map(tuple, xyz.round(1).tolist()))


@pytest.fixture(scope="module")
def sweep():
    return simulation.sweep(0, beams=16, firings=600)


def saved(path, cloud, **options):
    path.write_bytes(osq.encode(cloud, model="fast", **options))
    return str(path)


@pytest.mark.parametrize("options", [{}, {"step": 0.02, "geometry_only": True}])
def test_levels_are_those_that_decode_gives(tmp_path, sweep, options):
    file = saved(tmp_path / "a.osq", sweep, **options)
    pyramids = list(load(file, 10**6))
    depths = [pyramid.deepest for pyramid in pyramids]
    assert len(depths) > 1 and depths == sorted(set(depths))
    with osq.open(file) as opened:
        for row in opened.info["levels"][::-4]:
            level = pyramids[-1].level(row["level"])
            assert (level.cell, level.end) == (row["step"], row["end"])
            expected = opened.read(max_level=row["level"]).xyz
            assert level.points == len(expected)
            np.testing.assert_allclose(np.sort(level.xyz, 0), np.sort(expected, 0), atol=1e-4)


@pytest.mark.parametrize("name", ["a.osq", "a.las"])
def test_no_level_exceeds_the_budget_and_the_sample_is_even(tmp_path, make_strips, name):
    cloud = make_strips(6000)
    osq.write(tmp_path / "a.las", cloud)
    saved(tmp_path / "a.osq", cloud, chunk_points=500)
    *_, pyramid = load(str(tmp_path / name), 600)
    assert all(len(pyramid.level(n).xyz) <= 600 for n in range(1, pyramid.deepest + 1))
    level = pyramid.level(pyramid.deepest)
    assert level.facts()["points"] == "600 of 6,000 points"
    assert as_set(level.xyz) <= as_set(cloud.xyz)
    np.testing.assert_allclose(level.xyz.mean(0), cloud.xyz.mean(0), rtol=0, atol=3)


def test_a_box_gets_the_whole_budget(tmp_path, make_strips):
    file = saved(tmp_path / "a.osq", make_strips())
    (pyramid,) = load(file, 200, bbox=(5e5, 4e6, 5e5 + 40, 4e6 + 40))
    xyz = pyramid.level(pyramid.deepest).xyz
    assert len(xyz) == 200 and (xyz[:, :2] <= (5e5 + 40, 4e6 + 40)).all()


def test_a_cut_file_shows_the_levels_that_it_has(tmp_path, sweep):
    file = saved(tmp_path / "a.osq", sweep, step=0.02, geometry_only=True)
    with osq.open(file) as opened:
        end = opened.info["levels"][5]["end"]
    Path(file).write_bytes(Path(file).read_bytes()[: end + 3])
    pyramids = load(file, 10**6)
    assert next(pyramids).deepest == 6
    with pytest.raises(DamagedFileError, match="cut short"):
        next(pyramids)


def test_coarse_cells_take_the_class_of_their_points(tmp_path, make_strips):
    cloud = make_strips()
    classes = np.where(cloud.xyz[:, 1] < 4e6 + 40, 2, 6).astype("u1")
    cloud = replace(cloud, attributes={"classification": classes})
    *_, pyramid = load(saved(tmp_path / "a.osq", cloud), 10**6)
    level = pyramid.level(5, "class")
    north = level.xyz[:, 1] - (4e6 + 40)
    sides = [np.unique(level.colours[side > level.cell], axis=0) for side in (north, -north)]
    assert len(sides[0]) == len(sides[1]) == 1 and (sides[0] != sides[1]).any()


def test_colours_of_every_usual_kind():
    def colours(**attributes):
        return field_colours(with_shown_fields(PointCloud(np.zeros((1, 3)), attributes)))

    packed = np.array([0xFF3300], "u4").view("f4")
    for fields in (
        {"rgb": packed},
        {"red": [65535], "green": [13107], "blue": [0]},
        {"r": [1.0], "g": [0.2], "b": [np.nan]},
    ):
        assert colours(**fields)["rgb"].tolist() == [[255, 51, 0]]
    assert list(colours(reflectance=[3], label=[40], red=[0], green=[0], blue=[0])) == [
        "intensity",
        "class",
    ]


def test_pictures_need_no_browser(run_osq, tmp_path, sweep):
    saved(tmp_path / "a.osq", sweep)
    run_osq("view a.osq -o a.png --level 4 --level 99")
    picture = np.asarray(Image.open("a.png").convert("RGB"))[40:]
    coarse, fine = ((half != picture[0, 0]).any(axis=2).mean() for half in np.hsplit(picture, 2))
    assert coarse > 2 * fine > 0.01
    assert "exists" in run_osq("view a.osq -o a.png", status=1).stderr
    assert "no rgb" in run_osq("view a.osq -o b.png --colour rgb", status=1).stderr
    run_osq("view a.osq --level 3", status=2)


def test_one_point_is_drawn_and_none_is_refused(run_osq):
    osq.write("one.npy", [[1.0, 2, 3], [np.nan, 0, 0]])
    run_osq("view one.npy -o one.png")
    assert np.ptp(np.asarray(Image.open("one.png").convert("L"))[100:]) > 0
    osq.write("none.osq", np.empty((0, 3)))
    assert "no points" in run_osq("view none.osq --no-browser", status=1).stderr
