"""A run's figures, gathered in constant memory."""

import math
from collections import Counter

import msgspec

from edgetrack_profiles.runlog import STAGES, FrameRecord, RunInfo

# Bins half a percent wide.
_BINS_PER_E_FOLD = 200


class Spread(msgspec.Struct, frozen=True):
    mean: float
    p50: float
    p95: float
    p99: float


class Histogram:
    def __init__(self) -> None:
        self._bins: Counter[float] = Counter()
        self._total = 0.0

    def add(self, value: float) -> None:
        self._bins[round(math.log(value) * _BINS_PER_E_FOLD) if value > 0 else -math.inf] += 1
        self._total += value

    def spread(self) -> Spread | None:
        if not (count := self._bins.total()):
            return None
        return Spread(
            *(
                float(f"{value:.4g}")
                for value in (self._total / count, *map(self._quantile, (0.5, 0.95, 0.99)))
            )
        )

    def _quantile(self, share: float) -> float:
        remaining = math.ceil(share * self._bins.total())
        for index in sorted(self._bins):
            if (remaining := remaining - self._bins[index]) <= 0:
                break
        return math.exp(index / _BINS_PER_E_FOLD)


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Times and bytes are for whole frames, all targets together. None means that nothing was measured."""

    run: RunInfo
    frames: int
    dropped: int
    fps: float | None
    stages_ms: dict[str, Spread | None]
    latency_ms: Spread | None
    limiting_stage: str | None
    ddr_bytes: Spread | None
    ddr_method: str
    # Lines in each state, and lines with each event.
    states: dict[str, int]
    events: dict[str, int]


class Statistics:
    def __init__(self) -> None:
        self.frames = self.dropped = 0
        self._elapsed_s = 0.0
        self._stages = {stage: Histogram() for stage in STAGES}
        self._latency, self._ddr = Histogram(), Histogram()
        self._ddr_method = "unavailable"
        self._states: Counter[str] = Counter()
        self._events: Counter[str] = Counter()

    @property
    def fps(self) -> float | None:
        return round((self.frames - 1) / self._elapsed_s, 1) if self._elapsed_s > 0 else None

    def add(self, records: list[FrameRecord]) -> None:
        """One frame's records."""
        first = records[0]
        self.frames += 1
        self.dropped += first.dropped
        self._elapsed_s = first.capture_time_s
        crop_ms = inference_ms = decode_ms = ddr_bytes = 0.0
        for record in records:
            self._states[record.state] += 1
            if record.event:
                self._events[record.event] += 1
            crop_ms += record.crop_ms
            inference_ms += record.inference_ms
            decode_ms += record.decode_ms
            ddr_bytes += record.ddr_bytes or 0
        if self.frames == 1:  # it runs the template graph, and no search
            return
        for stage, value in zip(STAGES, (first.capture_ms, crop_ms, inference_ms, decode_ms), strict=True):
            self._stages[stage].add(value)
        self._latency.add(first.latency_ms)
        if first.ddr_bytes is not None:
            self._ddr.add(ddr_bytes)
            self._ddr_method = first.ddr_method

    def summary(self, run: RunInfo) -> Summary:
        stages = {stage: histogram.spread() for stage, histogram in self._stages.items()}
        means = {stage: spread.mean for stage, spread in stages.items() if spread}
        return Summary(
            run=run,
            frames=self.frames,
            dropped=self.dropped,
            fps=self.fps,
            stages_ms=stages,
            latency_ms=self._latency.spread(),
            limiting_stage=max(means, key=means.__getitem__, default=None),
            ddr_bytes=self._ddr.spread(),
            ddr_method=self._ddr_method,
            states=dict(self._states),
            events=dict(self._events),
        )
