"""What the coders know of each row before they code it."""

from typing import NamedTuple

import numpy as np

from osq.points.adaptive.neighbours import LINKS, PAD
from osq.runtime.compiling import compiled

#: A row's kind is 1 for a later return of its pulse, plus 2 if another return follows.
KINDS = 4
_CHANNELS = 1 << 12
#: The codes of three earlier columns.
Keys = tuple[np.ndarray, ...]


class Rows(NamedTuple):
    """One entry per row, padding included. Row numbers are int32 and always point backwards.

    Attributes
    ----------
    gaps
        Rows that this field has no value for.
    akin
        The last row that was, like this one, the last return of its pulse, or not.
    guides
        The row one period back or from the same channel; empty if there is neither.
    links
        Neighbours in space; empty until positions are known.
    """

    gaps: np.ndarray
    kinds: np.ndarray
    akin: np.ndarray
    guides: np.ndarray
    links: np.ndarray


@compiled
def last_alike(labels: np.ndarray) -> np.ndarray:
    """For each row, the last earlier one with the same label modulo 4096, or row 0."""
    latest = np.zeros(_CHANNELS, np.int32)
    earlier = np.empty(len(labels), np.int32)
    for row, label in enumerate(labels):
        earlier[row] = latest[label % _CHANNELS]
        latest[label % _CHANNELS] = row
    return earlier


def plain_rows(count: int) -> Rows:
    """Rows of one kind, with no gaps, guides or links."""
    return Rows(
        np.zeros(count, np.bool_),
        np.zeros(count, np.uint8),
        np.maximum(np.arange(-1, count - 1, dtype=np.int32), 0),
        np.zeros(0, np.int32),
        np.zeros((0, LINKS), np.int32),
    )


def padded(values: np.ndarray) -> np.ndarray:
    """A copy with rows of zeros in front."""
    return np.concatenate([np.zeros(PAD, values.dtype), values])
