"""The part of a context that comes from the beams: rays through the node, and nodes beside it."""

import numpy as np

from osq.geometry import polar
from osq.geometry.neighbours.scan import (
    AZIMUTH,
    AZIMUTHS,
    BEAM,
    CONES,
    COSINE,
    HEIGHT,
    OTHER_BEAM,
    PLACE,
    RADIUS,
    RANGES,
    RECIPROCAL,
    SINE,
    TAGS,
    Scan,
    handedness,
    limited,
)
from osq.geometry.neighbours.shape import Shape, clamped, scale_byte, signed_byte, size_byte
from osq.geometry.polar import TURN, Tables
from osq.runtime.compiling import as_int, inlined
from osq.runtime.integer_lanes import (
    least,
    load,
    magnitude,
    most,
    numbered,
    pack,
    reverse,
    scale,
    store,
    where,
)
from osq.runtime.vectors import Lanes

# Rays are traced in 1/256 of a child's side: at the leaves, a ray decides the child almost alone.
_FAR = 1 << 13
# Where each group of eight bytes starts: in the rays' part, whose chords come last;
_OFF_CONE, _OFF_FIRING, _MIDDLE, _LATTICE_DEPTH, _LATTICE_COUNT, _SIZES, _CHORDS = range(0, 56, 8)
# for eight nodes along the node's own beam;
_TAGS, _RANGES, _OFF_TREND, _ARCS, _STEPS, _OFF_STEP, _CONES, _ALONG_WIDTH = range(0, 64, 8)
# and for eight on another beam, after their tags and ranges.
_OFF_FACING, _SIDE_STEPS, _SIDE_WIDTH = range(16, 40, 8)


@inlined
def arc(azimuths: Lanes, radius: int, shift: int) -> Lanes:
    """The length that azimuths span at `radius`. 201 / 512 is pi / 8."""
    return scale(azimuths, (radius * 201) >> 9, 29 + shift)


@inlined
def _fine_arc(azimuth: int, radius: int, shift: int) -> int:
    return (polar.signed(azimuth) * ((radius * 201) >> 9)) >> (27 + shift)


@inlined
def _above(beams: np.ndarray, beam: int, sight: np.ndarray, shift: int) -> int:
    return limited(polar.cone_above(beams, beam, sight[RADIUS], sight[HEIGHT]) >> (shift - 1), _FAR)


@inlined
def _chords(beam: np.void, sine: int, aside: int, above: int) -> tuple[Lanes, Lanes]:
    """Where a ray enters and leaves each child, as ranges from the node's centre.

    The ray passes `aside` of and `above` that centre. It misses a child that it leaves first.
    """
    cosine, falling = COSINE[sine], as_int(beam["slope"] < 0)
    x, y, z = numbered() >> 2, (numbered() >> 1) & 1, (numbered() + falling) & 1
    x_span, y_span, z_span = RECIPROCAL[cosine], RECIPROCAL[sine], beam["run"]
    x_out = x * x_span + ((aside * sine * x_span) >> 16)
    y_out = y * y_span - ((aside * cosine * y_span) >> 16)
    z_out = z * z_span + (((above if falling else -above) * z_span) >> 8)
    enters = most(most(x_out - x_span, y_out - y_span), z_out - z_span)
    return enters, least(least(x_out, y_out), z_out)


@inlined
def _firings_aside(tables: Tables, beam: int, sight: np.ndarray, inverse: int) -> tuple[int, int]:
    """The azimuths from a node's centre to the two rays of a beam that enclose it."""
    if len(tables.firings) == 0:
        return 0, 0
    azimuth = polar.ray_azimuth(tables.beams, beam, sight[AZIMUTH], inverse)
    azimuth -= tables.beams[beam]["turn"]
    return polar.nearest_firings(tables.firings, tables.firing_buckets, azimuth)


@inlined
def _store_range_lattice(
    beam: np.void, radius: int, shift: int, enters: Lanes, leaves: Lanes, row: np.ndarray, at: int
) -> int:
    """How deep in each child the nearest possible range lies, and how many it holds."""
    step = ((beam["range_frequency"] << (shift - 1)) + (1 << 15)) >> 16
    if not 0 < step < 1 << 11:
        store(row, at + _LATTICE_DEPTH, 128)
        store(row, at + _LATTICE_COUNT, 128)
        return 0
    radius = max(radius - beam["sideways"] ** 2 // (2 * radius), 0)
    phase, period = (radius * beam["range_frequency"] - beam["range_phase"]) >> 16, 65536 // step
    enters, leaves = clamped(enters, _FAR), clamped(leaves, _FAR)
    first, last = enters * step + (phase & 0xFFFF), leaves * step + (phase & 0xFFFF)
    off_middle = magnitude((((first + last) >> 1) << 16) >> 16)
    depth = ((leaves - enters) << 2) - scale(off_middle, period, 13)
    store(row, at + _LATTICE_DEPTH, signed_byte(depth))
    store(row, at + _LATTICE_COUNT, size_byte(most((last >> 16) - (first >> 16), 0) << 8) * 2)
    return period


@inlined
def _store_rays(
    tables: Tables,
    scan: Scan,
    rays: int,
    shift: int,
    node: int,
    inverse: int,
    row: np.ndarray,
    at: int,
) -> int:
    """Writes the rays' part. Returns the azimuth from the centre to the nearest ray."""
    sight, beams = scan.sights[node], tables.beams
    radius, sine, cosine = sight[RADIUS], sight[SINE], COSINE[sight[SINE]]
    hand = handedness(scan.wedges[node])
    beam, other = sight[BEAM], sight[OTHER_BEAM]
    x, y, z = ((numbered() >> 1) & 2) - 1, (numbered() & 2) - 1, ((numbered() << 1) & 2) - 1
    outward, across = (x * cosine + y * sine) >> 1, (y * cosine - x * sine) >> 1

    above, other_above = _above(beams, beam, sight, shift), _above(beams, other, sight, shift)
    rise = ((outward * (beams[beam]["slope"] >> 12)) >> 12) - (z << 7)
    nearest = least(magnitude(rise + above), magnitude(rise + other_above))
    store(row, at + _OFF_CONE, size_byte(nearest << 1) * 2)
    turn, next_turn = _firings_aside(tables, beam, sight, inverse)
    aside = limited(_fine_arc(turn, radius, shift) * hand, _FAR)
    next_aside = limited(_fine_arc(next_turn, radius, shift) * hand, _FAR)
    has_rays = as_int(len(tables.firings) > 0)
    nearest = least(magnitude(across - aside), magnitude(across - next_aside))
    store(row, at + _OFF_FIRING, size_byte(nearest << 1) * (2 * has_rays))

    enters, leaves = _chords(beams[beam], sine, aside, above)
    middle = (enters + leaves) >> 1
    spacing = min(_fine_arc(tables.settings[0]["interval"], radius, shift), 1 << 24)
    nudges = where(leaves > enters, clamped((middle - outward) >> 2, 48), 0)
    store(scan.nudges, 8 * node, nudges * (has_rays * (spacing > 192)))
    store(row, at + _MIDDLE, signed_byte(clamped(middle, 1024)))
    period = _store_range_lattice(beams[beam], radius, shift, enters, leaves, row, at)
    distances = signed_byte(pack(above, other_above, aside, next_aside, 0, 0, 0, 0) >> 1)
    sizes = scale_byte(pack(0, 0, 0, 0, spacing, period, abs(above - other_above), has_rays << 10))
    store(row, at + _SIZES, where(numbered() < 4, distances, sizes))
    for ray in range(rays):
        if ray == 1:
            enters, leaves = _chords(beams[beam], sine, next_aside, above)
        elif ray > 1:
            other_turn = _firings_aside(tables, other, sight, inverse)[ray - 2]
            other_aside = limited(_fine_arc(other_turn, radius, shift) * hand, _FAR)
            enters, leaves = _chords(beams[other], sine, other_aside, other_above)
        store(row, at + _CHORDS + 8 * ray, signed_byte(clamped(leaves - enters, 1024) << 2))
    return turn


@inlined
def _window(scan: Scan, field: int, place: int, first: int, hand: int) -> Lanes:
    """Eight values of the line, from `first` places past `place`, in the wedge's direction."""
    values = load(
        scan.line, field * scan.line.shape[1] + place + (first if hand > 0 else -7 - first)
    )
    return where(hand + 1, values, reverse(values))


@inlined
def _trend(scan: Scan, place: int) -> int:
    """Twice the change of range from one place to the next: the middle one of three guesses."""
    ranges = scan.line[RANGES]
    a, b = 2 * (ranges[place + 2] - ranges[place + 1]), 2 * (ranges[place - 1] - ranges[place - 2])
    middle = max(min(a, b), min(max(a, b), ranges[place + 1] - ranges[place - 1]))
    return limited(middle, 1 << 16)


@inlined
def describe(
    tables: Tables, scan: Scan, shape: Shape, shift: int, node: int, row: np.ndarray, at: int
) -> None:
    """Writes the part at `row[at:]`."""
    sight, hand = scan.sights[node], handedness(scan.wedges[node])
    radius, beam, place = sight[RADIUS], sight[BEAM], sight[PLACE]
    inverse = polar.inverse(radius)
    turn = _store_rays(tables, scan, shape.rays, shift, node, inverse, row, at)
    at += _CHORDS + 8 * shape.rays
    own_range, interval = radius >> (shift + 1), tables.settings[0]["interval"]
    per_interval, trend = tables.intervals_per_turn, _trend(scan, place) * hand

    for first in range(1 - 4 * shape.along, 4 * shape.along, 8):
        tags = _window(scan, TAGS, place, first, hand)
        on_beam = (tags >> 8) == beam
        ranges = _window(scan, RANGES, place, first, hand) - own_range
        turns = (_window(scan, AZIMUTHS, place, first, hand) - scan.line[AZIMUTHS, place]) * hand
        cones = _window(scan, CONES, place, first, hand) - scan.line[CONES, place]
        steps = scale(turns - turn * hand, per_interval, 40) - ((numbered() + first) << 4)
        off_step = turns - ((scale(turns, per_interval, 43) + 1) >> 1) * interval
        store(row, at + _TAGS, tags & on_beam)
        store(row, at + _RANGES, signed_byte(ranges & on_beam))
        store(
            row,
            at + _OFF_TREND,
            signed_byte((ranges - (((numbered() + first) * trend) >> 1)) & on_beam),
        )
        store(row, at + _ARCS, signed_byte(arc(turns, radius, shift) & on_beam))
        store(row, at + _STEPS, signed_byte((steps << 3) & on_beam))
        store(row, at + _OFF_STEP, signed_byte((arc(off_step, radius, shift) << 1) & on_beam))
        store(row, at + _CONES, signed_byte((cones << 1) & on_beam))
        at += _ALONG_WIDTH

    for side in range(2 * shape.adjacent):
        other = beam + (side // 2 + 1) * (1 - 2 * (side & 1))
        listed = min(max(other, 0), len(tables.beams) - 1)
        facing = polar.ray_azimuth(tables.beams, listed, sight[AZIMUTH], inverse)
        bucket = ((listed << 32) | ((facing + TURN // 2) & (TURN - 1))) >> scan.bucket_shift
        across = scan.starts[bucket] - (hand < 0)
        tags = _window(scan, TAGS, across, -4, hand)
        on_beam = (tags >> 8) == (other if other == listed else -2)
        ranges = _window(scan, RANGES, across, -4, hand)
        turns = (_window(scan, AZIMUTHS, across, -4, hand) - facing) * hand
        steps = scale(turns, per_interval, 40) - ((numbered() - 4) << 4)
        store(row, at + _TAGS, tags & on_beam)
        store(row, at + _RANGES, signed_byte((ranges - own_range) & on_beam))
        store(row, at + _OFF_FACING, signed_byte((ranges - scan.line[RANGES, across]) & on_beam))
        store(row, at + _SIDE_STEPS, signed_byte((steps << 3) & on_beam))
        at += _SIDE_WIDTH
