"""Runs the steps that read or write a part of a stream."""

from typing import Any

import numpy as np

from osq.entropy import range_coder, tabled
from osq.entropy.tabled import Coding, Surroundings
from osq.entropy.tokens import LABELS
from osq.errors import DamagedFileError
from osq.points.columns import Column
from osq.points.tabled import firings, fitted, guides, predictors
from osq.points.tabled.sheet import Sheet
from osq.points.tabled.steps import Op, Step

# A cell of the image of returns follows from the last one, and from three of the firings before.
_CELL_CODING = Coding(LABELS, (1, 1, 1, 0, 0))
_MOST_MIXED_BYTES = 32
_MOST_MIXED_CODE = 1 << 30


def can_be_mixed(column: Column) -> bool:
    return -_MOST_MIXED_CODE <= column.low <= column.high <= _MOST_MIXED_CODE


def misses_of(sheet: Sheet, step: Step, codes: np.ndarray) -> np.ndarray:
    """What a step that codes by tables has to code."""
    if _is_plain(step):
        return codes
    misses = np.empty_like(codes)
    if step.op == Op.FITTED:
        fitted.find_misses(codes, _terms(sheet, step), sheet.rows(step), misses)
    else:
        predictors.find_misses(codes, *prediction_of(sheet, step), misses)
    return misses


def encode_column(sheet: Sheet, step: Step, column: Column, codes: np.ndarray) -> bytes:
    """Adds a column to the sheet. The codes of skipped rows must be those of their sources."""
    sheet.columns[step], sheet.codes[step] = column, codes
    if step.op == Op.BEAMS:
        cells = firings.cells_of_beams(codes, step.settings[1])
        around = _around_cells(len(cells), step.settings[1])
        return tabled.encode(cells, _CELL_CODING, around, _tables(sheet, step))[0]
    if step.op == Op.MIXED:
        coder = range_coder.encoder(_MOST_MIXED_BYTES * sheet.count + 4096)
        _mix(sheet, step, coder, codes)
        return range_coder.finish(coder)
    misses = misses_of(sheet, step, codes)
    data, sheet.tokens[step] = tabled.encode(
        misses, step.coding, _around(sheet, step), _tables(sheet, step)
    )
    return data


def decode_column(sheet: Sheet, step: Step, data: bytes) -> None:
    if step.op == Op.BEAMS:
        width, count = step.settings[1], sheet.columns[step].high
        if count % width or not 0 <= count - width <= firings.MOST_CELLS_PER_POINT * sheet.count:
            raise DamagedFileError("the image of a sweep's returns has an impossible size")
        cells = tabled.decode(data, _CELL_CODING, _around_cells(count, width), _tables(sheet, step))
        codes = firings.beams_of_cells(cells[0], width, sheet.count)
    elif step.op == Op.MIXED:
        codes = _mix(sheet, step, range_coder.decoder(data), sheet.numbers(None))
        codes = predictors.filled(codes, sheet.rows(step))
    else:
        codes, sheet.tokens[step] = tabled.decode(
            data, step.coding, _around(sheet, step), _tables(sheet, step)
        )
        if step.op == Op.FITTED:
            fitted.undo_misses(codes, _terms(sheet, step), sheet.rows(step))
        elif not _is_plain(step):
            predictors.undo_misses(codes, *prediction_of(sheet, step))
    sheet.codes[step] = codes


def _is_plain(step: Step) -> bool:
    """Whether the misses are the codes themselves."""
    is_zero = step.op == Op.PREDICTED and step.prediction[0] == predictors.ZERO
    return is_zero and not (step.clues.gaps or step.parents[0])


def prediction_of(sheet: Sheet, step: Step) -> tuple[np.ndarray, int, int, predictors.GuidedRows]:
    predictor, factor = step.prediction
    parent = (sheet.numbers if predictor == predictors.RATIO else sheet.raw)(step.parents[0])
    return parent, factor, predictor, sheet.rows(step)


def _terms(sheet: Sheet, step: Step) -> fitted.Terms:
    memory, *kinds = step.prediction
    parents = tuple(map(sheet.numbers, step.parents))
    return fitted.Terms(tuple(kinds), parents, sheet.keys(step.clues.keys), memory)


def _around(sheet: Sheet, step: Step) -> Surroundings:
    gaps, _, _, _, peer, keys, hints = step.clues
    skipped = sheet.gaps(gaps if step.op == Op.PREDICTED else None)
    return Surroundings(skipped, sheet.keys(keys), sheet.guide(peer), sheet.hints(hints))


def _around_cells(count: int, width: int) -> Surroundings:
    blank = tabled.featureless(count)
    return blank._replace(guides=guides.rows_back(blank.gaps, width))


def _tables(sheet: Sheet, step: Step) -> np.ndarray:
    return sheet.learning(step, tabled.new_tables)


def _mix(sheet: Sheet, step: Step, coder: Any, codes: np.ndarray) -> np.ndarray:
    from osq.points.tabled import mixed  # Its compiled code takes long to load.

    column = sheet.columns[step]
    if not can_be_mixed(column):
        raise DamagedFileError("a mixed column of the points is too wide")
    state = sheet.learning(step, lambda: mixed.new_state(step.settings[1]))
    parent, depths, *earlier = step.parents
    # An earlier sweep's numbers are brought to this one's codes.
    pitch = max(column.pitch, 1)
    known = [
        (sheet.numbers(one) - column.base) // pitch for one in earlier[: len(sheet.earlier)] if one
    ]
    clues = mixed.Known(
        sheet.keys(step.clues.keys), sheet.numbers(parent), sheet.numbers(depths), known
    )
    return mixed.code_mixed_column(coder, codes, column, sheet.rows(step), clues, state)
