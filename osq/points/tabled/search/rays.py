"""Codes positions as the steps and counts of a table's rays, with corrections."""

from dataclasses import replace

import numpy as np

from osq.points.search.proofs import prove
from osq.points.tabled.predictors import GUIDE, ZERO
from osq.points.tabled.rays import RayTable, pose_numbers
from osq.points.tabled.reals import WHOLE
from osq.points.tabled.search.columns import code_cheapest, code_column
from osq.points.tabled.search.coordinates import Coordinates
from osq.points.tabled.search.positions import Axes
from osq.points.tabled.search.predicting import Prediction
from osq.points.tabled.search.scenes import Scene
from osq.points.tabled.search.sweeps.arithmetic import NO_FIT, Fit, fit_arithmetic
from osq.points.tabled.search.sweeps.measuring import measure
from osq.points.tabled.search.sweeps.samples import NOISE, sample_beams, without_strays
from osq.points.tabled.search.sweeps.tables import fit_table
from osq.points.tabled.steps import Op, Step

_POINTS_PER_BEAM = 64


def find_table(
    coordinates: Coordinates, points: np.ndarray, odd: np.ndarray, beams: np.ndarray,
    pose: np.ndarray,
) -> Fit:  # fmt: skip
    """`points` are the coordinates' in the frame that `pose` moved."""
    live, meaning = np.flatnonzero(~odd), coordinates.meaning
    sample = sample_beams(beams[live], _POINTS_PER_BEAM)
    sample = sample._replace(rows=live[sample.rows], next_rows=live[sample.next_rows])
    sample = without_strays(sample, points)
    grain = 0.3 * (meaning == WHOLE) + NOISE * float(np.abs(pose[:, 3]).sum())
    table = fit_table(points, beams, sample, int(beams.max()) + 1, grain)
    if table is None:
        return NO_FIT
    table = replace(table, pose=pose_numbers(pose))
    return fit_arithmetic(table, points, coordinates.numbers, meaning, sample)


def code_rays(
    scene: Scene, coordinates: Coordinates, points: np.ndarray, table: RayTable, beams: Step
) -> Axes:
    prove("rays")
    draft, gaps = scene.draft, scene.labels
    draft.sheet.table = table
    measured = measure(table, points, draft.sheet.numbers(beams))
    firings = draft.derived(Op.FALLS, (beams,)) if scene.interleaved else None
    rising = firings or draft.derived(Op.ROW_NUMBERS)
    tabled = replace(scene, mixture=None, keys=[*scene.keys, beams])
    steps = code_column(tabled, "steps", 0, measured[0], gaps=gaps, parents=[rising])
    scene.rays = beams, steps
    counts = code_column(scene, "counts", 0, measured[1], gaps=gaps)
    scene.rays += (counts,)
    scene.parents += [rising, steps, counts]
    axes: Axes = []
    for axis, numbers in enumerate(coordinates.numbers):
        placed = draft.derived(Op.RAYS, (gaps, *scene.rays), coordinates.meaning, axis)
        clues = scene.skipping._replace(peer=scene.far(gaps), hints=[None, *axes][-1])
        plain = Prediction(clues, ZERO, placed, 1)
        drifting = plain._replace(predictor=GUIDE).with_clues(guide=scene.along)
        axes.append(code_cheapest(scene, ("ray", axis), numbers, plain, drifting))
    return axes
