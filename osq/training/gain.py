"""What a trained model saves, in real files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import osq
from osq.training.samples import spacing

_MOST_FILES, _MOST_POINTS = 8, 500_000


def coded_bytes(files: Sequence[Path], models: Sequence[str], step: float | None) -> list[int]:
    """The size of some of these files' geometry under each model, the model itself left out."""
    totals = [0] * len(models)
    for file in files[:: -(-len(files) // _MOST_FILES)]:
        xyz = osq.read(file).xyz[:_MOST_POINTS]
        xyz = xyz[np.isfinite(xyz).all(axis=1)]
        if not (xyz != xyz[:1]).any():  # Such as a driver's empty message.
            continue
        cell = step or spacing(xyz) / 4
        for i, model in enumerate(models):
            coded = osq.encode(xyz, step=cell, geometry_only=True, model=model, embed_model=False)
            totals[i] += len(coded)
    return totals
