"""The coder for labels, flags and counts, and at the fast effort for every column.

A value becomes a few yes-or-no decisions. Each context adds a learned weight to a decision's
log-odds, and each weight moves by a Newton step.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from osq.attributes.guesses import position_terms
from osq.attributes.mixture import code_wide_uniform
from osq.attributes.neighbours import FAR, NEAR, NEXT_FAR, NEXT_NEAR, PAD
from osq.attributes.regression import SHORT_FIT, short_learn, short_prediction
from osq.attributes.rows import Keys, Rows, padded, plain_rows
from osq.entropy.range_coder import CERTAIN, Coder, code_bit, encoder, is_decoding
from osq.jit import inlined, kernel

#: What a value is expected to be.
FROM_ZERO, FROM_LAST, FROM_AKIN, FROM_GUIDE, FROM_FIT, FROM_RECALL, FROM_SEQUEL = range(7)
PREDICTORS = 7
#: What a context can be made of.
(
    NOTHING, LAST, SECOND, GUIDE, HISTORY, LONG_HISTORY, PHASE, KIND, SPREAD, MISS, HINT,
    KEY_0, KEY_1, KEY_2, LAST_KEY_0, CHANGES, NEAR_CODE, NEXT_NEAR_CODE, FAR_CODE, NEXT_FAR_CODE,
) = range(20)  # fmt: skip
FEATURES = 20
#: The sets of contexts that a column can have.
_STYLES = (
    ((LAST, PHASE, KEY_0),),
    ((SPREAD, KIND, NOTHING),),
    ((LAST, PHASE, KEY_0), (HISTORY, KIND, CHANGES)),
    ((SPREAD, KIND, KEY_0), (HINT, KIND, MISS)),
    (
        (KEY_0, KEY_1, KEY_2),
        (LAST, PHASE, CHANGES),
        (LAST, KEY_0, LAST_KEY_0),
        (HISTORY, KIND, NOTHING),
        (LONG_HISTORY, NOTHING, NOTHING),
        (NEAR_CODE, FAR_CODE, NEXT_FAR_CODE),
        (LAST, SECOND, KEY_1),
        (GUIDE, HINT, NEXT_NEAR_CODE),
    ),
    (
        (SPREAD, KIND, NOTHING),
        (HINT, SPREAD, NOTHING),
        (MISS, KIND, CHANGES),
        (KEY_0, NOTHING, NOTHING),
        (LAST, NOTHING, NOTHING),
    ),
)
CONTEXTS = tuple(np.array(style, np.int64) for style in _STYLES)
#: The styles for labels and for numbers, from the quickest to the most thorough.
LABEL_STYLES, NUMBER_STYLES = (0, 2, 4), (1, 3, 5)
MAX_SYMBOL_BITS = 14

_BLOCK = 64
_MIX = 0x2545F4914F6CDD1D
_RECALL_SIZE = 1 << 14
# Log-odds count 2**-16 bits. The odds of a table entry are straight between powers of two.
_LIMIT = 16 * 64
_ODDS = np.array([(64 + i % 64) << i // 64 for i in range(_LIMIT)], np.int64)
_LIKELIER = np.minimum(CERTAIN * _ODDS // (_ODDS + 64), CERTAIN - 1)
_CHANCES = np.concatenate([CERTAIN - _LIKELIER[::-1], _LIKELIER]).astype(np.uint16)
_PRIOR, _MOST_EVIDENCE = 1 << 14, 48 << 16
_STEPS = ((3 << 25) // (np.arange((_MOST_EVIDENCE >> 12) + 1) * 4096 + _PRIOR)).astype(np.int32)


class State(NamedTuple):
    """All that adapts, and room to work in."""

    #: A weight and its evidence, side by side, for each slot.
    slots: np.ndarray
    starts: np.ndarray
    features: np.ndarray
    recall: np.ndarray
    fit: np.ndarray


def initial_state(rows: int, style: int) -> State:
    """The state before the first of `rows` rows."""
    contexts = len(CONTEXTS[style])
    slot_bits = min(max((rows * contexts).bit_length(), 12), 12 + 2 * min(contexts, 4))
    return State(
        np.zeros(2 << slot_bits, np.int32),
        np.zeros(contexts, np.int64),
        np.zeros(FEATURES, np.int64),
        np.zeros(_RECALL_SIZE, np.int64),
        np.zeros(SHORT_FIT),
    )


@inlined
def _bit_length(number: int) -> int:
    """Of the 64 bits as an unsigned number."""
    return 64 - leading_zeros(np.int64(number))


@inlined
def _decide(coder: Coder, bit: int, state: State, node: int) -> int:
    slots, starts = state.slots, state.starts
    mask, odds = len(slots) - 2, 0
    for i in range(len(starts)):
        odds += slots[np.uint64(starts[i] + 2 * node & mask)]
    chance = np.int64(_CHANCES[np.uint64(min(max((odds >> 10) + _LIMIT, 0), 2 * _LIMIT - 1))])
    bit = code_bit(coder, np.int64(bit), chance)
    error = (bit << 16) - chance
    evidence = (chance * (CERTAIN - chance) >> 16) * len(starts)
    for i in range(len(starts)):
        at = np.uint64(starts[i] + 2 * node & mask)
        seen = min(slots[at + np.uint64(1)] + evidence, _MOST_EVIDENCE)
        slots[at + np.uint64(1)] = seen
        slots[at] += error * _STEPS[np.uint64(seen >> 12)] + 512 >> 10
    return bit


@inlined
def _code_symbol(coder: Coder, code: int, state: State, expected: int, bits: int) -> int:
    """Whether it is the expected one; if not, its bits from the top."""
    expected &= (1 << bits) - 1
    if _decide(coder, code == expected, state, -1 - expected):
        return expected
    node = 1
    for place in range(bits - 1, -1, -1):
        node = 2 * node + _decide(coder, code >> place & 1, state, node)
    return node - (1 << bits)


@inlined
def _code_difference(coder: Coder, difference: int, state: State, usual: int) -> int:
    """Its bit length, counted up or down from the usual one, its sign, then its other bits."""
    size = abs(difference)
    actual, length, rising = _bit_length(size), max(usual, 1), 0
    while 0 < length <= 64:
        longer = _decide(coder, actual >= length, state, 2 * length + (rising != 0))
        if rising == 0:
            rising = 2 * longer - 1
        elif longer != (rising > 0):
            break
        length += rising
    length -= rising > 0
    if length == 0:
        return 0
    node = 2 + _decide(coder, difference < 0, state, -16 * length + 1)
    negative, top, rest = node - 2, 1, length - 1
    while rest > 0 and node < (8 if length <= 4 else 4):
        rest -= 1
        bit = _decide(coder, size >> rest & 1, state, -16 * length + node)
        node, top = 2 * node + bit, 2 * top + bit
    size = top << rest | code_wide_uniform(coder, size & (1 << rest) - 1, 1 << rest)
    return -size if negative else size


@inlined
def _repeats(coder: Coder, codes: np.ndarray, gaps: np.ndarray, row: int, chance: int) -> int:
    """Whether a whole block of rows repeats the code before it."""
    same = 1
    if not is_decoding(coder):
        for other in range(row, min(row + _BLOCK, len(codes))):
            if codes[other] != codes[row - 1] and not gaps[other]:
                same = 0
                break
    return code_bit(coder, same, chance)


@kernel
def code_counted(
    coder: Coder, codes: np.ndarray, predictor: int, symbol_bits: int, contexts: np.ndarray,
    keys: Keys, parents: np.ndarray, rows: Rows, hints: np.ndarray, state: State,
) -> None:  # fmt: skip
    """Encodes `codes`, or decodes into them.

    Each row of `contexts` names three features. With `symbol_bits` the codes are labels of that
    many bits; without, any 64-bit numbers. `hints` comes with the size of each row's miss on the
    column before, and leaves with that on this one.
    """
    features, links = state.features, rows.links
    history, spread, phase, repeated, chances = 0, 0, 0, 0, 0x8000_8000
    for start in range(PAD, len(codes), _BLOCK):
        stop, shift = min(start + _BLOCK, len(codes)), 16 * repeated
        chance = chances >> shift & 0xFFFF
        repeated = _repeats(coder, codes, rows.gaps, start, chance)
        chances += ((0xFFFF - chance) >> 4 if repeated else -(chance >> 4)) << shift
        if repeated:
            for row in range(start, stop):
                codes[row], hints[row] = codes[start - 1], 0
            continue
        for row in range(start, stop):
            last = codes[row - 1]
            if rows.gaps[row]:
                codes[row] = last
                continue
            guide = np.int64(rows.guides[row]) if len(rows.guides) else row - 1
            features[LAST], features[SECOND] = last, codes[row - 2]
            features[GUIDE] = codes[guide]
            features[HISTORY], features[LONG_HISTORY] = history & 0xFFFFFFFF, history
            features[PHASE] = phase
            features[KIND] = rows.kinds[row] + 4 * rows.kinds[row - 1]
            features[SPREAD], features[HINT] = spread >> 7, hints[row]
            changes = 0
            for i in range(3):
                features[KEY_0 + i] = keys[i][row]
                changes = 2 * changes + (keys[i][row] != keys[i][row - 1])
            features[LAST_KEY_0], features[CHANGES] = keys[0][row - 1], changes
            if len(links):
                features[NEAR_CODE] = codes[links[row, NEAR]]
                features[NEXT_NEAR_CODE] = codes[links[row, NEXT_NEAR]]
                features[FAR_CODE] = codes[links[row, FAR]]
                features[NEXT_FAR_CODE] = codes[links[row, NEXT_FAR]]
            for i in range(len(contexts)):
                mixed = i + 1
                for j in range(3):
                    mixed = (mixed + features[np.uint64(contexts[i, j])]) * _MIX
                state.starts[i] = mixed >> 40 << 1

            slot = (last if predictor == FROM_SEQUEL else keys[0][row]) & _RECALL_SIZE - 1
            terms, step = (0.0, 0.0, 0.0, 0.0), 0.0
            expected = last
            if predictor == FROM_ZERO:
                expected = 0
            elif predictor == FROM_AKIN:
                expected = codes[rows.akin[row]]
            elif predictor == FROM_GUIDE:
                expected = codes[guide]
            elif predictor >= FROM_RECALL:
                expected = state.recall[slot]
            elif predictor == FROM_FIT:
                terms = position_terms(parents, 3, row, guide, np.float64(rows.kinds[row] & 1 == 0))
                step = short_prediction(state.fit, terms)
                step = step if abs(step) < 2.0**60 else 0.0
                expected = codes[guide] + np.int64(np.floor(step + 0.5))

            if symbol_bits:
                code = _code_symbol(coder, codes[row], state, expected, symbol_bits)
            else:
                usual = spread + 128 >> 8
                code = expected + _code_difference(coder, codes[row] - expected, state, usual)
            codes[row] = code

            if predictor >= FROM_RECALL:
                state.recall[slot] = code
            elif predictor == FROM_FIT:
                actual = np.float64(code - codes[guide])
                short_learn(state.fit, terms, actual, actual - step)
            length = _bit_length(abs(code - expected))
            hints[row] = length
            features[MISS] = length if code >= expected else -length
            spread += (length << 8) - spread >> 2
            history = history << 8 | (code ^ code >> 8) & 255
            phase = phase + 1 if code == last and phase + 1 != last else 0
            phase = min(phase, 64)


def code_plainly(
    coder: Coder, codes: np.ndarray, predictor: int, style: int, symbol_bits: int
) -> np.ndarray:
    """Codes a list that has nothing to be predicted from but itself, and returns it."""
    codes = padded(codes)
    keys, hints = (np.zeros_like(codes),) * 3, np.zeros(len(codes), np.uint8)
    code_counted(
        coder, codes, predictor, symbol_bits, CONTEXTS[style], keys, np.zeros((0, 0)),
        plain_rows(len(codes)), hints, initial_state(len(codes), style),
    )  # fmt: skip
    return codes[PAD:]


def roomy_encoder(values: int) -> Coder:
    """An encoder with several times the room that any values take. Unused pages cost nothing."""
    return encoder(32 * values + 4096)
