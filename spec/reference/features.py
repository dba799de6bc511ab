"""features.md: files of classification codes."""

import hashlib
import json
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from .basic import Cursor, Refusal, at_most, require
from .entropy import MODELS, RangeDecoder
from .sections import File


class Prior(NamedTuple):
    sizes: list[int]
    chances: list[int]
    tree: list[list[int]]
    model_hash: bytes


@cache
def read_prior(path: Path) -> Prior:
    model = onnx.load(path)
    entries = {entry.key: entry.value for entry in model.metadata_props}
    lists = json.loads(entries["osq.features.prior"])
    sizes, chances, tree = lists["sizes"], lists["chances"], lists["tree"]
    numbers = [len(sizes), len(tree), *sizes, *chances, *chain.from_iterable(tree)]
    digest = hashlib.sha256(np.array(numbers, "<i4").tobytes())
    for tensor in model.graph.initializer:
        digest.update(tensor.raw_data)
    return Prior(sizes, chances, tree, digest.digest()[:8])


def find_prior(model_hash: bytes) -> Prior:
    for prior in map(read_prior, sorted(MODELS.glob("features/*.onnx"))):
        if prior.model_hash == model_hash:
            return prior
    raise Refusal("model", f"the file needs the model {model_hash.hex()}")


def decode_codes(file: File) -> np.ndarray:
    """The symbols: a row for each cloud, and a column for each channel."""
    file.refuse_unknown("Codes")
    head = Cursor(file.head)
    model_hash, clouds = head.take(8), at_most(head.varint(), 2**20, "clouds")
    head.text()  # model_name
    require(file.is_whole, "the file is not as long as its header says")
    require(len(file.named("Codes")) == 1, "not one section Codes")
    decoder = RangeDecoder(file.named("Codes")[0].streams()[0])
    prior = find_prior(model_hash)
    codes = [read_code(decoder, prior) for _ in range(clouds)]
    return np.array(codes, np.uint8).reshape(clouds, len(prior.sizes))


def read_code(decoder: RangeDecoder, prior: Prior) -> list[int]:
    code, row, first = [], 0 if prior.tree else -1, 0
    for size in prior.sizes:
        symbol = 0
        while symbol < size - 1:
            above = decoder.bit(prior.chances[first + symbol] if row == -1 else prior.tree[row][0])
            if row != -1:
                row = prior.tree[row][1 + above]
            if above == 0:
                break
            symbol += 1
        code.append(symbol)
        first += size - 1
    return code
