"""Back ends by name. Each imports its engine only when chosen."""

import os

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.backends.base import Backend
from edgetrack_runtime.bundle import Bundle


def resolve_threads(bundle: Bundle, threads: int | None) -> int:
    """The caller's count, or else the board profile's as far as this machine has cores."""
    if threads is None:
        return min(bundle.manifest.board.threads, os.cpu_count() or 1)
    if not 1 <= threads <= 256:
        raise EdgetrackError(f"threads must be from 1 to 256, not {threads}.")
    return threads


def open_backend(bundle: Bundle, name: str | None = None, threads: int | None = None) -> Backend:
    """Load a bundle on the named back end, or else on its board's."""
    name = name or bundle.manifest.board.backend
    if name == "onnxruntime":
        from edgetrack_runtime.backends.onnx_cpu import OnnxCpuBackend

        return OnnxCpuBackend(bundle.graphs, resolve_threads(bundle, threads))
    raise EdgetrackError(f"There is no '{name}' back end. `--backend onnxruntime` runs on the CPU.")
