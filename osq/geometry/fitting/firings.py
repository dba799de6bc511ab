"""Finds the azimuths at which all beams fire."""

from typing import NamedTuple

import numpy as np

from osq.geometry.fitting.cones import RANGE, spread
from osq.geometry.fitting.lattices import azimuth_lattices
from osq.geometry.fitting.pose import View
from osq.geometry.polar import RADIAN, TURN
from osq.geometry.sensor import MAX_FIRINGS
from osq.runtime.compiling import as_int, compiled

_BIN_SHIFT = 17
_BINS = TURN >> _BIN_SHIFT
# Beams of one sensor point up to 17 degrees apart.
_REACH = 1536
_PROBES = 400
_MOST_SIDEWAYS = RANGE / 50


class BeamRows(NamedTuple):
    """Points sorted by beam, then azimuth. Beam b has rows starts[b] to starts[b + 1]."""

    azimuth: np.ndarray
    #: The azimuth that a unit of length spans at each point's range.
    nearness: np.ndarray
    starts: np.ndarray


class Firings(NamedTuple):
    #: Firing i lies at `slots[i] * period` from the seam, plus each beam's turn.
    slots: np.ndarray
    period: float
    turn: np.ndarray
    sideways: np.ndarray
    #: How far points scatter about their firing, as a length.
    spread: float


@compiled
def _scan_keys(beam: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    keys = np.empty(len(beam), np.int64)
    for i in range(len(beam)):
        keys[i] = (beam[i] << 54) | (as_int(azimuth[i]) << 22) | i
    return keys


def sort_scan(beam: np.ndarray, azimuth: np.ndarray, radius: np.ndarray, beams: int) -> BeamRows:
    keys = _scan_keys(beam, azimuth)
    keys.sort()
    starts = np.searchsorted(keys, np.arange(beams + 1) << 54)
    return BeamRows(keys >> 22 & (TURN - 1), RADIAN / radius[keys & ((1 << 22) - 1)], starts)


def usual_interval(scan: BeamRows, share: float) -> tuple[float, float]:
    """The usual azimuth between successive points of a beam, and how many keep to it.

    `scan` has a random `share` of the points, so that only as many of its steps are single ones.
    """
    rows = np.arange(0, len(scan.azimuth) - 1, len(scan.azimuth) // 3000 + 1)
    steps = scan.azimuth[rows + 1] - scan.azimuth[rows]
    steps = steps[steps > TURN // 20000]  # Less than this is a second return.
    if not len(steps):
        return 2.0**28, 0.0
    interval = float(np.clip(np.quantile(steps, share / 2), 1 << 16, 1 << 28))
    return interval, float(np.mean(np.abs(steps / interval - 1) < 0.15)) / share


@compiled
def _first_sideways(scan: BeamRows, interval: float) -> np.ndarray:
    """A beam mounted off the axis seems to turn when its range changes."""
    sideways = np.zeros(len(scan.starts) - 1)
    for beam in range(len(sideways)):
        # Steps that stray far are left out, so each round finds only part of what is missing.
        for _ in range(3):
            product, square = 0.0, (interval / _MOST_SIDEWAYS) ** 2 / 4
            for i in range(scan.starts[beam], scan.starts[beam + 1] - 1):
                nearer = scan.nearness[i + 1] - scan.nearness[i]
                late = scan.azimuth[i + 1] - scan.azimuth[i] - interval - sideways[beam] * nearer
                usable = (abs(late) < interval / 4) & (abs(nearer) * _MOST_SIDEWAYS < 2 * interval)
                product += usable * late * nearer
                square += usable * nearer * nearer
            sideways[beam] += product / square
            if abs(product / square) < _MOST_SIDEWAYS / 100:
                break
    return sideways


@compiled
def _align(
    scan: BeamRows, sideways: np.ndarray, order: np.ndarray, interval: float
) -> tuple[np.ndarray, np.ndarray]:
    """Turns each beam to fit those before it. Returns the turns, and points by aligned azimuth."""
    turn, counts = np.zeros(len(sideways)), np.zeros(_BINS, np.int32)
    # Each point adds a peak with a dip half an interval away, so that mere density scores nothing.
    pattern = np.zeros(_BINS + 2 * _REACH, np.int16)
    dip = min(max(round(interval / 2) >> _BIN_SHIFT, 1), 256)
    # The peak is flat, so that the score does not depend on where in its bin a point falls.
    width = dip // 4 + dip // 8
    scores = np.empty(2 * _REACH, np.int16)
    for rank, beam in enumerate(order):
        start, stop = scan.starts[beam], scan.starts[beam + 1]
        bins = (scan.azimuth[start:stop] - sideways[beam] * scan.nearness[start:stop]).astype(
            np.int64
        ) >> _BIN_SHIFT
        scores[:] = 0
        for i in range(0, len(bins), len(bins) // _PROBES + 1):
            window = pattern[bins[i] & (_BINS - 1) :]
            for j in range(2 * _REACH):
                scores[j] += window[j]
        best, best_score = _REACH, as_int(0)
        for j in range(2 * _REACH):
            # Among equals the smallest turn wins: it is the cheapest to store.
            score = as_int(scores[j]) * (64 * _REACH - abs(j - _REACH))
            if score > best_score:
                best, best_score = j, score
        reach = min(dip // 2, 4, best, 2 * _REACH - 1 - best)
        top = np.maximum(scores[best - reach : best + reach + 1] - scores[best] // 2, 0)
        best += round((top * np.arange(-reach, reach + 1)).sum() / (top.sum() + 1))
        turn[beam] = (_REACH - best) << _BIN_SHIFT
        for place in bins:
            counts[(place + best - _REACH) & (_BINS - 1)] += 1
        if rank < 8:
            for place in bins:
                for near in range(place + best - width, place + best + width + 1):
                    pattern[near & (_BINS - 1)] += 2
                    pattern[(near - dip) & (_BINS - 1)] -= 1
                    pattern[(near + dip) & (_BINS - 1)] -= 1
            pattern[_BINS:] = pattern[: 2 * _REACH]
    return turn, counts


@compiled
def _peaks(counts: np.ndarray, interval: float, least: int) -> np.ndarray:
    reach = min(max(round(interval * 0.3) >> _BIN_SHIFT, 1), 128)
    padded = np.concatenate((counts[-reach - 1 :], counts, counts[: reach + 1]))
    smooth = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    peaks, heights, found = np.empty(_BINS), np.empty(_BINS), 0
    for place in range(_BINS):
        height, is_peak = smooth[place + reach], smooth[place + reach] >= least
        for away in range(1, reach + 1 if is_peak else 0):
            is_peak &= height > smooth[place + reach - away]
            is_peak &= height >= smooth[place + reach + away]
        peaks[found], heights[found] = (place + 0.5) * (1 << _BIN_SHIFT), height
        found += is_peak
    # A low peak between two firings is made of their strays.
    is_real = np.ones(found, np.bool_)
    for i in range(1, found - 1):
        is_low = heights[i] < 0.7 * min(heights[i - 1], heights[i + 1])
        is_real[i] = not is_low or peaks[i + 1] - peaks[i - 1] > 1.25 * interval
    return peaks[:found][is_real]


@compiled
def _settle(
    scan: BeamRows,
    azimuths: np.ndarray,
    turn: np.ndarray,
    sideways: np.ndarray,
    tolerance: float,
    stride: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Refits each beam to the firings. Returns where the beams pull those, and sample errors."""
    nearest, firing = np.empty(_BINS, np.int32), 0
    for place in range(_BINS):
        middle = (2 * place + 1) << _BIN_SHIFT
        while firing + 1 < len(azimuths) and azimuths[firing] + azimuths[firing + 1] < middle:
            firing += 1
        nearest[place] = firing
    pull, weights = np.zeros(len(azimuths)), np.full(len(azimuths), 1e-9)
    errors = np.empty(len(scan.azimuth) // 32 + 1)
    for beam in range(len(turn)):
        w, wn, wnn, we, wne = 1e-9, 0.0, 0.0, 0.0, 0.0
        for i in range(scan.starts[beam], scan.starts[beam + 1], stride):
            nearness = scan.nearness[i]
            aligned = as_int(scan.azimuth[i] - turn[beam] - sideways[beam] * nearness) & TURN - 1
            firing = nearest[aligned >> _BIN_SHIFT]
            error = aligned - azimuths[firing]
            weight = 1 / (nearness * nearness + error * error * (1 / tolerance**2))
            errors[i >> 5] = error / nearness
            pull[firing] += weight * error
            weights[firing] += weight
            w, wn, wnn = w + weight, wn + weight * nearness, wnn + weight * nearness * nearness
            we, wne = we + weight * error, wne + weight * nearness * error
        change = (wne - wn * we / w) / (wnn * (1 + 1e-5) - wn * wn / w + 1e-9)
        change = min(max(sideways[beam] + change, -_MOST_SIDEWAYS), _MOST_SIDEWAYS) - sideways[beam]
        sideways[beam] += change
        turn[beam] += (we - change * wn) / w
    return azimuths + 0.7 * pull / weights, errors[:-1]


def _evened(peaks: np.ndarray, counts: np.ndarray, interval: float) -> np.ndarray:
    """Where points scatter too much to show their firings, those are taken to be evenly spaced."""
    places, passed = peaks.astype(np.int64) >> _BIN_SHIFT, np.cumsum(np.r_[0, counts])

    def within(intervals: float) -> np.ndarray:
        reach = max(round(intervals * interval) >> _BIN_SHIFT, 1)
        return passed[np.minimum(places + reach + 1, _BINS)] - passed[np.maximum(places - reach, 0)]

    clear = np.flatnonzero(within(0.14) > 0.55 * within(0.4))
    if not len(peaks) / 3 < len(clear) < 0.98 * len(peaks):
        return peaks
    blurred = np.diff(clear) > 1
    steps = np.where(blurred, np.maximum(np.rint(np.diff(peaks[clear]) / interval), 1), 1)
    numbers = np.cumsum(np.r_[0, steps])
    return np.interp(np.arange(numbers[-1] + 1), numbers, peaks[clear])


def _outer_spread(errors: np.ndarray) -> float:
    """As `spread`, but one that the farther points decide."""
    return float(np.quantile(np.abs(errors), 0.85)) / 1.44


def find_firings(
    scan: BeamRows, interval: float, share: float, tolerance: float, expected: float
) -> Firings | None:
    """The firings that all beams share, to within the length `tolerance` if they are that exact.

    Points should scatter about them by no more than `expected`.
    """
    spacing, sizes = interval / RADIAN * RANGE, np.diff(scan.starts)
    stride = max(round(share * (4 if tolerance > spacing / 40 else 2)), 1)

    def settled(sideways: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        turn, counts = _align(scan, sideways, np.argsort(-sizes, kind="stable"), interval)
        azimuths = _peaks(counts, interval, 3 + int(share * len(sizes) / 10))
        azimuths, scatter = _evened(azimuths, counts, interval), spacing / 12
        if not 16 <= len(azimuths) <= MAX_FIRINGS:
            return np.inf, azimuths, turn, sideways
        for _ in range(6):
            azimuths, errors = _settle(scan, azimuths, turn, sideways, 3 * scatter, stride)
            before, scatter = scatter, spread(errors)
            if scatter < 2 * tolerance or abs(scatter / before - 1) < 0.03:
                break
        return scatter, azimuths, turn, sideways

    found = settled(_first_sideways(scan, interval))
    if found[0] > 1.05 * expected:
        # A beam that sees few ranges can settle on a false offset. Lasers sit in symmetric rows.
        mirrored = np.sign(found[3]) * np.quantile(np.abs(found[3]), 0.7)
        found = min(found, settled(mirrored), key=lambda trial: trial[0])
    scatter, azimuths, turn, sideways = found
    if scatter > spacing / 6:
        return None
    # Far points need the finest angles.
    error = max(tolerance, scatter / 3) * np.quantile(scan.nearness[::64], 0.3)
    free = _outer_spread(_settle(scan, azimuths, turn, sideways, 3 * scatter, stride)[1])
    for slots, period, start, off in azimuth_lattices(np.sort(azimuths), interval, error):
        if off < 1.5 * error and scatter < 2 * tolerance:
            break
        # On the sensor's true lattice, the beams settle further.
        trial = turn.copy(), sideways.copy()
        for _ in range(3):
            errors = _settle(scan, slots * period + start, *trial, 3 * scatter, 1)[1]
        if _outer_spread(errors) < np.hypot(1.08 * free, tolerance):
            (turn, sideways), scatter = trial, spread(errors)
            break
    turn += start + slots[0] * period
    return Firings(np.unique(slots - slots[0]), period, turn, sideways, scatter)


def aside_from_firings(firings: Firings, beam: np.ndarray, view: View) -> np.ndarray:
    """How far each point lies from its beam's nearest firing, as a length."""
    nearness = RADIAN / view.radius
    aligned = (view.azimuth - firings.turn[beam] - firings.sideways[beam] * nearness) % TURN
    azimuths = firings.slots * firings.period
    nearest = np.searchsorted((azimuths[1:] + azimuths[:-1]) / 2, aligned)
    return (aligned - azimuths[nearest]) / nearness
