"""Whether values survive a change of type."""

import numpy as np


def storable(dtype: np.dtype) -> np.dtype:
    """The little-endian type, among the ten that formats share, for values of `dtype`."""
    if dtype.kind == "f":
        return np.dtype("<f4" if dtype.itemsize <= 4 else "<f8")
    return np.dtype(f"<{'i' if dtype.kind == 'i' else 'u'}{dtype.itemsize}")


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values that `dtype` has."""
    with np.errstate(all="ignore"):
        if dtype.kind in "iu" and not np.can_cast(values.dtype, dtype):
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            if values.dtype.kind == "f":
                values = np.nan_to_num(np.rint(values.astype(np.float64)))
                return np.clip(values, low, np.nextafter(high + 1.0, 0)).astype(dtype)
            own = np.iinfo(values.dtype)
            values = np.clip(values, max(low, own.min), min(high, own.max))
        return values.astype(dtype, copy=False)


def fits(values: np.ndarray, dtype: np.dtype) -> bool:
    """Whether `dtype` holds every value. A float32 holds the decimals that it prints as."""
    if (values.dtype.kind, values.dtype.itemsize) == (dtype.kind, dtype.itemsize):
        return True
    narrow = cast(values, dtype)
    with np.errstate(all="ignore"):
        same = (narrow.astype(values.dtype) == values) & (narrow == values)
        same |= (narrow != narrow) & (values != values)
        if values.dtype.kind == "f" and dtype.kind == "f" and not same.all():
            return _prints_as(narrow[~same].astype(np.float64), values[~same])
    return bool(same.all())


def _prints_as(narrow: np.ndarray, wide: np.ndarray) -> bool:
    """Whether each narrow value, rounded to some number of decimal digits, is the wide one."""
    unit = 10.0 ** np.ceil(np.log10(2 * np.abs(narrow - wide)))
    units = wide / unit
    return bool((np.abs(units - np.rint(units)) <= np.abs(units) * 2.0**-50).all())
