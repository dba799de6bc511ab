"""The models that osq ships, and the aliases that users pick them by.

A model's file is named after its label and its generation, and is never changed or removed, as
.osq files name it by hash. An alias may move to a newer model in any release.
"""

from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from osq.entropy.model import Model, check_size
from osq.errors import ModelError


class Shipped(NamedTuple):
    #: What a header calls the model, for messages only.
    label: str
    hash: str


SHIPPED = {
    "fast-1": Shipped("fast", "cfd857a8f3ef2ff5"),
    "default-1": Shipped("default", "7d3e2b0fb3855c25"),
    "best-1": Shipped("best", "0273368b89a1afab"),
    "octsqueeze-1": Shipped("octsqueeze", "5457ac95408fc983"),
    "fast-2": Shipped("fast", "724f09fb911adb00"),
    "default-2": Shipped("default", "0f088e37cf7fb227"),
    "best-2": Shipped("best", "2f2a25e0d61e5f00"),
}
ALIASES = {"default": "default-2", "fast": "fast-2", "best": "best-2", "octsqueeze": "octsqueeze-1"}
CUSTOM = "custom"


def shipped_name(choice: str | Path) -> str | None:
    """The shipped model that an alias or a model's own name stands for. None for a path."""
    name = ALIASES.get(choice, choice) if isinstance(choice, str) else None
    return name if name in SHIPPED else None


def label_of(choice: str | Path) -> str:
    name = shipped_name(choice)
    return SHIPPED[name].label if name else CUSTOM


def load_model(choice: str | Path) -> Model:
    """A shipped model by alias or name, or one made by `osq train` by path."""
    if name := shipped_name(choice):
        return _load_shipped(name)
    path = Path(choice)
    if not path.is_file():
        raise ModelError(f"no model {str(choice)!r}: give one of {', '.join(ALIASES)}, or a file")
    check_size(path.stat().st_size)
    return Model.from_onnx(path.read_bytes(), path.name)


def shipped_model(model_hash: bytes) -> Model | None:
    names = (name for name, shipped in SHIPPED.items() if shipped.hash == model_hash.hex())
    return next(map(_load_shipped, names), None)


@cache
def _load_shipped(name: str) -> Model:
    content = resources.files("osq_models").joinpath(f"{name}.onnx").read_bytes()
    return Model.from_onnx(content, name)
