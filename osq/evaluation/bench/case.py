"""One cloud at one setting, and what a codec must do with it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import osq
from osq.cloud import PointCloud
from osq.errors import OsqError
from osq.evaluation.metrics import group_rows
from osq.geometry.grid import Grid
from osq.geometry.gridding import GridChooser


class UnsuitableError(OsqError):
    """A codec cannot hold this input at this setting."""


class RoundTripError(OsqError):
    """A codec fails, or does not give back what it was given."""


@dataclass(frozen=True, eq=False)
class Case:
    """With a `step`, the occupied cells of that size; without, the whole cloud.

    `published` is the size of the cloud's own file if that is LAZ, and otherwise 0.
    """

    cloud: PointCloud
    step: float | None
    published: int = 0

    @cached_property
    def grid(self) -> Grid:
        chooser = GridChooser()
        chooser.add(self.cloud)
        return chooser.choose(step=self.step, centres_only=True)

    @cached_property
    def cells(self) -> np.ndarray:
        """osq's own cells, in the order in which the cloud first meets them."""
        cells = self.grid.cells(self.cloud)[0]
        return cells[np.sort(group_rows(cells)[0])]

    def centres(self) -> np.ndarray:
        return self.grid.cloud(self.cells, self.grid.depth).xyz

    def has_cells(self, cells: np.ndarray) -> bool:
        """Whether these are the case's cells, each once, in any order."""
        return np.array_equal(cells[np.lexsort(cells.T)], self._sorted_cells)

    @cached_property
    def _sorted_cells(self) -> np.ndarray:
        return self.cells[np.lexsort(self.cells.T)]


class Codec(ABC):
    """A codec with its input made ready, so that only its own work is timed. It pickles."""

    #: Whether the work is done by a program of its own.
    is_program = False

    @abstractmethod
    def encode(self) -> bytes: ...

    @abstractmethod
    def decode(self, data: bytes) -> Any: ...

    @abstractmethod
    def is_right(self, decoded: Any, case: Any) -> bool: ...

    def size(self, data: bytes) -> int:
        """The bytes of the whole file."""
        return len(data)

    def checked(self, case: Any) -> tuple[bytes, Any]:
        """The encoded data and what it decodes to, if that is right."""
        data = self.encode()
        if not self.is_right(decoded := self.decode(data), case):
            raise RoundTripError("the decoded points differ from those that were encoded")
        return data, decoded


@dataclass(frozen=True)
class Osq(Codec):
    """Starts from the points, so its time includes finding the cells and the sensor."""

    cloud: PointCloud
    step: float | None
    model: str | Path
    threads: int = 1

    def encode(self) -> bytes:
        return osq.encode(
            self.cloud,
            step=self.step,
            geometry_only=self.step is not None,
            model=self.model,
            embed_model=False,
            threads=self.threads,
        )

    def decode(self, data: bytes) -> PointCloud:
        return osq.decode(data, model=self.model, threads=self.threads)

    def is_right(self, decoded: PointCloud, case: Case) -> bool:
        if self.step is None:
            return _content(decoded) == _content(self.cloud)
        cells = case.grid.cells(decoded)[0]
        centres = case.grid.cloud(cells, case.grid.depth)
        return case.has_cells(cells) and np.array_equal(decoded.xyz, centres.xyz)


def _content(cloud: PointCloud) -> object:
    fields = [("", cloud.positions), *cloud.attributes.items()]
    stored = [(name, values.dtype, values.tobytes()) for name, values in fields]
    return stored, cloud.scale, cloud.offset, cloud.source
