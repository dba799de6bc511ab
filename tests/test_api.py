import io
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import osq
from osq import api
from osq.cloud import Source
from osq.entropy.catalogue import load_model
from osq.errors import InputError, ModelError, OptionError
from osq.io.spool import Spool


def test_a_writer_fed_chunk_by_chunk_gives_the_bytes_of_one_call(make_strips, monkeypatch):
    monkeypatch.setattr(api, "Spool", lambda memory=1000: Spool(memory))
    cloud, file = make_strips(), io.BytesIO()
    with osq.open(file, "w", model="fast", chunk_points=1000) as writer:
        for start in range(0, len(cloud), 700):
            chunk = cloud.take(np.arange(start, min(start + 700, len(cloud))))
            writer.write(chunk)
            chunk.positions[:] = 0
    assert file.getvalue() == osq.encode(cloud, model="fast", chunk_points=1000)
    assert [len(chunk) for chunk in osq.open(file.getvalue()).chunks()] == [1000] * 3


def test_a_writer_that_fails_leaves_the_old_file(make_strips, tmp_path):
    path = tmp_path / "a.osq"
    path.write_bytes(b"old")
    with pytest.raises(InputError, match="differ"), osq.open(path, "w") as writer:
        writer.write(make_strips())
        writer.write(np.zeros((1, 3)))
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", ["a.osq", "a.laz", "a.ply"])
def test_read_and_write_go_by_the_extension(make_strips, tmp_path, name):
    cloud = make_strips(300)
    osq.write(tmp_path / name, cloud)
    back = osq.read(tmp_path / name)
    assert np.array_equal(back.xyz, cloud.xyz)
    assert np.array_equal(back.attributes["intensity"], cloud.attributes["intensity"])


def test_an_own_model_is_embedded_or_named_by_its_hash(make_strips, tmp_path, assert_same_cloud):
    fast, path = load_model("fast"), tmp_path / "mine.onnx"
    mine = replace(fast, settings={**fast.settings, "effort": 1})
    path.write_bytes(mine.to_onnx())
    flags = {"step": 0.5, "geometry_only": True, "model": path}
    embedded = osq.encode(make_strips(), **flags)
    bare = osq.encode(make_strips(), embed_model=False, **flags)
    with pytest.raises(ModelError, match=mine.hash.hex()):
        osq.decode(bare)
    with pytest.raises(ModelError, match=mine.hash.hex()):
        osq.decode(bare, model="fast")
    assert_same_cloud(osq.decode(embedded), osq.decode(bare, model=path))


def test_help_and_info_import_nothing_heavy(make_strips, tmp_path):
    osq.write(tmp_path / "a.osq", make_strips(10))
    script = """
import sys
from osq_cli.main import osq
for line in (["--help"], ["encode", "--help"], ["decode", "-h"], ["info", "a.osq"]):
    osq(line, standalone_mode=False)
sys.exit(" ".join({"numba", "onnxruntime", "laspy", "torch"} & {*sys.modules}) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_numpy_values_serve_as_options_scales_and_offsets(make_strips):
    cloud = make_strips(300)
    again = replace(cloud, scale=np.array(cloud.scale), offset=np.array(cloud.offset))
    assert np.array_equal(again.xyz, cloud.xyz)
    given = osq.encode(again, depth=np.uint8(9), geometry_only=2)
    assert given == osq.encode(cloud, depth=9, geometry_only=True)
    with pytest.raises(OptionError, match="integer"):
        osq.encode(cloud, depth=9.5)


def test_an_unknown_extension_is_named(tmp_path):
    with pytest.raises(InputError, match=r"'a\.fls'"):
        osq.write(tmp_path / "a.fls", np.zeros((1, 3)))


def test_a_cloud_is_used_as_in_laspy(make_strips):
    cloud = make_strips(50)
    assert np.array_equal(np.c_[cloud.x, cloud.y, cloud["z"]], cloud.xyz)
    assert np.array_equal(cloud.X, cloud.positions[:, 0])
    bright = cloud[cloud.intensity > 100]
    assert 0 < len(bright) < 50
    assert bright.intensity.min() > 100
    assert len(cloud[:5]) == len(cloud[[0, 1, 2, 3, 4]]) == 5
    assert pickle.loads(pickle.dumps(cloud)).gps_time[3] == cloud["GpsTime"][3]
    with pytest.raises(AttributeError, match="intensity, gps_time"):
        _ = cloud.classification
    with pytest.raises(TypeError):
        cloud[0]


def test_changing_computed_coordinates_is_an_error(make_strips):
    cloud = make_strips(5)
    with pytest.raises(ValueError, match="copy"):
        cloud.xyz[:, 2] += 1
    with pytest.raises(ValueError, match="copy"):
        cloud.z[0] = 1
    own, shifted = cloud.xyz.copy(), cloud.xyz
    own[:, 2] += 1
    shifted -= [0, 0, -1]
    assert np.array_equal(own, shifted)
    assert cloud.xyz.flags.writeable
    assert type(cloud.xyz.max()) is np.float64


@pytest.mark.parametrize("name", ["a.laz", "a.osq"])
def test_chunks_are_written_from_an_iterator_and_read_in_any_size(make_strips, tmp_path, name):
    cloud = make_strips(100)
    osq.write(tmp_path / name, (cloud[start : start + 30] for start in range(0, 100, 30)))
    for size, lengths in ((40, [40, 40, 20]), (50, [50, 50]), (999, [100])):
        chunks = list(osq.read_chunks(tmp_path / name, chunk_points=size))
        assert list(map(len, chunks)) == lengths
        assert np.array_equal(np.concatenate([chunk.xyz for chunk in chunks]), cloud.xyz)


@pytest.mark.parametrize("name", ["a.laz", "a.osq"])
def test_chunks_of_two_coordinate_systems_are_not_merged(make_strips, tmp_path, name):
    chunks = [replace(make_strips(9), source=Source(crs=f"EPSG:{n}")) for n in (32633, 32634)]
    with pytest.raises(InputError, match="coordinate systems"):
        osq.write(tmp_path / name, chunks)
    assert not list(tmp_path.iterdir())


def test_keywords_and_names_that_would_be_ignored_are_refused(make_strips, tmp_path):
    osq.write(tmp_path / "a.osq", make_strips(9))
    with pytest.raises(OptionError, match="keep="):
        osq.read(tmp_path / "a.osq", fields="x,y,z")
    with pytest.raises(OptionError, match=r"osq\.write"):
        osq.open(tmp_path / "a.LAZ", "w")


def test_errors_show_no_password():
    pytest.importorskip("fsspec")
    folder = "memory://user:secret@host/sweeps"
    osq.write(f"{folder}/a.las/b.las", np.eye(3))
    for call in (lambda: osq.sweeps(folder), lambda: osq.write(f"{folder}/a.las", np.eye(3))):
        with pytest.raises(osq.OsqError, match="memory://host/sweeps"):
            call()
