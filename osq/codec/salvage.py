"""The cells that a damaged octree still holds."""

from collections.abc import Iterator
from contextlib import suppress

from osq.cloud import PointCloud
from osq.codec.parking import Piece
from osq.codec.tree import Tree, Walk
from osq.container import Spool
from osq.errors import DamagedFileError
from osq.geometry import octree


def salvaged_cells(tree: Tree, level: int, losses: list[str]) -> Iterator[PointCloud]:
    """Each branch at its deepest intact level, down to `level`. Adds the rest to `losses`."""
    head = tree.head
    trunk = _as_far_as_intact(tree.trunk(), min(level, head.split))
    walks = iter([trunk])
    if trunk.level == head.split < level:
        walks = (_as_far_as_intact(tree.branch(n), level) for n in range(len(head.branches)))
    with Spool() as spool:
        parts = [(walk.level, Piece(spool, [walk.keys])) for walk in walks]
        reached = [own for own, _ in parts]
        finest = max(reached)
        if not finest:
            raise DamagedFileError("the file is damaged, and none of its levels is intact")
        for own in sorted(set(reached) - {level}):
            share = f" of {reached.count(own)} of the {len(parts)} branches"
            losses.append(f"the levels after {own}{share * (reached.count(own) < len(parts))}")
        for own, piece in parts:
            # On one level's scale, so that all parts are stored alike.
            size = 1 << finest - own
            yield head.grid.cloud(octree.cells_of(piece.column(0)) * size + (size - 1) / 2, finest)


def _as_far_as_intact(walk: Walk, level: int) -> Walk:
    with suppress(DamagedFileError):
        walk.descend(level)
    return walk
