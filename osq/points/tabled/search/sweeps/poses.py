"""Finds the frame of a sensor whose sweep has been moved, as to a vehicle's frame."""

import numpy as np

from osq.geometry.fitting.pose import robust_step
from osq.points.tabled.search.sweeps.measuring import moved_back
from osq.points.tabled.search.sweeps.samples import means, middle, off_lines, sample_beams

_POINTS_PER_BEAM, _STEPS = 64, 16
_SETTLED = 1e-6
# The search need only tell the beams apart: to this share of the range, on this many points.
_PRECISION, _ENOUGH_POINTS = 2e-4, 12_000


def find_pose(points: np.ndarray, beams: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """The 3 x 4 pose that moved 3 x N returns, but for a turn; and the sines of the beams.

    Without the returns' `beams`, the search takes much longer.
    """
    rows, position = np.arange(points.shape[1]), np.zeros(3)
    if beams is None:
        from osq.geometry.fitting import find_beams

        precision = _PRECISION * middle(np.hypot(*points[:2, :: len(rows) // 256 + 1]))
        share = min(_ENOUGH_POINTS / len(rows), 1)
        found = next(find_beams(points.T, precision=precision, share=share), None)
        if found is None or found.coverage < 0.8:
            return None
        rows, beams, position = found.rows, found.beam, found.position
    sample = sample_beams(beams, _POINTS_PER_BEAM)
    chosen = points.take(rows[sample.rows].ravel(), axis=1)
    pose, weights = np.c_[np.eye(3), position], np.ones(sample.rows.shape)
    for _ in range(_STEPS):
        x, y, z = moved_back(chosen, pose).reshape(3, *weights.shape)
        radii = np.hypot(x, y) + 1e-12
        slopes, errors = off_lines(z, radii, weights)
        # How moving the sensor along x and y, and tilting it about them, raises each point.
        lever = 1 + slopes * z / radii
        changes = slopes * x / radii, slopes * y / radii, -y * lever, x * lever
        effects = np.array([(off_lines(c, radii, weights)[1] / radii).ravel() for c in changes])
        errors /= radii
        along, across, roll, pitch = robust_step(effects, errors.ravel())
        up = middle(means(z - slopes * radii, weights))
        if not np.isfinite([along, across, roll, pitch, up]).all():
            return None
        tilt = np.array([[1, 0, pitch], [0, 1, -roll], [-pitch, roll, 1]])
        left, _, right = np.linalg.svd(tilt)
        pose = np.c_[pose[:, :3] @ left @ right, pose @ [along, across, up, 1]]
        weights = 1 / (radii**2 * (errors**2 + 4 * middle(errors**2) + 1e-20))
        if (
            max(abs(roll), abs(pitch), max(abs(along), abs(across), abs(up)) / middle(radii))
            < _SETTLED
        ):
            break
    return pose, np.sort(np.median(z / np.hypot(radii, z), axis=1))
