from dataclasses import replace

import numpy as np
import pytest

from osq import formats
from osq.errors import InputError, LossError, OptionError


def sweep(width, count=3360, shuffled=False):
    """Rings on the ground, then intensity, ring and further unsigned columns."""
    random = np.random.default_rng(3)
    angle, ring = np.linspace(0, 2 * np.pi, count), np.arange(count) % 32
    reach = 4 + ring + random.random(count)
    columns = [reach * np.cos(angle), reach * np.sin(angle), random.normal(-1.7, 0.1, count)]
    columns += [random.random(count), ring, *random.random((3, count))]
    rows = np.stack(columns[:width], axis=1).astype(np.float32)
    return random.permutation(rows) if shuffled else rows


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("count", [0, 1, 5, 3360])
@pytest.mark.parametrize(("name", "width"), [("in.bin", 4), ("IN.PCD.BIN", 5)])
def test_sweeps_come_back_byte_for_byte(name, width, count, shuffled, saved, copied):
    rows = sweep(width, count, shuffled)
    rows[count // 2 :][:1, :3] = np.nan, -0.0, np.inf
    path = saved(name, rows.tobytes())
    cloud = formats.read(path)
    assert list(cloud.attributes) == ["intensity", "ring"][: width - 3]
    assert cloud.source.metadata == b"" and formats.point_count(path) == count
    assert copied(path, chunk_points=1000).read_bytes() == rows.tobytes()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("shift", [0, 100])
@pytest.mark.parametrize("width", [3, 5, 6, 7])
def test_another_width_is_never_misread(width, shift, shuffled, saved):
    rows = sweep(width, shuffled=shuffled)
    rows[:, :3] = rows[:, :3] + (shift, shift, shift / 30)
    with pytest.raises(InputError, match="--fields"):
        formats.read(saved("in.bin", rows.tobytes()))


@pytest.mark.parametrize(
    "content",
    [sweep(4).astype(np.float64).tobytes(), sweep(4).tobytes()[:-3], b"some text, 16 B\n" * 9],
)
def test_other_content_is_never_misread(content, saved):
    with pytest.raises(InputError, match="--fields"):
        formats.read(saved("in.bin", content))


def test_named_fields_may_have_types_and_any_order(saved, tmp_path):
    records = np.ones(3, [("t", "<f8"), ("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("ring", "<u2")])
    records["ring"] = 7, 8, 9
    cloud = formats.read(saved("in.bin", records.tobytes()), fields="t:float64, x,y,z,ring:u2")
    assert cloud.attributes["ring"].tolist() == [7, 8, 9]
    formats.write(tmp_path / "out.bin", cloud)
    assert (tmp_path / "out.bin").read_bytes() == records.tobytes()
    with pytest.raises(OptionError, match="ring:text"):
        formats.read(tmp_path / "out.bin", fields="x,y,z,ring:text")


def test_a_missing_field_is_zero_and_a_spare_one_is_refused(saved, tmp_path):
    cloud = formats.read(saved("in.pcd.bin", sweep(5).tobytes()))
    with pytest.raises(LossError, match="ring"):
        formats.write(tmp_path / "out.bin", cloud)
    formats.write(tmp_path / "out.bin", replace(cloud, attributes={}))
    assert np.array_equal(np.fromfile(tmp_path / "out.bin", "4f4"), sweep(4) * [1, 1, 1, 0])
