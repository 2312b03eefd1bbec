"""The few CUDA runtime calls that TensorRT needs around it, through NVIDIA's cuda-python."""

import ctypes
import importlib
import math
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from edgetrack_profiles.errors import EdgetrackError


def find_cuda() -> Any | None:
    # The second is its name before cuda-python 12.6.
    for name in ("cuda.bindings.runtime", "cuda.cudart"):
        with suppress(ModuleNotFoundError):
            return importlib.import_module(name)
    return None


def _checked(reply: tuple[Any, ...], action: str) -> Any:
    """Every call answers with a status, and then its result if it has one."""
    if reply[0] != 0:
        raise EdgetrackError(f"CUDA cannot {action} ({reply[0].name}).")
    return reply[-1]


def gpu_name(cuda: Any) -> str:
    """Enough to tell apart GPUs that cannot share an engine: every Orin module calls itself 'Orin'."""
    gpu = _checked(cuda.cudaGetDeviceProperties(0), "find a GPU")
    name = gpu.name.partition(b"\0")[0].decode()
    return f"{name} (sm_{gpu.major}{gpu.minor}, {gpu.multiProcessorCount} SMs)"


class Stream:
    """A CUDA stream, with the memory and graphs that are used on it."""

    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self._owned = ExitStack()
        self._stream = _checked(cuda.cudaStreamCreateWithFlags(cuda.cudaStreamNonBlocking), "make a stream")
        self._owned.callback(cuda.cudaStreamDestroy, self._stream)
        self.handle = int(self._stream)

    def device_buffer(self, size_bytes: int) -> int:
        address = _checked(self._cuda.cudaMalloc(size_bytes), "allocate GPU memory")
        self._owned.callback(self._cuda.cudaFree, address)
        return int(address)

    def mapped_array(self, shape: tuple[int, ...], dtype: np.dtype) -> tuple[np.ndarray, int]:
        """An array, and the GPU's address for the same memory: a Jetson then copies nothing."""
        cuda, size_bytes = self._cuda, math.prod(shape) * dtype.itemsize
        host = _checked(cuda.cudaHostAlloc(size_bytes, cuda.cudaHostAllocMapped), "allocate pinned memory")
        memory = (ctypes.c_uint8 * size_bytes).from_address(int(host))
        # Freed with its last view, or at exit: freeing in `close` would let a late write crash Python.
        weakref.finalize(memory, cuda.cudaFreeHost, host)
        array = np.ctypeslib.as_array(memory).view(dtype).reshape(shape)
        array.fill(1)  # a trial run on zeros could divide by them
        return array, int(_checked(cuda.cudaHostGetDevicePointer(host, 0), "map pinned memory"))

    def capture(self, enqueue: Callable[[], bool]) -> Callable[[], bool] | None:
        """The same work as one graph launch, or None if it cannot be captured."""
        cuda, stream = self._cuda, self._stream
        # The global mode would make CUDA calls in other threads, such as a camera's, into errors.
        mode = cuda.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        _checked(cuda.cudaStreamBeginCapture(stream, mode), "start a capture")
        enqueued = enqueue()
        status, graph = cuda.cudaStreamEndCapture(stream)
        if status != 0:
            cuda.cudaGetLastError()  # clears it
            return None
        self._owned.callback(cuda.cudaGraphDestroy, graph)
        if not enqueued:
            return None
        executable = _checked(cuda.cudaGraphInstantiate(graph, 0), "prepare a graph")
        self._owned.callback(cuda.cudaGraphExecDestroy, executable)
        return lambda: _checked(cuda.cudaGraphLaunch(executable, stream), "launch a graph") == 0

    def wait(self) -> None:
        _checked(self._cuda.cudaStreamSynchronize(self._stream), "finish its work")

    def close(self) -> None:
        self._owned.close()
