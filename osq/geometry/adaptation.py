"""Corrects a network's logits by what it has got wrong so far in this very cloud.

Surveys differ in scan direction, pattern and rounding far more than a fixed model can know. The
correction is a logistic regression, learnt one decision at a time, on the network's last hidden
layer and the cells that touch the node, plus biases looked up by small contexts.
"""

from typing import NamedTuple

import numpy as np

from osq.entropy.logits import chance_of
from osq.entropy.range_coder import CERTAIN, Coder, code_bit
from osq.geometry.mirrors import UNMIRRORED_CHILD
from osq.geometry.octree import cell_of
from osq.jit import inlined
from osq.lanes import load, numbered, store, total

#: The bytes of a row that describe touching cells: a cube of 64 children, then 27 nodes.
TOUCHING = 96
_DECISIONS, _PLANE = 32, 1 << 14
# Where each table of biases starts. Slot 0 stands for none.
_BY_PATH, _BY_NEIGHBOURS, _BY_FACES = 1, 513, 513 + 64 * 512
_BY_PLANE = _BY_FACES + 27 * 256
_STEP = 687_000_000  # 0.08 * 2**33
# The node's own values.
_SEEN, _RATE, _NEIGHBOURS, _WEDGE, _X, _Y, _Z = range(7)


class Adaptation(NamedTuple):
    inputs: np.ndarray
    means: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    node: np.ndarray
    #: Where the touching cells start in a row.
    touching_at: int

    def start_level(self) -> None:
        self.biases[_BY_PLANE:] = 0


def untrained(hidden: int, touching_at: int) -> Adaptation:
    """For a network whose last hidden layer has this width."""
    width = -(-hidden // 8) * 8 + TOUCHING
    sizes = width, width, _DECISIONS * width, _BY_PLANE + 3 * _PLANE
    inputs, means, weights, biases = (np.zeros(size, np.int32) for size in sizes)
    return Adaptation(inputs, means, weights, biases, np.zeros(7, np.int64), touching_at)


@inlined
def start_node(state: Adaptation, hidden: np.ndarray, row: np.ndarray, key: int, wedge: int) -> None:
    inputs, node, touching = state.inputs, state.node, row[state.touching_at :]
    for i in range(TOUCHING):
        inputs[i] = touching[i]
    for i in range(len(hidden)):
        inputs[TOUCHING + i] = hidden[i]
    node[_SEEN] = min(node[_SEEN] + 1, 512)
    pace, energy = 65536 // node[_SEEN] >> 4, numbered() * 0
    for at in range(0, len(inputs), 8):
        values, means = load(inputs, at), load(state.means, at)
        means = means + (((values << 8) - means) * pace >> 12)
        values = values - (means >> 8)
        energy = energy + values * values
        store(state.means, at, means)
        store(inputs, at, values)
    node[_RATE], node[_NEIGHBOURS], node[_WEDGE] = _STEP // (4096 + total(energy)), 0, wedge
    for cell in (4, 22, 10, 16, 12, 14):
        node[_NEIGHBOURS] = 2 * node[_NEIGHBOURS] + (touching[64 + cell] > 128)
    node[_X], node[_Y], node[_Z] = cell_of(key)


@inlined
def _code(
    state: Adaptation, coder: Coder, bit: int, logit: int, decision: int, slots: tuple[int, ...]
) -> int:
    inputs, weights, first = state.inputs, state.weights, decision * len(state.inputs)
    products, bias = numbered() * 0, 0
    for at in range(0, len(inputs), 8):
        products = products + load(weights, first + at) * load(inputs, at)
    for slot in slots:
        bias += state.biases[slot]
    chance = chance_of(logit + ((total(products) >> 9) + bias + 512 >> 10))
    bit = code_bit(coder, bit, chance)
    error = bit * CERTAIN - chance
    step = error * state.node[_RATE] >> 16
    for at in range(0, len(inputs), 8):
        store(weights, first + at, load(weights, first + at) + (load(inputs, at) * step + 128 >> 8))
    for slot in slots:
        state.biases[slot] += error + 16 >> 5
    state.biases[0] = 0
    return bit


@inlined
def code_plain(state: Adaptation, coder: Coder, bit: int, logit: int, decision: int) -> int:
    """Decision 0 is "several children". 1 to 7 are a lone child's x, y and z, as a binary tree."""
    neighbours = _BY_NEIGHBOURS + 512 * state.node[_NEIGHBOURS]
    plane = _BY_PLANE + 2 * _PLANE + (_PLANE >> 1 | state.node[_Z] & (_PLANE - 1) >> 1)
    slots = _BY_PATH + decision, neighbours + decision, 0, 0, 0, plane * (decision >= 4)
    return _code(state, coder, bit, logit, decision, slots)


@inlined
def code_child(
    state: Adaptation,
    coder: Coder,
    bit: int,
    logit: int,
    row: np.ndarray,
    child: int,
    coded: int,
    count: int,
) -> int:
    """One of several children. `coded` has the bits of those before it, `count` of them set."""
    node, path, faces = state.node, (1 << child) + coded, 0
    x, y, z = child >> 2, child >> 1 & 1, child & 1
    centre = state.touching_at + 21 + 16 * x + 4 * y + z
    for outward in (32 * x - 16, 8 * y - 4, 2 * z - 1):
        faces = 3 * faces + (row[centre + outward] > 128) + 2 * (row[centre + outward] < 128)
    actual, mask = np.int64(UNMIRRORED_CHILD[node[_WEDGE], child]), (_PLANE >> 1) - 1
    slots = (
        _BY_PATH + 256 + path,
        _BY_NEIGHBOURS + 512 * node[_NEIGHBOURS] + 256 + path,
        _BY_FACES + 256 * faces + path,
        _BY_PLANE + (2 * node[_X] + (actual >> 2) & mask),
        _BY_PLANE + _PLANE + (2 * node[_Y] + (actual >> 1 & 1) & mask),
        _BY_PLANE + 2 * _PLANE + (2 * node[_Z] + z & mask),
    )
    return _code(state, coder, bit, logit, 8 + 8 * min(count, 2) + child, slots)
