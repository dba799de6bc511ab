"""Drafts a chunk: its beams, what positions follow from, the positions, and the other fields."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from osq import fields
from osq.cloud import PointCloud
from osq.entropy.effort import Effort
from osq.points import Placing
from osq.points.search.labelling import odd_rows
from osq.points.tabled.plan import Assembly
from osq.points.tabled.search.attributes import (
    as_bits,
    code_attribute,
    form_of,
    is_constant,
    labels_of,
)
from osq.points.tabled.search.beams import code_beams, rings_of
from osq.points.tabled.search.columns import code_column
from osq.points.tabled.search.coordinates import Coordinates
from osq.points.tabled.search.drafts import Draft
from osq.points.tabled.search.instruments import find_instrument
from osq.points.tabled.search.positions import code_axes
from osq.points.tabled.search.rays import code_rays
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.search.sweeps.measuring import moved_back
from osq.points.tabled.search.sweeps.samples import middle
from osq.points.tabled.sheet import ECHO
from osq.points.tabled.steps import Op, Step
from osq.points.values import as_table, values_of

_MIXTURES = {Effort.FAST: None, Effort.DEFAULT: 0, Effort.BEST: 2}
# Fewer echoes are not worth their labels. An attribute repeats in echoes if it does this often.
_FEWEST_ECHOES, _MOSTLY = 0.02, 0.9
_NEARBY_DELAY = 16
_PROBES, _FEWEST_BLANKS = 256, 2
# Choices go by their field's name, and an attribute may have any text for its own.
_POSITIONS = ("positions",)


class Chunk(NamedTuple):
    """The positions as they decode and as they are coded, their odd rows, and N x k attributes."""

    positions: np.ndarray
    values: np.ndarray
    odd: np.ndarray
    attributes: dict[str, np.ndarray]
    unstored_ring: np.ndarray | None

    def find(self, usual: str) -> str | None:
        """Names only suggest what to code first. Any field round-trips under any name."""
        return fields.find(usual, self.attributes)

    def rings(self) -> np.ndarray | None:
        if self.unstored_ring is not None:
            return rings_of(self.unstored_ring[:, None])
        name = self.find("ring") or self.find("scanner_channel")
        return None if name is None else rings_of(self.attributes[name])


def chunk_of(cloud: PointCloud, placing: Placing) -> tuple[Chunk, PointCloud]:
    """Also returns the cloud as it will decode."""
    grid = placing.grid
    cloud = replace(cloud, positions=np.require(cloud.positions, grid.dtype, ("C", "A", "W")))
    odd = odd_rows(cloud.positions, are_positions=True)
    if not grid.lossy:
        odd |= _moved_blanks(cloud.positions, odd)
    values, decoded = values_of(cloud, odd, grid)
    attributes = {name: as_table(name, values) for name, values in cloud.attributes.items()}
    return Chunk(decoded.positions, values, odd, attributes, placing.ring), decoded


def _moved_blanks(positions: np.ndarray, odd: np.ndarray) -> np.ndarray | bool:
    """The rows without a return, if a change of frame has moved them all from 0, 0, 0."""
    rows = (np.arange(_PROBES) * 0.6180339887 % 1 * len(odd)).astype(np.intp)
    rows = rows[~odd[rows]]
    rows = rows[np.argsort(positions[rows, 0], kind="stable")]
    same = np.flatnonzero(
        (positions[rows[_FEWEST_BLANKS:]] == positions[rows[:-_FEWEST_BLANKS]]).all(axis=1)
    )
    if positions.dtype.kind != "f" or len(odd) < 4 * _PROBES or not len(same):
        return False
    x, y, z = positions[rows[same[0]]]
    return (positions[:, 0] == x) & (positions[:, 1] == y) & (positions[:, 2] == z)


def draft_chunk(draft: Draft, chunk: Chunk, effort: Effort) -> list[Assembly | np.ndarray]:
    """The fields of the positions and of each attribute."""
    values, odd = chunk.values, chunk.odd
    coordinates = Coordinates(values, form_of(draft, _POSITIONS, values))
    rings = chunk.rings()
    beams, table, period = draft.choose(
        "instrument", lambda: find_instrument(coordinates, odd, rings)
    )
    scene, points = Scene(draft, period=period), values
    if table:
        coordinates = coordinates.for_rays()
    if beams:
        points = moved_back(coordinates.points, beams.pose) if table or beams.fan else values
        scene.beams = code_beams(scene, beams.of(points, odd, rings), len(beams.numbers))
        scene.interleaved, scene.stride = beams.interleaved, beams.stride
    streams = {name: stream for stream, name in enumerate(chunk.attributes, 1)}
    coded = {} if table else _code_pulses(scene, chunk, streams)

    patterns = _code_labels(scene, chunk)
    if table and scene.beams:
        scene.mixture = _MIXTURES[effort]
        axes = code_rays(scene, coordinates, points, table, scene.beams)
    else:
        axes = code_axes(scene, coordinates)
    columns: list[Step | int] = []
    for axis, (leading, (_, *rest)) in enumerate(zip(axes, coordinates.parts, strict=True)):
        columns += [leading, *(_code_corrections(scene, axis, numbers) for numbers in rest)]
    located = Assembly(replace(coordinates.form, patterns=patterns), scene.labels, columns)

    if not (scene.far(None) or coordinates.meaning):
        scene.nearby = draft.choose("nearby", lambda: _nearby(draft, axes))
    scene.parents += [] if scene.parents else [axes[2]]
    # Flags and classes are cheap to code without the measurements, and say much about them.
    later = [name for name in chunk.attributes if name not in coded]
    for name in draft.choose(
        "order", lambda: sorted(later, key=lambda n: _is_wide(draft, chunk, n))
    ):
        coded[name] = code_attribute(scene, name, streams[name], chunk.attributes[name])
    return [located, *(coded[name] for name in chunk.attributes)]


def _code_pulses(
    scene: Scene, chunk: Chunk, streams: dict[str, int]
) -> dict[str, Assembly | np.ndarray]:
    """The returns' numbers and the time, which say how far the scanner moved between two rows."""
    draft, coded = scene.draft, {}

    def code(usual: str, parent: Step | None = None) -> Step | None:
        if (name := chunk.find(usual)) is None:
            return None
        field = code_attribute(scene, name, streams[name], chunk.attributes[name], parent)
        coded[name] = field
        first = field.columns[0] if isinstance(field, Assembly) else None
        return first if isinstance(first, Step) else None

    if number := code("return_number"):
        returns = code("number_of_returns", draft.derived(Op.PEAKS, (number,)))
        scene.pulses = draft.derived(Op.KINDS, (number, returns))
        scene.akin = draft.derived(Op.LAST_ALIKE, (None, scene.pulses), 3, 0)
        scene.keys.append(scene.pulses)
    scene.time = code("gps_time")
    scene.parents, scene.last = [], None
    return coded


def _code_labels(scene: Scene, chunk: Chunk) -> np.ndarray:
    """Labels the rows that are odd, or that repeat their beam's last. Returns the patterns."""
    draft, odd = scene.draft, chunk.odd
    patterns, labels = labels_of(chunk.positions, odd)
    names = draft.choose("echoed", lambda: _echoed(scene, chunk)) if scene.beams else None
    if names is not None:
        tables = [chunk.positions, *(chunk.attributes[name] for name in names)]
        sources = draft.sheet.guide(scene.sources)
        echoes = _repeats(tables, sources) & ~odd
        if len(patterns):  # A cell's centre may equal an odd row, which has no numbers to copy.
            echoes &= ~odd.take(sources)
        labels += ECHO * echoes
    elif draft.relies_on("no rows are odd", lambda: not len(patterns)):
        return patterns
    scene.labels = code_column(scene, "labels", 0, labels)
    scene.keys.append(scene.labels)
    scene.patterns = len(patterns)
    return patterns


def _repeats(tables: list[np.ndarray], sources: np.ndarray) -> np.ndarray:
    same = np.ones(len(sources), np.bool_)
    same[0] = False
    for bits in map(as_bits, tables):
        for equal in (bits.take(sources, axis=0) == bits).T:
            same &= equal
    return same


def _echoed(scene: Scene, chunk: Chunk) -> list[str] | None:
    """The attributes that repeat where positions do, or None if few positions do."""
    rows, sources = scene.draft.rows, scene.draft.sheet.guide(scene.sources)

    def repeat(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (as_bits(values[rows]) == as_bits(values[sources[rows]])).all(axis=1)

    echoes = rows[repeat(chunk.positions, rows) & ~chunk.odd[rows]]
    if len(echoes) < _FEWEST_ECHOES * len(rows):
        return None
    return [n for n, values in chunk.attributes.items() if repeat(values, echoes).mean() > _MOSTLY]


def _code_corrections(scene: Scene, axis: int, numbers: np.ndarray) -> Step | int:
    if scene.draft.relies_on((axis, "is exact"), lambda: is_constant(numbers)):
        return int(numbers[0])
    plain = replace(scene, mixture=None)
    return code_column(plain, (axis, "corrections"), 0, numbers, gaps=scene.labels)


def _nearby(draft: Draft, axes: list[Step]) -> Step:
    """In squares of a few times the usual step between rows."""
    x, y = (
        np.abs(np.diff(draft.sheet.numbers(axis)[draft.rows]).astype(np.float64))
        for axis in axes[:2]
    )
    shift = min(int(2 * middle(x + y)).bit_length(), 63)
    return draft.derived(Op.LAST_NEARBY, (axes[0], axes[1]), shift, _NEARBY_DELAY)


def _is_wide(draft: Draft, chunk: Chunk, name: str) -> bool:
    values = np.sort(as_bits(chunk.attributes[name])[draft.rows[::8], :1], axis=0)
    return bool(np.count_nonzero(values[1:] != values[:-1]) > 16)
