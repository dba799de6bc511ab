import io

import numpy as np
import pytest
from scipy.spatial import KDTree

import osq
from osq import simulation
from osq.codec import tree
from osq.errors import DamagedFileError, OptionError

LAYOUTS = {
    "scan": {},
    "cells": {"step": 0.1, "geometry_only": True},
    "by space": {"step": 0.1, "unordered": True},
}


class CountingFile(io.BytesIO):
    taken = 0

    def read(self, size=-1):
        data = super().read(size)
        self.taken += len(data)
        return data


@pytest.fixture(scope="module", params=LAYOUTS)
def coded(request, make_strips):
    cloud = make_strips(8000)
    if request.param == "by space":
        cloud = cloud.take(np.random.default_rng(0).permutation(len(cloud)))
    return cloud, osq.encode(cloud, chunk_points=500, model="fast", **LAYOUTS[request.param])


def test_a_prefix_previews_the_whole_area_with_each_cell_once(coded):
    cloud, data = coded
    rows = osq.open(data).info["levels"]
    for row in (rows[0], rows[3], rows[-4], rows[-2]):
        xyz = osq.decode(data[: row["end"]], max_level=row["level"]).xyz
        assert len(xyz) == len(np.unique(xyz, axis=0)) == row["nodes"]
        gaps = np.abs(cloud.xyz[::97, None] - xyz).max(axis=2).min(axis=1)
        assert gaps.max() <= row["step"] / 2 + 1e-6
        with pytest.raises(DamagedFileError, match="cut short"):
            osq.decode(data[: row["end"] - 1], max_level=row["level"])
    assert rows[3]["end"] < len(data) / 10


def test_levels_come_coarse_to_fine_and_each_stream_is_decoded_once(
    coded, assert_same_cloud, monkeypatch
):
    _, data = coded
    asked, stream = [], tree.Tree.stream
    monkeypatch.setattr(tree.Tree, "stream", lambda t, *at: asked.append(at) or stream(t, *at))
    with osq.open(data) as file:
        levels = list(file.levels())
        assert len(levels) == file.info["depth"]
    assert len(asked) == len(set(asked))
    for level in (1, 7, len(levels) - 1, len(levels)):
        assert_same_cloud(levels[level - 1], osq.decode(data, max_level=level))


@pytest.mark.parametrize("level", [None, 3, 9])
@pytest.mark.parametrize(
    "box", [(500_005, 4_000_030, 500_013, 4_000_038), (5e5, 4e6, 0, 6e5, 5e6, 1), (0, 0, 1, 1)]
)
def test_a_box_gives_exactly_its_points(coded, assert_same_cloud, box, level):
    whole = osq.decode(coded[1], max_level=level)
    low, high = np.reshape(box, (2, -1))
    xyz = whole.xyz[:, : len(low)]
    expected = whole.take(((xyz >= low) & (xyz <= high)).all(axis=1))
    assert_same_cloud(osq.decode(coded[1], max_level=level, bbox=box), expected)


def test_a_small_box_reads_a_small_part(coded):
    file = CountingFile(coded[1])
    assert len(osq.decode(file, bbox=(500_005, 4_000_030, 500_010, 4_000_035)))
    assert file.taken < len(coded[1]) * 0.4


def test_opening_reads_only_the_header(coded):
    file = CountingFile(coded[1])
    with osq.open(file):
        assert file.taken <= 1024
    assert not file.closed


@pytest.mark.parametrize("flags", [{"max_level": 0}, {"bbox": (1, 2, 3)}, {"bbox": (1, 1, 0, 0)}])
def test_impossible_selections_are_refused(coded, flags):
    with pytest.raises(OptionError):
        osq.decode(coded[1], **flags)


@pytest.mark.parametrize("flags", [{"geometry_only": True}, {}, {"chunk_points": 9000}])
def test_refined_points_are_closer_and_stay_in_their_cells(flags):
    xyz = simulation.sweep(0, beams=32, firings=600).xyz
    xyz = np.vstack([xyz, [[0, 0, 0], [np.nan] * 3]]) if not flags else xyz
    data = osq.encode(xyz, step=0.2, model="fast", **flags)
    centres, refined = osq.decode(data).xyz, osq.decode(data, refine=True).xyz
    assert np.nanmax(np.abs(refined - centres)) <= 0.1
    if not flags:
        np.testing.assert_array_equal(refined[-2:], xyz[-2:])
        xyz, centres, refined = xyz[:-2], centres[:-2], refined[:-2]
    before, after = (KDTree(points).query(xyz)[0].mean() for points in (centres, refined))
    assert after < before
