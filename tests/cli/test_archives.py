"""Working from an archive: finding tiles, cutting across them, and encoding them again."""

import json
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest

import osq
from osq.bundle.scans.stored import StoredScans
from osq.cloud import Source
from osq.recordings import read_messages
from tests.bundle.scan_files import samples

RELEASED = Path(__file__).parents[2] / "spec" / "conformance" / "restored" / "1.0.0"


@pytest.fixture
def tiles(run_osq, make_strips):
    """Three tiles in a row, 100 m apart, each with an offset of its own."""
    Path("tiles").mkdir()
    for number in range(3):
        cloud = make_strips(900, number)
        cloud.attributes["classification"] = (np.arange(900) % 3).astype(np.uint8)
        offset = 5e5 + 100 * number, 4e6, 0.0
        osq.write(
            f"tiles/{number}.laz", replace(cloud, offset=offset, source=Source(crs="EPSG:25832"))
        )
    Path("tiles/readme.md").write_text("A survey")
    run_osq("encode tiles -o coded --model fast")
    return [osq.read(f"tiles/{number}.laz") for number in range(3)]


def rows(*clouds):
    return np.vstack([np.c_[c.xyz, c.intensity, c.gps_time].round(6) for c in clouds]).tolist()


def test_a_folder_is_listed_from_its_headers(run_osq, tiles):
    listed = json.loads(run_osq("info coded --json").stdout)
    assert [entry["name"] for entry in listed] == ["0.osq", "1.osq", "2.osq"]
    for entry, tile in zip(listed, tiles, strict=True):
        assert entry["bounds"] == [*tile.xyz.min(axis=0), *tile.xyz.max(axis=0)]
        assert (entry["units"], entry["bounds_are_exact"]) == ("metre", True)
    assert "3 files, 2,700 points" in run_osq("info coded").stdout
    shown = run_osq("info coded/0.osq").stdout
    assert f"point format {laspy.read('tiles/0.laz').point_format.id}" in shown
    assert (
        len(shown.splitlines()) < 24 < len(run_osq("info coded/0.osq --tables").stdout.split("\n"))
    )
    Path("coded/1.osq").write_bytes(b"no")
    result = run_osq("info coded --json", 3)
    assert (len(json.loads(result.stdout)), "1.osq" in result.stderr) == (2, True)


def test_files_of_the_first_release_get_a_box_that_holds_their_points():
    released = sorted(RELEASED.glob("*.la[sz].osq"))
    assert released
    for path in released:
        with osq.open(path) as file:
            (low, high), xyz = np.reshape(file.info["bounds"], (2, 3)), file.read().xyz
        assert ((low <= xyz) & (xyz <= high)).all()


def test_a_cut_takes_what_matches_from_the_tiles_that_it_meets(run_osq, tiles):
    flags = "--bbox 500030,4000010,500130,4000060 --where class=0,2"
    assert "from 2 of 3 files" in run_osq(f"decode coded -o cut.laz {flags}").stderr
    wanted = [
        t[(abs(t.x - 500080) < 50.001) & (abs(t.y - 4000035) < 25.001) & (t.classification != 1)]
        for t in tiles
    ]
    assert rows(osq.read("cut.laz")) == rows(*wanted)
    assert laspy.read("cut.laz").header.parse_crs().to_epsg() == 25832
    run_osq(f"decode coded -o cut.laz {flags}", 1)
    run_osq("decode coded -o nothing.laz --bbox 0,0,1,1")
    assert len(laspy.read("nothing.laz")) == 0


def test_whole_tiles_and_previews_merge_and_a_folder_stays_a_folder(run_osq, tiles):
    run_osq("decode coded/0.osq coded/2.osq coded/0.osq -o both.ply")
    assert rows(osq.read("both.ply")) == rows(tiles[0], tiles[2])
    run_osq("decode coded -o coarse.las --max-level 3 --keep x,y,z")
    cells = sum(len(osq.decode(f"coded/{n}.osq", max_level=3)) for n in range(3))
    assert len(laspy.read("coarse.las")) == cells
    run_osq("decode coded -o back.laz/")
    assert Path("back.laz/readme.md").exists()


def test_a_cut_refuses_mixed_systems_and_lost_tiles(run_osq, tiles):
    Path("other.osq").write_bytes(osq.encode(replace(tiles[0], source=Source(crs="EPSG:2154"))))
    refused = run_osq("decode coded other.osq -o cut.laz --bbox 500200,0,500300,5e6", 1)
    assert "different coordinate systems" in refused.stderr
    Path("coded/1.osq").unlink()
    assert "1.laz" in run_osq("decode coded -o cut.laz", 1).stderr
    assert not Path("cut.laz").exists()
    run_osq("decode coded -o cut.laz --salvage", 3)
    assert rows(osq.read("cut.laz")) == rows(tiles[0], tiles[2])


def test_a_cut_never_passes_over_points_in_silence(run_osq, tiles):
    with osq.record("coded/drive.osq", model="fast") as recorder:
        recorder.write(np.ones((5, 3)))
    assert "drive.osq: a recording is not merged" in run_osq("decode coded -o a.laz -q").stderr
    Path("tiles/3.laz").write_bytes(Path("tiles/0.laz").read_bytes()[:-900])
    run_osq("encode tiles -o coded --model fast")
    assert "3.osq: it holds a .laz file as bytes" in run_osq("decode coded -o b.laz", 1).stderr
    Path("coded/1.osq").write_bytes(b"")
    assert "1.osq: the file is empty" in run_osq("decode coded -o b.laz --salvage", 3).stderr
    assert rows(osq.read("b.laz")) == rows(tiles[0], tiles[2])


def test_a_merge_refuses_what_it_cannot_do(run_osq, tiles):
    run_osq("decode - coded/1.osq -o a.laz", 2, input=Path("coded/0.osq").read_bytes())
    run_osq("decode coded/0.osq coded/1.osq -o a.mcap --start 5", 2)
    Path("coded/1.osq").unlink()
    assert "1.laz" in run_osq("decode coded -o a.mcap", 1).stderr


def test_a_local_origin_makes_float32_positions_for_ros_and_pcl(run_osq, tiles):
    for output in ("a.pcd", "a.mcap"):
        assert "need float32" in run_osq(f"decode coded/0.osq -o {output}").stderr
        assert (
            "float32" not in run_osq(f"decode coded/0.osq -o {output} -f --origin 5e5,4e6,0").stderr
        )
    ((_, message),) = read_messages("a.mcap")
    for cloud in (osq.read("a.pcd"), message):
        assert cloud.positions.dtype == np.float32
        assert np.abs(np.add(cloud.xyz, [5e5, 4e6, 0]) - tiles[0].xyz).max() < 1e-4


def test_a_preview_says_what_it_read_and_fits_a_format_without_its_attributes(run_osq, make_strips):
    cloud = make_strips(20_000)
    cloud.attributes["classification"] = (cloud.positions[:, 2] > 0).astype(np.uint8)
    osq.write("scan.las", replace(cloud, offset=(0, 0, 0)))
    run_osq("encode scan.las --model fast")
    assert "% of the file" in run_osq("decode scan.osq --max-level 4").stderr
    assert set(osq.read("scan.level4.las").classification) == {0, 1}
    assert "only positions" in run_osq("decode scan.osq --max-level 4 -o a.bin").stderr


def test_another_model_still_gives_the_original_bytes(run_osq, tiles):
    assert "can be deleted" in run_osq("encode coded/0.osq -o again.osq --verify").stderr
    assert osq.open("again.osq").info["model"] == "default"
    run_osq("verify again.osq tiles/0.laz")
    run_osq("encode again.osq -o again.osq -f", 1)


@pytest.mark.parametrize("flags", ["--step 0.5", "--step 0.5 --geometry-only"])
def test_a_lossy_copy_is_that_of_the_original_and_never_passes_for_it(run_osq, tiles, flags):
    run_osq(f"encode coded/0.osq -o lossy.osq --verify {flags}")
    run_osq(f"encode tiles/0.laz -o direct.osq {flags}")
    assert osq.read("lossy.osq").xyz.tolist() == osq.read("direct.osq").xyz.tolist()
    assert "given up already" in run_osq("encode lossy.osq -o again.osq --verify").stderr
    assert sorted(osq.read("again.osq").xyz.tolist()) == sorted(osq.read("lossy.osq").xyz.tolist())
    run_osq("verify again.osq tiles/0.laz", 1)


def test_copies_of_a_lossy_file_go_on_saying_what_it_gave_up(run_osq, tiles):
    run_osq("encode tiles/0.laz -o 0.osq --step 0.5 --drop intensity --model fast")
    lost = ["attribute intensity", "precision (up to 0.25) in an earlier encoding"]
    for number in (1, 2):
        told = run_osq(f"encode {number - 1}.osq -o {number}.osq --verify --model fast").stderr
        assert "The input can be deleted" in told and "lossless" not in told
        info = json.loads(run_osq(f"info {number}.osq --json").stdout)
        assert (info["lossless"], info["given_up"]) == (False, lost)
    assert osq.read("2.osq").xyz.tolist() == osq.read("0.osq").xyz.tolist()


@pytest.fixture
def site(run_osq, tiles):
    """Scans in a frame of their own, beside the tiles."""
    Path("tiles/site.e57").write_bytes(next(v for k, v in samples().items() if ".e57" in k))
    run_osq("encode tiles -o coded --model fast")


@pytest.mark.parametrize("flags", ["", "--where class=0:2", "--salvage"])
def test_scans_that_miss_the_box_have_no_say_in_a_cut(run_osq, tiles, site, flags):
    told = run_osq(f"decode coded --bbox 4e5,3e6,6e5,5e6 -o cut.laz {flags}").stderr
    assert told == "cut.laz: 2,700 points from 3 of 4 files\n"
    assert rows(osq.read("cut.laz")) == rows(*tiles)


def test_scans_that_miss_the_box_cost_one_chunk(run_osq, site, monkeypatch):
    def counting(scans):
        for chunk in clouds(scans):
            sizes.append(len(chunk))
            yield chunk

    clouds, sizes = StoredScans.clouds, []
    monkeypatch.setattr(StoredScans, "clouds", counting)
    run_osq("decode coded --bbox 4e5,3e6,6e5,5e6 -o cut.laz")
    assert len(sizes) == 1 and sizes[0] > 0
    run_osq("decode coded --bbox -1e5,-1e5,1e5,1e5 -o scans.ply")
    assert osq.read("scans.ply").xyz.tolist() == osq.read("tiles/site.e57").xyz.tolist()


def test_an_overview_leaves_scans_out_and_says_so(run_osq, site):
    told = run_osq("decode coded --max-level 3 -o overview.laz -q").stderr
    assert "site.osq: left out, as scans have no levels" in told


def test_a_salvaged_cut_passes_over_tiles_that_miss_the_box(run_osq, tiles):
    Path("local.osq").write_bytes(osq.encode(np.eye(3), model="fast"))
    run_osq("decode coded local.osq --bbox 4e5,3e6,6e5,5e6 --salvage -o cut.laz")
    assert rows(osq.read("cut.laz")) == rows(*tiles)


def test_a_cut_names_the_plain_files_that_may_hold_points(run_osq, tiles):
    Path("tiles/extra.txt").write_text("500001.5 4000001.5 2.5\n")
    Path("tiles/old.osq").write_bytes(Path("coded/0.osq").read_bytes())
    run_osq("encode tiles -o coded --model fast")
    told = run_osq("decode coded -o cut.laz -q").stderr
    assert told.endswith("not points: coded/extra.txt.osq, coded/old.osq.osq\n")


def test_a_folders_other_files_do_not_keep_its_clouds_from_becoming_messages(run_osq, tiles):
    assert "readme.md.osq" in run_osq("decode coded -o all.mcap").stderr
    assert len(list(read_messages("all.mcap"))) == 3


def test_a_cut_names_a_table_that_it_merges_with_tiles(run_osq, tiles):
    Path("tiles/control.csv").write_text("x,y,z\n500001.5,4000001.5,2.5\n")
    run_osq("encode tiles -o coded --model fast")
    assert "control.osq" in run_osq("decode coded -o cut.laz --allow-loss").stderr


def test_folders_are_verified_in_either_order(run_osq, tiles):
    assert "4 files done" in run_osq("verify tiles coded").stderr


@pytest.mark.parametrize("line", ["decode coded -o all.bag", "decode coded -o all.E57",
                                  "encode tiles/0.laz tiles/1.laz -o all.laz"])  # fmt: skip
def test_several_inputs_make_no_folder_that_was_meant_as_a_file(run_osq, tiles, line):
    assert "cannot join several files" in run_osq(line, 2).stderr
    assert not list(Path().glob("all.*"))
    run_osq(f"{line}/" + " --model fast" * line.startswith("encode"))
    assert next(Path().glob("all.*")).is_dir()


def test_a_folder_that_is_named_like_an_osq_file_is_pointed_out(run_osq, tiles):
    assert "all.osq is a folder" in run_osq("encode tiles -o all.osq --model fast").stderr


def test_a_copy_of_a_lossy_recording_is_not_lossless(run_osq, drive):
    run_osq("encode drive.mcap -o lossy.osq --step 0.5 --model fast")
    assert "can be deleted" in run_osq("encode lossy.osq -o copy.osq --verify --model fast").stderr
    assert osq.open("copy.osq").info["given_up"] == ["precision"]


def test_recordings_are_not_joined(run_osq, drive):
    Path("other.osq").write_bytes(Path("drive.osq").read_bytes())
    for output, cause in [("all.mcap", "only single clouds"), ("all.laz", "decode it alone")]:
        assert cause in run_osq(f"decode drive.osq other.osq -o {output}", 1).stderr


def test_copies_in_a_folder_keep_their_names(run_osq, tiles):
    run_osq("encode coded/0.osq coded/1.osq -o lossy --step 0.5 --model fast")
    assert sorted(path.name for path in Path("lossy").iterdir()) == ["0.osq", "1.osq"]


def test_a_step_that_loses_nothing_verifies_and_keeps_no_stale_header(run_osq, tiles):
    run_osq("encode coded/0.osq -o fine.osq --step 0.01 --verify --model fast")
    moved = replace(tiles[0], positions=tiles[0].positions + 1000)
    Path("moved.osq").write_bytes(osq.encode(moved, model="fast"))
    run_osq("encode moved.osq -o again.osq --step 0.01 --model fast")
    run_osq("decode again.osq -o again.las")
    assert laspy.read("again.las").header.maxs == pytest.approx(moved.xyz.max(axis=0), abs=1e-6)


@pytest.fixture
def drive(run_osq):
    """drive.mcap, and open.osq as a recorder leaves it after a kill."""
    with osq.record("drive.osq", model="fast") as recorder:
        recorder.write(np.ones((5, 3), np.float32))
        recorder.flush()
        Path("open.osq").write_bytes(Path("drive.osq").read_bytes())
    run_osq("decode drive.osq -o drive.mcap")


def test_a_recording_without_its_end_is_always_partly_done(run_osq, drive):
    assert "never closed" in run_osq("decode open.osq -o sweeps/ --format pcd", 3).stderr
    assert "never closed" in run_osq("encode open.osq -o closed.osq --model fast", 3).stderr
    Path("cut.mcap").write_bytes(Path("drive.mcap").read_bytes()[:-40])
    for _ in range(2):
        assert "cut off" in run_osq("encode drive.mcap cut.mcap -o coded --model fast", 3).stderr
    assert "not intact" in run_osq("encode coded/cut.osq -o again.osq --model fast").stderr


def test_an_archives_sweeps_are_not_written_through_a_link(run_osq, drive):
    Path("coded").mkdir()
    Path("drive.osq").rename("coded/drive.osq")
    run_osq("decode coded -o back --format pcd")
    (sweep,) = Path("back/drive").iterdir()
    sweep.unlink()
    sweep.symlink_to("../../outside")
    assert "as a link" in run_osq("decode coded -o back --format pcd", 1).stderr
    assert not Path("outside").exists()


def test_what_a_lossy_flag_made_another_format_is_named_after_that(run_osq, drive):
    Path("site/run").mkdir(parents=True)
    Path("drive.mcap").rename("site/run/run_0.mcap")
    Path("site/run/metadata.yaml").write_text("rosbag2_bagfile_information: {}")
    pose = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
    Path("site/hall.ptx").write_text("2\n2\n" + pose + "1.5 2.5 3.5 0.5\n" * 4)
    run_osq("encode site -o coded --topic /points --unordered --model fast")
    run_osq("decode coded -o back")
    assert sorted(path.name for path in Path("back").iterdir()) == ["hall.ptx", "run.mcap"]


def test_a_recording_is_encoded_again(run_osq, make_strips):
    with osq.record("drive.osq", model="fast") as recorder:
        for time in range(3):
            sweep = osq.PointCloud(make_strips(300, time).positions / 128)
            recorder.write(sweep, topic="/points", time=time)
    run_osq("encode drive.osq -o coarse.osq --step 0.5 --verify")
    fine, coarse = (osq.sweeps(name, "/points") for name in ("drive.osq", "coarse.osq"))
    assert 0 < np.abs(fine[2].xyz - coarse[2].xyz).max() <= 0.25


def test_a_table_in_degrees_is_neither_rounded_to_float32_nor_merged_with_metres(run_osq):
    Path("a.csv").write_text("lon,lat,z\n8.1234567,50.7654321,3\n9.7654321,51.1234567,4\n")
    Path("b.csv").write_text("x,y,z\n1,2,3\n")
    run_osq("encode a.csv --step 2e-7,2e-7,1 --model fast")
    run_osq("encode b.csv --model fast")
    run_osq("decode a.osq -o a.pcd")
    assert np.abs(osq.read("a.pcd").xyz - osq.read("a.csv").xyz).max() < 1.01e-7
    assert "degrees" in run_osq("decode a.osq b.osq -o both.ply", 1).stderr


def test_sweeps_of_a_folder_do_not_close_ranks_over_a_lost_file(tiles):
    Path("coded/1.osq").unlink()
    with pytest.raises(osq.OsqError, match=r"1\.laz"):
        osq.sweeps("coded")
    with pytest.warns(match="missing"):
        assert len(osq.sweeps("coded", salvage=True)) == 2


def test_salvage_changes_nothing_of_an_intact_lossy_tile(run_osq, tiles):
    run_osq("encode tiles/0.laz -o lossy.osq --step 0.5 --model fast")
    run_osq("decode lossy.osq -o plain.las")
    run_osq("decode lossy.osq -o salvaged.las --salvage")
    assert Path("salvaged.las").read_bytes() == Path("plain.las").read_bytes()
