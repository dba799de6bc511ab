import io
from dataclasses import replace

import numpy as np
import pytest

from osq import formats
from osq.errors import InputError

VALUES = np.random.default_rng(4).random((12, 5)) * 100
RECORDS = np.ones(9, [("ok", "?"), ("x", ">f4"), ("y", "f8"), ("z", "i2"), ("n", "f2", 3)])


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    "array",
    [VALUES, VALUES[:, :3].astype(">i4"), VALUES[:0], VALUES.reshape(3, 5, 4), RECORDS],
    ids=["wide", "big-endian", "empty", "organised", "records"],
)
def test_arrays_come_back_byte_for_byte(array, saved, copied):
    assert copied(saved("in.npy", npy(array))).read_bytes() == npy(array)


def test_fortran_order_keeps_its_values(saved, copied):
    path = saved("in.npy", npy(np.asfortranarray(VALUES)))
    assert np.array_equal(formats.read(path).xyz, VALUES[:, :3])
    assert np.array_equal(np.load(copied(path)), VALUES)


def test_fields_name_the_columns(saved, tmp_path):
    cloud = formats.read(saved("in.npy", npy(VALUES)), fields="time,x,y,z,label")
    assert np.array_equal(cloud.xyz, VALUES[:, 1:4])
    del cloud.attributes["label"]
    formats.write(tmp_path / "out.npy", cloud.take(slice(2)))
    assert np.array_equal(np.load(tmp_path / "out.npy"), VALUES[:2, :4])


def test_another_order_is_not_organised(saved, tmp_path):
    cloud = formats.read(saved("in.npy", npy(VALUES.reshape(3, 5, 4))))
    formats.write(tmp_path / "out.npy", replace(cloud, source=formats.without_order(cloud.source)))
    assert np.load(tmp_path / "out.npy").shape == (15, 4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(np.array([[{}, 1, 2]], object)), "not plain numbers"),
        (npy(VALUES[:, :2]), "shape"),
        (npy(VALUES)[:-1], "cut short"),
        (npy(VALUES) * 2, "more data follows"),
        (b"PK\3\4 an archive", "not a readable"),
    ],
    ids=["pickle", "narrow", "cut", "two", "foreign"],
)
def test_errors_name_the_cause(content, cause, saved):
    with pytest.raises(InputError, match=cause):
        formats.read(saved("in.npy", content))
