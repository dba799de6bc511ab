"""The valid points of several scans as one cloud, in the frame that their poses share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import LimitError
from osq.fields import NORMALS
from osq.formats.columns import Columns, unique
from osq.formats.merging import reconcile

MAX_SCANS = 1 << 15
MAX_FIELDS = 256


class Scan(Protocol):
    """Its *records* are a cloud in the file's own terms, with a row for each ray."""

    def no_records(self) -> PointCloud: ...

    def points(self, records: PointCloud) -> PointCloud:
        """The rays with a return, in the project's frame."""


class Project:
    def __init__(self, scans: Sequence[Scan], source: Source) -> None:
        self._scans, self._source = scans, source
        templates = [self._numbered(n, scan.no_records()) for n, scan in enumerate(scans)]
        check_fields(len({name for one in templates for name in one.attributes}) - 1)
        templates = templates or [PointCloud(np.zeros((0, 3)), {"scan": np.zeros(0, np.uint16)})]
        self._adapt = reconcile(templates, allow_loss=True)
        #: No points, with the fields of all scans.
        self.empty = replace(self._adapt(templates[0]), source=source)

    def points(self, number: int, records: PointCloud) -> PointCloud:
        return replace(self._adapt(self._numbered(number, records)), source=self._source)

    def _numbered(self, number: int, records: PointCloud) -> PointCloud:
        with np.errstate(all="ignore"):
            cloud = self._scans[number].points(records)
        fields = cloud.attributes
        first, *names = unique(["scan", *fields])
        numbers = {first: np.full(len(cloud), number, np.uint16)}
        return replace(cloud, attributes=dict(zip(names, fields.values(), strict=True)) | numbers)


def placed(
    axes: Sequence[np.ndarray], pose: np.ndarray, attributes: Columns, is_valid: np.ndarray
) -> PointCloud:
    """`pose` is a 3 x 4 matrix. Normals turn with the points."""
    positions = np.column_stack(_turned(axes, pose)) + pose[:, 3]
    if attributes.keys() >= {*NORMALS}:
        normals = [attributes[name] for name in NORMALS]
        dtype = np.result_type(np.float32, *normals)
        turned = (values.astype(dtype) for values in _turned(normals, pose))
        attributes = attributes | dict(zip(NORMALS, turned, strict=True))
    is_valid = is_valid & np.isfinite(positions).all(axis=1)
    cloud = PointCloud(positions, attributes)
    return cloud if is_valid.all() else cloud.take(is_valid)


def _turned(axes: Sequence[np.ndarray], pose: np.ndarray) -> list[np.ndarray]:
    """The sums are spelled out, as BLAS rounds differently by machine."""
    x, y, z = axes
    return [a * x + b * y + c * z for a, b, c, _ in pose]


def check_scans(count: int) -> None:
    if count > MAX_SCANS:
        raise LimitError(f"the file has more scans than the limit of {MAX_SCANS:,}")


def check_fields(count: int) -> None:
    if count > MAX_FIELDS:
        raise LimitError(f"the scans have {count:,} fields; the limit is {MAX_FIELDS}")
