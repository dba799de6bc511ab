"""Codes an attribute's values."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from osq import fields
from osq.points.forms import FLOAT32, Form
from osq.points.search.forming import choose_form, fit_singles
from osq.points.search.labelling import label_patterns, odd_rows
from osq.points.tabled.plan import Assembly
from osq.points.tabled.search.columns import DIFFERENCED, LISTED, code_column
from osq.points.tabled.search.drafts import Draft, StaleChoicesError
from osq.points.tabled.search.predicting import are_labels
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.sheet import ECHO, FIRST_PATTERN
from osq.points.tabled.steps import Op, Step
from osq.points.values import without_odd
from osq.runtime.compiling import compiled

# A column that takes fewer bits per row says little of others.
_TELLING_BITS = 0.1


def as_bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def is_constant(values: np.ndarray) -> bool:
    words, step = values.reshape(-1).view(f"u{values.itemsize}"), values[:1].size
    first, last = words[:step], words[len(words) - step :]
    return first.data == last.data and np.array_equal(words[step:], words[: len(words) - step])


def form_of(draft: Draft, name: Hashable, values: np.ndarray, is_packed: bool = False) -> Form:
    """The form for N x k values with no odd rows."""
    form = draft.choose((name, "form"), lambda: choose_form(values, values[:0], is_packed))
    if form.dtype != values.dtype:  # Of a run's sweeps, some may be exact and others cells.
        raise StaleChoicesError
    if form.narrowed and not draft.relies_on((name, "is single"), lambda: fit_singles(values)):
        return Form(values.dtype, values[:0])
    return form


def labels_of(values: np.ndarray, odd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct odd rows, and every row's label."""
    return label_patterns(values, odd, FIRST_PATTERN)


def code_attribute(
    scene: Scene, name: str, stream: int, values: np.ndarray, parent: Step | None = None
) -> Assembly | np.ndarray:
    """N x k values. `parent` is a column that they may equal."""
    draft = scene.draft
    if draft.relies_on((name, "is constant"), lambda: is_constant(values)):
        return values[0]
    is_packed = name.lower() in fields.PACKED_COLOURS and values.itemsize == 4
    odd = odd_rows(as_bits(values) if is_packed else values, are_positions=False)
    if draft.relies_on((name, "is finite"), lambda: not odd.any()):
        labels, patterns = _skipped_with_positions(scene, name, values)
    else:
        patterns, numbers = labels_of(values, odd)
        labels = code_column(scene, (name, "labels"), stream, numbers)
        values = without_odd(values, odd)
    reading = draft.choose((name, "reading"), lambda: _reading(scene, values))
    form = Form(values.dtype, patterns) if reading else form_of(draft, name, values, is_packed)
    parents = [one for one in (reading, parent) if one]

    def code(key: Hashable, numbers: np.ndarray, exponent: int | None) -> Step | int:
        if draft.relies_on((key, "is constant"), lambda: is_constant(numbers)):
            return int(numbers[0])
        step = code_column(
            scene, key, stream, numbers, gaps=labels, exponent=exponent, parents=parents,
            styles=() if parents else (LISTED, DIFFERENCED), hints=[None, *scene.parents][-1],
        )  # fmt: skip
        bits = 8 * len(draft.parts[step]) / len(numbers)
        if draft.choose((key, "is telling"), lambda: bits > _TELLING_BITS):
            is_key = draft.choose((key, "is a key"), lambda: are_labels(draft.sheet.columns[step]))
            (scene.keys if is_key else scene.parents).append(step)
            scene.last = None if is_key else step
        return step

    columns = [
        code((name, component, part), numbers, None if part else form.exponent)
        for component in range(values.shape[1])
        for part, numbers in enumerate(form.split(values[:, component]))
    ]
    # A decoder must run every step that this sweep has learnt from, even labels that are all zero.
    is_labelled = len(patterns) or labels is not scene.labels
    return Assembly(replace(form, patterns=patterns), labels if is_labelled else None, columns)


def _reading(scene: Scene, values: np.ndarray) -> Step | None:
    """The rays' counts, distances or azimuths, if the values are about those."""
    draft, table = scene.draft, scene.draft.sheet.table
    if table is None:
        return None
    rows = draft.rows[::4]
    rows = rows[~draft.sheet.gaps(scene.labels)[rows]]
    beams, steps, counts = (draft.sheet.numbers(one)[rows] for one in scene.rays)
    numbers = Form(values.dtype, values[:0]).leading(values[rows, 0])
    if values.dtype.kind != "f" and len(rows) > 1:
        changes, counted = np.diff(numbers).astype(np.float64), np.diff(counts)
        factor = np.rint(np.abs(changes).sum() / max(np.abs(counted).sum(), 1))
        return scene.rays[2] if factor and np.mean(changes == factor * counted) > 0.9 else None
    for which in range(2 if values.dtype == FLOAT32 and len(rows) else 0):
        if np.mean(np.abs(table.readings(beams, steps, counts, which) - numbers) < 4) > 0.5:
            return draft.derived(Op.READINGS, scene.rays, which)
    return None


def _skipped_with_positions(
    scene: Scene, name: str, values: np.ndarray
) -> tuple[Step | None, np.ndarray]:
    """The positions' labels and the attribute's patterns, if those give the labelled rows."""
    sheet, patterns = scene.draft.sheet, values[:0]

    def follows() -> bool:
        nonlocal patterns
        patterns = np.zeros((scene.patterns, values.shape[1]), values.dtype)
        labels, sources = sheet.numbers(scene.labels), sheet.guide(scene.sources)
        return _follows(values.view(np.uint8), labels, sources, patterns.view(np.uint8))

    if scene.labels and scene.draft.relies_on((name, "follows the labels"), follows):
        return scene.labels, patterns
    return None, values[:0]


@compiled
def _follows(
    bits: np.ndarray, labels: np.ndarray, sources: np.ndarray, patterns: np.ndarray
) -> bool:
    """Whether echoes equal their sources, and rows of one pattern each other. Fills `patterns`."""
    firsts = np.full(len(patterns) + FIRST_PATTERN, -1, np.int64)
    for row in range(np.uint64(len(labels))):
        label = np.uint64(labels[row])
        if label:
            if firsts[label] < 0:
                firsts[label] = row
            like = np.uint64(sources[row] if label == ECHO else firsts[label])
            for i in range(np.uint64(bits.shape[1])):
                if bits[row, i] != bits[like, i]:
                    return False
    for pattern in range(len(patterns)):
        for i in range(bits.shape[1]):
            patterns[pattern, i] = bits[firsts[pattern + FIRST_PATTERN], i]
    return True
