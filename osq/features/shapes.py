"""From files and arrays to the fixed-size, normalised clouds that an encoder takes."""

from collections.abc import Iterable, Iterator
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from osq import formats
from osq.cloud import PointCloud
from osq.errors import InputError, LimitError
from osq.features.summary import MAX_CLOUDS
from osq.io.storage import PIPE
from osq.runtime.wording import blaming

Shape = np.ndarray | PointCloud | str | PathLike[str]
Shapes = Shape | Iterable[Shape]
_STACK_POINTS = 1 << 16  # Normalised together: enough to hide Python, few enough to stay in cache.
_BLOCK_CLOUDS = 512
_GOLDEN_RATIO = 0.6180339887498949
_UNNORMALISED_LIMIT = 1e6


def cloud_files(folder: Path) -> list[Path]:
    """The point clouds in a folder and below it, sorted by path. Hidden files are left out."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and formats.format_of(path.name)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def sampled(shapes: Shapes, points: int, normalise: bool = True) -> np.ndarray:
    """Every cloud of `shapes` as float32 [N, points, 3], centred and scaled to the unit ball."""
    return np.concatenate(list(sampled_blocks(shapes, points, normalise)))


def sampled_blocks(shapes: Shapes, points: int, normalise: bool) -> Iterator[np.ndarray]:
    """The same, a block at a time, and at least one. Blocks do not depend on the input's form."""
    clouds = _samples(shapes, points, normalise)
    while True:
        block = list(islice(clouds, _BLOCK_CLOUDS))
        yield np.array(block, np.float32).reshape(-1, points, 3)
        if len(block) < _BLOCK_CLOUDS:
            return


def _samples(shapes: Shapes, points: int, normalise: bool) -> Iterator[np.ndarray]:
    count = 0
    for name, stack in _stacks(shapes, "the input"):
        if (count := count + len(stack)) > MAX_CLOUDS:
            raise LimitError(f"there are more than {MAX_CLOUDS:,} clouds: split them up")
        step = max(1, _STACK_POINTS // max(1, stack.shape[1]))
        for start in range(0, len(stack), step):
            yield from _finite_samples(stack[start : start + step], points, normalise, name)


def write_clouds(path: Path, clouds: list[np.ndarray]) -> None:
    """A .npy gets [N, P, 3], in which smaller clouds repeat their points.

    Any other format gets one cloud to look at, and if there were several, a field that says which.
    """
    sizes = [len(cloud) for cloud in clouds]
    if _is_npy(path):
        shape = (max(sizes, default=0), 3)
        stack = np.array([np.resize(cloud, shape) for cloud in clouds], np.float32)
        with path.open("wb") as file:
            np.save(file, stack.reshape(len(clouds), *shape))
        return
    owners = np.repeat(np.arange(len(clouds), dtype=np.uint32), sizes)
    points = np.concatenate([np.empty((0, 3), np.float32), *clouds])
    fields = {"cloud": owners} if len(clouds) > 1 else {}
    formats.write(path, PointCloud(points, fields), allow_loss=True)


def _is_npy(path: Path) -> bool:
    """A pipe has no extension, and carries a .npy."""
    return formats.format_of(path.name) == "npy" or path.name == PIPE


def _stacks(shapes: Shapes, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays of [N, P, 3], each with a name for error messages."""
    if isinstance(shapes, str | PathLike):
        yield from _stacks_at(Path(shapes))
    elif isinstance(shapes, PointCloud):
        yield name, shapes.xyz[None]
    elif isinstance(shapes, np.ndarray):
        if shapes.ndim not in (2, 3) or shapes.shape[-1] != 3 or shapes.dtype.kind not in "iuf":
            raise InputError(
                f"{name} must be [P, 3] or [N, P, 3] numbers, "
                f"not {shapes.dtype} of shape {shapes.shape}"
            )
        yield name, shapes if shapes.ndim == 3 else shapes[None]
    elif isinstance(shapes, Iterable):
        for index, shape in enumerate(shapes):
            yield from _stacks(shape, f"cloud {index}")
    else:
        raise InputError(f"{name} is a {type(shapes).__name__}, not an array, a cloud or a path")


def _stacks_at(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    if not path.exists():
        raise InputError(f"cannot read {path}: there is no such file or folder")
    if path.is_dir():
        files = cloud_files(path)
        if not files:
            raise InputError(f"{path} holds no point clouds")
        yield from _stacks(files, str(path))
        return
    if _is_npy(path):
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path}: {error}") from error
        if array.ndim == 3:
            yield from _stacks(array, str(path))
            return
    with blaming(path):
        cloud = formats.read(path, format="npy" if _is_npy(path) else None)
    yield from _stacks(cloud, str(path))


def _finite_samples(stack: np.ndarray, points: int, normalise: bool, name: str) -> np.ndarray:
    if stack.shape[1] == 0:
        raise InputError(f"{name} has a cloud without a finite point")
    if np.isfinite(stack).all():
        return _sample(stack, points, normalise, name)
    clouds = (cloud[None, np.isfinite(cloud).all(axis=1)] for cloud in stack)
    return np.concatenate([_finite_samples(cloud, points, normalise, name) for cloud in clouds])


def _sample(stack: np.ndarray, points: int, normalise: bool, name: str) -> np.ndarray:
    axes = np.array(stack.transpose(0, 2, 1), np.float64, order="C")
    if normalise:
        _shrink(axes, np.abs(axes).max(axis=(1, 2)))  # So that no sum or square overflows.
        axes -= axes[:, :, :1].copy()  # So that equal points cancel exactly.
        axes -= axes.mean(axis=2, keepdims=True)
        _shrink(axes, np.sqrt(np.einsum("nap,nap->np", axes, axes).max(axis=1)))
    elif np.abs(axes).max() > _UNNORMALISED_LIMIT:
        raise InputError(f"{name} lies far outside the unit ball, so it must be normalised")
    chosen = axes.take(sample_rows(stack.shape[1], points), axis=2)
    return np.ascontiguousarray(chosen.transpose(0, 2, 1), np.float32)


def _shrink(axes: np.ndarray, sizes: np.ndarray) -> None:
    axes /= np.where(sizes > 0, sizes, 1)[:, None, None]


def sample_rows(count: int, wanted: int) -> np.ndarray:
    """Which of `count` rows to take. Too few are repeated, which a maximum does not notice."""
    rows = np.arange(wanted)
    if count <= wanted:
        return rows % count
    # One row from each stretch, at an irregular place: a fixed stride would follow scan lines.
    edges = np.arange(wanted + 1) * count // wanted
    return edges[:-1] + (rows * _GOLDEN_RATIO % 1 * np.diff(edges)).astype(np.int64)
