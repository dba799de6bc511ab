"""context.md, "Rows": a node's row, and its parts up to the polar neighbours."""

from functools import cache
from typing import NamedTuple

from .beams import adjacent_beams, along_the_beam, rays
from .context import Level
from .nodes import (
    BITS,
    LANES,
    NOT_CODED,
    Node,
    mirror,
    mirror_byte,
    scale,
    scale_byte,
    signed_byte,
    size_byte,
)
from .sensor import limit


class Entry(NamedTuple):
    """One of a node's nearest nodes, with the page's X, Y, Z and S."""

    x: int
    y: int
    z: int
    s: int
    node: Node


def make_row(level: Level, node: Node, stage: int) -> list[int]:
    """The values, of which the caller keeps the low 8 bits."""
    row = common(level, node, stage)
    if level.network != "beams":
        near = [entry_of(node, other) for other in node.near]
        eights = [near[first : first + 8] for first in range(0, len(near), 8)]
        for eight in eights:
            offsets = [e.x for e in eight] + [e.y for e in eight] + [e.z for e in eight]
            row += map(signed_byte, offsets)
            row += [entry.s for entry in eight]
        row += touching_cells(node, near) + planes(level, node)
        if level.settings["lines"] >= (1 if level.network == "space" else 2):
            row += lines(near, 1, 1) + lines(near, 4, -2)
        if level.settings["polar"]:
            for eight in eights:
                row += polar_neighbours(level, node, eight)
    if level.network != "space":
        row += rays(level, node) + along_the_beam(level, node) + adjacent_beams(level, node)
    return row


def common(level: Level, node: Node, stage: int) -> list[int]:
    sensor, shift = level.sensor, node.shift
    siblings = mirror_byte(node.siblings, node.wedge)
    row = [96 + 64 * (siblings >> i & 1) for i in LANES]
    row += [96 + 64 * bit for bit in BITS[mirror(node.key & 7, node.wedge)]]
    row += [96 + 16 * node.lone, 96 + 12 * stage, 96 + 24 * min(shift, 4)]
    row += [2 * level.growth - 1, 2 * level.growth_before - 1]
    if not sensor.present:
        return row + [0] * 8
    for v in (node.radius, 16 * sensor.cone_spread, 16 * sensor.firing_spread):
        row.append(scale_byte(v >> shift + 1))
    row += [node.sin, min(max(128 + 128 * node.height // node.radius, 0), 255)]
    row += [min(max(4 * (sensor.cell_scale + 4 * shift + 48), 0), 255), 12 * sensor.coverage, 96]
    return row


def entry_of(node: Node, other: Node) -> Entry:
    theirs, own = other.place, node.place
    x, y, z = theirs[0] - own[0], theirs[1] - own[1], theirs[2] - own[2]
    x, y = -x if node.wedge & 1 else x, -y if node.wedge & 2 else y
    if node.wedge & 4:
        x, y = y, x
    return Entry(x, y, z, 0 if other is node else other.state, other)


def touching_cells(node: Node, near: list[Entry]) -> list[int]:
    cube, nodes = [128] * 64, [128] * 32
    for x, y, z, s, other in near:
        if s == 0 or max(abs(x), abs(y), abs(z)) >= 192:
            continue
        px, py, pz = (x + 192) >> 7, (y + 192) >> 7, (z + 192) >> 7
        nodes[9 * px + 3 * py + pz] = 224
        if s != NOT_CODED:
            byte = mirror_byte(other.byte, node.wedge)
            for c, at in covered(px, py, pz):
                cube[at] = 224 if byte >> c & 1 else 64
    return cube + nodes


@cache
def covered(px: int, py: int, pz: int) -> list[tuple[int, int]]:
    """The children of an entry at this position that lie in the cube, and their bytes in it."""
    places = [(2 * px + bx - 1, 2 * py + by - 1, 2 * pz + bz - 1) for bx, by, bz in BITS]
    return [
        (c, 16 * qx + 4 * qy + qz)
        for c, (qx, qy, qz) in enumerate(places)
        if 0 <= qx <= 3 and 0 <= qy <= 3 and 0 <= qz <= 3
    ]


def planes(level: Level, node: Node) -> list[int]:
    lean, mass = [], []
    for axis in (1, 0, 2) if node.wedge & 4 else (0, 1, 2):
        upper = (2 * node.cell[axis] + 1) ^ (axis < 2 and node.wedge >> axis & 1)
        a, b = level.planes[axis][upper % 16384], level.planes[axis][(upper ^ 1) % 16384]
        lean.append(128 + limit(4 * (scale_byte(a) - scale_byte(b)), 127))
        mass.append(scale_byte(a + b))
    return [*lean, *mass, mass[2], mass[2]]


def lines(near: list[Entry], f: int, g: int) -> list[int]:
    entries = [(limit(e.x, 65536), limit(e.y, 65536), limit(e.z, 65536), e.s) for e in near]
    kept, votes = [], [0] * 8
    for i, (x, y, z, own) in enumerate(entries[:8]):
        choices = [
            ((f * x + g * xj) >> 1, (f * y + g * yj) >> 1, (f * z + g * zj) >> 1, s)
            for j, (xj, yj, zj, s) in enumerate(entries)
            if j != i and own > 0 and s > 0
        ]
        gx, gy, gz, s = min(
            choices, key=lambda c: abs(c[0]) + abs(c[1]) + abs(c[2]), default=(0, 0, 0, 0)
        )
        kept.append((signed_byte(2 * gx), signed_byte(2 * gy), signed_byte(2 * gz), s))
        weight = 0 if s == 0 else 1 + (s > 32) + (own > 32)
        gx, gy, gz = limit(gx, 1024), limit(gy, 1024), limit(gz, 1024)
        for c, (bx, by, bz) in enumerate(BITS):
            distance = abs(64 * bx - 32 - gx) + abs(64 * by - 32 - gy) + abs(64 * bz - 32 - gz)
            votes[c] += weight * max(192 - distance, 0)
    return [lane[group] for group in range(4) for lane in kept] + [2 * size_byte(v) for v in votes]


def polar_neighbours(level: Level, node: Node, eight: list[Entry]) -> list[int]:
    sensor = level.sensor
    if not sensor.present:
        return [128] * 24
    tilt = sensor.slope[node.beam] >> 12 if sensor.beams else (node.height << 12) // node.radius
    outward = [entry.node.range_guess - node.own_range for entry in eight]
    across = [node.hand * node.arc(e.node.azimuth_guess - node.azimuth_guess) for e in eight]
    up = [limit(eight[i].z, 2**24) - scale(outward[i], limit(tilt, 2**16), 12) for i in LANES]
    return [signed_byte(v) for v in outward + across + up]
