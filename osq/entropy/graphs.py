"""Integer networks as ONNX graphs, and back. The field numbers are those of onnx.proto."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from osq.entropy.network import Layer, Network
from osq.entropy.protobuf import fields_of, message

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_INTEGER_ATTRIBUTE = 2


class _Graph:
    def __init__(self) -> None:
        self._fields: list[tuple[int, bytes | str]] = [(2, "osq")]
        self._nodes = 0

    def constant(self, name: str, array: np.ndarray | np.generic) -> str:
        content = array.astype(array.dtype.newbyteorder("<")).tobytes()
        shape, kind = list(array.shape), _TYPES[array.dtype.name]
        self._fields.append((5, message((1, shape), (2, kind), (8, name), (9, content))))
        return name

    def apply(self, operator: str, *inputs: str, output: str = "", **attributes: int) -> str:
        self._nodes += 1
        output = output or f"value{self._nodes}"
        domain, _, operator = operator.rpartition(".")
        listed = [message((1, k), (3, v), (20, _INTEGER_ATTRIBUTE)) for k, v in attributes.items()]
        node = message((1, list(inputs)), (2, output), (4, operator), (5, listed), (7, domain))
        self._fields.append((1, node))
        return output

    def declare(self, name: str, network: Network) -> tuple[str, str]:
        """Adds a network's input and output, both rows of bytes, and returns their names."""
        names = f"{name}.input", f"{name}.output"
        widths = network[0].weights.shape[0], network[-1].weights.shape[1]
        for field, port, width in zip((11, 12), names, widths, strict=True):
            shape = message((1, [message((2, f"{name}.rows")), message((1, width))]))
            kind = message((1, message((1, _TYPES["uint8"]), (2, shape))))
            self._fields.append((field, message((1, port), (2, kind))))
        return names

    def model(self, domains: Mapping[str, int], description: object = None) -> bytes:
        opsets = [message((1, domain), (2, version)) for domain, version in domains.items()]
        notes = [message((1, "osq"), (2, json.dumps(description)))] if description else []
        return message((1, 8), (2, "osq"), (7, message(*self._fields)), (8, opsets), (14, notes))


def integer_graph(network: Network) -> bytes:
    """The fastest form on a CPU. Small layers run twice as fast as convolutions as with QGemm."""
    graph = _Graph()
    rows, output = graph.declare("network", network)
    one, zero = graph.constant("one", np.float32(1)), graph.constant("zero", np.uint8(0))
    centre = graph.constant("centre", np.int8(0))
    image = np.array([1, -1, 1, len(network[0].weights)], np.int64)
    rows = graph.apply("Reshape", rows, graph.constant("image", image))
    for i, layer in enumerate(network):
        weights = graph.constant(f"weights{i}", layer.weights.T[..., None, None])
        scale, bias = (
            graph.constant(f"scale{i}", layer.scale),
            graph.constant(f"bias{i}", layer.bias),
        )
        inputs = rows, one, zero, weights, scale, centre, one, zero, bias
        rows = graph.apply("com.microsoft.QLinearConv", *inputs, channels_last=1)
    table = np.array([-1, len(network[-1].bias)], np.int64)
    graph.apply("Reshape", rows, graph.constant("table", table), output=output)
    return graph.model({"": 17, "com.microsoft": 1})


def portable_graph(networks: Mapping[str, Network], description: object = None) -> bytes:
    """Standard operators on whole numbers held in float32, which any runtime computes exactly."""
    graph, real = _Graph(), _TYPES["float32"]
    low, high = graph.constant("low", np.float32(0)), graph.constant("high", np.float32(255))
    for name, network in networks.items():
        rows, output = graph.declare(name, network)
        rows = graph.apply("Cast", rows, to=real)
        for i, layer in enumerate(network):
            weights, bias = (
                graph.apply("Cast", graph.constant(f"{name}.{i}.{part}", values), to=real)
                for part, values in (("weights", layer.weights), ("bias", layer.bias))
            )
            sums = graph.apply("Add", graph.apply("MatMul", rows, weights), bias)
            scaled = graph.apply("Mul", sums, graph.constant(f"{name}.{i}.scale", layer.scale))
            rows = graph.apply("Clip", graph.apply("Round", scaled), low, high)
        graph.apply("Cast", rows, output=output, to=_TYPES["uint8"])
    return graph.model({"": 17}, description)


def read_portable_graph(encoded: bytes) -> tuple[dict[str, Network], Any]:
    """The weights and the description in a `portable_graph`. Its operators are never run."""
    model = fields_of(encoded)
    notes = {note[1][0]: note[2][0] for note in map(fields_of, model[14])}
    dtypes = {code: np.dtype(name).newbyteorder("<") for name, code in _TYPES.items()}
    arrays = {
        tensor[8][0].decode(): np.frombuffer(tensor[9][0], dtypes[tensor[2][0]]).reshape(tensor[1])
        for tensor in map(fields_of, fields_of(model[7][0])[5])
    }
    networks: dict[str, Network] = {}
    for key, weights in arrays.items():
        if key.endswith(".weights"):
            name, layer = key.split(".")[0], key.removesuffix("weights")
            shift = (1 - np.frexp(arrays[layer + "scale"])[1]).astype(np.uint8)
            found = Layer(weights.astype(np.int8), arrays[layer + "bias"].astype(np.int32), shift)
            networks[name] = (*networks.get(name, ()), found)
    return networks, json.loads(notes[b"osq"])
