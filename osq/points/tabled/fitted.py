"""Predicts a column's steps by least squares on four terms, refitted at every row.

Solving is a long chain of dependent operations, so the column is cut into sixteen strips that go
side by side, one in each lane. A strip looks back only into itself.
"""

from typing import NamedTuple

import numpy as np

from osq.points.tabled.predictors import GuidedRows
from osq.runtime.compiling import as_int, inlined, kernel
from osq.runtime.float_lanes import (
    LANES,
    aligned_zeros,
    clamp,
    coarsen,
    filled,
    load,
    magnitude,
    store,
)
from osq.runtime.vectors import Lanes
from osq.runtime.wrapping import either, minus, negated, plus

TERMS = 4
#: A term is a parent's step from the guide. Or it is the column's own step to the other guide;
#: or 1 if the row's key is even.
TERM_KINDS = PARENT, TO_OTHER, IF_EVEN = range(3)
#: The memory counts 1/256.
MEMORY_UNIT = 256
_LARGEST = 2.0**30
_TILE = 32
# Where each group of lanes starts: the terms and the target; the weights; the prediction; the usual
# miss; and a row of moments for each term.
_TARGET = TERMS * LANES
_WEIGHTS = _TARGET + LANES
_PREDICTION = _WEIGHTS + TERMS * LANES
_USUAL = _PREDICTION + LANES
_MOMENTS = _USUAL + LANES
_STATE = _MOMENTS + TERMS * (TERMS + 1) * LANES


class Terms(NamedTuple):
    kinds: tuple[int, ...]
    parents: tuple[np.ndarray, ...]
    keys: np.ndarray
    memory: int


@inlined
def _moment(state: np.ndarray, i: int, j: int) -> Lanes:
    return load(state, _MOMENTS + (i * (TERMS + 1) + j) * LANES)


@inlined
def _pivot(state: np.ndarray, i: int) -> Lanes:
    """With a ridge, so that terms which move together leave a solution."""
    return _moment(state, i, i) * (1 + 2.0**-12) + 2.0**-24


@inlined
def _learn(state: np.ndarray, memory: float) -> None:
    """Takes in a row, weighted down by its miss so that a jump does not spoil the fit."""
    miss = magnitude(load(state, _TARGET) - load(state, _PREDICTION))
    usual = load(state, _USUAL) + 0.5
    store(state, _USUAL, usual * 0.875 + clamp(miss, 0.015625, usual * 4) * 0.125 - 0.4375)
    weight = 1 / (usual * usual + miss * miss)
    for i in range(TERMS):
        weighted = load(state, i * LANES) * weight
        for j in range(i, TERMS + 1):
            moment = _moment(state, i, j) * memory + weighted * load(state, j * LANES)
            store(state, _MOMENTS + (i * (TERMS + 1) + j) * LANES, coarsen(moment, 2.0**-20))


@inlined
def _tidy(value: Lanes) -> Lanes:
    """Neither huge nor tiny, so that no product overflows or turns subnormal. NaN is negative."""
    return coarsen(clamp(value, -(2.0**20), 2.0**20), 2.0**-10)


@inlined
def _solve(state: np.ndarray) -> None:
    """Gaussian elimination on the upper triangle."""
    m_ab, m_ac, m_ad = _moment(state, 0, 1), _moment(state, 0, 2), _moment(state, 0, 3)
    over = 1 / _pivot(state, 0)
    ab, ac, ad = _tidy(m_ab * over), _tidy(m_ac * over), _tidy(m_ad * over)
    at = _tidy(_moment(state, 0, 4) * over)
    m_bc, m_bd = _moment(state, 1, 2) - m_ab * ac, _moment(state, 1, 3) - m_ab * ad
    over = 1 / (_pivot(state, 1) - m_ab * ab)
    bc, bd = _tidy(m_bc * over), _tidy(m_bd * over)
    bt = _tidy((_moment(state, 1, 4) - m_ab * at) * over)
    m_cd = _moment(state, 2, 3) - m_ac * ad - m_bc * bd
    over = 1 / (_pivot(state, 2) - m_ac * ac - m_bc * bc)
    cd, ct = _tidy(m_cd * over), _tidy((_moment(state, 2, 4) - m_ac * at - m_bc * bt) * over)
    left = _pivot(state, 3) - m_ad * ad - m_bd * bd - m_cd * cd
    d = _tidy((_moment(state, 3, 4) - m_ad * at - m_bd * bt - m_cd * ct) / left)
    c = _tidy(ct - cd * d)
    b = _tidy(bt - bd * d - bc * c)
    store(state, _WEIGHTS, at - ad * d - ac * c - ab * b)
    store(state, _WEIGHTS + LANES, b)
    store(state, _WEIGHTS + 2 * LANES, c)
    store(state, _WEIGHTS + 3 * LANES, d)


@inlined
def _step(column: np.ndarray, row: np.uint64, since: np.uint64) -> np.float32:
    return np.float32(minus(column[row], column[since]))


@inlined
def _within(guide: int, row: int, first: int) -> np.uint64:
    return np.uint64(either(guide >= first, guide, max(row - 1, first)))


@inlined
def _gather(
    terms: Terms, rows: GuidedRows, first: int, start: int, lane: int, tile: np.ndarray,
    bases: np.ndarray,
) -> None:  # fmt: skip
    """Notes what is known beforehand of some rows of a strip. Row by row, the caches would miss."""
    places = range(np.uint64(max(min(_TILE, len(rows.guides) - start), 0)))
    lanes, own, rest = np.uint64(LANES), np.uint64(lane), np.uint64(start)
    for i in places:
        bases[i * lanes + own] = _within(rows.guides[rest + i], start + as_int(i), first)
    for term in range(TERMS):
        parent, at = terms.parents[term], np.uint64(term * LANES + lane)
        if terms.kinds[term] == PARENT:
            for i in places:
                tile[i * np.uint64(_TARGET) + at] = _step(parent, rest + i, bases[i * lanes + own])
        elif terms.kinds[term] == IF_EVEN:
            for i in places:
                tile[i * np.uint64(_TARGET) + at] = np.float32(1 - (terms.keys[rest + i] & 1))


@kernel
def _run(
    decoding: bool, codes: np.ndarray, terms: Terms, rows: GuidedRows, misses: np.ndarray,
    state: np.ndarray, tile: np.ndarray, bases: np.ndarray,
) -> None:  # fmt: skip
    # An odd length keeps the strips off one another's cache sets.
    strip = (len(misses) // LANES + 1) | 1
    for offset in range(strip):
        lanes, place = (len(misses) - offset + strip - 1) // strip, offset % _TILE
        for lane in range(0 if place else lanes):
            start = lane * strip + offset
            _gather(terms, rows, lane * strip, start, lane, tile, bases)
            stop = min(start + min(_TILE, strip - offset), len(codes))
            for i in range(np.uint64(start), np.uint64(stop)):
                misses[i] = codes[i]  # This only fetches both.
        own_bases, total = bases[place * LANES :], filled(0)
        for term in range(TERMS):
            first = place * _TARGET + term * LANES
            for lane in range(lanes if offset and terms.kinds[term] == TO_OTHER else 0):
                here = lane * strip + offset
                other = _within(rows.others[np.uint64(here)], here, lane * strip)
                tile[np.uint64(first + lane)] = _step(codes, other, own_bases[np.uint64(lane)])
            values = clamp(load(tile, first), -_LARGEST, _LARGEST) if offset else filled(0)
            store(state, term * LANES, values)
            total = total + values * load(state, _WEIGHTS + term * LANES)
        store(state, _PREDICTION, clamp(total, -_LARGEST, _LARGEST))
        for lane in range(np.uint64(lanes)):
            row = np.uint64(as_int(lane) * strip + offset)
            base = codes[own_bases[lane]] if offset else 0
            exact = state[np.uint64(_PREDICTION) + lane]
            rounded = np.rint(exact)
            expected, flip = plus(base, as_int(rounded)), exact > rounded
            if decoding:
                codes[row] = code = plus(expected, negated(misses[row], flip))
            else:
                code = codes[row]
                misses[row] = negated(minus(code, expected), flip)
            state[np.uint64(_TARGET) + lane] = np.float32(minus(code, base))
        if offset:
            store(state, _TARGET, clamp(load(state, _TARGET), -_LARGEST, _LARGEST))
            _learn(state, terms.memory / MEMORY_UNIT)
            _solve(state)


def find_misses(codes: np.ndarray, terms: Terms, rows: GuidedRows, misses: np.ndarray) -> None:
    """A miss is negative on the prediction's side."""
    _run(False, codes, terms, rows, misses, *_initial_state())


def undo_misses(codes: np.ndarray, terms: Terms, rows: GuidedRows) -> None:
    """Turns misses into codes, in place."""
    _run(True, codes, terms, rows, codes, *_initial_state())


def _initial_state() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    state, tile = (aligned_zeros(size) for size in (_STATE, _TILE * _TARGET))
    return state, tile, np.zeros(_TILE * LANES, np.uint64)
