"""A summary in words and table cells, for the terminal and the page alike."""

from edgetrack_profiles.report.charts import figure_text
from edgetrack_profiles.runlog import RunInfo
from edgetrack_profiles.summary import Summary

UNKNOWN = "unknown"
_ADVICE = {
    "capture": "A smaller frame, or a format that is cheaper to decode, would help most.",
    "crop": "A smaller frame would help most.",
    "inference": "A calibrated export, a smaller model or a faster back end would help most.",
    "decode": "Fewer targets, or --plain, would help most.",
}


def with_unit(value: float | None, unit: str, scale: float = 1.0) -> str:
    return UNKNOWN if value is None else f"{figure_text(value * scale)}{unit}"


def budget_ms(run: RunInfo) -> float | None:
    """The time between the source's frames."""
    return 1000 / run.source_fps if run.source_fps else None


def bottleneck(summary: Summary) -> str:
    means_ms = {stage: spread.mean for stage, spread in summary.stages_ms.items() if spread}
    if (stage := summary.limiting_stage) is None or not (total_ms := sum(means_ms.values())):
        return "Too few frames were tracked to name a bottleneck."
    text = (
        f"The bottleneck is {stage}: {figure_text(means_ms[stage])} ms of a frame's "
        f"{figure_text(total_ms)} ms of work ({means_ms[stage] / total_ms:.0%})."
    )
    if budget := budget_ms(summary.run):
        # A source is read on another thread, so capture and tracking each have the whole budget.
        capture_ms = means_ms["capture"]
        needed_ms = max(capture_ms, total_ms - capture_ms)
        allowed = f"the {figure_text(budget)} ms that {figure_text(1000 / budget)} fps allows"
        text += (
            f" That fits {allowed}." if needed_ms <= budget else f" That exceeds {allowed}. {_ADVICE[stage]}"
        )
    if summary.throttling:
        text += (
            f" The board held its clock down ({', '.join(summary.throttling)}): check its cooling and supply."
        )
    return text


def ddr_text(summary: Summary) -> str:
    if summary.ddr_bytes is None:
        return UNKNOWN
    return f"{with_unit(summary.ddr_bytes.mean, ' MB', 1e-6)} ({summary.ddr_method})"


def setup_cells(run: RunInfo) -> dict[str, str]:
    threads = f", {run.threads} thread{'s' * (run.threads > 1)}" if run.backend == "onnxruntime" else ""
    tokens = f", tokens {' → '.join(map(str, run.tokens))}" if run.tokens else ""
    return {
        "Started": run.started,
        "Source": run.source,
        "Bundle": f"{run.bundle} ({run.family}, {run.precision.upper()}{tokens}{', plain' * run.plain})",
        "Back end": f"{run.backend} on the {'GPU' if run.backend == 'tensorrt' else 'CPU'}{threads}",
        "Device": run.device or "not a known board",
        "Board profile": run.board.name,
    }


def figure_cells(summary: Summary) -> dict[str, str]:
    latency, lines = summary.latency_ms, sum(summary.states.values())
    return {
        "Frames": f"{summary.frames:,}",
        "Frame rate": with_unit(summary.fps, " fps"),
        "Latency p50": with_unit(latency.p50 if latency else None, " ms"),
        "Latency p99": with_unit(latency.p99 if latency else None, " ms"),
        "Dropped": f"{summary.dropped:,}",
        "Tracking": with_unit(summary.states.get("tracking", 0) / lines if lines else None, "%", 100),
        "DDR a frame": ddr_text(summary),
        "Share of peak DDR": with_unit(summary.ddr_percent_of_peak, "%"),
        "Hottest": with_unit(summary.peak_temperature_c, " °C"),
        "Mean power": with_unit(summary.mean_power_w, " W"),
    }


def comparison_rows(summaries: list[Summary]) -> list[list[str]]:
    """A label, then a cell for each run."""
    columns = [
        setup_cells(summary.run)
        | figure_cells(summary)
        | {
            f"Mean {stage}": with_unit(spread.mean if spread else None, " ms")
            for stage, spread in summary.stages_ms.items()
        }
        | {"Bottleneck": summary.limiting_stage or UNKNOWN}
        for summary in summaries
    ]
    return [[label, *(column[label] for column in columns)] for label in columns[0]]
