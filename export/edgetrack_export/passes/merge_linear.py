"""Merging linear steps that have nothing non-linear between them, wherever that saves work."""

from dataclasses import replace
from functools import partial

import numpy as np
import onnx_ir as ir

from edgetrack_export.passes.editing import (
    add_node,
    apply_rule,
    attributes,
    descendants,
    dims,
    made_by,
    operand,
    used_once,
)
from edgetrack_export.passes.layers import as_conv, as_linear


def merge_linear_layers(model: ir.Model, search_inputs: list[ir.Value]) -> None:
    for rule in (_conv_then_pointwise, _concat_then_pointwise, _linear_then_linear, _values, _keys):
        apply_rule(model, rule)
    apply_rule(model, partial(_correlation, per_frame=descendants(model.graph, search_inputs)))


def _conv_then_pointwise(graph: ir.Graph, value: ir.Value) -> ir.Value | None:
    second = as_conv(value)
    if second is None or not second.is_pointwise or not used_once(second.input):
        return None
    first = as_conv(second.input)
    if first is None or not first.is_dense:
        return None
    if len(second.weight) * first.weight[0].size >= first.weight.size + second.weight.size:
        return None
    mix = second.weight[:, :, 0, 0].astype(np.float64)
    weight, bias = np.tensordot(mix, first.weight, 1), mix @ first.bias + second.bias
    return replace(first, weight=weight, bias=bias).add_to(graph)


def _concat_then_pointwise(graph: ir.Graph, value: ir.Value) -> ir.Value | None:
    """A pointwise convolution absorbs another that feeds it through a concatenation."""
    second = as_conv(value)
    if second is None or not second.is_pointwise or not used_once(second.input):
        return None
    concat = made_by(second.input, "Concat")
    if concat is None or attributes(concat)["axis"] != 1:
        return None
    parts = [operand(concat, index) for index in range(len(concat.inputs))]
    ends = np.cumsum([dims(part)[1] for part in parts])
    mixes = np.split(second.weight[:, :, 0, 0].astype(np.float64), ends[:-1], axis=1)
    bias, merged = second.bias, False
    for index, part in enumerate(parts):
        first = as_conv(part)
        if first and first.is_pointwise and used_once(part) and first.weight.shape[1] <= len(first.weight):
            bias, merged = bias + mixes[index] @ first.bias, True
            parts[index], mixes[index] = first.input, mixes[index] @ first.weight[:, :, 0, 0]
    if not merged:
        return None
    joined, weight = add_node(graph, "Concat", *parts, axis=1), np.hstack(mixes)[..., None, None]
    return replace(second, input=joined, weight=weight, bias=bias).add_to(graph)


def _linear_then_linear(graph: ir.Graph, value: ir.Value) -> ir.Value | None:
    second = as_linear(value)
    first = as_linear(second.input) if second and used_once(second.input) else None
    if first is None or second is None:
        return None
    if len(first.weight) * len(second.bias) >= first.weight.size + second.weight.size:
        return None
    return first.then(second.weight, second.bias).add_to(graph)


def _values(graph: ir.Graph, value: ir.Value) -> ir.Value | None:
    """In one-head attention, (weights @ (x Wv + bv)) Wo + bo equals (weights @ x) Wv Wo + bv Wo + bo,
    because each row of the weights sums to one."""
    output = as_linear(value)
    mix = made_by(output.input, "MatMul") if output and used_once(output.input) else None
    if output is None or mix is None or not _is_row_softmax(made_by(mix.inputs[0], "Softmax")):
        return None
    values = as_linear(mix.inputs[1])
    if values is None or not used_once(operand(mix, 1)) or len(values.weight) > len(values.bias):
        return None
    mixed = add_node(graph, "MatMul", operand(mix, 0), values.input)
    return replace(values, input=mixed).then(output.weight, output.bias).add_to(graph)


def _keys(graph: ir.Graph, value: ir.Value) -> ir.Value | None:
    """In one-head attention, the key projection moves into the query's; softmax ignores the key bias."""
    softmax = made_by(value, "Softmax")
    if softmax is None or not _is_row_softmax(softmax):
        return None
    masked = made_by(softmax.inputs[0], "Add")
    product = made_by((masked or softmax).inputs[0], "MatMul")
    transpose = made_by(product.inputs[1], "Transpose") if product else None
    if product is None or transpose is None or tuple(attributes(transpose)["perm"]) != (0, 2, 1):
        return None
    queries, keys = as_linear(product.inputs[0]), as_linear(transpose.inputs[0])
    if queries is None or keys is None or len(keys.weight) > len(keys.bias):
        return None
    raw_keys = add_node(graph, "Transpose", keys.input, perm=(0, 2, 1))
    logits = add_node(graph, "MatMul", queries.then(keys.weight.T).add_to(graph), raw_keys)
    if masked:
        logits = add_node(graph, "Add", logits, operand(masked, 1))
    return add_node(graph, "Softmax", logits, axis=-1)


def _is_row_softmax(node: ir.Node | None) -> bool:
    return node is not None and attributes(node).get("axis", -1) in (-1, len(dims(node.outputs[0])) - 1)


def _correlation(graph: ir.Graph, value: ir.Value, per_frame: set[ir.Value]) -> ir.Value | None:
    """kernel @ (W x + b) equals (kernel W) x + kernel b, and the bracket needs only the template."""
    product = made_by(value, "MatMul")
    flatten = made_by(product.inputs[1], "Reshape") if product else None
    if product is None or flatten is None or product.inputs[0] in per_frame:
        return None
    conv, flat = as_conv(flatten.inputs[0]), flatten.outputs[0]
    if conv is None or not conv.is_pointwise or not used_once(operand(flatten, 0)) or not used_once(flat):
        return None
    outputs, inputs = conv.weight.shape[:2]
    if dims(flat)[:-1] != (1, outputs) or inputs > outputs:
        return None
    kernel = operand(product, 0)
    search = add_node(graph, "Reshape", conv.input, np.array([1, inputs, dims(flat)[-1]]))
    response = add_node(graph, "MatMul", add_node(graph, "MatMul", kernel, conv.weight[:, :, 0, 0]), search)
    return add_node(graph, "Add", response, add_node(graph, "MatMul", kernel, conv.bias[:, None]))
