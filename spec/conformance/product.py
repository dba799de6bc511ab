"""Decodes with the `osq` package, and gives the result in the reference decoder's terms."""

import numpy as np

import osq
from osq import errors, features

from ..reference.basic import Reason, Refusal
from ..reference.container import Cloud

REASONS: dict[type[Exception], Reason] = {
    errors.DamagedFileError: "damaged",
    errors.UnsupportedError: "unsupported",
    errors.ModelError: "model",
    errors.LimitError: "limit",
    errors.InputError: "foreign",
}


def decode(data: bytes, level: int | None = None) -> Cloud | np.ndarray:
    try:
        with osq.open(data) as file:
            if file.info["kind"] == "features":
                return features.decode(data).symbols
            cloud = file.read(max_level=level)
    except tuple(REASONS) as error:
        raise Refusal(REASONS[type(error)], str(error)) from error
    return as_result(cloud)


def as_result(cloud: osq.PointCloud) -> Cloud:
    scale, offset, source = np.array(cloud.scale), np.array(cloud.offset), cloud.source
    return Cloud(
        cloud.positions, scale, offset, cloud.attributes, source.format, source.crs, source.metadata
    )
