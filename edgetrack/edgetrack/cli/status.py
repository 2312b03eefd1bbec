"""What `edgetrack run` shows in the terminal."""

import shutil
import sys
from pathlib import Path

from edgetrack_profiles.runlog import FrameRecord
from edgetrack_profiles.summary import Statistics, Summary
from edgetrack_runtime.sources.base import Frame

_REDRAW_EVERY_S = 0.2
_CLEAR_LINE = "\r\x1b[K"


class StatusLine:
    def __init__(self, statistics: Statistics) -> None:
        self._statistics = statistics
        self._due_s = 0.0

    def __call__(self, frame: Frame, records: list[FrameRecord]) -> None:
        if frame.captured_s < self._due_s or not records:
            return
        self._due_s = frame.captured_s + _REDRAW_EVERY_S
        first, statistics = records[0], self._statistics
        parts = [
            f"frame {frame.index}",
            f"{statistics.fps or 0:.0f} fps",
            f"latency {first.latency_ms:.1f} ms",
        ]
        if first.ddr_bytes is not None:
            parts.append(
                f"DDR {sum(record.ddr_bytes or 0 for record in records) / 1e6:.1f} MB {first.ddr_method}"
            )
        parts += [f"{statistics.dropped} dropped", " ".join(record.state for record in records)]
        line = " | ".join(parts)[: shutil.get_terminal_size().columns - 1]
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


def print_summary(summary: Summary, folder: Path | None) -> None:
    """To stdout, unless the frames themselves are streaming there."""
    from edgetrack.cli import display

    console = display.out if folder else display.err
    rate = f" at {summary.fps:g} fps" if summary.fps else ""
    console.print(f"{summary.frames} frames{rate}, {summary.dropped} dropped")
    spreads = summary.stages_ms | {"capture to result": summary.latency_ms}
    rows = [(name, f"{s.p50:.2f}", f"{s.p95:.2f}", f"{s.p99:.2f}") for name, s in spreads.items() if s]
    if rows:
        console.print(display.table(("ms", "p50", "p95", "p99"), rows))
        console.print(f"Limiting stage: {summary.limiting_stage}")
    if summary.ddr_bytes:
        console.print(f"DDR: {summary.ddr_bytes.mean / 1e6:.1f} MB a frame ({summary.ddr_method})")
    if folder:
        console.print(f"Results: {folder}")
