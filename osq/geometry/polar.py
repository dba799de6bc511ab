"""A place as the sensor sees it: range, azimuth, nearest beam and nearest firing, in integers."""

import math
from typing import NamedTuple

import numpy as np

from osq.runtime.compiling import as_int, compiled, inlined

TURN = 1 << 32
#: Azimuth units in a radian.
RADIAN = round(TURN / math.tau)
_LENGTH, _TILT, _AZIMUTH = (-1 << 29, 1 << 29), (-1 << 22, 1 << 22), (-1 << 31, 1 << 31)
_DRIFT = (-1 << 27, 1 << 27)

#: Each setting of a sensor, with its least and greatest value.
SETTING_LIMITS = {
    "x": _LENGTH,
    "y": _LENGTH,
    "z": _LENGTH,
    "tilt_x": _TILT,
    "tilt_y": _TILT,
    # How the pose changes in one turn, in a sweep that was compensated for motion.
    "drift_x": _DRIFT,
    "drift_y": _DRIFT,
    "drift_z": _DRIFT,
    "spin_x": _TILT,
    "spin_y": _TILT,
    # The azimuth at which the turn starts.
    "seam": _AZIMUTH,
    # 4 log2 of a leaf cell's size in the file's units.
    "cell_scale": (-128, 128),
    # Sixteenths of the points that lie on a beam, and how far they scatter about beams and firings.
    "coverage": (0, 16),
    "cone_spread": (0, 1 << 24),
    "firing_spread": (0, 1 << 24),
    # The usual azimuth between two points of a beam, and the lattice's step times 256.
    "interval": (1 << 16, 1 << 28),
    "slot_period": (256, 1 << 36),
    # Periods of the range lattice in a unit of length, times 2**32. 0 for no lattice.
    "range_frequency": (0, 1 << 27),
    # What vibration adds to every beam's slope at even times through the turn, in 2**-16.
    "wobble": (-1 << 10, 1 << 10),
}
#: The same for a beam: its cone z = slope * r + height, and how it sits on the lattices.
LIMITS = {
    "slope": (-1 << 26, 1 << 26),
    "height": _DRIFT,
    "sideways": (-1 << 22, 1 << 22),
    "turn": _AZIMUTH,
    "range_phase": _AZIMUTH,
}
WOBBLE_KNOTS = 33
SETTING = np.dtype(
    [(name, np.int64, (WOBBLE_KNOTS,) if name == "wobble" else ()) for name in SETTING_LIMITS]
)
BEAM = np.dtype([(name, np.int64) for name in LIMITS])
_DERIVED_BEAM = np.dtype([*BEAM.descr, ("range_frequency", np.int64), ("run", np.int64)])

# The arcsine of i / 2048 in azimuth units. No entry is near a rounding tie: a test checks that.
EXACT_ARCSINE = np.arcsin(np.arange(1452) / 2048) * (TURN / math.tau)
ARCSINE = np.rint(EXACT_ARCSINE).astype(np.int32)
_BUCKET_SHIFT = 19


class Tables(NamedTuple):
    """A sensor as arrays. `firings` has one azimuth more at each end, a turn away."""

    settings: np.ndarray
    beams: np.ndarray
    firings: np.ndarray
    firing_buckets: np.ndarray
    #: Times 4096.
    intervals_per_turn: int


def tables(settings: np.ndarray, beams: np.ndarray, slots: np.ndarray) -> Tables:
    settings = settings if len(settings) else np.zeros(1, SETTING)
    derived = np.zeros(len(beams), _DERIVED_BEAM)
    for name in LIMITS:
        derived[name] = beams[name]
    secants = [math.isqrt((1 << 48) + slope * slope) for slope in beams["slope"].tolist()]
    derived["range_frequency"] = (np.array(secants, np.int64) * settings["range_frequency"]) >> 24
    # Horizontal distance for a unit of height, times 256.
    derived["run"] = (1 << 32) // np.maximum(np.abs(beams["slope"]), 1 << 16)
    firings = (slots * settings["slot_period"]) >> 8
    firings = np.concatenate([firings[-1:] - TURN, firings, firings[:1] + TURN])
    buckets = np.searchsorted(firings, np.arange(0, TURN, 1 << _BUCKET_SHIFT))
    intervals = (TURN << 12) // max(int(settings["interval"][0]), 1)
    return Tables(settings, derived, firings, buckets.astype(np.int32), intervals)


@inlined
def signed(azimuth: int) -> int:
    """The same direction in -2**31 .. 2**31 - 1."""
    return as_int(np.int32(azimuth))


@inlined
def _bearing(x: int, y: int) -> tuple[int, int, int, int]:
    """Range, azimuth, the wedge, and the sine of the angle within it times 2**27.

    The wedge's bits say that x is negative, that y is, and that |y| exceeds |x|.
    """
    a, b = abs(x), abs(y)
    radius = max(as_int(math.sqrt(float(a * a + b * b))), 1)
    sine = min((min(a, b) << 27) // radius, 1450 << 16)
    entry = as_int(ARCSINE[sine >> 16])
    azimuth = entry + (((ARCSINE[(sine >> 16) + 1] - entry) * (sine & 0xFFFF)) >> 16)
    azimuth = TURN // 4 - azimuth if b > a else azimuth
    azimuth = TURN // 2 - azimuth if x < 0 else azimuth
    azimuth = -azimuth if y < 0 else azimuth
    return radius, azimuth, (x < 0) + 2 * (y < 0) + 4 * (b > a), sine


@inlined
def _in_frame(pose: np.void, x: int, y: int, z: int, time: int) -> tuple[int, int, int]:
    """A place in the sensor's frame at `time`, which runs from -2**15 to 2**15 over the turn."""
    x -= pose["x"] + ((pose["drift_x"] * time) >> 16)
    y -= pose["y"] + ((pose["drift_y"] * time) >> 16)
    z -= pose["z"] + ((pose["drift_z"] * time) >> 16)
    tilt_x = pose["tilt_x"] + ((pose["spin_x"] * time) >> 16)
    tilt_y = pose["tilt_y"] + ((pose["spin_y"] * time) >> 16)
    rise = (tilt_x * x + tilt_y * y) >> 24
    middle = z + (rise >> 1)
    x -= (tilt_x * middle) >> 24
    y -= (tilt_y * middle) >> 24
    return x, y, z + rise - ((((tilt_x * tilt_x + tilt_y * tilt_y) >> 24) * z) >> 25)


@inlined
def sight(pose: np.void, x: int, y: int, z: int) -> tuple[int, int, int, int, int]:
    """Range, azimuth, wedge, sine and height of a place, seen from where the sensor then was."""
    drifts = pose["drift_x"] | pose["drift_y"] | pose["drift_z"] | pose["spin_x"] | pose["spin_y"]
    time = radius = azimuth = wedge = sine = height = 0
    # The time follows from the azimuth, which depends a little on the time.
    for _ in range(4 if drifts else 1):
        forward, left, height = _in_frame(pose, x, y, z, time)
        radius, azimuth, wedge, sine = _bearing(forward, left)
        time = (((azimuth - pose["seam"]) >> 16) & 0xFFFF) - 0x8000
    knot, wobble = (time + 0x8000) >> 11, pose["wobble"]
    raised = (wobble[knot] << 11) + (wobble[knot + 1] - wobble[knot]) * (time & 0x7FF)
    return radius, azimuth, wedge, sine, height - ((raised * radius) >> 27)


@inlined
def cone_above(beams: np.ndarray, beam: int, radius: int, height: int) -> int:
    """How far a beam's cone passes above a place."""
    return ((beams[beam]["slope"] * radius) >> 24) + beams[beam]["height"] - height


@inlined
def nearest_beams(beams: np.ndarray, radius: int, height: int, guess: int) -> tuple[int, int]:
    """The two beams that enclose a place, the nearer one first. `guess` saves most searches."""
    own, last = cone_above(beams, guess, radius, height), len(beams) - 1
    other = min(max(guess + (1 if own <= 0 else -1), 0), last)
    if 2 * abs(own) < abs(cone_above(beams, other, radius, height) - own):
        return guess, other
    low, span = 0, last
    while span > 1:
        half = span >> 1
        low += half * (cone_above(beams, low + half, radius, height) <= 0)
        span -= half
    high = low + span
    both = cone_above(beams, low, radius, height) + cone_above(beams, high, radius, height)
    return (low, high) if both >= 0 else (high, low)


@inlined
def ray_azimuth(beams: np.ndarray, beam: int, azimuth: int, inverse_radius: int) -> int:
    """Where a beam points when it hits a place. `inverse_radius` is `inverse(radius)`."""
    return azimuth - ((beams[beam]["sideways"] * inverse_radius) >> 16)


@inlined
def inverse(radius: int) -> int:
    """The azimuth that a unit of length spans at `radius`, times 2**16."""
    return (RADIAN << 16) // max(radius, 256)


@inlined
def nearest_firings(firings: np.ndarray, buckets: np.ndarray, azimuth: int) -> tuple[int, int]:
    """From `azimuth` to the two firings that enclose it, the nearer one first."""
    azimuth &= TURN - 1
    after = as_int(buckets[azimuth >> _BUCKET_SHIFT])
    after += firings[after] < azimuth
    while firings[after] < azimuth:
        after += 1
    back, ahead = firings[after - 1] - azimuth, firings[after] - azimuth
    return (back, ahead) if back + ahead >= 0 else (ahead, back)


@compiled
def scan_coordinates(
    settings: np.ndarray, beams: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    beam_of = np.zeros(len(cells), np.int32)
    azimuth_of = np.empty(len(cells), np.int64)
    for i in range(len(cells)):
        x, y, z = cells[i, 0] << 8, cells[i, 1] << 8, cells[i, 2] << 8
        radius, azimuth, _, _, height = sight(settings[0], x, y, z)
        if len(beams):
            beam_of[i] = beam = nearest_beams(beams, radius, height, 0)[0]
            azimuth = ray_azimuth(beams, beam, azimuth, inverse(radius))
        azimuth_of[i] = azimuth & (TURN - 1)
    return beam_of, azimuth_of
