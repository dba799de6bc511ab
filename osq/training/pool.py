"""A pool of samples on the training device, which worker processes keep filling with new trees."""

import multiprocessing
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Self

import numpy as np
import torch

from osq.training.recipe import Recipe
from osq.training.samples import Source, save_samples

Saved = list[tuple[str, Path]]


class Pool:
    """Rows and symbols by kind. Once a kind's share of the memory is full, the oldest make way."""

    def __init__(self, sources: Iterable[Source], recipe: Recipe, device: str, jobs: int) -> None:
        self._recipe, self._device = recipe, device
        self._tables: dict[str, torch.Tensor] = {}
        #: How many samples of each kind have come in.
        self.seen: dict[str, int] = {}
        self._folder = tempfile.TemporaryDirectory(prefix="osq-")
        self._workers = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
        self._waiting = enumerate(sources)
        self._pending: deque[Future[Saved]] = deque()
        for _ in range(4 * jobs):
            self._order_one()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._folder.cleanup()

    def fill(self, trees: int, progress: Callable[[int, int], None]) -> None:
        """Waits for this many more trees."""
        for done in range(trees):
            if self._pending:
                self._take_one()
            progress(done + 1, trees)

    def refresh(self) -> None:
        """Takes in the next tree, if it is ready."""
        if self._pending and self._pending[0].done():
            self._take_one()

    def samples(self, kind: str) -> torch.Tensor:
        """Each row ends with its symbol."""
        return self._tables[kind][: self.seen[kind]]

    def _order_one(self) -> None:
        for seed, source in self._waiting:
            order = source, self._recipe, seed, Path(self._folder.name)
            self._pending.append(self._workers.submit(save_samples, *order))
            break

    def _take_one(self) -> None:
        for kind, file in self._pending.popleft().result():
            new = torch.from_numpy(np.load(file, mmap_mode="c"))
            if kind not in self._tables:
                room = int(self._recipe.gigabytes * 1e9) // new.shape[1]
                shape = room, new.shape[1]
                self._tables[kind] = torch.empty(shape, dtype=torch.uint8, device=self._device)
            table, seen = self._tables[kind], self.seen.get(kind, 0)
            for part in new[: len(table)].tensor_split([len(table) - seen % len(table)]):
                table[seen % len(table) :][: len(part)] = part
                seen += len(part)
            self.seen[kind] = seen
            del new, part  # Windows cannot delete a mapped file.
            file.unlink()
        self._order_one()
