"""Estimating DDR traffic from a graph's cost and a board's cache."""

from collections.abc import Sequence

import numpy as np

CACHE_LINE_BYTES = 64
# What Python, numpy and the engine touch in a search besides the graph's tensors.
_INTERPRETER_BYTES = 500_000
# The BGR frame, and the two half-size YUV pictures that decoding it reads and writes.
_FRAME_COPIES = 2


def graph_bytes(ddr_bytes_by_cache: Sequence[tuple[int, int]], cache_bytes: int) -> int:
    """One run's traffic from an empty cache, interpolated between the sizes that export simulated."""
    sizes, traffic = zip(*ddr_bytes_by_cache, strict=True)
    return round(float(np.interp(np.log(cache_bytes), np.log(sizes), traffic)))


def search_bytes(ddr_bytes_by_cache: Sequence[tuple[int, int]], cache_bytes: int, frame_bytes: int) -> int:
    """One search's traffic in a running tracker, where each new frame passes through the cache first."""
    footprint_bytes = ddr_bytes_by_cache[-1][1] + _INTERPRETER_BYTES
    room_bytes = cache_bytes - _FRAME_COPIES * frame_bytes
    # An ideal cache would keep all of the footprint or none; a real one's sets overflow one by one.
    kept = np.interp(room_bytes / footprint_bytes, (0.75, 1.5), (0, 1))
    return round(graph_bytes(ddr_bytes_by_cache, cache_bytes) + _INTERPRETER_BYTES - kept * footprint_bytes)


def crop_bytes(side_px: float, size_px: int) -> int:
    """Reading a square of a fresh frame: each sample needs two rows, and at most a cache line of each."""
    return round(min(side_px, 2 * size_px) * min(3 * side_px, CACHE_LINE_BYTES * size_px))
