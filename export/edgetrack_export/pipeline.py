"""Export from end to end: passes, checks, bundle."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir

from edgetrack_export.cost import graph_cost
from edgetrack_export.graphs import build_graphs, search_names, serialise
from edgetrack_export.model import TrackerModel
from edgetrack_export.verify import parity_error, record_self_test
from edgetrack_profiles.board import Board
from edgetrack_runtime.backends.onnx_cpu import OnnxCpuBackend
from edgetrack_runtime.bundle import Bundle
from edgetrack_runtime.manifest import Manifest, SearchGraph


@dataclass(frozen=True)
class Export:
    bundle: Bundle
    parity_error: float


def describe(
    model: TrackerModel, family: str, board: Board, graphs: dict[str, ir.Model], sizes_px: list[int]
) -> Manifest:
    searches = tuple(
        SearchGraph(
            name=name, size_px=size_px, layout=model.layout(size_px), cost=graph_cost(graphs[name].graph)
        )
        for name, size_px in search_names(sizes_px).items()
    )
    return Manifest(family=family, board=board, crop=model.crop, decode=model.decode, searches=searches)


def export_model(
    model: TrackerModel, family: str, board: Board, announce: Callable[[str], None] = lambda step: None
) -> Export:
    """A verified bundle. Raises if the graphs disagree with the model."""
    sizes_px = [model.crop.search_px]
    announce("Tracing and optimising")
    graphs = build_graphs(model, sizes_px)
    manifest = describe(model, family, board, graphs, sizes_px)
    serialised = serialise(graphs)
    announce("Checking against PyTorch")
    network = OnnxCpuBackend(serialised).bind()
    error = parity_error(model, manifest, network)
    return Export(Bundle(manifest, serialised, record_self_test(manifest, network)), error)
