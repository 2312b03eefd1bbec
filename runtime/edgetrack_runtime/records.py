"""From a frame's results to its lines in the run log."""

from time import perf_counter

from edgetrack_profiles.runlog import FrameRecord
from edgetrack_profiles.traffic import crop_bytes, graph_bytes
from edgetrack_runtime.first_stage import Work
from edgetrack_runtime.manifest import Manifest
from edgetrack_runtime.sources.base import Frame
from edgetrack_runtime.track import Result


class Recorder:
    def __init__(self, manifest: Manifest, cache_bytes: int) -> None:
        self._graph_bytes = {
            search.name: graph_bytes(search.cost.ddr_bytes_by_cache, cache_bytes)
            for search in manifest.searches
        }
        self._first_captured_s: float | None = None
        self._previous_index = 0

    def records(self, frame: Frame, results: dict[int, Result]) -> list[FrameRecord]:
        latency_ms = _ms(perf_counter() - frame.captured_s)
        if self._first_captured_s is None:
            self._first_captured_s, self._previous_index = frame.captured_s, frame.index - 1
        dropped, self._previous_index = frame.index - self._previous_index - 1, frame.index
        records = []
        for target_id, result in results.items():
            left, top, width, height = result.box
            work = result.work
            record = FrameRecord(
                frame=frame.index,
                target=target_id,
                box=(round(left, 2), round(top, 2), round(width, 2), round(height, 2)),
                score=None if result.score is None else round(result.score, 4),
                state=result.state,
                capture_time_s=round(frame.captured_s - self._first_captured_s, 6),
                capture_ms=_ms(frame.capture_s),
                crop_ms=_ms(work.crop_s),
                inference_ms=_ms(work.inference_s),
                decode_ms=_ms(result.total_s - work.crop_s - work.inference_s),
                latency_ms=latency_ms,
                dropped=dropped,
                ddr_bytes=self.estimated_bytes(work) if work.searches else None,
                ddr_method="estimated" if work.searches else "unavailable",
                event=result.event,
            )
            records.append(record)
        return records

    def estimated_bytes(self, work: Work) -> int:
        return sum(
            self._graph_bytes[search.name] + crop_bytes(region.step * search.size_px, search.size_px)
            for search, region in work.searches
        )


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 3)
