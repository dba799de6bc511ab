"""The paper's JPEG Range baseline: a sweep as an image of ranges, a row per beam, in JPEG 2000."""

import io
import lzma
from typing import NamedTuple

import numpy as np

from osq.cloud import PointCloud
from osq.errors import InputError
from osq.evaluation.bench.case import Case
from osq.geometry.fitting import fit_sensor
from osq.geometry.sensor import scan_coordinates
from osq.runtime.extras import require

_FIT_STEP = 0.001
_WHITE = 65535
_SHAPE = np.dtype([("beams", "<u2"), ("columns", "<u2"), ("unit", "<f4"), ("side", "<u4")])


class RangeImage(NamedTuple):
    """Each pixel's distance from the axis, or 0. Beam i is ``z = cones[i] @ (distance, 1)``."""

    distances: np.ndarray
    cones: np.ndarray

    def points(self) -> np.ndarray:
        beam, column = np.nonzero(self.distances)
        distance, (slope, height) = self.distances[beam, column], self.cones[beam].T
        flat = distance * np.exp(2j * np.pi * column / self.distances.shape[1])
        return np.column_stack([flat.real, flat.imag, slope * distance + height])


def project(cloud: PointCloud, columns: int) -> RangeImage:
    """osq finds the beams. Of the points that share a pixel, the one nearest its middle stays."""
    grid = Case(cloud, _FIT_STEP).grid
    cells, placed = grid.cells(cloud)
    xyz = cloud.xyz[placed]
    sensor = fit_sensor(grid.to_grid(xyz), grid.to_grid(np.zeros(3)), grid.step[0])
    if not sensor.has_beams:
        raise InputError("a range image needs a raw sweep of a spinning sensor")
    beam = np.unique(scan_coordinates(sensor, cells)[0], return_inverse=True)[1]
    distance, turns = np.hypot(*xyz.T[:2]), np.arctan2(xyz[:, 1], xyz[:, 0]) / (2 * np.pi)
    terms = np.column_stack([distance, np.ones(len(xyz))])
    rows = [beam == number for number in range(beam.max() + 1)]
    cones = np.array([np.linalg.lstsq(terms[row], xyz[row, 2])[0] for row in rows], "<f4")

    column = np.rint(turns * columns)
    order = np.argsort(np.abs(turns * columns - column))
    pixel = (beam * columns + column.astype(np.int64) % columns)[order]
    filled, first = np.unique(pixel, return_index=True)
    distances = np.zeros(len(rows) * columns)
    distances[filled] = distance[order[first]]
    return RangeImage(distances.reshape(-1, columns), cones)


def encode(image: RangeImage, size: int) -> bytes:
    """About `size` bytes. Empty pixels are listed exactly, and smoothed over in the picture."""
    seen, unit = image.distances > 0, np.float32(image.distances.max() / _WHITE)
    side = lzma.compress(image.cones.tobytes() + np.packbits(seen).tobytes(), lzma.FORMAT_ALONE)
    smooth = np.interp(np.arange(seen.size), np.flatnonzero(seen), image.distances[seen])
    pixels = np.rint(smooth / unit).clip(0, _WHITE).astype(np.uint16).reshape(seen.shape)
    ratio, picture = pixels.nbytes / max(size - len(side), 1), io.BytesIO()
    require("PIL.Image", "experiments").fromarray(pixels).save(
        picture, "JPEG2000", no_jp2=True, irreversible=True, quality_layers=[ratio]
    )
    return np.array((*seen.shape, unit, len(side)), _SHAPE).tobytes() + side + picture.getvalue()


def decode(data: bytes) -> RangeImage:
    beams, columns, unit, length = np.frombuffer(data, _SHAPE, 1)[0].tolist()
    side = lzma.decompress(data[_SHAPE.itemsize :][:length])
    cones = np.frombuffer(side, "<f4", 2 * beams).reshape(-1, 2)
    seen = np.unpackbits(np.frombuffer(side[cones.nbytes :], np.uint8), count=beams * columns)
    picture = require("PIL.Image", "experiments").open(io.BytesIO(data[_SHAPE.itemsize + length :]))
    return RangeImage(np.asarray(picture) * unit * seen.reshape(beams, columns), cones)
