"""The beams of a sweep that is stored firing by firing, as an image of returns in each cell.

A row of the image is a firing, with a cell for each beam in the order of the file.
"""

import numpy as np

from osq.errors import DamagedFileError
from osq.runtime.compiling import compiled

#: The image may have this many cells for each point, and one row more.
MOST_CELLS_PER_POINT = 16


@compiled
def cells_of_beams(beams: np.ndarray, width: int) -> np.ndarray:
    """A firing ends where the beam's number falls."""
    firings = 1
    for row in range(1, len(beams)):
        firings += beams[np.uint64(row)] < beams[np.uint64(row - 1)]
    if (firings - 1) * width > MOST_CELLS_PER_POINT * len(beams):
        return np.zeros(0, np.int64)
    cells, first, last = np.zeros(firings * width, np.int64), 0, 0
    for beam in beams:
        first += width * (beam < last)
        cells[np.uint64(first + beam)] += 1
        last = beam
    return cells


@compiled
def _beams_of_cells(cells: np.ndarray, width: int, count: int) -> np.ndarray:
    beams, row, beam = np.empty(count + 2, np.int64), 0, 0
    for returns in cells:
        if np.uint64(returns) > np.uint64(count - row):
            return beams[:0]
        beams[np.uint64(row)] = beams[np.uint64(row + 1)] = beam
        for later in range(row + 2, row + returns):
            beams[later] = beam
        row, beam = row + returns, beam + 1 if beam + 1 < width else 0
    return beams[:row]


def beams_of_cells(cells: np.ndarray, width: int, count: int) -> np.ndarray:
    beams = _beams_of_cells(cells, width, count)
    if len(beams) != count:
        raise DamagedFileError("the image of a sweep's returns contradicts its number of points")
    return beams
