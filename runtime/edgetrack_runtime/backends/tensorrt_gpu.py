"""The GPU back end, on TensorRT."""

import hashlib
import logging
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_profiles.files import cache_folder, replacing
from edgetrack_runtime.backends.base import Backend, BoundGraph, Network, run_self_test
from edgetrack_runtime.backends.cuda import Stream, find_cuda, gpu_name
from edgetrack_runtime.backends.ports import Port, check_ports
from edgetrack_runtime.backends.tensorrt_build import (
    Progress,
    build_engine,
    find_tensorrt,
    shared_logger,
    version_of,
)
from edgetrack_runtime.bundle import Bundle
from edgetrack_runtime.manifest import TEMPLATE_GRAPH

_log = logging.getLogger(__name__)
# TensorRT's own mapping uses np.bool, which numpy 1.24 lacks.
_DTYPE_CODES = {
    "FLOAT": "f4",
    "HALF": "f2",
    "UINT8": "u1",
    "INT8": "i1",
    "INT32": "i4",
    "INT64": "i8",
    "BOOL": "?",
}
_DTYPES = {name: np.dtype(code) for name, code in _DTYPE_CODES.items()}
_USE_CPU = "`--backend onnxruntime` runs the bundle on the CPU instead."


def open_gpu() -> tuple[Any, Any, str]:
    """TensorRT, the CUDA runtime and the GPU's name; or an error that says which is missing."""
    try:
        if (trt := find_tensorrt()) is None:
            raise EdgetrackError(
                "TensorRT is not installed. On a Jetson, run `sudo apt install python3-libnvinfer`, "
                "and make the virtual environment with --system-site-packages."
            )
        if (cuda := find_cuda()) is None:
            raise EdgetrackError('cuda-python is not installed. On JetPack 6: pip install "cuda-python<13".')
        return trt, cuda, gpu_name(cuda)
    except EdgetrackError as error:
        raise EdgetrackError(f"The tensorrt back end cannot start. {error} {_USE_CPU}") from error
    except (ImportError, OSError, RuntimeError) as error:  # a library that they need is absent
        raise EdgetrackError(f"TensorRT or CUDA is installed but cannot load: {error}. {_USE_CPU}") from error


def engine_path(graph: bytes, version: str, gpu: str) -> Path:
    key = hashlib.sha256(f"{version}\0{gpu}\0".encode() + graph).hexdigest()[:32]
    return cache_folder("engines") / f"{key}.engine"


class TensorRtBackend(Backend):
    name = "tensorrt"

    def __init__(self, bundle: Bundle, progress: Progress | None = None, rebuild: bool = False) -> None:
        self._trt, cuda, self.gpu = open_gpu()
        self.version = version_of(self._trt)
        self.paths = {
            name: engine_path(graph, self.version, self.gpu) for name, graph in bundle.graphs.items()
        }
        self._logger = shared_logger(self._trt)
        self._stream = Stream(cuda)
        # TensorRT's objects live only here, in the order made, and are destroyed in reverse.
        self._objects: list[Any] = [self._trt.Runtime(self._logger)]
        self._release = weakref.finalize(self, _release, self._stream, self._objects)
        self._engines: dict[str, int] = {}
        self._tested: list[Network] = []
        try:
            self.built = self._prepare(bundle, progress, rebuild)
        except BaseException:
            self.close()
            raise

    def bind(self) -> Network:
        if self._tested:
            return self._tested.pop()
        state = {
            tensor.name: self._stream.device_buffer(tensor.size_bytes)
            for tensor in self._tensors(TEMPLATE_GRAPH)
            if not tensor.is_input
        }
        # The template comes first, and its trial run fills the state for the others'.
        return {name: self._bind(name, state) for name in self._engines}

    def close(self) -> None:
        self._tested.clear()
        self._release()

    def _prepare(self, bundle: Bundle, progress: Progress | None, rebuild: bool) -> list[str]:
        """Load every engine, and return the names of those that had to be built."""
        new: dict[str, bytes] = {}
        for name in sorted(bundle.graphs, key=lambda name: name != TEMPLATE_GRAPH):
            if not rebuild and (cached := _read_engine(self.paths[name])) and self._load(name, cached):
                continue
            _log.warning(
                "Building the %s engine for %s. This happens once, and can take minutes.", name, self.gpu
            )
            new[name] = build_engine(self._trt, name, bundle.graphs[name], progress)
            if not self._load(name, new[name]):
                raise EdgetrackError(f"The new {name} engine cannot be loaded: {self._logger.take_errors()}")
        check_ports(bundle.manifest, {name: self._tensors(name) for name in self._engines})
        if new:
            network = self.bind()
            run_self_test(network, bundle)
            self._tested.append(network)
        for name, engine in new.items():
            _write_engine(self.paths[name], engine)
        return list(new)

    def _load(self, name: str, serialised: bytes) -> bool:
        if (engine := self._objects[0].deserialize_cuda_engine(serialised)) is not None:
            self._engines[name] = len(self._objects)
            self._objects.append(engine)
        return engine is not None

    def _tensors(self, graph_name: str) -> list[Port]:
        engine = self._objects[self._engines[graph_name]]
        return [
            Port(
                name,
                tuple(engine.get_tensor_shape(name)),
                _DTYPES.get(engine.get_tensor_dtype(name).name),
                engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT,
            )
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors))
        ]

    def _bind(self, name: str, state: dict[str, int]) -> BoundGraph:
        # A captured graph holds its context's addresses, so targets cannot share a context.
        context = len(self._objects)
        self._objects.append(self._objects[self._engines[name]].create_execution_context())
        if self._objects[context] is None:
            raise EdgetrackError(f"TensorRT cannot start the {name} engine: {self._logger.take_errors()}")
        inputs: dict[str, np.ndarray] = {}
        outputs: dict[str, np.ndarray] = {}
        for tensor in self._tensors(name):
            if (address := state.get(tensor.name)) is None:
                array, address = self._stream.mapped_array(tensor.shape, np.dtype(tensor.dtype))
                (inputs if tensor.is_input else outputs)[tensor.name] = array
            self._objects[context].set_tensor_address(tensor.name, address)
        enqueue = partial(self._enqueue, context)
        # The first run allocates, which a capture forbids.
        self._run(enqueue)
        if (launch := self._stream.capture(enqueue)) is None:
            _log.warning("The %s engine cannot be captured as a CUDA graph; launches will be slower.", name)
        # The last argument keeps the memory mapped for as long as the graph can run.
        buffers = [*inputs.values(), *outputs.values()]
        return BoundGraph(inputs, outputs, partial(self._run, launch or enqueue, buffers))

    def _enqueue(self, context: int) -> bool:
        return self._objects[context].execute_async_v3(self._stream.handle)

    def _run(self, launch: Callable[[], bool], _buffers: object = None) -> None:
        if not self._objects:
            raise EdgetrackError("The tracker has been closed.")
        if not launch():
            raise EdgetrackError(f"TensorRT cannot run the engine: {self._logger.take_errors()}")
        self._stream.wait()


def _release(stream: Stream, objects: list[Any]) -> None:
    stream.close()
    while objects:
        objects.pop()


def _read_engine(path: Path) -> bytes | None:
    """None if it is absent or damaged. TensorRT would run an engine with damaged weights."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, engine = data[:32], data[32:]
    return engine if hashlib.sha256(engine).digest() == checksum else None


def _write_engine(path: Path, engine: bytes) -> None:
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(engine).digest() + engine)
    except OSError as error:
        _log.warning("The engine cannot be cached (%s), so the next start will build it again.", error)
