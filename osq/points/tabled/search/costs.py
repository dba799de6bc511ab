"""About how many bits a step would take, without coding anything."""

import numpy as np

from osq.entropy.rans import SYMBOLS
from osq.entropy.tokens import LABELS, folded, plain_bits, token_of
from osq.points.tabled.coding import misses_of, prediction_of
from osq.points.tabled.predictors import ZERO, GuidedRows, prediction
from osq.points.tabled.sheet import Sheet
from osq.points.tabled.steps import Op, Step
from osq.runtime.compiling import as_int, compiled
from osq.runtime.wrapping import minus

_MOST_COUNT = 4095
# What an unseen token counts.
_PRIOR = 1 / 8
_LOGS = np.log2(np.arange(_MOST_COUNT + 1) + np.array([[_PRIOR], [_PRIOR * 12]])).astype(np.float32)


def bits_per_row(sheet: Sheet, step: Step, codes: np.ndarray, sample: np.ndarray) -> float:
    """On the `sample` of the rows. A fit goes through all rows in any case."""
    if step.op == Op.FITTED:
        rows = sheet.rows(step)._replace(gaps=sheet.gaps(None))
        predicted = misses_of(sheet, step, codes), codes, 0, ZERO, rows
    else:
        predicted = codes, *prediction_of(sheet, step)
    clues = step.clues
    known = sheet.keys(clues.keys), sheet.guide(clues.peer), sheet.hints(clues.hints)
    return _bits(*predicted, sample, step.coding.alphabet, *known) / len(sample)


@compiled
def _bits(
    codes: np.ndarray, parent: np.ndarray, factor: int, predictor: int, rows: GuidedRows,
    sample: np.ndarray, alphabet: int, keys: np.ndarray, peers: np.ndarray, hints: np.ndarray,
) -> float:  # fmt: skip
    """By counts that start from nothing. Numbers get few contexts, as their tables learn faster."""
    signed, last, before, bits = as_int(alphabet != LABELS), 0, 0, 0.0
    counts = np.zeros((8 * (4 if signed else 128), SYMBOLS + 1), np.uint16)
    for row in sample.view(np.uint64):
        if rows.gaps[row]:
            continue
        miss = minus(codes[row], prediction(codes, parent, factor, predictor, rows, row))
        token = token_of(folded(miss, signed), alphabet)
        plain = plain_bits(folded(miss, signed), token, alphabet)
        context = min((last + before + 7) >> 3, 3)
        if not signed:
            peer = as_int(min(np.uint64(codes[np.uint64(peers[row])]), np.uint64(3)))
            context = min(last, 7) + 8 * peer + 32 * min(hints[row], 3)
        table = np.uint64(8 * context + keys[row])
        total, seen = counts[table, SYMBOLS], counts[table, np.uint64(token)]
        bits += _LOGS[1, total] - _LOGS[0, seen] + plain
        if total < _MOST_COUNT:
            counts[table, SYMBOLS], counts[table, np.uint64(token)] = total + 1, seen + 1
        last, before = token, last
    return bits
