"""Known answers for the coders that compute in floats.

A decoder that strays fails its checksums. An encoder that strays would write what no other machine
reads, so it runs each such coder once on fixed numbers first.
"""

import zlib
from collections.abc import Callable
from functools import cache

import numpy as np

from osq.errors import ModelError
from osq.points.tabled.predictors import GuidedRows

_COUNT = 256


def _numbers(seed: int) -> np.ndarray:
    """A rough walk, by integer arithmetic alone."""
    rows = np.arange(_COUNT)
    return np.cumsum((rows * rows * 7919 + seed * 104_729) % 61 - 27) + 4000 * seed


def _rows() -> GuidedRows:
    before = np.arange(-1, _COUNT - 1, dtype=np.int32).clip(0)
    return GuidedRows(np.zeros(_COUNT, np.bool_), before, before, before)


def _fit() -> np.ndarray:
    from osq.points.tabled import fitted

    parents, misses = tuple(map(_numbers, range(fitted.TERMS))), _numbers(0)
    terms = fitted.Terms((fitted.PARENT,) * fitted.TERMS, parents, np.zeros(_COUNT, np.uint8), 200)
    fitted.find_misses(_numbers(5) << 20, terms, _rows(), misses)
    return misses


def _tracks() -> np.ndarray:
    from osq.points.tabled import reals, tracks

    axes = tuple(_numbers(axis + 1) << 30 for axis in range(3))
    return tracks.follow(False, axes, _numbers(0), 10**8, reals.WHOLE, _rows())


def _rays() -> np.ndarray:
    from osq.points.tabled import rays, reals

    parts = (_numbers(1)[: 4 * len(rays.PARTS)] * 10**6).reshape(4, -1)
    table = rays.RayTable(0, 36_000, 4 * 10**6, 0, parts, np.zeros((0, 4), np.int64))
    return table.place(_rows().gaps, [_numbers(0) % 4, _numbers(2) * 9, _numbers(3)], reals.DOUBLE)


def _mixture() -> np.ndarray:
    from osq.entropy import range_coder
    from osq.points.columns import Column
    from osq.points.tabled import mixed

    coder = range_coder.encoder(8 * _COUNT)
    given = mixed.Known(np.zeros(_COUNT, np.uint8), _numbers(2), _numbers(3), [])
    mixed.code_mixed_column(coder, _numbers(1), Column(0, 9999), _rows(), given, mixed.new_state(1))
    return np.frombuffer(range_coder.finish(coder), np.uint8)


_PROOFS: dict[str, tuple[Callable[[], np.ndarray], int]] = {
    "fit": (_fit, 0xAC3F54EB),
    "tracks": (_tracks, 0xBE231055),
    "rays": (_rays, 0xE8554744),
    "mixture": (_mixture, 0xEDD032BA),
}


@cache
def prove(coder: str) -> None:
    run, answer = _PROOFS[coder]
    if zlib.crc32(run().astype("<i8").tobytes()) != answer:
        raise ModelError(
            f"this machine computes the {coder} of the point coder wrongly, "
            "so no other could read its files"
        )
