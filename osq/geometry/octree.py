"""The octree as sorted Morton keys, and its levels as occupancy bytes.

A child's number is 4x + 2y + z, and bit n of an occupancy byte says that child n holds points.
"""

import numpy as np

from osq.runtime.compiling import as_int, compiled, inlined
from osq.runtime.wrapping import bit_length

CHILD_COUNT = np.array([byte.bit_count() for byte in range(256)], np.uint8)


@inlined
def _spread(value: int) -> int:
    value = (value | (value << 32)) & 0x1F00000000FFFF
    value = (value | (value << 16)) & 0x1F0000FF0000FF
    value = (value | (value << 8)) & 0x100F00F00F00F00F
    value = (value | (value << 4)) & 0x10C30C30C30C30C3
    return (value | (value << 2)) & 0x1249249249249249


@inlined
def _squeeze(value: int) -> int:
    value &= 0x1249249249249249
    value = (value | (value >> 2)) & 0x10C30C30C30C30C3
    value = (value | (value >> 4)) & 0x100F00F00F00F00F
    value = (value | (value >> 8)) & 0x1F0000FF0000FF
    value = (value | (value >> 16)) & 0x1F00000000FFFF
    return (value | (value >> 32)) & 0x1FFFFF


@inlined
def key_of(x: int, y: int, z: int) -> int:
    return (_spread(x) << 2) | (_spread(y) << 1) | _spread(z)


@inlined
def cell_of(key: int) -> tuple[int, int, int]:
    return _squeeze(key >> 2), _squeeze(key >> 1), _squeeze(key)


@inlined
def centre_of(key: int, shift: int) -> tuple[int, int, int]:
    """The centre of a node `shift` levels above the leaves, in 1/256 of a leaf from leaf 0's."""
    (x, y, z), half = cell_of(key), (128 << shift) - 128
    return (x << (shift + 8)) + half, (y << (shift + 8)) + half, (z << (shift + 8)) + half


@compiled
def morton_keys(cells: np.ndarray) -> np.ndarray:
    """The keys of N x 3 cells."""
    keys = np.empty(len(cells), np.int64)
    for i in range(len(cells)):
        keys[i] = key_of(cells[i, 0], cells[i, 1], cells[i, 2])
    return keys


@compiled
def cells_of(keys: np.ndarray) -> np.ndarray:
    """The N x 3 cells of keys."""
    cells = np.empty((len(keys), 3), np.int64)
    for i in range(len(keys)):
        cells[i, 0], cells[i, 1], cells[i, 2] = cell_of(keys[i])
    return cells


@compiled
def parents(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys and occupancy bytes of the level above sorted keys."""
    above = np.empty(len(keys), np.int64)
    occupancy = np.empty(len(keys), np.uint8)
    last, previous, byte = -1, -1, 0
    for key in keys:
        is_new = as_int((key >> 3) != previous)
        last += is_new
        previous = key >> 3
        byte = (byte & (is_new - 1)) | (1 << (key & 7))
        above[last] = previous
        occupancy[last] = byte
    return above[: last + 1], occupancy[: last + 1]


@inlined
def lowest_child(byte: int) -> int:
    return as_int(CHILD_COUNT[(byte & -byte) - 1])


@compiled
def children(keys: np.ndarray, occupancy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the level below, and the index of each one's parent."""
    count = 0
    for byte in occupancy:
        count += as_int(CHILD_COUNT[byte])
    below = np.empty(count, np.int64)
    parent = np.empty(count, np.int32)
    filled = 0
    for node in range(len(keys)):
        left = as_int(occupancy[node])
        while left:
            below[filled] = (keys[node] << 3) | lowest_child(left)
            parent[filled] = node
            filled += 1
            left &= left - 1
    return below, parent


def occupancy_levels(keys: np.ndarray, depth: int) -> list[np.ndarray]:
    """The occupancy bytes of levels 0 to depth - 1, from the sorted keys of level `depth`."""
    levels = []
    for _ in range(depth):
        keys, occupancy = parents(keys)
        levels.append(occupancy)
    return levels[::-1]


@compiled
def level_counts(keys: np.ndarray, depth: int) -> np.ndarray:
    """The number of nodes at levels 0 to `depth`, from the sorted keys of level `depth`."""
    counts = np.zeros(depth + 1, np.int64)
    # A key starts a new node at each level from the first in which it differs from the last key.
    by_length = np.zeros((4, 65), np.int64)
    for i in range(np.uint64(max(len(keys) - 1, 0))):
        by_length[i & np.uint64(3), np.uint64(bit_length(keys[i] ^ keys[i + np.uint64(1)]))] += 1
    for level in range(depth + 1):
        counts[level] = min(len(keys), 1)
        for length in range(3 * (depth - level) + 1, 65):
            for part in range(4):
                counts[level] += by_length[part, length]
    return counts


@compiled
def nodes_before_roots(keys: np.ndarray, levels: int, roots: int) -> np.ndarray:
    """Row r counts the nodes of the first r subtrees, at each of the `levels` levels above `keys`.

    The subtrees start at the first of those levels, which has `roots` nodes. Keys may repeat.
    """
    counts, root = np.zeros((roots + 1, levels + 1), np.int64), 0
    for i in range(len(keys) if levels else 0):
        differing = bit_length((keys[i] ^ keys[i - 1]) >> 3) if i else 64
        first_new = max(levels - (differing + 2) // 3, 0)
        root += first_new == 0
        counts[root, first_new] += 1
    for root in range(1, roots + 1):
        new = 0
        for level in range(levels):
            new += counts[root, level]
            counts[root, level] = counts[root - 1, level] + new
    return counts[:, :levels]
