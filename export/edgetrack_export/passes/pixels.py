"""Making a graph take uint8 BGR crops, with colour order and normalisation folded in."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from edgetrack_export.model import Normalisation
from edgetrack_export.passes.editing import add_node, tidy
from edgetrack_export.passes.layers import as_conv


def take_bgr_bytes(model: ir.Model, crops: list[ir.Value], normalisation: Normalisation) -> None:
    for crop in crops:
        _fold(model.graph, crop, normalisation)
    tidy(model)


def _fold(graph: ir.Graph, crop: ir.Value, normalisation: Normalisation) -> None:
    order = np.array([2, 1, 0] if normalisation.rgb else [0, 1, 2])
    mean = np.array(normalisation.mean)[order].reshape(1, 3, 1, 1)
    std = np.array(normalisation.std)[order].reshape(1, 3, 1, 1)
    uses = list(crop.uses())
    crop.dtype = ir.DataType.UINT8
    # TensorRT accepts uint8 only if a cast comes first.
    pixels = add_node(graph, "Cast", crop, to=ir.DataType.FLOAT)
    centred = add_node(graph, "Sub", pixels, mean) if mean.any() else pixels
    for node, index in uses:
        conv = as_conv(node.outputs[0])
        if conv is None or not conv.is_dense:
            normalised = add_node(graph, "Gather", add_node(graph, "Mul", centred, 1 / std), order, axis=1)
            node.replace_input_with(index, normalised)
            continue
        weight = conv.weight[:, order] / std
        if conv.is_padded:
            # The padding stands for the mean colour, so the mean cannot move into the bias.
            folded = replace(conv, input=centred, weight=weight)
        else:
            folded = replace(
                conv, input=pixels, weight=weight, bias=conv.bias - (weight * mean).sum((1, 2, 3))
            )
        node.outputs[0].replace_all_uses_with(folded.add_to(graph), replace_graph_outputs=True)
