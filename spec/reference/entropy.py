"""entropy.md: the range decoder, logits, integer networks and models."""

import hashlib
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import to_array

from .basic import Cursor, Refusal, at_most, require, sized, varint

MODELS = Path(__file__).resolve().parents[2] / "models"


class RangeDecoder:
    def __init__(self, stream: bytes) -> None:
        self.bytes = iter(stream[4:])
        self.range = 2**32
        self.value = int.from_bytes(stream[:4].ljust(4, b"\0"), "big")

    def refill(self) -> None:
        while self.range < 2**24:
            self.value = (self.value * 256 + next(self.bytes, 0)) % 2**32
            self.range *= 256

    def bit(self, chance: int) -> int:
        split = self.range * chance >> 16
        if self.value < split:
            result, self.range = 1, split
        else:
            result, self.value, self.range = 0, self.value - split, self.range - split
        self.refill()
        return result

    def uniform(self, count: int) -> int:
        share = self.range // count
        result = min(self.value // share, count - 1)
        self.value, self.range = self.value - result * share, share
        self.refill()
        return result

    def counted(self, n: list[int]) -> int:
        result = self.bit(1 + 65534 * (2 * n[1] + 1) // (2 * n[0] + 2 * n[1] + 2))
        n[result] += 1
        return result

    def integers(self, count: int) -> list[int]:
        numbers, run, sign = [], 0, [0, 0]
        longer: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0])
        for _ in range(count):
            length = number = 0
            while length < 48 and self.counted(longer[run, length]):
                length += 1
            if length > 0:
                negative, number = self.counted(sign), 1
                for _ in range(length - 1):
                    number = 2 * number + self.uniform(2)
                if negative:
                    number = -number
            run = 0 if number else min(run + 1, 7)
            numbers.append(number)
        return numbers


def chance_of(logit: int) -> int:
    return round(65536 / (1 + math.exp(-min(max(logit, -704), 704) / 64)))


def logit_of(chance: int) -> int:
    i = chance >> 4
    return round(64 * math.log((i + 0.5) / (4095.5 - i)))


@cache
def exponential(byte: int) -> int:
    return round(16 * math.exp(byte / 16))


def softmax_chance(o: Sequence[int], symbol: int, place: int) -> int:
    half = 1 << place
    lower = sum(map(exponential, o[symbol : symbol + half]))
    upper = sum(map(exponential, o[symbol + half : symbol + 2 * half]))
    return 1 + 65534 * upper // (lower + upper)


class Layer:
    def __init__(self, cursor: Cursor) -> None:
        self.inputs, self.outputs = inputs, outputs = cursor.varint(), cursor.varint()
        require(1 <= inputs <= 1024 and 1 <= outputs <= 1024, "a layer's size", "model")
        weights = np.frombuffer(cursor.take(inputs * outputs), "i1").reshape(inputs, outputs)
        # Every sum is a whole number under 2**24, so float64 is exact in any order.
        self.weights = weights.astype(np.float64)
        self.bias = np.frombuffer(cursor.take(4 * outputs), "<i4").astype(np.float64)
        self.shift = np.frombuffer(cursor.take(outputs), "u1").astype(np.float64)
        reach = np.abs(self.bias) + 255 * np.abs(self.weights).sum(axis=0)
        valid = np.abs(self.weights).max() <= 64 and self.shift.max() <= 23 and reach.max() < 2**24
        require(valid, "a layer's numbers are out of range", "model")


def run(layers: list[Layer], rows: np.ndarray) -> np.ndarray:
    for layer in layers:
        require(rows.shape[1] == layer.inputs, "a layer does not fit its inputs", "model")
        sums = layer.bias + rows @ layer.weights
        rows = np.clip(np.rint(sums / 2**layer.shift), 0, 255)
    return rows.astype(np.int64)


def answer(layers: list[Layer]) -> int:
    r, i = np.ogrid[:64, : layers[0].inputs]
    n = r * layers[0].inputs + i
    rows = 128 + (((n * n * 40503 + n * 2654435761) >> 13 & 255) - 128 >> r % 4)
    rows[0], rows[1] = 255, 0
    return zlib.crc32(run(layers, rows).astype(np.uint8).tobytes())


@dataclass
class Model:
    context: str
    settings: dict[str, int]
    networks: dict[str, list[Layer]]


def read_model(form: bytes) -> Model:
    at_most(len(form), 2**22, "bytes of a model")
    cursor = Cursor(form)
    model = Model(cursor.text(), {}, {})
    for _ in range(at_most(cursor.varint(), 16, "settings")):
        name = cursor.text()
        model.settings[name] = cursor.varint()
    for _ in range(at_most(cursor.varint(), 16, "networks")):
        name, expected = cursor.text(), cursor.varint()
        layers = [Layer(cursor) for _ in range(at_most(cursor.varint(), 16, "layers"))]
        require(layers and answer(layers) == expected, f"the network {name} is wrong", "model")
        model.networks[name] = layers
    ordered = all(list(names) == sorted(names) for names in (model.settings, model.networks))
    require(ordered and cursor.at_end, "the model is not in its byte form", "model")
    return model


@cache
def byte_form(path: Path) -> bytes:
    """That of a shipped model, from its ONNX file."""
    file = onnx.load(path)
    about = json.loads(next(entry.value for entry in file.metadata_props if entry.key == "osq"))
    arrays = {tensor.name: to_array(tensor) for tensor in file.graph.initializer}
    form = sized(about["context"].encode()) + varint(len(about["settings"]))
    for name, value in sorted(about["settings"].items()):
        form += sized(name.encode()) + varint(value)
    form += varint(len(about["answers"]))
    for name, value in sorted(about["answers"].items()):
        count = sum(f"{name}.{i}.weights" in arrays for i in range(16))
        form += sized(name.encode()) + varint(value) + varint(count)
        for i in range(count):
            weights = arrays[f"{name}.{i}.weights"]
            form += varint(weights.shape[0]) + varint(weights.shape[1])
            form += weights.astype("i1").tobytes()
            form += arrays[f"{name}.{i}.bias"].astype("<i4").tobytes()
            form += np.rint(-np.log2(arrays[f"{name}.{i}.scale"])).astype("u1").tobytes()
    return form


def hash_of(form: bytes) -> bytes:
    return hashlib.sha256(form).digest()[:8]


def find_model(model_hash: bytes, embedded: bytes | None) -> Model:
    forms = map(byte_form, sorted(MODELS.glob("*.onnx"))) if embedded is None else iter([embedded])
    for form in forms:
        if hash_of(form) == model_hash:
            return read_model(form)
    raise Refusal("model", f"the file needs the model {model_hash.hex()}")
