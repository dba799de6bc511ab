import json
import math

import numpy as np
import pytest
from PIL import Image

import osq
from osq.errors import InputError, OptionError
from osq.evaluation.curves import bd_rate
from osq.evaluation.metrics import Surface, compare
from osq.evaluation.tables import escaped, table

PLANE = np.array([(x, y, 0) for x in range(6) for y in range(6)], float)


def measured(one, other, **options):
    return compare(Surface(np.array(one, float)), Surface(np.array(other, float)), **options)


def test_a_plane_moved_along_and_off_itself():
    result = measured(PLANE, np.add(PLANE, (0.3, 0, 0.4)), peak=10)
    assert result.chamfer == pytest.approx(0.5 + 0.5)
    assert result.psnr_point == pytest.approx(10 * math.log10(3 * 100 / 0.25))
    assert result.psnr_plane == pytest.approx(10 * math.log10(3 * 100 / 0.16))
    assert (result.largest_error, result.iou) == (pytest.approx(0.5), 0)


def test_normals_follow_a_tilted_plane_far_from_the_origin():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    one, other = (xyz @ turn + 5e6 for xyz in (PLANE, np.add(PLANE, (0.3, 0, 0.4))))
    assert measured(one, other, peak=1).psnr_plane == pytest.approx(10 * math.log10(3 / 0.16))


def test_the_worse_direction_counts_and_repeats_weigh():
    other = [*PLANE, *[(0, 0, 2)] * 4]
    for pair in ((PLANE, other), (other, PLANE)):
        result = measured(*pair, peak=1)
        assert result.chamfer == pytest.approx(4 * 2 / 40)
        assert result.psnr_point == pytest.approx(10 * math.log10(3 / (4 * 4 / 40)))
        assert (result.largest_error, result.iou) == (2, 36 / 37)


def test_voxels_are_half_as_high_as_wide():
    one = [(0.05, 0.05, 0.05), (1.05, 0.05, 0.05), (-0.05, 0.05, 0.05)]
    other = [(0.15, 0.15, 0.05), (1.05, 0.05, 0.15)]
    assert measured(one, other).iou == 1 / 4
    assert measured(one, other, voxel=[0.2]).iou == 2 / 3


def test_the_default_peak_is_the_originals_widest_spacing():
    assert measured([*PLANE, (5, 8, 4), (5, 8, 4)], PLANE).peak == 5


def test_equal_clouds_have_no_psnr_whatever_their_order_and_gaps():
    result = measured([*PLANE, (np.nan, 0, 0), (np.inf, 0, 0)], PLANE[::-1])
    assert (result.chamfer, result.psnr_point, result.psnr_plane, result.iou) == (0, None, None, 1)


def test_lone_points():
    assert measured([(0, 0, 0)], [(3, 4, 0)]).chamfer == 10


def test_refusals():
    with pytest.raises(InputError, match="no finite points"):
        Surface(np.full((3, 3), np.nan))
    for options in ({"peak": math.nan}, {"voxel": [1, 1]}, {"voxel": [0]}):
        with pytest.raises(OptionError):
            measured(PLANE, PLANE, **options)


def test_bd_rate_of_curves_worked_by_hand():
    anchor = [(1, 30), (4, 40), (16, 50)]
    assert bd_rate([(rate / 2, psnr) for rate, psnr in anchor], anchor) == pytest.approx(-50)
    # From equal rates at 30 dB to a quarter at 40 dB: a half on average.
    assert bd_rate([(1, 30), (1.0001, 40)], anchor) == pytest.approx(-50, abs=0.01)
    assert bd_rate([(1, 60), (2, 70)], anchor) is None


def test_a_name_in_a_table_stays_text():
    lines = table(["file", "unused", "n"], [["a|<b>\n", "", "1"]]).splitlines()
    assert [line.split() for line in lines[::2]] == [
        ["|", "file", "|", "n", "|"],
        ["|", r"a\|\<b\>", "|", "1", "|"],
    ]
    assert escaped("_a_b_ $c$ ~d~") == r"\_a_b\_ \$c\$ \~d\~"


def test_the_command_reads_osq_files_and_draws_the_errors(run_osq, make_strips):
    osq.write("a$^$.las", make_strips())
    run_osq("encode a$^$.las -o b.osq --step 0.5 --geometry-only --model fast")
    result = json.loads(run_osq("compare a$^$.las b.osq --json --peak 2 --plot e.png").stdout)
    assert 0.25 < result["largest_error"] <= 0.25 * math.sqrt(3)
    # Even rounding has a mean square of step**2 / 12 an axis. A nearer point can only lower it.
    assert 0 < result["psnr_point"] - 10 * math.log10(3 * 2**2 / (3 * 0.5**2 / 12)) < 3
    assert result["points_a"] == 3000
    assert len(Image.open("e.png").getcolors(10**6)) > 200
    assert "infinite" in run_osq("compare b.osq b.osq").stdout
    assert "exists" in run_osq("compare b.osq b.osq --plot e.png", status=1).stderr
    assert "picture" in run_osq("compare b.osq b.osq --plot e.las", status=2).stderr
    assert "gone.ply" in run_osq("compare b.osq gone.ply", status=1).stderr


def test_fields_go_by_the_name_in_a_signed_url(run_osq, monkeypatch):
    given = []

    def read(location, fields):
        given.append(fields)
        return osq.PointCloud(PLANE)

    monkeypatch.setattr(osq, "read", read)
    run_osq("compare http://localhost/a.bin?signed b.osq --fields x,y,z")
    assert given == [("x", "y", "z"), None]
