"""A small network, trained while coding, that gives each of sixteen guesses a weight and a spread.

It has one hidden layer, in blocks of 32 units. All of its state is one float32 array.
"""

import numpy as np

from osq.attributes.lanes import LANES, Lanes, clamp, coarsen, filled, load, store, where_positive
from osq.jit import inlined

#: The inputs are four rows with one lane a guess, then one row of other clues.
LANE_ROWS = 4
ROWS = LANE_ROWS + 1
INPUTS = ROWS * LANES
# The hidden layer sees the last three rows.
_SEEN = 3 * LANES
UNITS = 2 * LANES
CASES = 256

_INPUT = 0
_MEAN = _INPUT + INPUTS
_SEEN_INPUT = _MEAN - _SEEN
_DIRECT = _MEAN + INPUTS
_BIAS = _DIRECT + 2 * LANE_ROWS * LANES
_GRADIENT = _BIAS + 2 * LANES
_BLOCKS = _GRADIENT + 2 * LANES
# Within a block. The second layer is held twice, by unit and by output, so no sum crosses lanes.
_HIDDEN = 0
_FIRST = _HIDDEN + UNITS
_BY_UNIT = _FIRST + _SEEN * UNITS
_BY_OUTPUT = _BY_UNIT + UNITS * UNITS
_BY_CASE = _BY_OUTPUT + UNITS * UNITS
_BLOCK = _BY_CASE + 2 * CASES * UNITS

_INPUT_GAIN = 0.25
_MEAN_RATE = 1 / 256
_MOST_ACTIVE = 3
_LONGEST_STEP = 1 / 32


def initial_gate(blocks: int) -> np.ndarray:
    """The state before the first row: a first layer of fixed noise, and zeros."""
    state = np.zeros(_BLOCKS + blocks * _BLOCK, np.float32)
    counter = np.arange(1, blocks * _SEEN * UNITS + 1, dtype=np.uint32)
    noise = (counter * counter * np.uint32(2654435761) >> 24).reshape(blocks, -1)
    state[_BLOCKS:].reshape(blocks, _BLOCK)[:, _FIRST:_BY_UNIT] = (noise - 127.5) / 512
    return state


@inlined
def set_input(gate: np.ndarray, row: int, value: Lanes, rate: float) -> None:
    """Centres one row of inputs on its running mean."""
    mean = load(gate, _MEAN + row * LANES)
    mean = mean + (value - mean) * max(rate, _MEAN_RATE)
    store(gate, _MEAN + row * LANES, mean)
    store(gate, _INPUT + row * LANES, clamp((value - mean) * _INPUT_GAIN, -3, 3))


@inlined
def _product(
    gate: np.ndarray, vector: int, length: int, matrix: int, low: Lanes, high: Lanes
) -> tuple[Lanes, Lanes]:
    """Adds a vector times a matrix of 32 columns to `low` and `high`."""
    for i in range(length):
        factor = gate[np.uint64(vector + i)]
        low = low + load(gate, matrix + i * UNITS) * factor
        high = high + load(gate, matrix + i * UNITS + LANES) * factor
    return low, high


@inlined
def _add(gate: np.ndarray, at: int, low: Lanes, high: Lanes) -> None:
    store(gate, at, load(gate, at) + low)
    store(gate, at + LANES, load(gate, at + LANES) + high)


@inlined
def _add_outer(
    gate: np.ndarray, vector: int, length: int, matrix: int, low: Lanes, high: Lanes
) -> None:
    for i in range(length):
        factor = gate[np.uint64(vector + i)]
        _add(gate, matrix + i * UNITS, low * factor, high * factor)


@inlined
def _case_rows(block: int, cases: tuple[int, int]) -> tuple[int, int]:
    return block + _BY_CASE + cases[0] * UNITS, block + _BY_CASE + (CASES + cases[1]) * UNITS


@inlined
def predict(gate: np.ndarray, cases: tuple[int, int]) -> tuple[Lanes, Lanes]:
    """Corrections to the logarithms of the weights and of the spreads."""
    weights, spreads = load(gate, _BIAS), load(gate, _BIAS + LANES)
    for row in range(LANE_ROWS):
        value = load(gate, _INPUT + row * LANES)
        weights = weights + load(gate, _DIRECT + row * UNITS) * value
        spreads = spreads + load(gate, _DIRECT + row * UNITS + LANES) * value
    for block in range(_BLOCKS, len(gate), _BLOCK):
        first, second = _case_rows(block, cases)
        low = load(gate, first) + load(gate, second)
        high = load(gate, first + LANES) + load(gate, second + LANES)
        low, high = _product(gate, _SEEN_INPUT, _SEEN, block + _FIRST, low, high)
        store(gate, block + _HIDDEN, coarsen(clamp(low, 0, _MOST_ACTIVE), 1))
        store(gate, block + _HIDDEN + LANES, coarsen(clamp(high, 0, _MOST_ACTIVE), 1))
        weights, spreads = _product(
            gate, block + _HIDDEN, UNITS, block + _BY_UNIT, weights, spreads
        )
    return weights, spreads


@inlined
def _limited(step: Lanes) -> Lanes:
    return coarsen(clamp(step, -_LONGEST_STEP, _LONGEST_STEP), 2.0**-6)


@inlined
def learn(
    gate: np.ndarray, cases: tuple[int, int], weights: Lanes, spreads: Lanes, deeply: bool
) -> None:
    """One step of gradient descent, given the steps wanted of the two outputs.

    The hidden layer takes part only if `deeply`.
    """
    weights, spreads = coarsen(weights, 2.0**-6), coarsen(spreads, 2.0**-6)
    _add(gate, _BIAS, weights, spreads)
    for row in range(LANE_ROWS):
        value = load(gate, _INPUT + row * LANES)
        _add(gate, _DIRECT + row * UNITS, weights * value, spreads * value)
    if not deeply:
        return
    store(gate, _GRADIENT, weights)
    store(gate, _GRADIENT + LANES, spreads)
    for block in range(_BLOCKS, len(gate), _BLOCK):
        lower, upper = load(gate, block + _HIDDEN), load(gate, block + _HIDDEN + LANES)
        low, high = _product(gate, _GRADIENT, UNITS, block + _BY_OUTPUT, filled(0), filled(0))
        low = where_positive(lower * (_MOST_ACTIVE - lower), _limited(low))
        high = where_positive(upper * (_MOST_ACTIVE - upper), _limited(high))
        _add_outer(gate, block + _HIDDEN, UNITS, block + _BY_UNIT, weights, spreads)
        _add_outer(gate, _GRADIENT, UNITS, block + _BY_OUTPUT, lower, upper)
        _add_outer(gate, _SEEN_INPUT, _SEEN, block + _FIRST, low, high)
        for at in _case_rows(block, cases):
            _add(gate, at, low * 2, high * 2)
