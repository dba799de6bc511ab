"""One trained member as an ONNX model, with batch norms folded and unused channels removed."""

import dataclasses
import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from osq.features.model import CARD_KEY, PRIOR_KEY, Card
from osq.features.prior import MAX_SYMBOLS
from osq.training.features.counting import count_prior
from osq.training.features.layers import Affine, Dense, member_values
from osq.training.features.network import Codecs
from osq.training.features.picture import POINTS

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    """Nodes and weights, in the order in which they are added."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def product(self, values: str, matrix: np.ndarray) -> str:
        # Half precision halves the file. The arithmetic is float32.
        weights = self.add("Cast", self.constant(matrix, np.float16), to=TensorProto.FLOAT)
        return self.add("MatMul", values, weights)

    def layers(self, values: str, layers: list[Affine]) -> str:
        """With a ReLU between each two."""
        for index, (matrix, bias) in enumerate(layers):
            values = self.add("Relu", values) if index else values
            values = self.add("Add", self.product(values, matrix), self.constant(bias))
        return values


def _folded(layers: nn.Sequential, member: int) -> list[Affine]:
    return [layer.folded(member) for layer in layers if isinstance(layer, Dense)]


def _add_branch(graph: _Graph, codecs: Codecs, index: int, used: np.ndarray) -> tuple[str, str]:
    """The names of one encoder's latents, and of its winning points."""
    values = "points"
    if codecs.recipe.radius:
        squares = graph.add("Mul", values, values)
        values = graph.add("Concat", values, graph.product(squares, np.ones((3, 1))), axis=2)
    if point_layers := _folded(codecs.point_layers, index):
        values = graph.add("Relu", graph.layers(values, point_layers))
    transform = _folded(codecs.transform, index)
    pooled = slice(None) if transform else used
    scores = graph.product(values, codecs.pool.matrix(index)[:, pooled])
    winners = graph.add("ArgMax", scores, axis=1, keepdims=0)
    scale, bias = codecs.pool.scale_and_bias(index)
    values = graph.add("ReduceMax", scores, axes=[1], keepdims=0)
    values = graph.add("Mul", values, graph.constant(scale[pooled]))
    values = graph.add("Add", values, graph.constant(bias[pooled]))
    if not transform:
        return graph.add("Relu", values), winners
    matrix, bias = transform.pop()
    return graph.layers(values, [*transform, (matrix[:, used], bias[used])]), winners


def export(
    codecs: Codecs, pictures: nn.Sequential | None, member: int, symbols: np.ndarray, card: Card
) -> onnx.ModelProto:
    """`symbols`, [N, channels], are this member's for training clouds: they give the prior."""
    bottleneck = codecs.bottleneck
    gain = member_values(bottleneck.gain[:, 0], member, codecs.members) * bottleneck.constant_gain
    median = member_values(bottleneck.median[:, 0], member, codecs.members)
    lowest = np.maximum(symbols.min(axis=0), np.median(symbols, axis=0).round() - MAX_SYMBOLS // 2)
    codes = np.clip(symbols - lowest, 0, MAX_SYMBOLS - 1).astype(np.uint8)
    varies = codes.any(axis=0)
    used = np.flatnonzero(varies) if varies.any() else np.array([0])
    prior = count_prior(codes[:, used], codecs.recipe.context_rows)
    origin = median + lowest  # The value that symbol 0 stands for.

    graph = _Graph()
    branches = range(member * codecs.recipe.branches, (member + 1) * codecs.recipe.branches)
    latents, winners = zip(*(_add_branch(graph, codecs, i, used) for i in branches), strict=True)
    graph.add("Concat", *winners, output="critical", axis=1)
    values = graph.add("Mul", graph.add("Mean", *latents), graph.constant(gain[used]))
    values = graph.add("Round", graph.add("Sub", values, graph.constant(origin[used])))
    values = graph.add("Min", graph.add("Relu", values), graph.constant(prior.sizes - 1))
    graph.add("Cast", values, output="code", to=TensorProto.UINT8)

    received = graph.add("Cast", "symbols", to=TensorProto.FLOAT)
    received = graph.add("Add", received, graph.constant(origin[used]))

    def add_decoder(network: nn.Sequential) -> str:
        (matrix, bias), *rest = _folded(network, member)
        constant_part = np.delete(origin, used) @ np.delete(matrix, used, axis=0)
        return graph.layers(received, [(matrix[used], bias + constant_part), *rest])

    graph.add("Softmax", add_decoder(codecs.classifier), output="chances")
    describe = helper.make_tensor_value_info
    inputs = [
        describe("points", TensorProto.FLOAT, ["clouds", "points", 3]),
        describe("symbols", TensorProto.UINT8, ["clouds", len(used)]),
    ]
    outputs = [
        describe("code", TensorProto.UINT8, ["clouds", len(used)]),
        describe("critical", TensorProto.INT64, ["clouds", "maxima"]),
        describe("chances", TensorProto.FLOAT, ["clouds", len(card.classes)]),
    ]
    if pictures is not None:
        shape = graph.constant([-1, POINTS, 3], np.int64)
        graph.add("Reshape", add_decoder(pictures), shape, output="picture")
        outputs.append(describe("picture", TensorProto.FLOAT, ["clouds", POINTS, 3]))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "features", inputs, outputs, graph.weights),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    set_card(model, card)
    model.metadata_props.add(
        key=PRIOR_KEY, value=json.dumps(prior.to_lists(), separators=(",", ":"))
    )
    return model


def set_card(model: onnx.ModelProto, card: Card) -> None:
    notes = {note.key: note.value for note in model.metadata_props}
    helper.set_model_props(model, notes | {CARD_KEY: json.dumps(dataclasses.asdict(card))})
