import io
from dataclasses import replace

import numpy as np
import pytest

from osq import formats
from osq.errors import InputError, OptionError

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


@pytest.mark.parametrize("array", [VALUES, VALUES.reshape(3, 5, 4), RECORDS.reshape(3, 3)])
def test_fortran_order_gives_the_same_points_and_its_own_bytes(array, saved, copied):
    path = saved("in.npy", npy(np.asfortranarray(array)))
    assert np.array_equal(formats.read(path).xyz, formats.read(saved("c.npy", npy(array))).xyz)
    assert copied(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_any_header_and_the_gaps_of_aligned_records_come_back(version, saved, copied):
    name = "強度" if version == (3, 0) else "é"
    record = np.dtype([(name, "u1"), *((axis, "i4") for axis in "xyz")], align=True)
    records, file = np.frombuffer(np.random.default_rng(1).bytes(160), record), io.BytesIO()
    np.lib.format.write_array(file, records[:0], version)
    header = file.getvalue().replace(
        b"(0,), } ", b"(10L,)}" if version == (1, 0) else b"(10,)} ", 1
    )
    path = saved("in.npy", header.replace(b"} ", b"}  ", 1) + records.tobytes())
    assert np.array_equal(formats.read(path).attributes[name], records[name])
    assert copied(path).read_bytes() == path.read_bytes()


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


def test_records_take_no_other_names(saved):
    path = saved("in.npy", npy(RECORDS))
    with pytest.raises(OptionError, match="names its own fields, ok,x,y,z,n"):
        formats.read(path, fields="ok,y,x,z,n")
    assert len(formats.read(path, fields="ok,x,y,z,n")) == len(RECORDS)
