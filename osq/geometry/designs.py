"""Geometry designs: ways to predict an octree's levels. A model names its own."""

import importlib
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from osq.entropy.model import Model
from osq.errors import ModelError
from osq.geometry.sensor import Sensor

NEIGHBOURS, ANCESTORS = "neighbours-1", "ancestors-1"
# Each is imported when it is needed, as loading compiled code takes time.
_MODULES = {NEIGHBOURS: "osq.geometry.neighbours.design", ANCESTORS: "osq.geometry.ancestors"}
#: Each network's name, with the number of its inputs and of its outputs.
Widths = dict[str, tuple[int, int]]


class LevelCoder(Protocol):
    """Goes down one trunk or branch. A level is given as its parents' occupancy bytes."""

    @property
    def keys(self) -> np.ndarray:
        """The nodes of the level that has been reached."""

    def skip(self, occupancy: np.ndarray) -> None:
        """Goes down a level that both sides know."""

    def encode(self, levels: list[np.ndarray]) -> list[bytes]:
        """A stream for each of the remaining levels."""

    def decode(self, stream: bytes) -> np.ndarray:
        """The next level. Any bytes are safe."""

    def descend(self, occupancy: np.ndarray) -> None:
        """Goes down the level just decoded."""


class Design(Protocol):
    #: Whether its predictions use a sensor's beams, and not only its origin.
    uses_beams: bool

    def widths(self, settings: Mapping[str, int]) -> Widths:
        """The networks that a model with these settings must have."""

    def level_coder(self, depth: int, model: Model, sensor: Sensor, device: str) -> LevelCoder:
        """A coder at the root of an octree of `depth` levels."""

    def adapts(self, model: Model, sensor: Sensor) -> bool:
        """Whether it learns while it codes, and so starts afresh in each branch."""

    def cost(self, nodes: np.ndarray, model: Model, sensor: Sensor) -> np.ndarray:
        """The time, in any unit, for each branch. A row of `nodes` counts one's levels."""

    def offsets(
        self, keys: np.ndarray, depth: int, level: int, model: Model, sensor: Sensor, device: str
    ) -> np.ndarray:
        """How far from its centre, in cells, the points of each of a level's cells likely lie."""


def design_named(name: str) -> Design:
    if name not in _MODULES:
        raise ModelError(f"the model needs the context {name!r}, which this release does not have")
    return importlib.import_module(_MODULES[name]).DESIGN


def design_of(model: Model) -> Design:
    """The model's design, if its networks are those that the design needs."""
    design = design_named(model.context)
    found = {k: (n[0].weights.shape[0], n[-1].weights.shape[1]) for k, n in model.networks.items()}
    if found != design.widths(model.settings):
        raise ModelError("the model's networks do not fit its context")
    return design
