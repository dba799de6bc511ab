"""sensor.md: the sensor's table, and a place as the sensor sees it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from .basic import require
from .entropy import RangeDecoder

SETTING_RANGES = [
    *((-(2**bits), 2**bits) for bits in (29, 29, 29, 22, 22, 27, 27, 27, 22, 22, 31, 7)),
    *[(0, 16), (0, 2**24), (0, 2**24), (2**16, 2**28), (256, 2**36), (0, 2**27)],
    *[(-1024, 1024)] * 33,
]
BEAM_FIELD_BITS = (26, 27, 22, 31, 31)


def signed(a: int) -> int:
    return (a + 2**31) % 2**32 - 2**31


def limit(v: int, n: int) -> int:
    return -n if v < -n else n if v > n else v


def arcsine(i: int) -> int:
    return round(math.asin(i / 2048) * 2**32 / (2 * math.pi))


def inverse(radius: int) -> int:
    return (683565276 << 16) // max(radius, 256)


class Sight(NamedTuple):
    radius: int
    azimuth: int
    wedge: int
    sine: int
    height: int


class Sensor:
    def __init__(self, table: bytes) -> None:
        self.present = bool(table)
        decoder = RangeDecoder(table)
        settings = decoder.integers(51) if table else [0] * 51
        for value, (low, high) in zip(settings, SETTING_RANGES, strict=True):
            require(not table or low <= value <= high, "a setting of the sensor is out of range")
        self.place, self.tilt = settings[0:3], settings[3:5]
        self.drift, self.spin = settings[5:8], settings[8:10]
        self.seam, self.cell_scale, self.coverage = settings[10:13]
        self.cone_spread, self.firing_spread, self.interval = settings[13:16]
        slot_period, range_frequency, *self.wobble = settings[16:]

        self.beams, firings, usual, *shifts = decoder.integers(8) if table else [0] * 8
        require(0 <= self.beams <= 256 and 0 <= firings <= 16384, "too many beams or firings")
        fields = []
        for shift, bits in zip(shifts, BEAM_FIELD_BITS, strict=True):
            require(0 <= shift <= 31, "a shift of the sensor is out of range")
            sums = accumulate(decoder.integers(self.beams))
            fields.append([limit(number, 2**31) << shift for number in sums])
            require(all(abs(value) <= 2**bits for value in fields[-1]), "a beam is out of range")
        self.slope, self.height, self.sideways, self.turn, self.range_phase = fields

        slots = list(accumulate(number + usual for number in decoder.integers(firings)))
        self.firing = [slot * slot_period >> 8 for slot in slots]
        if firings:
            rising = all(a < b for a, b in pairwise([-1, *slots]))
            require(self.beams and rising and self.firing[-1] < 2**32, "the firings are not valid")
            self.firing = [self.firing[-1] - 2**32, *self.firing, self.firing[0] + 2**32]
        self.frequency = [math.isqrt(2**48 + s**2) * range_frequency >> 24 for s in self.slope]
        self.run = [2**32 // max(abs(slope), 2**16) for slope in self.slope]

    def sight(self, place: Sequence[int]) -> Sight:
        time = 0
        for _ in range(4 if any(self.drift + self.spin) else 1):
            px, py, pz = (place[a] - self.place[a] - (self.drift[a] * time >> 16) for a in range(3))
            tx, ty = (self.tilt[a] + (self.spin[a] * time >> 16) for a in range(2))
            rise = (tx * px + ty * py) >> 24
            middle = pz + (rise >> 1)
            u = px - (tx * middle >> 24)
            v = py - (ty * middle >> 24)
            height = pz + rise - (((tx * tx + ty * ty) >> 24) * pz >> 25)

            radius = max(int(math.sqrt(u * u + v * v)), 1)
            sine = min((min(abs(u), abs(v)) << 27) // radius, 1450 << 16)
            i = sine >> 16
            azimuth = arcsine(i) + ((arcsine(i + 1) - arcsine(i)) * (sine & 65535) >> 16)
            if abs(v) > abs(u):
                azimuth = 2**30 - azimuth
            if u < 0:
                azimuth = 2**31 - azimuth
            if v < 0:
                azimuth = -azimuth
            wedge = (u < 0) + 2 * (v < 0) + 4 * (abs(v) > abs(u))
            time = ((azimuth - self.seam) >> 16 & 65535) - 32768

        k = (time + 32768) >> 11
        before, after = self.wobble[k : k + 2]
        height -= ((before << 11) + (after - before) * (time & 2047)) * radius >> 27
        return Sight(radius, azimuth, wedge, sine, height)

    def above(self, b: int, radius: int, height: int) -> int:
        return (self.slope[b] * radius >> 24) + self.height[b] - height

    def ray(self, b: int, azimuth: int, radius: int) -> int:
        return azimuth - (self.sideways[b] * inverse(radius) >> 16)

    def nearest_beams(self, radius: int, height: int, guess: int) -> tuple[int, int]:
        def above(b: int) -> int:
            return self.above(b, radius, height)

        other = min(max(guess + (1 if above(guess) <= 0 else -1), 0), self.beams - 1)
        if 2 * abs(above(guess)) < abs(above(other) - above(guess)):
            return guess, other
        low, span = 0, self.beams - 1
        while span > 1:
            half = span >> 1
            if above(low + half) <= 0:
                low += half
            span -= half
        high = low + span
        return (low, high) if above(low) + above(high) >= 0 else (high, low)

    def nearest_firings(self, a: int) -> tuple[int, int]:
        if not self.firing:
            return 0, 0
        a %= 2**32
        first = bisect_left(self.firing, a)
        ahead, back = self.firing[first] - a, self.firing[first - 1] - a
        return (back, ahead) if back + ahead >= 0 else (ahead, back)

    def scan_coordinates(self, cell: Sequence[int]) -> tuple[int, int]:
        radius, azimuth, _, _, height = self.sight([number << 8 for number in cell])
        beam = self.nearest_beams(radius, height, 0)[0]
        return beam, self.ray(beam, azimuth, radius) % 2**32
