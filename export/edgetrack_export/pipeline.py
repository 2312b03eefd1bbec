"""Export from end to end: passes, checks, bundle."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx_ir as ir
from msgspec.structs import replace

from edgetrack_export.cost import graph_cost
from edgetrack_export.graphs import build_graphs, search_names, serialise
from edgetrack_export.model import TrackerModel
from edgetrack_export.thresholds import measure_thresholds
from edgetrack_export.verify import parity_error, record_self_test
from edgetrack_profiles.board import Board
from edgetrack_runtime.backends.base import relative_error
from edgetrack_runtime.backends.onnx_cpu import OnnxCpuBackend
from edgetrack_runtime.bundle import Bundle
from edgetrack_runtime.manifest import Manifest, SearchGraph

_MIN_REDUCED_TOLERANCE = 0.05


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
    return Manifest(
        format_version=3 if model.takes_is_first else 2 if model.takes_template_size else 1,
        family=family,
        board=board,
        crop=model.crop,
        decode=model.decode,
        searches=searches,
    )


def export_model(
    model: TrackerModel, family: str, board: Board, announce: Callable[[str], None] = lambda step: None
) -> Export:
    """A verified bundle. Raises if the graphs disagree with the model."""
    sizes_px = [model.crop.search_px]
    announce("Tracing and optimising")
    graphs = build_graphs(model, sizes_px)
    manifest = describe(model, family, board, graphs, sizes_px)
    serialised = serialise(graphs)
    del graphs
    thresholds = measure_thresholds(manifest, OnnxCpuBackend(serialised).bind())
    announce("Checking against PyTorch")
    return checked_export(model, replace(manifest, thresholds=thresholds), serialised, serialised)


def checked_export(
    model: TrackerModel, manifest: Manifest, fp32_graphs: dict[str, bytes], graphs: dict[str, bytes]
) -> Export:
    """`fp32_graphs` must match PyTorch. `graphs`, the same but for precision, go into the bundle."""
    network = OnnxCpuBackend(fp32_graphs).bind()
    error = parity_error(model, manifest, network)
    self_test = record_self_test(manifest, network)
    if manifest.precision != "fp32":
        exact, self_test = self_test, record_self_test(manifest, OnnxCpuBackend(graphs).bind())
        # Another processor rounds differently, by about as much as this one does.
        rounding = max(relative_error(self_test[name], exact[name]) for name in exact)
        manifest = replace(manifest, self_test_tolerance=max(2 * rounding, _MIN_REDUCED_TOLERANCE))
    return Export(Bundle(manifest, graphs, self_test), error)
