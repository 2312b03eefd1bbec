"""Back ends by name. Each imports its engine only when chosen."""

import logging
import os
from collections.abc import Callable

from edgetrack_profiles.detect import detect_board, running_board
from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.backends.base import Backend
from edgetrack_runtime.backends.ports import check_ports
from edgetrack_runtime.bundle import Bundle

BACKEND_NAMES = ("onnxruntime", "tensorrt")
_log = logging.getLogger(__name__)


def resolve_backend(bundle: Bundle, name: str | None) -> str:
    """The caller's choice, or else that of the board that the bundle was exported for."""
    if name is not None and name not in BACKEND_NAMES:
        raise EdgetrackError(f"There is no '{name}' back end. Choose onnxruntime (CPU) or tensorrt (GPU).")
    return name or bundle.manifest.board.backend


def resolve_threads(bundle: Bundle, threads: int | None, backend: str = "onnxruntime") -> int:
    """The caller's count, or else the board profile's as far as this machine has cores."""
    if threads is None:
        return min(running_board(bundle.manifest.board, backend).threads, os.cpu_count() or 1)
    if not 1 <= threads <= 256:
        raise EdgetrackError(f"threads must be from 1 to 256, not {threads}.")
    if backend == "tensorrt" and threads > 1:
        raise EdgetrackError("The tensorrt back end runs on the GPU, so it takes no thread count.")
    return threads


def open_backend(
    bundle: Bundle,
    name: str | None = None,
    threads: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Backend:
    """Load a bundle on the named back end, or else on its board's. `progress` follows an engine's build."""
    backend = resolve_backend(bundle, name)
    threads = resolve_threads(bundle, threads, backend)
    if backend == "tensorrt":
        from edgetrack_runtime.backends.tensorrt_gpu import TensorRtBackend

        return TensorRtBackend(bundle, progress)
    from edgetrack_runtime.backends.onnx_cpu import OnnxCpuBackend

    if name is None and (board := detect_board()) and board.backend == "tensorrt":
        _log.warning(
            "This bundle was exported for %s, so it runs on the CPU. `--backend tensorrt` uses the GPU.",
            bundle.manifest.board.name,
        )
    cpu = OnnxCpuBackend(bundle.graphs, threads)
    check_ports(bundle.manifest, cpu.ports())
    return cpu
