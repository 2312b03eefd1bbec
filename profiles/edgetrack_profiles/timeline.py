"""Figures over time in constant memory: whenever a run outgrows the bins, they double in width."""

from typing import NamedTuple

import numpy as np

BINS = 400
_FIRST_WIDTH_S = 1e-3


class Series(NamedTuple):
    """The bins that hold anything."""

    times_s: np.ndarray
    totals: np.ndarray
    means: np.ndarray
    peaks: np.ndarray


class Timeline:
    def __init__(self) -> None:
        self.width_s = _FIRST_WIDTH_S
        self.end_s = 0.0
        # Rows: count, total, peak.
        self._bins: dict[str, np.ndarray] = {}

    def add(self, name: str, times_s: np.ndarray, values: np.ndarray) -> None:
        """NaN stands for unknown, and is left out."""
        known = ~np.isnan(values)
        times_s, values = np.maximum(times_s[known], 0), values[known]
        if not values.size:
            return
        self.end_s = max(self.end_s, float(times_s.max()))
        while self.end_s / self.width_s >= BINS:
            self._widen()
        if name not in self._bins:
            self._bins[name] = _empty()
        counts, totals, peaks = self._bins[name]
        places = (times_s / self.width_s).astype(int)
        counts += np.bincount(places, minlength=BINS)
        totals += np.bincount(places, values, BINS)
        np.maximum.at(peaks, places, values)

    def series(self, name: str) -> Series | None:
        if name not in self._bins:
            return None
        places = np.flatnonzero(self._bins[name][0])
        counts, totals, peaks = self._bins[name][:, places]
        return Series(places * self.width_s, totals, totals / counts, peaks)

    def _widen(self) -> None:
        self.width_s *= 2
        for name, bins in self._bins.items():
            pairs = bins.reshape(3, -1, 2)
            wider = self._bins[name] = _empty()
            wider[:2, : BINS // 2] = pairs[:2].sum(2)
            wider[2, : BINS // 2] = pairs[2].max(1)


def _empty() -> np.ndarray:
    return np.repeat([[0.0], [0.0], [-np.inf]], BINS, axis=1)
