"""A classification model: three small networks and a prior, in one ONNX file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx.utils import Extractor

from osq.entropy.backends import onnx_session
from osq.errors import ModelError
from osq.features.prior import Prior
from osq.features.summary import HASH_BYTES

CARD_KEY, PRIOR_KEY = "osq.features.card", "osq.features.prior"
#: The graph's outputs, each with the input that it is computed from.
PARTS = {"code": "points", "critical": "points", "chances": "symbols", "picture": "symbols"}
_BATCH_VALUES = 1 << 13  # Input numbers a call: the layers' outputs then stay in cache.


@dataclass(frozen=True)
class Card:
    """What a model is. `bits` (real, mean) and `accuracy` (0..1) are from its validation split."""

    name: str
    classes: list[str]
    points: int
    macs: int
    bits: float
    accuracy: float


class Model:
    """A model, from the bytes of its ONNX file."""

    def __init__(self, data: bytes) -> None:
        try:
            self._onnx = onnx.load_model_from_string(data)
            notes = {note.key: note.value for note in self._onnx.metadata_props}
            self.card = Card(**json.loads(notes[CARD_KEY]))
            self.prior = Prior.from_lists(**json.loads(notes[PRIOR_KEY]))
        except (DecodeError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise ModelError("not a model made by 'osq features train'") from error
        weights = b"".join(tensor.raw_data for tensor in self._onnx.graph.initializer)
        self.hash = hashlib.sha256(self.prior.to_bytes() + weights).digest()[:HASH_BYTES]
        self._sessions: dict[str, Any] = {}

    def run(self, part: str, inputs: np.ndarray) -> np.ndarray:
        """One of `PARTS`, on one core, for float32 points [N, P, 3] or uint8 symbols [N, C]."""
        if part not in self._sessions:
            self._sessions[part] = self._session(part)
        step = max(1, _BATCH_VALUES // int(np.prod(inputs.shape[1:])))
        batches = (inputs[start : start + step] for start in range(0, max(1, len(inputs)), step))
        session = self._sessions[part]
        return np.concatenate([session.run(None, {PARTS[part]: batch})[0] for batch in batches])

    def _session(self, part: str) -> Any:
        if part not in {output.name for output in self._onnx.graph.output}:
            raise ModelError(f"model {self.card.name} was trained without a {part} network")
        graph = Extractor(self._onnx).extract_model([PARTS[part]], [part])
        return onnx_session(graph.SerializeToString())


def read_model(path: Path) -> Model:
    try:
        return Model(path.read_bytes())
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error
