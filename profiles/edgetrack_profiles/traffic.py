"""Estimating DDR traffic from a graph's cost and a board's cache."""

from collections.abc import Sequence

import numpy as np

CACHE_LINE_BYTES = 64


def graph_bytes(ddr_bytes_by_cache: Sequence[tuple[int, int]], cache_bytes: int) -> int:
    """One run's traffic, interpolated between the cache sizes that export simulated."""
    sizes, traffic = zip(*ddr_bytes_by_cache, strict=True)
    return round(float(np.interp(np.log(cache_bytes), np.log(sizes), traffic)))


def crop_bytes(side_px: float, size_px: int) -> int:
    """Reading a square of a fresh frame: each sample needs two rows, and at most a cache line of each."""
    return round(min(side_px, 2 * size_px) * min(3 * side_px, CACHE_LINE_BYTES * size_px))
