"""The Level sections: decodes an octree's trunk and branches."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from osq.codec.head import LEVEL, SHADES, Head
from osq.codec.limits import BRANCHES_AT_ONCE
from osq.codec.shades import Channel, ShadeCoder
from osq.container import Reader, framing
from osq.entropy.model import Model
from osq.errors import DamagedFileError
from osq.geometry.grid import MAX_NODES
from osq.geometry.levels import LevelDecoder
from osq.geometry.sensor import Sensor
from osq.runtime.threads import in_order
from osq.runtime.work import Work

_CHECK_PRIME = 4_294_967_291
_READ_AT_ONCE = 32 << 20
# A descent's tables take up to some megabytes, however few its cells.
_MOST_OPEN_BRANCHES = 128
DRIFT = "decoded data fails its check: the file is malformed, or this machine computes wrongly"


class Descent:
    """The trunk or one branch, decoded as far as `level`, where it has the cells `keys`.

    It has `shades` if it was given the indices of its roots.
    """

    def __init__(
        self, tree: "Tree", branch: int, roots: np.ndarray, level: int, indices: np.ndarray | None
    ) -> None:
        self._tree = tree
        self.branch = branch
        self.keys = roots
        self.level = level
        self.shades = None if indices is None else ShadeCoder(tree.channels(), indices)

    @cached_property
    def _decoder(self) -> LevelDecoder:
        """Made at the first use, and so on the thread that uses it."""
        tree = self._tree
        return LevelDecoder(self.keys, tree.depth, self.level, tree.model, tree.sensor, tree.device)

    def descend(self, level: int) -> "Descent":
        while self.level < level:
            tree, below = self._tree, self.level + 1
            stream, is_last = tree.stream(LEVEL, below, self.branch), below == tree.stored
            length = len(level_check(0, is_last))
            keys = self._decoder.next_level(stream[length:], min(tree.head.nodes[below], MAX_NODES))
            if level_check(int(keys.sum()), is_last) != stream[:length]:
                raise DamagedFileError(f"level {below}: {DRIFT}")
            if self.shades and below <= tree.shaded:
                self.shades.decode(below, keys, tree.stream(SHADES, below, self.branch))
            elif self.shades:
                self.shades.inherit(keys)
            self.keys, self.level = keys, below
        return self

    def closed(self) -> "Descent":
        """The same cells, without what it would take to go further down."""
        closed = Descent(self._tree, self.branch, self.keys, self.level, None)
        closed.shades = self.shades and ShadeCoder([], self.shades.indices)
        return closed


class Tree:
    """A file's stored levels, of which the first `shaded` have shades."""

    def __init__(
        self, reader: Reader, head: Head, model: Model | None, sensor: Sensor, device: str,
        channels: Callable[[], list[Channel]],
    ) -> None:  # fmt: skip
        self._reader, self.channels = reader, channels
        self._sections = {name: reader.named(name) for name in (LEVEL, SHADES)}
        self._fetched: dict[framing.Section, list[bytes]] = {}
        self._starts = list(accumulate(head.branches, initial=0))
        self._roots: Descent | None = None
        self.head, self.model, self.sensor, self.device = head, model, sensor, device
        self.depth = head.grid.tree_depth
        self.stored, self.shaded = map(len, self._sections.values())
        #: Every branch at the last level, where someone has decoded them already.
        self.finished: list[Descent] = []

    def stream(self, name: str, level: int, branch: int) -> bytes:
        section = self._sections[name][level - 1]
        if section in self._fetched:
            return self._fetched[section][branch]
        return self._reader.streams(section, branch, branch + 1)[0]

    def fetch(self, level: int, is_shaded: bool) -> None:
        """Reads the levels up to `level` in one request each, as far as they are small."""
        for section in self._sections[LEVEL][:level] + self._sections[SHADES][: level * is_shaded]:
            if section.end <= _READ_AT_ONCE and section not in self._fetched:
                self._fetched[section] = self._reader.streams(section)

    def trunk(self, is_shaded: bool = False) -> Descent:
        indices = np.zeros((len(self.channels()), 1), np.uint8) if is_shaded else None
        return Descent(self, 0, np.zeros(1, np.int64), 0, indices)

    def roots(self, is_shaded: bool = False) -> Descent:
        """The trunk at its last level."""
        if self._roots is None or (is_shaded and not self._roots.shades):
            roots = self.trunk(is_shaded).descend(self.head.split)
            self.check_count(self.head.split, len(roots.keys))
            self._roots = roots
        return self._roots

    def branch(self, number: int, is_shaded: bool = False) -> Descent:
        roots, own = self.roots(is_shaded), slice(*self._starts[number : number + 2])
        indices = roots.shades.indices[:, own] if is_shaded and roots.shades else None
        return Descent(self, number, roots.keys[own], self.head.split, indices)

    def branches_with(self, wanted_roots: np.ndarray) -> list[int]:
        return np.flatnonzero(np.logical_or.reduceat(wanted_roots, self._starts[:-1])).tolist()

    def leaves(self, branches: range, most: int, work: Work) -> np.ndarray:
        """The last level's keys in those branches, of which a chunk allows `most`."""
        descents = (self.finished[n] if self.finished else self.branch(n) for n in branches)
        parts = []
        for descent in work.each(
            lambda w, _: w.descend(self.stored), descents, len(branches), "octree", BRANCHES_AT_ONCE
        ):
            parts.append(descent.keys)
            most -= len(descent.keys)
            if most < 0:
                raise DamagedFileError("a chunk has more cells than points")
        return np.concatenate(parts)

    def level_by_level(self, last: int, threads: int) -> Iterator[list[Descent]]:
        """All descents at level 1, then at level 2, and so on."""
        descents: Iterable[Descent] = [self.trunk(self.shaded > 0)]
        branches = range(len(self.head.branches))
        for level in range(1, last + 1):
            starts_anew = level > self.head.split and len(branches) > _MOST_OPEN_BRANCHES
            if starts_anew or level == self.head.split + 1:
                descents = (self.branch(number, self.shaded > 0) for number in branches)
            reached = in_order(partial(Descent.descend, level=level), descents, threads)
            descents = list(map(Descent.closed, reached) if starts_anew else reached)
            self.check_count(level, sum(len(descent.keys) for descent in descents))
            if level == self.head.split:
                self._roots = descents[0]
            yield descents

    def check_count(self, level: int, count: int) -> None:
        if count != self.head.nodes[level]:
            raise DamagedFileError(f"level {level}: {DRIFT}")


def level_check(key_sum: int, is_last: bool) -> bytes:
    """A decoder that strays stays astray, so one byte per level is enough until the last."""
    return (key_sum % (1 << 64) % _CHECK_PRIME).to_bytes(4, "little")[: 4 if is_last else 1]
