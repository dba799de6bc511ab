import zlib
from dataclasses import replace

import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from osq import formats
from osq.cloud import PointCloud
from osq.errors import InputError, LossError

ENCODINGS = [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}]
XYZ = "property float x\nproperty float y\nproperty float z\n"
FIELDS = "red:u1 x:f8 y:f8 z:f8 reflectance:f4 a:i1 b:i2 c:u2 d:i4 e:u4"


def vertices(count=20):
    random = np.random.default_rng(1)
    records = np.empty(count, [tuple(field.split(":")) for field in FIELDS.split()])
    for name in records.dtype.names:
        records[name] = random.random(count) * 100
    records["y"] += 5_400_000
    return records


def lists(rows, name="vertex_indices"):
    records = np.empty(len(rows), [(name, object)])
    records[name] = [np.array(row, np.int32) for row in rows]
    return records


@pytest.fixture
def mesh(tmp_path):
    def make(faces=((0, 1, 2), (2, 3, 4, 5)), count=20, **encoding):
        camera = PlyElement.describe(np.ones(2, [("focal", "f4"), ("width", "i4")]), "camera")
        points = PlyElement.describe(vertices(count), "vertex", comments=["inner"])
        elements = [camera, points, PlyElement.describe(lists(faces), "face")]
        ply = PlyData(elements, comments=["TextureFile a b.jpg"], obj_info=["made up"], **encoding)
        ply.write(tmp_path / "in.ply")
        return tmp_path / "in.ply"

    return make


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_properties_comments_and_other_elements_come_back(encoding, mesh, copied):
    path = mesh(**encoding)
    cloud = formats.read(path)
    assert cloud.positions.dtype == np.float64
    assert np.array_equal(cloud.positions[:, 1], vertices()["y"])
    for name, values in cloud.attributes.items():
        assert values.dtype == vertices().dtype[name] and np.array_equal(values, vertices()[name])
    before, after = PlyData.read(path), PlyData.read(copied(path))
    assert after.header == before.header
    assert np.array_equal(after["vertex"].data, before["vertex"].data)
    assert after["face"]["vertex_indices"][1].tolist() == [2, 3, 4, 5]
    assert copied(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("order", "<>")
def test_faces_are_stored_in_a_form_that_compresses(order, mesh, copied):
    corner = np.arange(3000)
    faces = np.stack([corner, corner + 1, corner + 60], axis=1)
    path = mesh(faces, 3060, byte_order=order)
    plain = len(zlib.compress(path.read_bytes()[-13 * 3000 :]))
    assert len(zlib.compress(formats.read(path).source.metadata)) < plain / 10
    assert copied(path, chunk_points=999).read_bytes() == path.read_bytes()


def test_faces_are_never_left_pointing_at_other_vertices(mesh, tmp_path):
    cloud = formats.read(mesh())
    assert formats.depends_on_order(cloud.source) == "the mesh's faces"
    assert formats.depends_on_order(formats.without_points(cloud.source)) is None
    for name, part in (("out.ply", cloud.take(slice(3))), ("out.pcd", cloud)):
        with pytest.raises(LossError, match="faces"):
            formats.write(tmp_path / name, part)
    formats.write(tmp_path / "out.ply", cloud.take(slice(3)), allow_loss=True)
    assert [(e.name, e.count) for e in PlyData.read(tmp_path / "out.ply")] == [("vertex", 3)]


def test_no_faces_leave_the_order_free(mesh):
    assert formats.depends_on_order(formats.read(mesh(faces=())).source) is None


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_changed_fields_keep_the_mesh(encoding, mesh, tmp_path):
    cloud = formats.read(mesh(**encoding))
    attributes = {"label": np.arange(20), "red": cloud.attributes["red"]}
    moved = replace(cloud, positions=cloud.positions.astype(np.float32), attributes=attributes)
    formats.write(tmp_path / "out.ply", moved)
    back = PlyData.read(tmp_path / "out.ply")
    assert back["vertex"].data.dtype.names == ("red", "x", "y", "z", "label")
    assert np.array_equal(back["vertex"]["y"], moved.positions[:, 1])
    assert back["face"].count == 2 and back.comments == ["TextureFile a b.jpg"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_vertex_may_have_a_list(encoding, tmp_path, copied):
    rows = [(7,), (), (1, 2, 300)]
    records = np.zeros(3, [("x", "u1"), ("views", object), ("y", "u1"), ("z", "u1")])
    records["views"], records["z"] = lists(rows, "views")["views"], [4, 5, 6]
    PlyData([PlyElement.describe(records, "vertex")], **encoding).write(tmp_path / "in.ply")
    cloud = formats.read(tmp_path / "in.ply")
    assert cloud.attributes["views_count"].tolist() == [1, 0, 3]
    assert cloud.attributes["views"].tolist() == [[7, 0, 0], [0, 0, 0], [1, 2, 300]]
    assert (
        copied(tmp_path / "in.ply", chunk_points=2).read_bytes()
        == (tmp_path / "in.ply").read_bytes()
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_line_end_mixed_types_and_repeated_names(newline, saved, copied):
    lines = ["ply", "format binary_big_endian 1.0", " element  vertex\t1", "comment é"]
    lines += ["property uint8 X", "property int16 Y", "property char Z", *["property bool à"] * 2]
    path = saved("in.ply", newline.join([*lines, "end_header", ""]).encode() + b"\n\xff\xfe\3\1\0")
    assert formats.read(path).positions.tolist() == [[10, -2, 3]]
    assert list(formats.read(path).attributes) == ["à", "à_2"]
    assert copied(path).read_bytes() == path.read_bytes()


def test_text_keeps_digits_that_its_declared_type_lacks(saved, copied):
    rows = "289814.15 4320978.61 170.76\n0.1 inf nan\n"
    path = saved("in.ply", f"ply\nformat ascii 1.0\nelement vertex 2\n{XYZ}end_header\n{rows}")
    assert formats.read(path).xyz[0].tolist() == [289814.15, 4320978.61, 170.76]
    assert copied(path).read_bytes() == path.read_bytes()


def test_non_finite_values_keep_their_bits(tmp_path):
    bits = np.array([[0x7F800001, 0xFFC12345, 0x80000000], [0x7F800000, 0xFF800000, 1]], np.uint32)
    formats.write(tmp_path / "out.ply", PointCloud(bits.view(np.float32)))
    assert formats.read(tmp_path / "out.ply").positions.tobytes() == bits.tobytes()


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("element", [b"vertex 20", b"face 2", b"camera 2"])
def test_a_header_that_claims_more_is_refused_at_once(encoding, element, mesh):
    path = mesh(**encoding)
    path.write_bytes(path.read_bytes().replace(element, element + b"0" * 15))
    with pytest.raises(InputError, match="cut short"):
        next(formats.read_chunks(path, chunk_points=1))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("end_header\n", "no vertex element"),
        ("element vertex 1\nproperty float x\nproperty float y\nend_header\n1 2", "no z"),
        (f"element vertex -1\n{XYZ}end_header\n", "line 3"),
        (f"element vertex 1\n{XYZ}", "end_header"),
        (f"element vertex 1\n{XYZ}end_header\n1 2 three\n", "three"),
        (f"element vertex 1\n{XYZ}end_header\n1,5 2,5 3,5\n", "'1,5', which is no number"),
        (f"element vertex 1\n{XYZ}end_header\n1 2 3 4\n", "line 8 has 4 values"),
        (f"element vertex 1\n{XYZ}property uchar r\nend_header\n1 2 3 256\n", "no uint8"),
    ],
)
def test_errors_name_the_cause(body, cause, saved):
    with pytest.raises(InputError, match=cause):
        formats.read(saved("in.ply", "ply\nformat ascii 1.0\n" + body))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("declared", [0, 19])
def test_more_vertices_than_declared_are_refused(encoding, declared, tmp_path):
    PlyData([PlyElement.describe(vertices(), "vertex")], **encoding).write(
        path := tmp_path / "a.ply"
    )
    path.write_bytes(path.read_bytes().replace(b"vertex 20", b"vertex %d" % declared))
    with pytest.raises(InputError, match=f"more than the {declared} points"):
        formats.read(path)


def test_text_with_lists_is_written_anew_after_a_change(saved, copied, tmp_path):
    header = (
        f"ply\nformat ascii 1.0\nelement vertex 2\nproperty list uchar float w\n{XYZ}end_header\n"
    )
    path = saved("in.ply", header + "0  1.0 2 3 \n\n2 0.50 +1 4 5 6")
    assert copied(path).read_bytes() == path.read_bytes()
    formats.write(tmp_path / "out.ply", formats.read(path).take(np.array([1, 0])))
    assert (tmp_path / "out.ply").read_text() == header + "2 0.5 1 4 5 6\n0 1 2 3\n"


def test_nan_as_windows_programs_print_it(saved, copied):
    rows = "1 2 -nan(ind)\n-1.#IND00 1.#QNAN 3\n"
    path = saved("in.ply", f"ply\nformat ascii 1.0\nelement vertex 2\n{XYZ}end_header\n{rows}")
    assert np.isnan(formats.read(path).xyz).tolist() == [[False, False, True], [True, True, False]]
    assert copied(path).read_bytes() == path.read_bytes()
