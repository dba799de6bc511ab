"""The classification codec: a few bits an object, from which a server tells its class."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from osq.features.api import (
        Codes,
        Model,
        classify,
        critical_points,
        decode,
        decode_message,
        encode,
        encode_message,
        load_model,
        reconstruct,
    )

__all__ = [
    "Codes",
    "Model",
    "classify",
    "critical_points",
    "decode",
    "decode_message",
    "encode",
    "encode_message",
    "load_model",
    "reconstruct",
]


def __getattr__(name: str) -> Any:
    # Late, because `osq info` reads these files' headers without Numba or ONNX Runtime.
    if name in __all__:
        return getattr(importlib.import_module("osq.features.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
