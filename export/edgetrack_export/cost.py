"""What one run of a graph costs: operations, and bytes to and from DDR."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Iterator

import onnx_ir as ir

from edgetrack_export.passes.editing import dims, operand, used_once
from edgetrack_runtime.manifest import Cost

CACHE_SIZES_BYTES = [1 << power for power in range(17, 28)]
_PAGE_BYTES = 16384
# Engines do these in the buffer that they are given, or inside the operation before.
_IN_PLACE = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "QuantizeLinear", "DequantizeLinear"),
    *("Relu", "Clip", "HardSwish", "HardSigmoid", "Sigmoid", "Erf", "Add", "Mul", "Div"),
}


def graph_cost(graph: ir.Graph) -> Cost:
    pages = list(_page_accesses(graph))
    return Cost(
        macs=sum(node_macs(node) for node in graph),
        weight_bytes=sum(_bytes(value) for value in graph.initializers.values()),
        ddr_bytes_by_cache=tuple((size, _missed_bytes(pages, size)) for size in CACHE_SIZES_BYTES),
    )


def node_macs(node: ir.Node) -> int:
    """Multiply-accumulates in convolutions and matrix products; the rest is counted as bytes."""
    if node.op_type == "Conv":
        return math.prod(dims(node.outputs[0])) * math.prod(dims(operand(node, 1))[1:])
    if node.op_type in ("MatMul", "Gemm"):
        return math.prod(dims(node.outputs[0])) * dims(operand(node, 0))[-1]
    return 0


def _bytes(value: ir.Value) -> int:
    assert value.dtype is not None
    return int(math.prod(dims(value)) * value.dtype.itemsize)


def _page_accesses(graph: ir.Graph) -> Iterator[tuple[Hashable, int]]:
    """(page, bytes) for each read and write of a run, with freed buffers reused as an arena would."""
    last_use = {value: node for node in graph for value in node.inputs}
    buffers: dict[ir.Value, tuple[Hashable, int]] = {}
    free: list[tuple[Hashable, int]] = []
    for node in graph:
        inputs, output = [value for value in node.inputs if value is not None], node.outputs[0]
        source = max(inputs, key=_bytes, default=output)
        if node.op_type in _IN_PLACE and used_once(source):
            buffers[output] = buffers.pop(source, (source, _bytes(source)))
            touched = [value for value in inputs if value is not source]
        else:
            for value in node.outputs:
                fitting = [buffer for buffer in free if buffer[1] >= _bytes(value)]
                buffers[value] = fitting[-1] if fitting else (value, _bytes(value))
                free = [buffer for buffer in free if buffer is not buffers[value]]
            touched = [*inputs, *node.outputs]
        for value in touched:
            identity, capacity = buffers.get(value, (value, _bytes(value)))
            size = min(_bytes(value), capacity)
            for start in range(0, size, _PAGE_BYTES):
                yield (identity, start), min(_PAGE_BYTES, size - start)
        done = [value for value in dict.fromkeys(inputs) if last_use[value] is node and value in buffers]
        free += [buffers.pop(value) for value in done if not value.is_graph_output()]


def _missed_bytes(accesses: list[tuple[Hashable, int]], cache_bytes: int) -> int:
    """Bytes that miss a least-recently-used cache in a run that finds it empty."""
    cache: OrderedDict[Hashable, int] = OrderedDict()
    held = missed = 0
    for page, size in accesses:
        cached = cache.pop(page, 0)
        missed += max(size - cached, 0)
        cache[page] = max(size, cached)
        held += cache[page] - cached
        while held > cache_bytes:
            held -= cache.popitem(last=False)[1]
    return missed
