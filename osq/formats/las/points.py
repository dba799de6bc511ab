"""LAS point records: the standard dimensions, their bit fields, and the extra bytes after them."""

import functools
import struct
from dataclasses import dataclass

import numpy as np
from laspy.point import dims

from osq.errors import InputError
from osq.formats import columns, precision
from osq.formats.columns import Columns
from osq.formats.las.header import Header
from osq.formats.options import Writing

POINT_FORMATS = range(11)
WAVEFORM_FORMATS = (4, 5, 9, 10)
AXES = ("X", "Y", "Z")
#: Points that lack these get 1, since programs skip return 0 of 0.
RETURNS = ("return_number", "number_of_returns")
EXTRA_BYTES = (b"LASF_Spec", 4)
EXTRA_TYPES = [np.dtype("<" + code) for code in "BbHhIiQqfd"]  # Data types 1 to 10.
NAME_BYTES = 32
_UNDESCRIBED = "extra_bytes"
_DESCRIPTOR = struct.Struct("<2xBB32s76x3d3d32x")  # Type, options, name, scales, offsets.
_HAS_NO_DATA, _HAS_RANGE, _HAS_SCALE, _HAS_OFFSET = 1, 2 | 4, 8, 16
# Where a descriptor has three values of 64 bits.
_NO_DATA_AT, _LOWEST_AT, _HIGHEST_AT, _SCALES_AT, _DESCRIPTION_AT = 40, 64, 88, 112, 160


@dataclass(frozen=True)
class Extra:
    """A field of the extra bytes. Bytes that no record describes have no descriptor."""

    name: str
    dtype: np.dtype
    length: int | None
    descriptor: bytes

    @classmethod
    def new(cls, name: str, dtype: np.dtype) -> "Extra":
        fields = EXTRA_TYPES.index(dtype) + 1, _HAS_RANGE, name.encode(errors="replace"), *[0] * 6
        return cls(name, dtype, None, _DESCRIPTOR.pack(*fields))

    @property
    def _options(self) -> int:
        """For plain bytes, the descriptor has their count in this place."""
        return self.descriptor[3] if self.descriptor and self.descriptor[2] else 0

    @property
    def _wide(self) -> np.dtype:
        return np.dtype(f"<{self.dtype.kind}8")

    @property
    def states_range(self) -> bool:
        return bool(self._options & _HAS_RANGE)

    @property
    def no_data(self) -> np.ndarray | None:
        """The stored value that stands for none."""
        if not self._options & _HAS_NO_DATA:
            return None
        stated = np.frombuffer(self.descriptor, self._wide, self.length or 1, _NO_DATA_AT)
        with np.errstate(all="ignore"):
            return stated.astype(self.dtype).reshape(self.length or ())

    @property
    def meaning(self) -> object:
        """Equal for fields whose stored values stand for the same."""
        numbers = (
            self.descriptor[_NO_DATA_AT:_LOWEST_AT],
            self.descriptor[_SCALES_AT:_DESCRIPTION_AT],
        )
        return self.dtype, self.length, self._options & ~_HAS_RANGE, numbers

    def ranged(self, ends: np.ndarray | None) -> bytes:
        """The descriptor with this lowest and highest value, or with no range."""
        changed = bytearray(self.descriptor)
        if ends is None or np.isnan(ends).any():
            changed[3] &= ~_HAS_RANGE
            return bytes(changed)
        for place, end in zip((_LOWEST_AT, _HIGHEST_AT), ends.astype(self._wide), strict=True):
            changed[place : place + end.nbytes] = end.tobytes()
        return bytes(changed)

    def matches(self, attributes: Columns) -> bool:
        """Whether this field is among the attributes, with its own type and shape."""
        values = attributes.get(self.name)
        shape = (self.length,) if self.length else ()
        return values is not None and (values.dtype, values.shape[1:]) == (self.dtype, shape)

    def real(self, values: np.ndarray) -> np.ndarray:
        """The values with the descriptor's scale and offset applied, and NaN for none."""
        options, no_data, real = self._options, self.no_data, values
        if options & (_HAS_SCALE | _HAS_OFFSET):
            numbers = _DESCRIPTOR.unpack(self.descriptor)[3:]
            scale = numbers[: self.length or 1] if options & _HAS_SCALE else 1.0
            offset = numbers[3:][: self.length or 1] if options & _HAS_OFFSET else 0.0
            with np.errstate(all="ignore"):
                real = values.astype(np.float64) * scale + offset
        # No float holds every integer of 64 bits.
        if no_data is None or (real.dtype.kind != "f" and real.itemsize == 8):
            return real
        with np.errstate(all="ignore"):
            return np.where(
                values == no_data, np.nan, real.astype(np.result_type(real, np.float32))
            )


@functools.cache
def dimensions(point_format: int) -> dict[str, tuple[str, np.dtype, int]]:
    """Each standard dimension's field in the record, its type, and its bit mask or 0."""
    record = dims.ALL_POINT_FORMATS_DTYPE[point_format]
    found: dict[str, tuple[str, np.dtype, int]] = {}
    for name in record.names:
        parts = dims.COMPOSED_FIELDS[point_format].get(name, [(name, 0)])
        found |= {part: (name, record[name], mask) for part, mask in parts}
    return found


def standard_size(point_format: int) -> int:
    return dims.ALL_POINT_FORMATS_DTYPE[point_format].itemsize


def holds(point_format: int, name: str, values: np.ndarray) -> bool:
    """Whether a standard dimension has room for these values."""
    _, dtype, mask = dimensions(point_format)[name]
    if values.ndim != 1 or not precision.fits(values, dtype):
        return False
    return not mask or int(values.max(initial=0)) <= (mask >> _shift(mask))


class PointLayout:
    """Turns records into columns and back."""

    def __init__(self, point_format: int, extras: list[Extra]) -> None:
        self.point_format, self.extras = point_format, extras
        self.dimensions = dimensions(point_format)
        fields = {field: dtype for field, dtype, _ in self.dimensions.values()}
        standard = [(field, dtype.newbyteorder("<"), None) for field, dtype in fields.items()]
        self.record = columns.record_type(standard + [(e.name, e.dtype, e.length) for e in extras])

    @classmethod
    def of(cls, header: Header) -> "PointLayout":
        point_format, size = header["point_format"], header["record_size"]
        if point_format not in POINT_FORMATS:
            raise InputError(f"LAS point format {point_format} is not one of 0 to 10")
        spare = size - standard_size(point_format)
        if spare < 0:
            raise InputError(f"records of {size} bytes are too short for format {point_format}")
        described = b"".join(r.data for r in header.records if r.key == EXTRA_BYTES)
        extras = _extras(described, spare)
        taken = reserved_names(point_format)
        names = columns.unique([*taken, *(extra.name for extra in extras)])[len(taken) :]
        pairs = zip(names, extras, strict=True)
        return cls(point_format, [Extra(n, e.dtype, e.length, e.descriptor) for n, e in pairs])

    def unpack(self, records: np.ndarray) -> tuple[np.ndarray, Columns]:
        """Positions and attributes."""
        fields = {name: columns.native(values) for name, values in columns.split(records).items()}
        found = {
            name: (fields[field] & mask) >> _shift(mask) if mask else fields[field]
            for name, (field, _, mask) in self.dimensions.items()
        }
        found |= {extra.name: fields[extra.name] for extra in self.extras}
        return np.stack([found.pop(axis) for axis in AXES], axis=1), found

    def pack(self, positions: np.ndarray, attributes: Columns, writing: Writing) -> np.ndarray:
        fields = dict(zip(AXES, positions.T, strict=True))
        for name, values in attributes.items():
            field, dtype, mask = self.dimensions.get(name, (name, values.dtype, 0))
            if mask:
                if not holds(self.point_format, name, values):
                    writing.lose(f"{name!r} in the {mask.bit_count()} bits of its point format")
                values = np.minimum(precision.cast(values, dtype), mask >> _shift(mask))
                values = fields.get(field, 0) | (values << _shift(mask))
            fields[field] = values
        return columns.pack(fields, self.record, writing)


def reserved_names(point_format: int) -> list[str]:
    """The names that no extra field can have."""
    standard = dimensions(point_format)
    return list(dict.fromkeys([*standard, *(field for field, _, _ in standard.values())]))


def _shift(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def _extras(described: bytes, spare: int) -> list[Extra]:
    """The fields in `spare` bytes, as far as their descriptors make sense."""
    extras = []
    for start in range(0, len(described) - _DESCRIPTOR.size + 1, _DESCRIPTOR.size):
        descriptor = described[start : start + _DESCRIPTOR.size]
        code, options, name, *_ = _DESCRIPTOR.unpack(descriptor)
        # Type 0 is `options` plain bytes; 11 to 30 are pairs and triples of the first ten.
        more, index = divmod(code - 1, len(EXTRA_TYPES)) if code else (options - 1, 0)
        size = EXTRA_TYPES[index].itemsize * (more + 1)
        if code > 3 * len(EXTRA_TYPES) or size > spare:
            break
        if size:
            text = name.partition(b"\0")[0].decode(errors="replace") or _UNDESCRIBED
            extras.append(Extra(text, EXTRA_TYPES[index], more + 1 if more else None, descriptor))
        spare -= size
    if spare:
        extras.append(Extra(_UNDESCRIBED, EXTRA_TYPES[0], spare if spare > 1 else None, b""))
    return extras
