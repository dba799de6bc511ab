import numpy as np
import pytest

from osq import formats
from osq.fields import NORMALS
from tests.bundle.scan_files import cartesian, e57, ptx, rays, real

SCAN = rays(3, 4)
ALONG_X = {f"normal{axis}": real(np.full(len(SCAN["row"]), float(axis == "X"))) for axis in "XYZ"}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("in.e57", e57([cartesian(SCAN) | ALONG_X] * 2)),
        ("in.ptx", ptx([SCAN] * 2, "{} {} {} {} {} {} {} 1 0 0")),
    ],
    ids=["e57", "ptx"],
)
def test_normals_turn_with_their_scan(name, data, saved):
    fields = formats.read(saved(name, data)).attributes
    normals = np.column_stack([fields[axis] for axis in NORMALS])
    assert np.allclose(normals, np.eye(3)[fields["scan"]], atol=1e-7)
