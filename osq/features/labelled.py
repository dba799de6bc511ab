"""Clouds with class labels, for training and for measuring."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from osq.errors import InputError
from osq.features.shapes import cloud_files, sampled

_POINTS_KEPT = 2048  # Of each file: enough that every step can draw another sample.


@dataclass(frozen=True, eq=False)
class Labelled:
    """Normalised float32 clouds of [N, P, 3], and for each an index into `classes`."""

    clouds: np.ndarray
    labels: np.ndarray
    classes: list[str]

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        return Labelled(self.clouds[rows], self.labels[rows], self.classes)

    def split(self, share: float) -> tuple["Labelled", "Labelled"]:
        """The rest, and that share of each class. The same data always splits the same way."""
        order = np.random.default_rng(0).permutation(len(self.labels))
        held = np.zeros(len(order), bool)
        for label, name in enumerate(self.classes):
            rows = order[self.labels[order] == label]
            if len(rows) < 2:
                raise InputError(f"class {name} needs two clouds or more, to train and to validate")
            held[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
        return self.take(~held), self.take(held)


def read_labelled(path: Path, least_points: int = 1) -> Labelled:
    """A folder with a subfolder for each class, or an .npz of points, labels and class_names."""
    data = _read_folder(path, least_points) if path.is_dir() else _read_archive(path, least_points)
    if len(data.classes) < 2:
        raise InputError(f"{path} needs two classes or more, each a subfolder of point clouds")
    return data


def _read_folder(folder: Path, least_points: int) -> Labelled:
    files: dict[str, list[Path]] = {}
    for path in cloud_files(folder):
        if path.parent != folder:
            files.setdefault(path.relative_to(folder).parts[0], []).append(path)
    if not files:
        raise InputError(f"{folder} has no subfolders of point clouds")
    clouds = [sampled(paths, max(least_points, _POINTS_KEPT)) for paths in files.values()]
    labels = np.repeat(np.arange(len(clouds)), [len(part) for part in clouds])
    return Labelled(np.concatenate(clouds), labels, list(files))


def _read_archive(path: Path, least_points: int) -> Labelled:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            points, labels, names = (archive[key] for key in ("points", "labels", "class_names"))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read labelled clouds from {path}: {error}") from error
    if not (
        (points.ndim, names.ndim) == (3, 1)
        and labels.shape == points.shape[:1]
        and np.isin(labels, np.arange(len(names))).all()
    ):
        raise InputError(f"{path} needs points of [N, P, 3] and N labels that index class_names")
    clouds = sampled(points, max(least_points, points.shape[1]))
    return Labelled(clouds, labels.astype(np.int64), [str(name) for name in names])
