import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import osq
from osq.bundle import listing
from osq.bundle.contents import file as plain
from osq.bundle.listing import Listed
from osq.io.storage import Entry, EntryKind
from osq.jobs import encoding, naming

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
ENCODE = "encode in -o out --model fast -j 1"
RELEASED = Path(__file__).parents[2] / "spec/conformance/restored/1.0.0"


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def state(root):
    def of(path):
        content = str(path.readlink()) if path.is_symlink() else path.is_dir() or path.read_bytes()
        return content, path.lstat().st_mode, path.lstat().st_mtime_ns

    return {str(path.relative_to(root)): of(path) for path in Path(root).rglob("*")}


@pytest.fixture
def delivery(run_osq, make_strips):
    for name in ("a.las", "a.ply", "B.LAS", "deep/er/c.las"):
        osq.write(f"in/{name}", make_strips(50))
    labels = np.repeat(np.arange(1, 17, dtype="u1"), 20).tobytes()
    names = (
        "a",
        "a.osq",
        "._a.las",
        "b.prj",
        ".partial-0123abcd-x",
        "n" * 255,
        os.fsdecode(b"\xff.xml"),
    )
    put({f"in/{name}": os.fsencode(name) for name in names})
    put({"in/labels.bin": labels, "in/empty.pcd": b"", "in/B.osq/x": b""})
    Path("in/void/er").mkdir(parents=True)
    for name, target in {"latest": "deep/./er", "nowhere": "gone", "loop": "loop"}.items():
        os.symlink(target, f"in/{name}")  # noqa: PTH211
    for name, mode in {"b.prj": 0o600, "a": 0o755, "deep": 0o2750, "deep/er/c.las": 0o444}.items():
        Path("in", name).chmod(mode)
        os.utime(f"in/{name}", ns=(0, 10**18 + 123))


def test_a_folder_loses_nothing(run_osq, delivery):
    message = run_osq(f"{ENCODE} -q").stderr
    assert "labels.bin: kept as bytes" in message and "empty.pcd: kept as bytes" in message
    assert {"a.las.osq", "a.ply.osq", "a.osq.osq"} < {path.name for path in Path("out").iterdir()}
    assert len(osq.read("out/deep/er/c.osq")) == 50
    assert Path("out/b.prj.osq").stat().st_mode & 0o777 == 0o600
    before = state("out")
    assert "0 files done" in run_osq(ENCODE).stderr
    assert state("out") == before
    rows = json.loads(run_osq("verify out in -j 1 --json").stdout)
    assert len(rows) == 14 and all(row["can_be_deleted"] and row["byte_for_byte"] for row in rows)
    for _ in range(2):
        run_osq("decode out -o back -j 1")
        assert state("back") == state("in")
    run_osq("decode out/deep -o part -j 1")
    assert state("part") == state("in/deep")


def test_conversions_and_lossy_flags_leave_other_files_alone(run_osq, delivery):
    run_osq(f"{ENCODE} --step 1")
    run_osq("verify out in -j 1", 4)
    run_osq("decode out -o back -j 1 --format csv")
    assert Path("back/labels.bin").read_bytes() == Path("in/labels.bin").read_bytes()
    assert len(osq.read("back/a.ply.csv")) == len(osq.read("back/deep/er/c.csv")) == 50


def test_verify_names_whatever_the_archive_lacks(run_osq, delivery):
    run_osq(ENCODE)
    put({"in/late.txt": b"", "in/b.prj": b"edited"})
    Path("in/new").mkdir()
    Path("in/loop").unlink()
    Path("in/loop").symlink_to("elsewhere")
    os.mkfifo("in/pipe.las")
    Path("out/deep/er/c.osq").unlink()
    message = run_osq("verify out in -j 1 -q", 3).stderr
    for name in (
        "in/late.txt",
        "out/b.prj.osq",
        "in/new",
        "in/loop",
        "in/pipe.las",
        "in/deep/er/c.las",
    ):
        assert f"failed: {name}:" in message
    assert "held c.las" in run_osq("decode out -o back -j 1 -q", 3).stderr
    message = run_osq(f"{ENCODE} -q", 3).stderr
    assert "pipe.las: left out" in message and "in/loop: the output lists something else" in message


def test_two_folders_share_an_output_and_the_output_may_lie_inside(run_osq):
    put({"one/a": b"1", "one/same": b"1", "two/b": b"2", "two/same": b"2"})
    run_osq("encode one -o both")
    assert "other content" in run_osq("encode two -o both", 3).stderr
    run_osq("decode both -o back")
    assert {p.name: p.read_bytes() for p in Path("back").iterdir()} == {
        "a": b"1",
        "b": b"2",
        "same": b"1",
    }
    for line in (
        "encode one -o one/to/coded",
        "encode one -o one/to/coded",
        "verify one/to/coded one",
    ):
        run_osq(line)
    assert len(list(Path("one/to/coded").rglob("*.osq"))) == 2
    run_osq("encode back two -o pair")
    run_osq("decode pair -o pair_back")
    assert state("pair_back/two") == state("two")


def test_restoring_never_leaves_its_folder(run_osq):
    put({"in/way/x": b"planted", "in/y": b"planted", "outside/y": b"mine"})
    Path("in/y").chmod(0o4755)
    run_osq(ENCODE)
    Path("back").mkdir()
    Path("back/way").symlink_to("../outside")
    Path("back/y").symlink_to("../outside/y")
    before = state("outside")
    assert "behind a link" in run_osq("decode out -o back -j 1 -f", 3).stderr
    assert Path("back/y").lstat().st_mode == 0o100755

    def lists(folder, entry, coded=""):
        name, data = listing.to_file(9, [Listed(entry, coded)])
        put({f"{folder}/{name}": data})

    lists("out", Entry("door", EntryKind.LINK, detail="../outside"))
    lists("out/door", Entry("z", EntryKind.LINK, detail="y"))
    lists("out/door", Entry("y", EntryKind.FOLDER, mode=0o777))
    lists("out", Entry("../outside/w", EntryKind.FILE), "y.osq")
    assert "leads out of its folder" in run_osq("decode out -o again -j 1 -f", 3).stderr
    assert state("outside") == before


def test_a_folder_of_the_first_release_decodes_verifies_and_resumes(run_osq):
    Path("out/linked").mkdir(parents=True)
    shutil.copy(RELEASED / "format3.las.osq", "out/a.osq")
    shutil.copy(RELEASED / "rows.npy.osq", "out/linked/b.osq")
    run_osq("decode out -o in -j 1")
    Path("in/linked").rename("elsewhere")
    Path("in/linked").symlink_to("../elsewhere")
    assert "no times" in run_osq("verify out in -j 1").stderr
    osq.write("in/a.ply", np.eye(3))
    for expected in ("1 file done, 2 up to date", "0 files done, 3 up to date"):
        assert expected in run_osq("encode in -o out -j 1").stderr
    run_osq("verify out in -j 1")


def test_an_input_that_grows_while_it_is_read_is_an_error(run_osq, monkeypatch):
    def verify_and_grow(*arguments):
        verdict = verify(*arguments)
        with Path("in/a.bin").open("ab") as file:
            file.write(bytes(16))
        return verdict

    put({"in/a.bin": np.ones((9, 4), "f4").tobytes()})
    verify = encoding.verify
    monkeypatch.setattr(encoding, "verify", verify_and_grow)
    for line in (ENCODE, "encode in/a.bin -o out/a.osq --model fast"):
        message = run_osq(f"{line} --verify", 1).stderr
        assert "changed while" in message and "can be deleted" not in message
        assert not list(Path("out").iterdir())


def test_a_reader_that_crashes_loses_no_file_but_a_wrong_flag_is_an_error(run_osq, monkeypatch):
    put({"in/a.bin": np.ones((9, 4), "f4").tobytes()})
    assert "no attribute" in run_osq(f"{ENCODE} --drop colour", 1).stderr
    monkeypatch.setattr(encoding.OriginalFile, "count", lambda _: 1 // 0)
    assert "kept as bytes" in run_osq(ENCODE).stderr
    run_osq("verify out in")


def test_a_plain_file_is_checked_and_salvaged(run_osq, monkeypatch):
    monkeypatch.setattr(plain, "BLOCK_BYTES", 1000)
    put({"a.osq": (content := np.random.default_rng(0).bytes(3500))})
    run_osq("encode a.osq --format bytes -j 2")
    assert "byte for byte" in run_osq("verify a.osq.osq a.osq").stdout
    assert "3,500 bytes" in run_osq("info a.osq.osq").stdout
    data = bytearray(Path("a.osq.osq").read_bytes())
    data[1500] ^= 1
    put({"b.osq": data})
    run_osq("decode b.osq -o b", 1)
    assert "bytes 1,000 to 2,000" in run_osq("decode b.osq -o b --salvage", 3).stderr
    assert Path("b").read_bytes() == content[:1000] + bytes(1000) + content[2000:]


def test_names_go_both_ways():
    names = naming.coded_names(["x.copc.laz", "a.las", "a.las.laz", "A.ply"], ["x.copc"], {}, ())
    assert names == {
        "x.copc.laz": "x.copc.osq",
        "a.las.laz": "a.las.osq",
        "a.las": "a.las.2.osq",
        "A.ply": "A.ply.osq",
        "x.copc": "x.copc.2.osq",
    }
    assert naming.decoded_name("x.copc.osq", "copc.laz", "decoded") == "x.decoded.copc.laz"
    assert naming.decoded_name("a.las.osq", "las") == naming.decoded_name("a.osq", "las") == "a.las"


def test_closed_streams_and_a_loop_of_links_get_a_message(run_osq):
    put({"a": b"text"})
    run_osq("encode a --format bytes")
    command = f"'{sys.executable}' -m osq_cli.main"
    line = f"{command} decode a.osq -o - >&-; {command} decode a.osq -o b >&- 2>&- <&-"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "osq: a.osq: standard output is closed\n")
    Path("loop.las").symlink_to("loop.las")
    for line in (
        "encode loop.las",
        "encode loop.las loop.las/x -o out",
        "decode a.osq -o loop.las/x",
    ):
        assert "symbolic links" in run_osq(line, 1).stderr


def test_verify_does_not_pass_originals_that_it_has_not_compared(run_osq):
    put({"one/a": b"1", "two/b": b"2", "two/docs/c": b"3"})
    run_osq("encode one two -o both")
    assert "one: it has no .osq files" in run_osq("verify both one two", 3).stderr
    run_osq("verify both/one one")
    run_osq("encode two -o two/docs")
    assert "two/docs/c: it lies in the archive" in run_osq("verify two/docs two", 3).stderr


def test_what_is_named_like_an_unfinished_output_comes_back(run_osq):
    put({"in/x": b"1", "in/.partial-0123abcd-x": b"2", "in/.partial-0123abcd-run/y": b"3"})
    for line in (ENCODE, "verify out in", "decode out -o back"):
        run_osq(line)
    assert state("back") == state("in")


def test_a_bag_around_the_output_is_kept(run_osq):
    put({"in/a": b"1", "in/run/metadata.yaml": b"", "in/run/run_0.mcap": b""})
    for line in ("encode in -o in/run/coded", "decode in/run/coded -o back"):
        run_osq(line)
    assert state("back").keys() == {"a", "run", "run/metadata.yaml", "run/run_0.mcap"}
