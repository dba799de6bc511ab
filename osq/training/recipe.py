"""What to train and how: the TOML file beside each shipped model."""

import tomllib
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from osq.entropy.model import SHIPPED
from osq.errors import OptionError


@dataclass(frozen=True)
class Recipe:
    context: str
    settings: dict[str, int]
    #: The hidden widths of each network. A name also covers its numbered forms.
    widths: dict[str, list[int]]
    steps: int
    batch: int
    rate: float
    #: Trees to build, each from one cloud on a random grid, and the nodes kept from each level.
    trees: int
    nodes_a_level: int
    #: The share of the trees that come from each subfolder or simulator. Empty: files evenly.
    mix: dict[str, float] = field(default_factory=dict)
    seed: int = 0

    def hidden(self, network: str) -> list[int]:
        return self.widths[network.rstrip("0123456789")]


def load_recipe(name: str) -> Recipe:
    """A shipped model's recipe by name, or any by path."""
    file = resources.files("osq_models") / f"{name}.toml" if name in SHIPPED else Path(name)
    try:
        return Recipe(**tomllib.loads(file.read_text()))
    except (TypeError, ValueError) as error:
        raise OptionError(f"{name} is not a training recipe: {error}") from error
