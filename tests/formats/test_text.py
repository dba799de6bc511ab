from dataclasses import replace

import numpy as np
import pytest

from osq import formats
from osq.cloud import PointCloud
from osq.errors import InputError, LossError
from osq.formats.options import Reading
from osq.formats.text.format import Text

XYZ = [[500000.25, 5400000.5, -1.75], [500001.0, 5400001.25, 2.0]]
ROWS = "500000.25,5400000.50,-1.75,7\n500001.00,5400001.25,2.00,300\n"
PLAIN = "x,y,z,intensity\n" + ROWS
SPELLINGS = {
    "plain": PLAIN,
    "no header": ROWS,
    "spaces": ROWS.replace(",", " "),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": ROWS.replace(",", " ").replace(".", ","),
    "Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "title rows": "Survey of 2024 01 15,,,\n\nUnits: m\n" + PLAIN,
    "CloudCompare": "//X Y Z intensity\n2\n" + ROWS.replace(",", " "),
    "quoted names with units": '"X (m)","Y (m)","Z (m)","intensity"\n' + ROWS,
    "surveyor's names": "Easting,Northing,Elevation,intensity\n" + ROWS,
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "comments": "# scan 1\n" + PLAIN.replace("7\n", '7\n# scan "2\n') + "// end\n",
    "a long preamble": "# about\n" * 500 + PLAIN,
    "units": PLAIN.replace("y\n", "y\nm,m,m,-\n"),
    "a line break in a name": '"x\n(m)",y,z,intensity\n' + ROWS,
    "no-break spaces": PLAIN.replace(",-", ",\u00a0-"),
    "DOS": PLAIN + "\x1a",
    "padded": PLAIN.replace(",", "  ,\t"),
    "aligned": ROWS.replace(",", " \t "),
    "double tabs": ROWS.replace(",", "\t\t"),
    "empty rows": PLAIN.replace("\n", "\n,,,\n\n"),
    "no last line end": PLAIN.strip(),
    "exponents": PLAIN.replace("500000.25", "+5.0000025E+005"),
    "quoted commas": "".join(f'"{row}"\n' for row in ROWS.split())
    .replace(",", '","')
    .replace(".", ","),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_table(name, saved, copied):
    path = saved("in.csv", SPELLINGS[name])
    for cloud in (formats.read(path), formats.read(copied(path, chunk_points=1))):
        assert cloud.xyz.tolist() == XYZ
        assert {n: v.tolist() for n, v in cloud.attributes.items()} == {"intensity": [7, 300]}
    assert copied(path).read_bytes() == path.read_bytes()


def test_words_codes_blanks_and_long_numbers_come_back_as_they_were(saved, copied):
    path = saved(
        "in.csv",
        b"id,H\xf6he,Y,X,Z,note,gap,ns,time\n"
        b'007,1,2,3,4,"kerb, ""old""",,1700000000123456789,1700000000.123456789\n'
        b"008,1,5,6,7,caf\xe9,0.5,1700000000123456790,1700000000.123456790\n",
    )
    cloud = formats.read(path)
    assert cloud.xyz.tolist() == [[3, 2, 4], [6, 5, 7]]
    assert cloud.attributes["ns"].tolist() == [1700000000123456789, 1700000000123456790]
    assert copied(path).read_bytes() == path.read_bytes()


def test_all_digits_of_numpy_savetxt_are_numbers(tmp_path, copied):
    values = np.random.default_rng(5).normal(size=(30, 4))
    np.savetxt(tmp_path / "in.txt", values)
    assert np.array_equal(np.loadtxt(copied(tmp_path / "in.txt")), values)


def test_types_are_the_whole_files_from_the_first_chunk(saved, monkeypatch):
    monkeypatch.setattr("osq.formats.text.splitting._BLOCK_BYTES", 99)
    path = saved("in.xyz", "1 2 3 4\n" * 300 + "1 2 3 4.5\n")
    chunks = list(formats.read_chunks(path, chunk_points=100))
    assert [len(chunk) for chunk in chunks] == [100, 100, 100, 1]
    assert {chunk.attributes["intensity"].dtype.name for chunk in chunks} == {"float64"}


def test_a_first_row_with_an_empty_cell_is_no_title(saved):
    cloud = formats.read(saved("in.csv", ";1,5;2,25\n8;100;2\n"))
    assert np.array_equal(cloud.xyz, [[np.nan, 1.5, 2.25], [8, 100, 2]], equal_nan=True)


def test_pts_with_several_scans(saved, copied, tmp_path):
    row = "1.5 2.5 3.5 -900 10 20 30\n"
    path = saved("in.pts", f"1\n{row}2\n{row}{row}")
    cloud = formats.read(path)
    assert list(cloud.attributes) == ["intensity", "red", "green", "blue"]
    assert copied(path).read_bytes() == path.read_bytes()
    formats.write(tmp_path / "out.pts", cloud.take(slice(2)))
    assert (tmp_path / "out.pts").read_text() == f"2\n{row}{row}"


def test_changed_points_and_fields_get_a_true_header(saved, tmp_path):
    cloud = formats.read(saved("in.csv", SPELLINGS["decimal commas"])).take(slice(1))
    formats.write(tmp_path / "out.csv", replace(cloud, positions=cloud.xyz + 0.125, attributes={}))
    assert (tmp_path / "out.csv").read_text() == "x;y;z\n500000,375;5400000,625;-1,625\n"


@pytest.mark.parametrize("format", ["xyz", "csv", "txt", "asc", "pts"])
def test_an_empty_cloud(format, tmp_path):
    formats.write(tmp_path / f"out.{format}", PointCloud(np.empty((0, 3))))
    assert formats.read(tmp_path / f"out.{format}").positions.shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.csv", PLAIN + "1,2,3\n", "line 4 has 3 values"),
        ("in.csv", PLAIN + "1,2,n/a,4\n", "line 4 has z = 'n/a', which is not a plain number"),
        ("in.csv", PLAIN + '"1,234.5",2,3,4\n', "not a plain number"),
        ("in.csv", PLAIN + "1,2,1700000000123456789,4\n", "more digits"),
        ("in.csv", "a,b,c,d\n" + ROWS, "--fields"),
        ("in.csv", "1,10.5,20.5,3.5\n2,11.5,21.5,3.5\n", "point numbers"),
        ("in.txt", "P1 10.5 20.5 3.5\nP2 11.5 21.5 3.5\n", "--fields"),
        ("in.txt", PLAIN.encode("utf-16"), "UTF-16"),
        ("in.txt", "a letter, with no points\n", "three plain numbers"),
        ("in.txt", "X,Y,Z 1,2.5,3.5,4.5\n8\n", "three plain numbers"),
        ("in.csv", PLAIN + "#N/A,2,3,4\n", "x = '#N/A'"),
        ("in.txt", "289 814.15\t4 320 978.61\t170.76\n", "between thousands"),
        ("in.csv", "7,10.5,20.5,3.5\n2,11.5,21.5,3\n", "point numbers"),
        ("in.csv", "x,y,z,i\n1.5,2.5,3.5\n" + ROWS, "line 2 has 3 values"),
        ("in.xyz", "1.5 2.5\n1 2 3\n4 5 6\n", "line 1 has 2 values"),
        ("in.xyz", "1 2 3 TREE\n1 2 3\n4 5 6\n", "line 1 has 4 values"),
        ("in.xyz", "X Y Z\n1 2 3 4 5 6\n", "6 values for 3 columns"),
        ("in.csv", "x,y,z\n612,001.5,4,100,002.5,30.5\n", "between thousands"),
        ("in.csv", "612,001.5,4,100,002.5,30.5\n", "between thousands"),
        ("in.txt", "612 001.5 4 100 002.5 30.5\n", "between thousands"),
        ("in.txt", "61,200\t41,002\t980\n61,210\t41,003\t1,005\n", "between thousands"),
        ("in.csv", "61.200;41.002;980\n61.210;41.003;1.005\n", "between thousands"),
        ("in.csv", "x;y;z\n612.001,5;4.100.002,5;30,5\n", "between thousands"),
        ("in.csv", "id,x,y,z\n1,2,3,4\n# 2,3,4,5\n", "line 3 could be a comment or a point"),
        ("in.csv", 'x,y,z,n\n1,2,3,"\n4,5,6,"\n', "line 2 opens a quotation"),
        ("in.csv", 'x,y,z,n\n1,2,3,a\n1,2,3,"b\n4,5,6,c\n', "line 3 has a quotation mark"),
        ("in.csv", PLAIN + "1,2,3,4\n" * 300 + "\0\0", "line 304 holds zero bytes"),
        ("in.asc", "ncols 3\nnrows 1\ncellsize 1\n1.5 2.5 3.5\n", "raster"),
        ("in.csv", "Easting,Northing,RL,Target Height\n" + ROWS, "not understood"),
        ("in.csv", "Ost,Nord,Hoehe,Std X,Std Y,Std Z\n1.5,2,3,4,5,6\n", "not understood"),
        ("in.csv", "px,py,pz,normal_x,normal_y,normal_z\n1.5,2,3,4,5,6\n", "not understood"),
        ("in.txt", "Northing Easting Level\n1.5 2.5 3.5\n", "not understood"),
        ("in.txt", "# time x y depth\n0.5 1.5 2.5 3.5\n", "not understood"),
        ("in.txt", "Y (m) X (m) Z (m) Point Code\n1.5 2.5 3.5 A\n", "not understood"),
        ("in.xyz", "2 10.50 20.50 3.50\n" * 3, "point numbers or codes"),
        ("in.csv", "512,078,5412,123,31,450\n", "commas seem to mark decimals"),
        ("in.xyz", "\u22121.5 \u22122.5 3.5\n1.5 2.5 3.5\n", "line 1 has x ="),
        ("in.xyz", "-1.#IND -1.#IND -1.#IND\n1.5 2.5 3.5\n", "line 1 has x ="),
        ("in.pts", "3\n1 2 3\n", "declares 3 points and holds 1"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(name, content, cause, saved):
    with pytest.raises(InputError, match=cause):
        formats.read(saved(name, content))


def words_of(cloud, name):
    return [row.tobytes().rstrip(b"\0").decode() for row in cloud.attributes[name]]


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_every_line_with_coordinates_is_a_point(separator, saved, copied):
    lines = [
        "No,N,E,Z,What",
        "BM,20.5,10.5,1.5",
        "#B2,21.5,11.5,2.5,NAIL",
        "3,22.5,12.5,3.5,OLD,ELM",
    ]
    lines = lines if separator != "\t" else [*lines[:3], "3,22.5,12.5,3.5,OLD ELM"]
    path = saved("in.txt", "\n".join(lines).replace(",", separator))
    cloud = formats.read(path)
    assert cloud.xyz.tolist() == [[10.5, 20.5, 1.5], [11.5, 21.5, 2.5], [12.5, 22.5, 3.5]]
    assert words_of(cloud, "No") == ["BM", "#B2", "3"]
    assert [text.replace(",", " ") for text in words_of(cloud, "What")] == ["", "NAIL", "OLD ELM"]
    assert copied(path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "texts",
    [
        ["2.1", "2.10", "2.100"],
        ["+10", "+20", "-30"],
        ["01.05", "02.05", "11.05"],
        ["a\r\nb", '3"', ""],
    ],
)
def test_labels_stay_apart_even_without_a_recipe(texts, saved, through):
    rows = "".join(f'1.5,2.5,3.5,"{text.replace(chr(34), chr(34) * 2)}"\n' for text in texts)
    cloud = formats.read(saved("in.csv", "x,y,z,sheet\n" + rows))
    assert words_of(cloud, "sheet") == words_of(through(cloud, "txt"), "sheet") == texts


def test_names_with_spaces_over_columns_that_blanks_separate(saved):
    header = "//X Y Z Rf Gf Bf Number Of Returns Volume density (r=0.1) Roughness (0.5)\n"
    cloud = formats.read(saved("in.asc", header + "1.5 2.5 3.5 0.2 0.4 0.6 1 7.5 0.1\n"))
    expected = ["Number Of Returns", "Volume density (r=0.1)", "Roughness (0.5)"]
    assert list(cloud.attributes) == ["Rf", "Gf", "Bf", *expected]


def test_one_long_remark_does_not_widen_every_row(saved, copied, through, tmp_path):
    remark = "é" * 1500
    path = saved("in.csv", "x,y,z,note\n" + "1.5,2,3,ok\n" * 50 + f"1.5,2,3,{remark}\n")
    cloud = formats.read(path)
    assert cloud.attributes["note"].shape == (51, 10)
    assert copied(path).read_bytes() == path.read_bytes()
    formats.write(tmp_path / "out.txt", cloud.take(slice(None, None, -1)))
    assert remark in (tmp_path / "out.txt").read_text().splitlines()[1]
    with pytest.raises(LossError, match="long texts"):
        through(cloud, "ply")


@pytest.mark.parametrize("later", [PLAIN[:-30], PLAIN.replace("-1.75", "-1.25"), PLAIN + ROWS])
def test_a_table_that_changes_between_the_passes_is_refused(later, saved):
    path = saved("in.csv", PLAIN)
    with path.open("rb", buffering=0) as file:
        chunks = Text().read(file, Reading("csv", (), 1))
        path.write_text(later)
        with pytest.raises(InputError):
            list(chunks)


@pytest.mark.parametrize(
    ("text", "fields", "degrees"),
    [
        ("lon,lat,height\n149.1,-35.2,600\n", None, True),
        ("Latitude (deg) Longitude (deg) Alt\n-35.2 149.1 600\n", None, True),
        ("-35.2,149.1,600\n", "lat,lon,z", True),
        ("lon,lat,height\n512000.1,5400000.2,600\n", None, False),
        ("x,y,z\n149.1,-35.2,600\n", None, False),
    ],
)
def test_degrees_are_known_by_their_names(text, fields, degrees, saved, through):
    cloud = formats.read(saved("in.csv", text), fields=fields)
    for source in (
        cloud.source,
        formats.without_points(cloud.source),
        through(cloud, "xyz").source,
    ):
        assert formats.is_geographic(source) == degrees


def test_fields_settle_what_is_unclear(saved, copied, tmp_path):
    path = saved("in.csv", "1,10.5,20.5,3.5\n2,11.5,21.5,3.5\n")
    cloud = formats.read(path, fields="id,y,x,z")
    assert cloud.xyz[0].tolist() == [20.5, 10.5, 3.5]
    formats.write(tmp_path / "out.csv", cloud)
    assert (tmp_path / "out.csv").read_bytes() == path.read_bytes()


def test_text_never_becomes_a_spreadsheet_formula(saved, tmp_path):
    cloud = formats.read(saved("in.txt", "x y z =name\n1 2 3 =1+1\n"))
    with pytest.raises(LossError, match="formula"):
        formats.write(tmp_path / "out.csv", cloud)
    formats.write(tmp_path / "out.csv", cloud, allow_loss=True)
    assert (tmp_path / "out.csv").read_text() == "x,y,z,_=name\n1,2,3,'=1+1\n"


def test_coordinates_that_could_not_be_read_again_are_not_written(tmp_path):
    with pytest.raises(LossError, match="more digits"):
        formats.write(tmp_path / "out.xyz", PointCloud(np.array([[2**60 + 1, 0, 0]])))


@pytest.mark.parametrize(
    "text",
    [
        "Std X,pos_x,pos_y,Normal Height,Rod Height\n0.1,1.5,2.5,3.5,1.8\n",
        "Columns: X Y Z\n1.5 2.5 3.5\n",
        "X (m) Y (m) Z (m) Point Code\n1.5 2.5 3.5 A\n",
    ],
)
def test_other_words_do_not_move_the_axes(text, saved):
    assert formats.read(saved("in.txt", text)).xyz.tolist() == [[1.5, 2.5, 3.5]]


@pytest.mark.parametrize(
    ("separator", "note"),
    [(",", "on 2024 01 15 at 10 30 h"), (" ", "1;2;3;4;5;6"), ("\t", "a 1 2")],
)
def test_numbers_in_a_text_do_not_outvote_the_header(separator, note, saved):
    text = f"note,x,y,z\n{note},1.5,2.5,3.5\n".replace(",", separator)
    cloud = formats.read(saved("in.txt", text))
    assert (cloud.xyz.tolist(), words_of(cloud, "note")) == ([[1.5, 2.5, 3.5]], [note])


@pytest.mark.parametrize(("opening", "renewed"), [("2\n", "1\n"), ("0\n3\n", "0\n1\n")])
def test_a_pts_file_has_all_its_rows_and_a_part_a_true_count(opening, renewed, saved, through):
    cloud = formats.read(path := saved("in.pts", opening + "1 2 3\n" * 3))
    assert len(cloud) == 3 and len(through(cloud.take(slice(1)), "pts")) == 1
    assert path.with_stem("out").read_text() == renewed + "1 2 3\n"


def test_nor_does_text_after_a_semicolon_or_from_a_merged_table(saved, through):
    own = formats.read(saved("a.csv", "x,y,z,note\n1,2,3,ok\n"))
    other = formats.read(saved("b.txt", "x y z note\n1 2 3 a;=1+1\n1 2 3 +100;-2.5\n"))
    merged = formats.reconcile([own, other])(other)
    with pytest.raises(LossError, match="formula"):
        through(merged, "csv")
    assert words_of(through(merged, "csv", allow_loss=True), "note") == ["a;'=1+1", "+100;-2.5"]


@pytest.mark.parametrize("format", ["xyz", "txt"])
def test_degrees_beside_a_field_called_height(format, saved, through):
    back = through(formats.read(saved("in.csv", "lon,lat,z,height\n8.5,50.5,3,7\n")), format)
    assert list(back.attributes) == ["height"] and formats.is_geographic(back.source)


@pytest.mark.parametrize(
    "text",
    [
        "x y z code\n10 20 30 BM\n1,5 2,5 3,5 OLD ELM\n",
        "x y z a b\n10\t20\t30\t1\t2\n1.5\t2.5\t3.5\t\t2\n",
    ],
)
def test_a_header_that_fits_two_dialects_leaves_the_choice_to_the_rows(text, saved):
    assert formats.read(saved("in.txt", text)).xyz.tolist() == [[10, 20, 30], [1.5, 2.5, 3.5]]
