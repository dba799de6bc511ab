"""The part of a context that continues rows of evenly spaced points, as scanners leave them.

Each of the eight nearest nodes is paired twice: with the node that lies most nearly opposite, so
that the point may lie between them, and with the one most nearly twice as far, in line beyond it.
"""

import numpy as np

from osq.geometry.context.shape import clamped, signed_byte, size_byte
from osq.jit import inlined
from osq.lanes import load, magnitude, most, numbered, store, where

#: Where the neighbours' x, y, z and state stand in the work array, and room for four more lanes.
X, Y, Z, STATE, _GUESS = 16, 40, 64, 88, 112
WORK = 144
_NO_MATCH = 1 << 20


@inlined
def describe(work: np.ndarray, neighbours: int, row: np.ndarray, at: int) -> int:
    """Writes the part at `row[at:]` and returns where it ends."""
    own_x, own_y, own_z, own_state = load(work, X), load(work, Y), load(work, Z), load(work, STATE)
    for beyond in range(2):
        near, far = 1 + 3 * beyond, 1 - 3 * beyond
        x = y = z = state = numbered() * 0
        best = x + _NO_MATCH
        for other in range(neighbours):
            guess_x = own_x * near + work[X + other] * far >> 1
            guess_y = own_y * near + work[Y + other] * far >> 1
            guess_z = own_z * near + work[Z + other] * far >> 1
            miss = magnitude(guess_x) + magnitude(guess_y) + magnitude(guess_z)
            better = (miss < best) & (own_state * work[STATE + other] > 0)
            better = where(numbered() == other, 0, better)
            x, y, z = (
                where(better, guess_x, x),
                where(better, guess_y, y),
                where(better, guess_z, z),
            )
            best, state = where(better, miss, best), where(better, work[STATE + other], state)
        store(row, at, signed_byte(x << 1))
        store(row, at + 8, signed_byte(y << 1))
        store(row, at + 16, signed_byte(z << 1))
        store(row, at + 24, state)
        # Guesses from coded nodes are twice as sharp, and count for more.
        weight = where(state, 1 - (state > 32) - (own_state > 32), 0)
        store(work, _GUESS, clamped(x, 1024))
        store(work, _GUESS + 8, clamped(y, 1024))
        store(work, _GUESS + 16, clamped(z, 1024))
        store(work, _GUESS + 24, weight)
        x, y, z = (
            (numbered() << 4 & 64) - 32,
            (numbered() << 5 & 64) - 32,
            (numbered() << 6 & 64) - 32,
        )
        votes = numbered() * 0
        for guess in range(_GUESS, _GUESS + 8):
            miss = magnitude(x - work[guess]) + magnitude(y - work[guess + 8])
            miss = miss + magnitude(z - work[guess + 16])
            votes = votes + most(192 - miss, 0) * work[guess + 24]
        store(row, at + 32, size_byte(votes) * 2)
        at += 40
    return at
