"""Decodes a file of either kind, and hashes the result as conformance/README.md says."""

import hashlib

import numpy as np

from .basic import TYPES, require, sized, varint
from .container import Cloud, decode_cloud
from .features import decode_codes
from .sections import File


def decode(data: bytes, level: int | None = None) -> Cloud | np.ndarray:
    """A cloud, or a classification file's symbols. Raises `Refusal`."""
    file = File(data)
    require(file.kind in (0, 1), f"a file of kind {file.kind}", "unsupported")
    with np.errstate(all="ignore"):  # infinities and NaN are part of the arithmetic
        return decode_cloud(file, level) if file.kind == 0 else decode_codes(file)


def array_form(array: np.ndarray) -> bytes:
    columns = array.shape[1] if array.ndim == 2 else 0
    return varint(TYPES.index(array.dtype)) + varint(len(array)) + varint(columns) + array.tobytes()


def digest(result: Cloud | np.ndarray) -> str:
    """The SHA-256 of the canonical form."""
    if isinstance(result, np.ndarray):
        return hashlib.sha256(array_form(result)).hexdigest()
    form = sized(result.format.encode()) + sized(result.crs.encode()) + sized(result.metadata)
    form += (np.array([result.scale, result.offset], "<f8") + 0.0).tobytes()
    form += array_form(result.positions)
    for name, values in result.attributes.items():
        form += sized(name.encode()) + array_form(values)
    return hashlib.sha256(form).hexdigest()
