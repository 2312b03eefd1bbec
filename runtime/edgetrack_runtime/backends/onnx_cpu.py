"""The CPU back end, on onnxruntime."""

import os
from functools import partial
from typing import Any

import numpy as np

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.backends.base import Backend, BoundGraph, Network
from edgetrack_runtime.backends.ports import Port
from edgetrack_runtime.manifest import TEMPLATE_GRAPH

# onnxruntime reads this once, as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

_DTYPES: dict[str, np.dtype] = {
    "tensor(float)": np.dtype(np.float32),
    "tensor(float16)": np.dtype(np.float16),
    "tensor(uint8)": np.dtype(np.uint8),
    "tensor(int32)": np.dtype(np.int32),
    "tensor(int64)": np.dtype(np.int64),
}
# Errors are raised as well as logged.
_FATAL_ONLY = 4


def open_session(graph: bytes, threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    # Otherwise the workers spin between frames, heating a board that is waiting for its camera.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # This fusion's kernel is four times slower than the two that it replaces.
    options.add_session_config_entry("optimization.disable_specified_optimizers", "SkipLayerNormFusion")
    # A bundle is self-contained; nothing can be found below this path.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise EdgetrackError(f"onnxruntime cannot load the graph: {_one_line(error)}") from error


class OnnxCpuBackend(Backend):
    name = "onnxruntime"

    def __init__(self, graphs: dict[str, bytes], threads: int = 1) -> None:
        onnxruntime.disable_telemetry_events()
        # The template graph runs too seldom to deserve a thread pool.
        self._sessions = {
            name: open_session(graph, 1 if name == TEMPLATE_GRAPH else threads)
            for name, graph in graphs.items()
        }

    def ports(self) -> dict[str, list[Port]]:
        return {
            name: [
                Port(tensor.name, tuple(tensor.shape), _DTYPES.get(tensor.type), is_input)
                for is_input, tensors in ((True, session.get_inputs()), (False, session.get_outputs()))
                for tensor in tensors
            ]
            for name, session in self._sessions.items()
        }

    def bind(self) -> Network:
        state = _allocate(self._sessions[TEMPLATE_GRAPH].get_outputs())
        return {name: _bind(session, state) for name, session in self._sessions.items()}

    def close(self) -> None:
        self._sessions.clear()


def _allocate(tensors: list[Any]) -> dict[str, np.ndarray]:
    return {tensor.name: np.zeros(tensor.shape, _DTYPES[tensor.type]) for tensor in tensors}


def _bind(session: Any, state: dict[str, np.ndarray]) -> BoundGraph:
    binding = session.io_binding()
    own = []
    for tensors, attach in (
        (session.get_inputs(), binding.bind_ortvalue_input),
        (session.get_outputs(), binding.bind_ortvalue_output),
    ):
        own.append(_allocate([tensor for tensor in tensors if tensor.name not in state]))
        arrays = own[-1] | state
        for tensor in tensors:
            attach(tensor.name, onnxruntime.OrtValue.ortvalue_from_numpy(arrays[tensor.name]))
    run = partial(_run, session, binding)
    # The binding holds raw addresses, so the arrays must live as long as it does.
    binding.state = state
    return BoundGraph(own[0], own[1], run)


def _run(session: Any, binding: Any) -> None:
    try:
        session.run_with_iobinding(binding)
    except RuntimeError as error:
        raise EdgetrackError(f"onnxruntime cannot run the graph: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
