"""E57 and PTX files come back byte for byte, and give their points in the project's frame."""

import json
import struct
from pathlib import Path

import laspy
import numpy as np
import pytest

import osq
from osq.bundle.reader import Bundle
from osq.bundle.scans import groups, photographs
from osq.container import Reader
from osq.errors import InputError
from osq.formats.scans import packets
from tests.bundle.scan_files import (
    cartesian,
    e57,
    integer,
    paged,
    photograph,
    posed,
    ptx,
    rays,
    real,
    samples,
    spherical,
)

SAMPLES = samples()
ONE, TWO = rays(), rays(9, 11, seed=1)
XYZ = np.concatenate([ONE["xyz"][~ONE["is_empty"]], posed(TWO["xyz"][~TWO["is_empty"]])])
SCANS = np.repeat([0, 1], [(~scan["is_empty"]).sum() for scan in (ONE, TWO)])
SHADES = np.concatenate([scan["shade"][~scan["is_empty"]] for scan in (ONE, TWO)])


@pytest.fixture
def encoded(run_osq):
    """Leaves a.osq, which has been restored and compared, and gives its groups."""

    def encode(name, data=None, flags="--model fast"):
        Path(name).write_bytes(data := data or SAMPLES[name])
        run_osq(f"encode {name} -o a.osq -f {flags}")
        run_osq(f"decode a.osq -f -o back{Path(name).suffix}")
        assert Path(f"back{Path(name).suffix}").read_bytes() == data
        bundle = Bundle(Reader(Path("a.osq").read_bytes()))
        assert bundle.head.content == "scans"
        return bundle.groups

    return encode


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_and_its_bundle_give_the_same_points(name, encoded, run_osq, assert_same_cloud):
    encoded(name, flags="")
    assert_same_cloud(osq.read(name), osq.read("a.osq"))
    assert "byte for byte" in run_osq(f"verify a.osq {name}").output


@pytest.mark.parametrize("name", ["posed.e57", "spherical-padded.e57", "posed.ptx"])
def test_valid_points_are_in_the_frame_of_the_project(name, tmp_path):
    (path := tmp_path / name).write_bytes(SAMPLES[name])
    cloud = osq.read(path)
    assert np.abs(cloud.xyz - XYZ).max() < 1e-4
    assert np.array_equal(cloud.scan, SCANS)
    if name.startswith("posed"):
        assert np.array_equal(cloud.green, SHADES)
        assert np.allclose(cloud.intensity, SHADES / 256, atol=1e-6)


def test_las_needs_no_flag_and_info_has_the_bounds(encoded, run_osq):
    encoded("spherical-padded.e57")
    Path("b.osq").write_bytes(Path("a.osq").read_bytes())
    assert "rounded" in run_osq("decode a.osq -o a.laz").stderr
    las = laspy.read("a.laz")
    assert np.abs(las.xyz - osq.read("a.osq").xyz).max() <= 5.1e-7
    assert np.array_equal(las["scan"], SCANS)
    run_osq("decode a.osq b.osq -o both.laz")
    assert len(laspy.read("both.laz")) == 2 * len(XYZ)
    facts = json.loads(run_osq("info a.osq --json").stdout)
    assert facts["points"] == len(XYZ)
    assert np.allclose(facts["bounds"], [*XYZ.min(axis=0), *XYZ.max(axis=0)], atol=1e-3, rtol=0)
    assert "Station 1" in run_osq("info a.osq").stdout


def test_queries_give_points_and_never_a_scan_file(encoded, run_osq):
    encoded("posed.ptx")
    assert len(osq.decode("a.osq", where="scan=1", keep="red")) == SCANS.sum()
    assert len(osq.decode("a.osq", bbox=(-9, -9, 9, 9))) == len(SCANS) - SCANS.sum()
    assert len(osq.decode("a.osq", bbox=(50, 50, 60, 60))) == 0
    square = [(-9, -9), (9, -9), (9, 9), (-9, 9)]
    assert len(osq.decode("a.osq", polygon=square)) == len(SCANS) - SCANS.sum()
    for flags in ("-o b.ptx --where scan=1", "-o b.e57"):
        assert "only the whole .ptx" in run_osq(f"decode a.osq {flags}", 2).stderr
    with pytest.raises(InputError, match="no new ones"):
        osq.write("b.e57", XYZ)


def test_lossy_flags_make_a_plain_cloud(run_osq):
    Path("a.e57").write_bytes(SAMPLES["posed.e57"])
    assert "Keep the original" in run_osq("encode a.e57 -o a.osq --step 0.01 --verify").stderr
    assert np.abs(osq.read("a.osq").xyz - XYZ).max() < 0.0051


@pytest.mark.parametrize("flags", ["--step 0.01", "--depth 21"])
def test_a_plain_cloud_says_that_the_photographs_are_gone(flags, run_osq):
    Path("a.e57").write_bytes(SAMPLES["posed.e57"])
    assert "photographs" in run_osq(f"encode a.e57 {flags}").stderr
    assert not osq.open("a.osq").info["lossless"]
    assert "photographs" in run_osq("verify a.osq a.e57", 4).stdout


@pytest.mark.parametrize("flags", ["", "--step 0.1 --drop red"])
def test_a_folder_keeps_scans_exact_and_a_broken_one_as_bytes(flags, run_osq):
    files = {"a.E57": SAMPLES["posed.e57"], "a.ptx": SAMPLES["posed.ptx"], "b.e57": b"ASTM-E57"}
    Path("in").mkdir()
    for name, data in files.items():
        Path("in", name).write_bytes(data)
    said = run_osq(f"encode in -o coded --model fast -j 1 {flags}").stderr
    assert ("kept exact" in said) == bool(flags)
    kinds = sorted(osq.open(path).info["kind"] for path in Path("coded").glob("*.osq"))
    assert kinds == ["file", "scans", "scans"]
    run_osq("decode coded -o out -j 1")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == files


def test_fields_of_every_width_cross_chunks_and_packets(encoded, monkeypatch):
    monkeypatch.setattr(packets, "_RECORDS_AT_ONCE", 16)
    random = np.random.default_rng(0)
    words = random.integers(0, 2**64, 101, np.uint64)
    fields = {f"cartesian{a}": real(random.normal(size=101), 64) for a in "XYZ"}
    for bits in (1, 7, 13, 31, 33, 63, 64):
        values = [int(word) % 2**bits - 2 ** (bits - 1) for word in words]
        fields[f"wide{bits}"] = integer(values, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    fields["past_its_maximum"] = integer(words % 8, 0, 4)
    fields["label"] = 'type="String"', 8, [2, 65] * 50
    encoded("a.e57", e57([fields], shares=(1, 9, 2, 5), odd=True))
    cloud = osq.read("a.osq")
    assert cloud.wide64.tolist() == [int(word) - 2**63 for word in words]
    assert "label" not in cloud.attributes


@pytest.mark.parametrize(
    "data",
    [
        ptx([ONE], end="\r"),
        ptx([ONE]).rstrip(),
        ptx([ONE], end="\r\n\r\n") + b"\x1a",
        ptx([ONE]).replace(b".", b","),
        ptx([ONE], "{:+12.6f}{:+12.6f}{:+12.6f} {:.6E} {:3} {:3} {:3} 0 0 1", "nan nan nan 0"),
    ],
    ids=["cr", "no-end", "empty-rows", "commas", "padded"],
)
def test_ptx_as_programs_save_it(data, encoded):
    encoded("a.ptx", data)
    assert np.abs(osq.read("a.osq").xyz - XYZ[SCANS == 0]).max() < 1e-4


def test_scans_without_points(encoded):
    encoded("a.e57", e57([cartesian(rays(0, 1))]))
    assert len(osq.read("a.osq")) == 0
    encoded("a.ptx", b"0\n0\n" + b"0 0 0\n" * 4 + b"1 0 0 0\n" * 4 + ptx([ONE]))
    assert set(osq.read("a.osq").scan) == {1}


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0, "quality": 100}, {"restart_marker_rows": 1}, {"mode": "L"}]
)
def test_baseline_photographs_shrink(options):
    jpeg = photograph((203, 141), **options)
    found = photographs.recoded(jpeg)
    assert len(found.part) < found.end - found.start
    assert photographs.restored(found.part) == jpeg[found.start : -2]


def test_damaged_photographs_are_recoded_exactly_or_not_at_all():
    jpeg, random = photograph((190, 120), restart_marker_blocks=7), np.random.default_rng(0)
    results = []
    for place in random.integers(0, len(jpeg), 60):
        damaged = jpeg[:place] + bytes([jpeg[place] ^ 1]) + jpeg[place + 1 :]
        if found := photographs.recoded(damaged):
            results.append(photographs.restored(found.part) == damaged[found.start : found.end])
    assert 0 < len(results) < 60
    assert all(results)


def test_other_photographs_stay_as_they_are(encoded):
    jpeg = photograph((203, 141))
    images = [photograph(progressive=True), jpeg[:-900], jpeg[:-2] + b"\0\xff\xd9", b"x", jpeg]
    tags = [group.tag for group in encoded("a.e57", e57([], images))]
    assert tags.count(groups.PHOTOGRAPH) == 1


@pytest.mark.parametrize("name", ["posed.e57", "posed.ptx"])
def test_damage_to_one_scan_leaves_the_other(name, encoded, run_osq):
    first = next(group for group in encoded(name) if len(group.lengths) == 2)
    intact = Path("a.osq").read_bytes()
    start, records, end = first.bounds()
    magic, version = records, records + 4
    for place in (start + 3, magic, version, records + 9, end - 200):
        Path("a.osq").write_bytes(intact[:place] + bytes([intact[place] ^ 1]) + intact[place + 1 :])
        run_osq("verify a.osq", 1)
        with pytest.warns(UserWarning, match="missing"):
            assert osq.decode("a.osq", salvage=True).scan.tolist() == [1] * SCANS.sum()


def edited(old, new):
    return e57([cartesian(ONE)], edit=lambda xml: xml.replace(old, new))


GOOD, TEXT = SAMPLES["posed.e57"], SAMPLES["posed.ptx"]
ENTITIES = '<!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c "&b;&b;">]><e57Root'
BAD = {
    "no E57 file": ("e57", b"LASF" * 300),
    "cut short: it has 2,048": ("e57", GOOD[:2048]),
    "after its last page": ("e57", GOOD + b"\n"),
    "page at byte 1,024": ("e57", GOOD[:1500] + bytes([GOOD[1500] ^ 1]) + GOOD[1501:]),
    "XML would take": ("e57", paged(struct.pack("<8sIIQQQQ", GOOD, 1, 0, 1024, 48, 2**40, 1024))),
    "document type": ("e57", edited("<e57Root", ENTITIES)),
    "XML is malformed": ("e57", edited("</data3D>", "")),
    "64 levels": ("e57", edited("Station", "<a>" * 99)),
    "fewer than its 181": ("e57", edited('Count="180"', 'Count="181"')),
    "fewer than its 9,000,000,000,000": ("e57", edited('Count="180"', f'Count="{9 * 10**12}"')),
    "where no points are": ("e57", edited('Offset="48"', 'Offset="52"')),
    "neither Cartesian nor": ("e57", edited("cartesianZ", "height")),
    "no valid minimum": ("e57", edited('"-99999"', '"low"')),
    "holds no scan": ("ptx", b"\n"),
    "line 1 has 3 values": ("ptx", b"1 2 3\n" * 20),
    "line 1 holds -12": ("ptx", b"-" + TEXT),
    "declares 99 points in scan 1 and holds 98": ("ptx", TEXT[: TEXT.rindex(b"\n", 0, -1)]),
    "line 299 holds 'x'": ("ptx", TEXT[:-2] + b"x\n"),
    "no colour from 0 to 255": ("ptx", TEXT[:-2] + b"256\n"),
    "has 6 values, where others": ("ptx", TEXT[: TEXT.rindex(b"\n", 0, -1)] + b"\n1 2 3 4 5 6\n"),
    "would flatten": ("ptx", b"1\n1\n" + b"0 0 0\n" * 4 + b"0 0 0 0\n" * 4 + b"1 2 3\n"),
    "line 299 has 8 values": ("ptx", TEXT[:-1] + b" 1\n"),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_is_refused_with_its_cause(cause, run_osq):
    format, data = BAD[cause]
    Path(f"a.{format}").write_bytes(data)
    assert cause in run_osq(f"encode a.{format} -o a.osq --model fast", 1).stderr
    assert not Path("a.osq").exists()


def test_scans_that_share_a_section_are_kept_as_bytes(run_osq):
    def twice(xml):
        scan = xml[xml.index("<vectorChild") : xml.index("</data3D>")]
        return xml.replace(scan, scan * 2)

    Path("a.e57").write_bytes(e57([spherical(ONE)], edit=twice))
    said = run_osq("encode a.e57 -o a.osq --verify --model fast").stderr
    assert "sections overlap" in said
    assert "byte for byte" in said
    with pytest.raises(InputError, match="sections overlap"):  # Or a small file has endless points.
        osq.read("a.e57")


def test_files_of_pye57(encoded):
    pye57 = pytest.importorskip("pye57")
    scan = rays(90, 80)
    data = {f"cartesian{a}": scan["xyz"][:, n].copy() for n, a in enumerate("XYZ")}
    data |= {"intensity": scan["shade"] / 256, "rowIndex": scan["row"]}
    data |= {"columnIndex": scan["column"], "cartesianInvalidState": scan["is_empty"] * 1}
    with pye57.E57("made.e57", "w") as file:
        for turn in ([1.0, 0, 0, 0], [0.1, -0.7, 0.5, 0.5]):
            file.write_scan_raw(data, rotation=np.array(turn), translation=np.array([5.0, 6, 7]))
    encoded("a.e57", Path("made.e57").read_bytes())
    with pye57.E57("back.e57") as file:
        scans = [file.read_scan(number, intensity=True) for number in range(2)]
    xyz = np.concatenate([np.column_stack([s[f"cartesian{a}"] for a in "XYZ"]) for s in scans])
    cloud = osq.read("a.osq")
    assert np.abs(cloud.xyz - xyz).max() < 1e-9
    assert np.array_equal(cloud.intensity, np.concatenate([s["intensity"] for s in scans]))
