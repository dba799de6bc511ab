"""context.md, "Rays", "Along the beam" and "Adjacent beams": the parts of a row that need beams."""

from .context import Level
from .nodes import BITS, LANES, Node, reciprocal, scale, scale_byte, signed_byte, size_byte
from .sensor import Sensor, limit, signed


def by_group(lanes: list[list[int]]) -> list[int]:
    """The bytes of each lane in turn, rearranged into groups."""
    return [byte for group in zip(*lanes, strict=True) for byte in group]


def turns(sensor: Sensor, node: Node, b: int) -> tuple[int, int]:
    return sensor.nearest_firings(sensor.ray(b, node.azimuth, node.radius) - sensor.turn[b])


def rays(level: Level, node: Node) -> list[int]:
    """Also gives the node its nudges."""
    sensor, shift, sin, cos = level.sensor, node.shift, node.sin, node.cos
    beam, other = node.beam, node.other_beam
    has = int(bool(sensor.firing))

    def fine_arc(a: int) -> int:
        return signed(a) * (node.radius * 201 >> 9) >> 27 + shift

    up, aside = {}, {}
    for b in (beam, other):
        up[b] = limit(sensor.above(b, node.radius, node.height) >> shift - 1, 8192)
        aside[b] = [limit(node.hand * fine_arc(turn), 8192) for turn in turns(sensor, node, b)]
    spacing = min(fine_arc(sensor.interval), 2**24)

    def trace(b: int, k: int) -> list[tuple[int, int]]:
        """Where a ray enters and leaves each child."""
        falls = sensor.slope[b] < 0
        x_run, y_run, z_run = reciprocal(cos), reciprocal(sin), sensor.run[b]
        spans = []
        for bx, by, bz in BITS:
            x_out = bx * x_run + (aside[b][k] * sin * x_run >> 16)
            y_out = by * y_run - (aside[b][k] * cos * y_run >> 16)
            z_out = (bz ^ falls) * z_run + ((up[b] if falls else -up[b]) * z_run >> 8)
            enters = max(x_out - x_run, y_out - y_run, z_out - z_run)
            spans.append((enters, min(x_out, y_out, z_out)))
        return spans

    named = [(beam, 0), (beam, 1), (other, 0), (other, 1)]
    traces = [trace(b, k) for b, k in named[: level.settings["rays"]]]

    step = ((sensor.frequency[beam] << shift - 1) + 2**15) >> 16
    period = 65536 // step if 0 < step < 2048 else 0
    reach = max(node.radius - sensor.sideways[beam] ** 2 // (2 * node.radius), 0)
    phase = (reach * sensor.frequency[beam] - sensor.range_phase[beam]) >> 16 & 65535

    lanes = []
    for (bx, by, bz), (enters, leaves) in zip(BITS, traces[0], strict=True):
        outward = ((2 * bx - 1) * cos + (2 * by - 1) * sin) >> 1
        across = ((2 * by - 1) * cos - (2 * bx - 1) * sin) >> 1
        rise = (outward * (sensor.slope[beam] >> 12) >> 12) - 128 * (2 * bz - 1)
        middle = (enters + leaves) >> 1
        off_cone = min(abs(rise + up[beam]), abs(rise + up[other]))
        off_firing = min(abs(across - aside[beam][0]), abs(across - aside[beam][1]))
        lane = [2 * size_byte(2 * off_cone), 2 * has * size_byte(2 * off_firing)]
        lane.append(signed_byte(limit(middle, 1024)))
        lane += lattice(enters, leaves, step, period, phase) if period else [128, 128]
        lanes.append(lane)
        nudged = has and spacing > 192 and leaves > enters
        node.nudges.append(limit((middle - outward) >> 2, 48) if nudged else 0)

    row = by_group(lanes)
    row += [signed_byte(v >> 1) for v in (up[beam], up[other], *aside[beam])]
    row += [scale_byte(v) for v in (spacing, period, abs(up[beam] - up[other]), 1024 * has)]
    for spans in traces:
        row += [signed_byte(4 * limit(leaves - enters, 1024)) for enters, leaves in spans]
    return row


def lattice(enters: int, leaves: int, step: int, period: int, phase: int) -> list[int]:
    """A lane of groups 3 and 4 of the rays."""
    enters, leaves = limit(enters, 8192), limit(leaves, 8192)
    first, last = enters * step + phase, leaves * step + phase
    off = abs((((first + last) >> 1) + 32768) % 65536 - 32768)
    depth = 4 * (leaves - enters) - (off * period >> 13)
    held = max((last >> 16) - (first >> 16), 0)
    return [signed_byte(depth), 2 * size_byte(256 * held)]


def along_the_beam(level: Level, node: Node) -> list[int]:
    hand, interval = node.hand, level.sensor.interval
    per = 2**44 // interval
    r = {d: level.range_at(node.at + d) for d in (-2, -1, 1, 2)}
    median = sorted([2 * (r[2] - r[1]), 2 * (r[-1] - r[-2]), r[1] - r[-1]])[1]
    trend = hand * limit(median, 65536)
    to_firing = turns(level.sensor, node, node.beam)[0]

    def lane(d: int) -> list[int]:
        other = level.on_beam(node.at + hand * d, node.beam)
        if other is None:
            return [0] + [128] * 6
        further = other.range_guess - node.own_range
        turned = signed(hand * (other.azimuth_guess - node.azimuth_guess))
        return [
            other.state,
            signed_byte(further),
            signed_byte(further - (d * trend >> 1)),
            signed_byte(node.arc(turned)),
            signed_byte(8 * (scale(turned - hand * to_firing, per, 40) - 16 * d)),
            signed_byte(2 * node.arc(turned - ((scale(turned, per, 43) + 1) >> 1) * interval)),
            signed_byte(2 * (other.cone_guess - node.cone_guess)),
        ]

    row = []
    for first in (-3,) if level.settings["along"] == 1 else (-7, 1):
        row += by_group([lane(first + i) for i in LANES])
    return row


def adjacent_beams(level: Level, node: Node) -> list[int]:
    row = []
    for away in (1, -1, 2, -2)[: 2 * level.settings["adjacent"]]:
        b = node.beam + away
        row += (
            adjacent_beam(level, node, b) if 0 <= b < level.sensor.beams else [0] * 8 + [128] * 24
        )
    return row


def adjacent_beam(level: Level, node: Node, b: int) -> list[int]:
    hand, per = node.hand, 2**44 // level.sensor.interval
    facing = level.sensor.ray(b, node.azimuth, node.radius)
    across = level.start(b, facing) - (hand < 0)
    range_across = level.range_at(across)

    def lane(d: int) -> list[int]:
        other = level.on_beam(across + hand * d, b)
        if other is None:
            return [0, 128, 128, 128]
        return [
            other.state,
            signed_byte(other.range_guess - node.own_range),
            signed_byte(other.range_guess - range_across),
            signed_byte(8 * (scale(hand * (other.azimuth_guess - facing), per, 40) - 16 * d)),
        ]

    return by_group([lane(i - 4) for i in LANES])
