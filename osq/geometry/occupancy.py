"""Codes occupancy bytes from a network's outputs, which are logits in sixteenths around 128.

Most nodes of a sweep hold one point, so the first decision is "one child or several". One child is
drawn from a softmax. Several are coded child by child, each in the light of those before it.
"""

import numpy as np

from osq.entropy.range_coder import CERTAIN, Coder, code_bit
from osq.geometry.octree import CHILD_COUNT, lowest_child
from osq.jit import inlined, kernel

#: Where each group of outputs starts.
LONE_CHILD, CHILD_GIVEN_COUNT, CHILD_PAIR, SEVERAL, OUTPUTS = 0, 8, 32, 60, 64
#: The output that child j, if occupied, adds to the logit of a later child i: PAIR_OF[i] + j.
PAIR_OF = CHILD_PAIR + np.array([i * (i - 1) // 2 for i in range(8)])

_LARGEST_LOGIT = 176
_LOGITS = np.arange(-_LARGEST_LOGIT, _LARGEST_LOGIT + 1) / 16
# No entry of these tables is near a rounding tie: a test checks that.
LOGISTIC = np.rint(CERTAIN / (1 + np.exp(-_LOGITS))).astype(np.int32)
EXPONENTIAL = np.rint(np.exp(np.arange(256) / 16) * 16).astype(np.int32)


def _mirrored(child: int, wedge: int) -> int:
    x, y = (child >> 2 ^ wedge) & 1, (child >> 1 ^ wedge >> 1) & 1
    return (y << 2 | x << 1 if wedge & 4 else x << 2 | y << 1) | child & 1


#: A child's number, and a byte, as seen from each wedge when it is mirrored onto the first.
MIRRORED_CHILD = np.array([[_mirrored(c, wedge) for c in range(8)] for wedge in range(8)], np.uint8)
MIRRORED = ((1 << MIRRORED_CHILD) @ (np.arange(256) >> np.arange(8)[:, None] & 1)).astype(np.uint8)
_UNMIRRORED = np.argsort(MIRRORED, axis=1).astype(np.uint8)


@inlined
def _code_logit(coder: Coder, bit: int, logit: int) -> int:
    index = min(max(logit, -_LARGEST_LOGIT), _LARGEST_LOGIT) + _LARGEST_LOGIT
    return code_bit(coder, bit, LOGISTIC[index])


@inlined
def code_softmax(coder: Coder, symbol: int, logits: np.ndarray, bits: int, sums: np.ndarray) -> int:
    """Codes a symbol of `bits` bits from the top one down. `sums` is room for 2**bits + 1."""
    sums[0] = 0
    for i in range(1 << bits):
        sums[i + 1] = sums[i] + EXPONENTIAL[logits[i]]
    low = 0
    for place in range(bits - 1, -1, -1):
        top = sums[low + (2 << place)]
        chance = 1 + (CERTAIN - 2) * (top - sums[low + (1 << place)]) // (top - sums[low])
        low += code_bit(coder, symbol >> place & 1, chance) << place
    return low


@inlined
def _code_several(coder: Coder, byte: int, outputs: np.ndarray) -> int:
    coded = count = 0
    for child in range(8):
        bit = 1
        if count + 8 - child > 2:  # Otherwise it takes all the children left to make two.
            logit = np.int64(outputs[CHILD_GIVEN_COUNT + 8 * min(count, 2) + child]) - 128
            for earlier in range(child):
                logit += (np.int64(outputs[PAIR_OF[child] + earlier]) - 128) * (
                    coded >> earlier & 1
                )
            bit = _code_logit(coder, byte >> child & 1, logit)
        coded |= bit << child
        count += bit
    return coded


@kernel
def code_occupancy(
    coder: Coder,
    outputs: np.ndarray,
    nodes: np.ndarray,
    wedges: np.ndarray,
    occupancy: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Encodes `occupancy[nodes]`, or decodes into it. `outputs` has a row for each of `nodes`."""
    for i, node in enumerate(nodes):
        row, byte = outputs[i], np.int64(MIRRORED[wedges[node], occupancy[node]])
        several = np.int64(row[SEVERAL]) + np.int64(row[SEVERAL + 1]) - 256
        if _code_logit(coder, np.int64(CHILD_COUNT[byte] > 1), several):
            byte = _code_several(coder, byte, row)
        else:
            byte = 1 << code_softmax(coder, lowest_child(byte | 128), row, 3, sums)
        occupancy[node] = _UNMIRRORED[wedges[node], byte]
