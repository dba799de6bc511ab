import numpy as np
import pytest

from osq.cloud import PointCloud
from osq.errors import DamagedFileError, InputError, LimitError, OptionError
from osq.geometry.grid import Grid
from osq.geometry.gridding import GridChooser


def grid_of(cloud, chunks=1, **options):
    chooser = GridChooser()
    for rows in np.array_split(np.arange(len(cloud)), chunks):
        chooser.add(cloud.take(rows))
    return chooser.choose(**options)


def sweep(seed=0):
    millimetres = np.random.default_rng(seed).integers(-80_000, 80_000, (2000, 3))
    return PointCloud((millimetres / 1000).astype(np.float32))


def tile(scale=(0.01, 0.01, 0.01), offset=(500_000.0, 5_400_000.0, 0.0), pitch=1):
    stored = np.random.default_rng(1).integers(0, 20_000, (2000, 3)) * pitch
    return PointCloud(stored.astype(np.int32), scale=scale, offset=offset)


def random_cloud(random):
    count = random.choice([1, 2, 50, 600])
    values = random.normal(size=(count, 3)) * 10 ** random.uniform(-2, 4, 3)
    values += random.choice([0, 0, 100, 5e6])
    match random.integers(4):
        case 0:
            scale = tuple(random.choice([0.01, 0.001, 0.00025, 1], 3))
            offset = tuple(random.choice([0, 4e5, 0.1234567], 3))
            return PointCloud((values * 10).astype(np.int32), scale=scale, offset=offset)
        case 1:
            return PointCloud(values.round(random.integers(4)).astype(random.choice(["f4", "f8"])))
        case 2:
            return PointCloud(random.integers(-128, 128, (count, 3)).astype(np.int8))
    return PointCloud(values.astype(random.choice(["f4", "f8"])))


def error_of(cloud, grid, level):
    cells, placed = grid.cells(cloud)
    moved = grid.cloud(cells >> (grid.depth - level), level)
    return np.abs(moved.xyz - cloud.xyz[placed]).max(axis=0)


@pytest.mark.parametrize("seed", range(8))
def test_the_stated_error_is_true_and_within_half_a_step(seed):
    random = np.random.default_rng(seed)
    for _ in range(100):
        cloud, step = random_cloud(random), random.choice([0.001, 0.015, 0.02, 0.033, 1 / 3, 7])
        options = random.choice([{"step": step}, {"depth": int(random.integers(1, 24))}, {}])
        grid = grid_of(cloud, random.integers(1, 4), centres_only=True, **options)
        assert Grid.from_bytes(grid.to_bytes()) == grid
        assert error_of(cloud, grid, grid.depth).max() <= grid.max_error
        assert grid.depth <= options.get("depth", 48)
        if "step" in options:
            assert grid.max_error <= step * 0.502 + 1e-4 + np.abs(cloud.xyz).max() * 2.0**-23
        cells, _ = grid.cells(cloud)
        assert np.array_equal(grid.cells(grid.cloud(cells, grid.depth))[0], cells)


@pytest.mark.parametrize("cloud", [sweep(), tile(), tile(scale=(0.01, 0.01, 0.001))])
@pytest.mark.parametrize("options", [{}, {"depth": 12}, {"step": 0.033}])
def test_every_level_is_within_half_its_cell(cloud, options):
    grid = grid_of(cloud, **options)
    side = np.ptp(cloud.xyz, axis=0).max()
    assert max(grid.step) * 2**grid.depth <= 4 * side
    for level in range(grid.depth + 1):
        half = np.multiply(grid.step, 2 ** (grid.depth - level)) / 2
        assert (error_of(cloud, grid, level) <= half + 2e-5).all()


def test_floats_that_stand_for_decimals_are_found():
    for cloud in (sweep(), PointCloud(sweep().xyz)):
        grid = grid_of(cloud, chunks=3)
        assert (grid.step, grid.lossy, grid.max_error) == ((0.001,) * 3, False, 0)
        assert len(grid.to_bytes()) <= 36
    assert not error_of(sweep(), grid_of(sweep()), 18).any()


def test_a_common_divisor_widens_the_cells():
    assert grid_of(tile(scale=(0.001,) * 3, pitch=10)).step == (0.01,) * 3


def test_off_grid_floats_get_millimetre_cells():
    assert grid_of(PointCloud(sweep().xyz * 1.0123456789)).step == (0.001,) * 3


def test_depth_gives_power_of_two_multiples_and_is_exact_past_the_source():
    assert grid_of(sweep(), depth=12).step == (0.064,) * 3
    assert not grid_of(sweep(), depth=20).lossy
    assert not grid_of(tile(), step=0.002).lossy


@pytest.mark.parametrize(("step", "scale"), [(0.02, 0.01), (0.064, 0.01), (0.015, 0.001)])
def test_the_scale_is_kept_where_the_bound_holds(step, scale):
    grid = grid_of(tile(), step=step)
    moved = grid.cloud(grid.cells(tile())[0], grid.depth)
    assert (moved.scale, moved.positions.dtype) == ((scale,) * 3, np.int32)


@pytest.mark.parametrize("options", [{"depth": 9}, {"step": 0.3}, {"step": 1 / 3}])
def test_zero_is_a_centre(options):
    for xyz in (sweep().positions, sweep().xyz * 1.0123456789):
        xyz[0] = 0
        grid = grid_of(PointCloud(xyz), **options)
        assert not grid.cloud(grid.cells(PointCloud(xyz))[0], grid.depth).positions[0].any()


def test_degrees_make_cubes_in_metres():
    cloud = tile(scale=(1e-7, 1e-7, 0.01), offset=(10.0, 60.0, 0.0))
    metres = np.multiply(grid_of(cloud, depth=8, geographic=True).step, (55_660, 111_320, 1))
    assert metres.max() < 2 * metres.min()
    assert grid_of(cloud, step=(1e-5, 1e-5, 0.5)).step == pytest.approx((1e-5, 1e-5, 0.5))


def test_markers_have_no_cell_and_outliers_do():
    xyz = sweep().positions
    xyz[:4, 0] = np.nan, -np.inf, np.finfo(np.float32).max, 1e25
    grid = grid_of(PointCloud(xyz))
    assert grid.cells(PointCloud(xyz))[1][:5].tolist() == [False, False, False, True, True]
    assert grid.depth <= 21
    with pytest.raises(LimitError, match="outliers"):
        grid_of(PointCloud(xyz), step=0.01)


@pytest.mark.parametrize("xyz", [np.empty((0, 3)), np.full((2, 3), np.nan)])
@pytest.mark.parametrize("options", [{}, {"depth": 5}, {"step": 0.1}])
def test_clouds_without_a_place(xyz, options):
    grid = grid_of(PointCloud(xyz), **options)
    assert len(grid.cloud(grid.cells(PointCloud(xyz))[0], grid.depth)) == 0


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 0},
        {"depth": 49},
        {"step": 0},
        {"step": np.nan},
        {"step": (1, 2)},
        {"depth": 3, "step": 1},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError):
        grid_of(sweep(), **options)


def test_a_zero_scale_is_refused():
    with pytest.raises(InputError, match="scale"):
        grid_of(tile(scale=(0.0, 1.0, 1.0)))


def test_a_damaged_description_is_refused():
    good = grid_of(tile()).to_bytes()
    for bad in (*(good[:n] for n in range(len(good))), good + b"\0", b"\0" + good[1:]):
        with pytest.raises(DamagedFileError):
            Grid.from_bytes(bad)
