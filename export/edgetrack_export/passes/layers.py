"""Convolutions and linear layers with constant weights, as found in a graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from edgetrack_export.passes.editing import add_node, attributes, constant_of, made_by, operand, used_once


@dataclass(frozen=True)
class Conv:
    input: ir.Value
    weight: np.ndarray
    bias: np.ndarray
    settings: dict[str, Any]

    @property
    def is_dense(self) -> bool:
        return self.settings.get("group", 1) == 1

    @property
    def is_padded(self) -> bool:
        return any(self.settings.get("pads", ()))

    @property
    def is_pointwise(self) -> bool:
        strided = any(stride != 1 for stride in self.settings.get("strides", ()))
        return self.weight.shape[2:] == (1, 1) and self.is_dense and not self.is_padded and not strided

    def add_to(self, graph: ir.Graph) -> ir.Value:
        return add_node(graph, "Conv", self.input, self.weight, self.bias, **self.settings)


@dataclass(frozen=True)
class Linear:
    """input @ weight + bias."""

    input: ir.Value
    weight: np.ndarray
    bias: np.ndarray

    def then(self, weight: np.ndarray, bias: np.ndarray | float = 0.0) -> "Linear":
        return Linear(self.input, self.weight @ weight, self.bias @ weight + bias)

    def add_to(self, graph: ir.Graph) -> ir.Value:
        return add_node(graph, "Add", add_node(graph, "MatMul", self.input, self.weight), self.bias)


def as_conv(value: ir.Value | None) -> Conv | None:
    if (node := made_by(value, "Conv")) is None:
        return None
    weight = constant_of(node.inputs[1])
    if weight is None or weight.ndim != 4:
        return None
    bias = constant_of(node.inputs[2]) if len(node.inputs) > 2 else np.zeros(len(weight))
    return None if bias is None else Conv(operand(node, 0), weight, bias.astype(np.float64), attributes(node))


def as_linear(value: ir.Value | None) -> Linear | None:
    if (add := made_by(value, "Add")) is None:
        return None
    for product, offset in (add.inputs, add.inputs[::-1]):
        matmul, bias = made_by(product, "MatMul"), constant_of(offset)
        if matmul is not None and bias is not None and used_once(matmul.outputs[0]):
            weight = constant_of(matmul.inputs[1])
            if weight is not None and weight.ndim == 2 and bias.shape == weight.shape[1:]:
                return Linear(operand(matmul, 0), weight, bias.astype(np.float64))
    return None
