"""Whether this coder may beat one that takes more time."""

import numpy as np

from osq.cloud import PointCloud
from osq.geometry.grid import Grid
from osq.points import Placing, Prospect
from osq.points.search.forming import choose_form
from osq.points.tabled.search.chunks import chunk_of
from osq.points.tabled.search.coordinates import Coordinates, is_around_origin
from osq.points.tabled.search.instruments import find_instrument
from osq.points.tabled.search.repeats import has_far_repeats
from osq.runtime.threads import one_blas_thread


def prospect_of(cloud: PointCloud, grid: Grid) -> Prospect:
    chunk = chunk_of(cloud, Placing(grid))[0]
    values, odd = chunk.values, chunk.odd
    if has_far_repeats(chunk.positions, odd):
        return Prospect.OPEN
    if not is_around_origin(values):
        return Prospect.POOR
    with np.errstate(all="ignore"), one_blas_thread():
        coordinates = Coordinates(values, choose_form(values, values[:0], is_packed=False))
        beams, table, period = find_instrument(coordinates, odd, chunk.rings())
    if beams:
        return Prospect.SURE if table else Prospect.SLIM
    return Prospect.OPEN if period else Prospect.POOR
