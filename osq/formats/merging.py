"""Brings the chunks of several clouds to one scale and one set of fields."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce

import numpy as np

from osq.cloud import PointCloud, Source
from osq.errors import InputError, LossError
from osq.fields import COLOURS, NORMALS, Schema
from osq.formats import colours, columns, crs, names, precision
from osq.formats.protocol import Adapter, Lose
from osq.formats.registry import SCANS, owner_of, portable, system_of

WITHOUT_SYSTEM = "points with a coordinate system beside points without one"
_USUAL = ("intensity", *COLOURS, "classification", "gps_time", "ring", *NORMALS)
# A common grid this much finer still leaves 32-bit positions exact in a double.
_FINEST = 1 << 20
_WIDE = np.dtype(np.int64)


def reconcile(templates: Sequence[PointCloud], *, allow_loss: bool = False) -> Adapter:
    """The function that makes a chunk of any of several clouds a chunk of one.

    `templates` has each cloud's fields, scale and source, and needs no points. Raises `InputError`
    for mixed coordinate systems, and `LossError` for what cannot be united exactly.
    """
    lose, steps = _loser(allow_loss), []
    systems = [template.source.crs for template in templates]
    check_systems(systems)
    if any(systems) and not all(systems):
        lose(WITHOUT_SYSTEM)
    owners = {owner_of(template.source) for template in templates}
    if len(templates) == 1:
        return lambda chunk: chunk
    if len(owners) == 1 and (owner := owners.pop()) and (own := owner.united(templates, lose)):
        steps.append(own)
    else:
        systems = [system_of(template.source) for template in templates]
        check_systems(systems)
        system = next(filter(None, systems), "")
        are_scans = all(template.source.format in SCANS for template in templates)
        source = Source(templates[0].source.format if are_scans else "", crs=system)
        steps.append(lambda chunk: replace(portable(chunk, lose), source=source))
        steps.append(_usual_names([steps[0](template) for template in templates]))
    return _united(templates, steps, lose)


def _loser(allow_loss: bool) -> Lose:
    def lose(what: str) -> None:
        if not allow_loss:
            raise LossError(
                f"one file cannot hold {what}: decode the inputs apart, or pass --allow-loss"
            )

    return lose


def mixed_systems() -> InputError:
    return InputError("the inputs have different coordinate systems: decode them apart")


def check_systems(systems: Sequence[str]) -> None:
    """Refuses coordinate systems that differ. An empty one is unknown, and differs from none."""
    stated = [system for system in dict.fromkeys(systems) if system]
    if not all(crs.are_same(stated[0], system) for system in stated[1:]):
        raise mixed_systems()


def _usual_names(templates: Sequence[PointCloud]) -> Adapter:
    """Gives a field one name in all clouds, and colour one depth."""
    if len({tuple((n, v.dtype) for n, v in t.attributes.items()) for t in templates}) == 1:
        return lambda chunk: chunk

    def named(chunk: PointCloud) -> columns.Columns:
        return names.renamed(names.unpack_colour(chunk.attributes), _USUAL)

    is_deep = any(
        v.dtype == np.uint16 for t in templates for n, v in named(t).items() if n in COLOURS
    )

    def adapt(chunk: PointCloud) -> PointCloud:
        fields = named(chunk)
        return replace(chunk, attributes=colours.widened(fields) if is_deep else fields)

    return adapt


def _united(templates: Sequence[PointCloud], steps: Sequence[Adapter], lose: Lose) -> Adapter:
    """After `steps`, which give every chunk the same source, come positions and fields."""

    def prepared(chunk: PointCloud) -> PointCloud:
        return reduce(lambda cloud, step: step(cloud), steps, chunk)

    templates = list(map(prepared, templates))
    place, schema = _placer(templates, lose), _schema(templates)

    def adapt(chunk: PointCloud) -> PointCloud:
        chunk = place(prepared(chunk))
        fields = {name: _field(chunk, name, *kind, lose) for name, kind in schema.items()}
        return replace(chunk, attributes=fields)

    return adapt


def _decimal(number: float) -> Fraction:
    """What a header's double stands for, without the noise of its last digits."""
    return Fraction(f"{number:.15g}")


def _placer(templates: Sequence[PointCloud], lose: Lose) -> Adapter:
    first, types = templates[0], [template.positions.dtype for template in templates]
    if len({(template.scale, template.offset) for template in templates}) == 1:
        dtype = np.result_type(*types)
        return lambda c: replace(c, positions=_cast(c.positions, dtype, "the positions", lose))
    if any(dtype.kind == "f" or dtype.itemsize > 4 for dtype in types):
        return lambda chunk: PointCloud(chunk.xyz, chunk.attributes, source=chunk.source)

    steps = []
    for axis, name in enumerate(columns.AXES):
        scales = [abs(_decimal(template.scale[axis])) for template in templates]
        shifts = [_decimal(t.offset[axis]) - _decimal(first.offset[axis]) for t in templates]
        denominator = math.lcm(*(length.denominator for length in scales + shifts))
        step = Fraction(math.gcd(*(int(n * denominator) for n in scales + shifts)), denominator)
        if max(scales) > step * _FINEST or max(map(abs, shifts)) > step * 2**51:
            lose(f"{name} exactly, as the inputs' scales and offsets share no grid")
            step = min(scales)
        steps.append(step)

    sx, sy, sz = map(float, steps)

    def place(chunk: PointCloud) -> PointCloud:
        factors = [float(_decimal(s) / step) for s, step in zip(chunk.scale, steps, strict=True)]
        ends = zip(chunk.offset, first.offset, steps, strict=True)
        shifts = [float((_decimal(own) - _decimal(to)) / step) for own, to, step in ends]
        positions = precision.cast(chunk.positions * np.array(factors) + shifts, _WIDE)
        return replace(chunk, positions=positions, scale=(sx, sy, sz), offset=first.offset)

    return place


def _schema(templates: Sequence[PointCloud]) -> Schema:
    """Every field, in a type that holds all of its types. Rows of values take the longest."""
    schema: Schema = {}
    for template in templates:
        for name, values in template.attributes.items():
            dtype, shape = schema.get(name, (values.dtype, values.shape[1:]))
            if shape != values.shape[1:] and (len(shape), values.ndim) != (1, 2):
                raise InputError(f"the inputs' fields {name!r} differ in shape: decode them apart")
            schema[name] = np.result_type(dtype, values.dtype), max(shape, values.shape[1:])
    return schema


def _field(
    chunk: PointCloud, name: str, dtype: np.dtype, shape: tuple[int, ...], lose: Lose
) -> np.ndarray:
    """A field that a cloud lacks is NaN, or zero."""
    values = chunk.attributes.get(name)
    if values is None:
        return np.full((len(chunk), *shape), np.nan if dtype.kind == "f" else 0, dtype)
    if values.shape[1:] != shape:
        values = np.pad(values, ((0, 0), (0, shape[0] - values.shape[1])))
    return _cast(values, dtype, f"the values of {name!r}", lose)


def _cast(values: np.ndarray, dtype: np.dtype, what: str, lose: Lose) -> np.ndarray:
    if not precision.fits(values, dtype):
        lose(f"{what} as {dtype.name}")
    return precision.cast(values, dtype)
