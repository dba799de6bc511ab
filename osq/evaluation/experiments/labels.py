"""Labelled scans, and how well a segmentation of their decoded points matches the labels."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import osq
from osq.cloud import PointCloud
from osq.errors import InputError
from osq.evaluation.metrics import Surface
from osq.runtime.wording import blaming

IGNORED = -1
_LEAST_SHARE = 0.01


class Task(NamedTuple):
    """The codes of each class, the finest cell that the network looks at, and the steps to try."""

    classes: dict[str, tuple[int, ...]]
    unit: float
    sensor_at_origin: bool
    steps: tuple[float, ...]


#: SemanticKITTI's labels in five groups, and LAS's classes in three.
TASKS = {
    "sweeps": Task(
        {
            "road": (40, 44, 60),
            "other ground": (48, 49, 72),
            "structure": (50, 51, 52),
            "vegetation": (70, 71),
            "vehicle": (10, 13, 16, 18, 20, 252, 256, 257, 258, 259),
        },
        0.25,
        True,
        (0.256, 0.128, 0.064, 0.032, 0.016, 0.008, 0.004, 0.002),
    ),
    "surveys": Task(
        {"ground": (2,), "vegetation": (3, 4, 5), "building": (6,)},
        1.0,
        False,
        (0.64, 0.32, 0.16, 0.08, 0.04),
    ),
}


class LabelledScan(NamedTuple):
    cloud: PointCloud
    labels: np.ndarray


def read_scan(path: Path, task: Task) -> LabelledScan | None:
    """Labels come from a .label file beside it, or else from its classification.

    A scan that does not have two of the task's classes is of no use, and gives None.
    """
    with blaming(path):
        cloud = osq.read(path)
    if (beside := path.with_suffix(".label")).exists():
        codes = np.fromfile(beside, "<u4") & 0xFFFF
        if len(codes) != len(cloud):
            raise InputError(f"{beside} has {len(codes):,} labels for {len(cloud):,} points")
    else:
        codes = cloud.attributes.get("classification", np.zeros(len(cloud)))
    members = np.array([np.isin(codes, members) for members in task.classes.values()])
    if np.count_nonzero(members.sum(axis=1) > _LEAST_SHARE * len(cloud)) < 2:
        return None
    labels = np.where(members.any(axis=0), members.argmax(axis=0), IGNORED)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    return LabelledScan(cloud.take(finite), labels[finite])


def class_ious(
    scans: Sequence[LabelledScan],
    seen: Sequence[np.ndarray],
    segment: Callable[[np.ndarray], np.ndarray],
    classes: int,
) -> np.ndarray:
    """Segments what is `seen` of each scan. A labelled point takes its nearest one's class.

    A class that no scan has gets NaN.
    """
    confusion = np.zeros((classes, classes))
    for scan, xyz in zip(scans, seen, strict=True):
        surface, known = Surface(xyz), scan.labels != IGNORED
        predicted = segment(surface.points)[surface.nearest(scan.cloud.xyz[known])]
        np.add.at(confusion, (scan.labels[known], predicted), 1)
    hits, present = confusion.diagonal(), confusion.sum(axis=1)
    return hits / np.where(present, present + confusion.sum(axis=0) - hits, np.nan)
