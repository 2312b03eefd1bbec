"""The report's charts, one function each."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from itertools import cycle
from typing import NamedTuple

import numpy as np

from edgetrack_profiles.calibration import Calibration
from edgetrack_profiles.report.charts import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    PINK,
    RED,
    SKY,
    Chart,
    figure_text,
    panel,
)
from edgetrack_profiles.report.wording import budget_ms, with_unit
from edgetrack_profiles.runlog import STAGES
from edgetrack_profiles.summary import Summary
from edgetrack_profiles.timeline import Series, Timeline

_HEADROOM = 1.12
_STAGE_COLOURS = dict(zip(STAGES, (SKY, ORANGE, BLUE, GREEN), strict=True))
_STATE_COLOURS = {"tracking": GREEN, "uncertain": ORANGE, "lost": RED}
_EVENT_COLOURS = {"init": GREY, "refresh": BLUE, "rollback": PINK, "lost": RED, "found": GREEN}
_VERDICT_COLOURS = {"rejected": RED, "passed": SKY, "exact": GREY, "chosen": GREEN}
_HEALTH = {
    "temperature_c": ("Temperature", "°C"),
    "power_w": ("Power", "W"),
    "cpu_clock_mhz": ("Processor clock", "MHz"),
    "gpu_load_percent": ("GPU load", "%"),
    "emc_load_percent": ("Memory-controller load", "%"),
}


class Run(NamedTuple):
    name: str
    summary: Summary
    timeline: Timeline
    calibration: Calibration | None


class Curve(NamedTuple):
    key: str
    colour: str
    series: Series | None
    shows_peaks: bool = False


def _time_chart(
    runs: Sequence[Run], y_label: str = "", top: float = 1, rows: Sequence[str] = ()
) -> tuple[Chart, float]:
    """With the seconds in one unit of its x axis."""
    end_s = max(run.timeline.end_s for run in runs)
    unit, unit_s = ("hours", 3600) if end_s > 7200 else ("minutes", 60) if end_s > 300 else ("seconds", 1)
    return Chart(unit, (0, end_s / unit_s), y_label, (0, top), rows), unit_s


def _longest_step_s(series: Series) -> float:
    """A pause well beyond the series' own rhythm is an outage."""
    return max(4 * float(np.median(np.diff(series.times_s))), 1.0) if len(series.times_s) > 1 else 1.0


def _curves(runs: Sequence[Run], unit: str, curves: Iterable[Curve], scale: float = 1) -> Chart | None:
    drawn = [
        (key, colour, series, (series.peaks if shows_peaks else series.means) * scale)
        for key, colour, series, shows_peaks in curves
        if series
    ]
    if not drawn:
        return None
    chart, unit_s = _time_chart(runs, unit, _HEADROOM * max(values.max() for *_, values in drawn))
    for key, colour, series, values in drawn:
        chart.line(key, colour, series.times_s / unit_s, values, _longest_step_s(series) / unit_s)
    return chart


def _shown(chart: Chart | None, title: str, note: str, absent: str = "Nothing was recorded.") -> str:
    return chart.html(title, note) if chart else panel(title, absent)


def stages(run: Run) -> str:
    title = "Time by stage"
    layers = [series for stage in STAGES if (series := run.timeline.series(stage))]
    if not layers:
        return panel(title, "Nothing was recorded.")
    edges = np.cumsum([np.zeros_like(layers[0].means), *(layer.means for layer in layers)], axis=0)
    chart, unit_s = _time_chart([run], "ms a frame", top := _HEADROOM * edges.max())
    for index, (stage, colour) in enumerate(_STAGE_COLOURS.items()):
        chart.band(
            stage,
            colour,
            layers[0].times_s / unit_s,
            edges[index : index + 2],
            _longest_step_s(layers[0]) / unit_s,
        )
    if (budget := budget_ms(run.summary.run)) and budget < top:
        chart.limit("frame budget", y=budget)
    return chart.html(title, f"Means over {with_unit(run.timeline.width_s, ' s')}, stacked.")


def percentiles(run: Run) -> str:
    title, summary = "Latency against the frame budget", run.summary
    if (spread := summary.latency_ms) is None:
        return panel(title, "Nothing was recorded.")
    budget = budget_ms(summary.run)
    values = {"p50": spread.p50, "p95": spread.p95, "p99": spread.p99}
    chart = Chart("ms", (0, _HEADROOM * max(spread.p99, budget or 0)), rows=list(values))
    for row, (name, value) in enumerate(values.items()):
        colour = RED if budget and value > budget else BLUE
        chart.box(f"{name}: {figure_text(value)} ms", colour, (0, value), (row - 0.3, row + 0.3))
    if budget:
        chart.limit(f"budget {figure_text(budget)} ms", x=budget)
    start = "the sensor's time stamp" if summary.run.sensor_time else "the frame's arrival"
    return chart.html(
        title, f"From {start} to its result.{'' if budget else ' The source has no frame rate.'}"
    )


def latency(run: Run) -> str:
    series = run.timeline.series("latency")
    chart = _curves([run], "ms", [Curve("worst", SKY, series, True), Curve("mean", BLUE, series)])
    return _shown(chart, "Latency over time", "")


def drops(run: Run) -> str:
    title, summary = "Dropped frames", run.summary
    note = f"The source reconnected {summary.reconnects} time(s); frames missed meanwhile are not counted."
    note = note if summary.reconnects else ""
    if not summary.dropped or (series := run.timeline.series("dropped")) is None:
        return panel(title, f"None. {note}")
    width_s = run.timeline.width_s
    chart, unit_s = _time_chart([run], "frames", _HEADROOM * series.totals.max())
    for time_s, count in zip(series.times_s, series.totals, strict=True):
        if count:
            chart.box("", RED, (time_s / unit_s, (time_s + width_s) / unit_s), (0, count))
    return chart.html(title, f"{summary.dropped:,} were replaced by a newer frame before their turn. {note}")


def ddr(run: Run) -> str:
    summary, board = run.summary, run.summary.run.board
    curves = [
        Curve(method, colour, run.timeline.series(method))
        for method, colour in (("measured", BLUE), ("estimated", ORANGE))
    ]
    notes = [summary.run.ddr_note]
    if summary.ddr_method == "estimated":
        notes.append(
            f"The estimate is for the tracker alone, with a {board.cache_bytes / 2**20:g} MiB cache."
        )
    if summary.ddr_percent_of_peak is not None:
        share = with_unit(summary.ddr_percent_of_peak, "%")
        notes.append(
            f"At this frame rate it is {share} of the {board.name} profile's {board.peak_ddr_gb_s:g} GB/s."
        )
    return _shown(_curves([run], "MB a frame", curves, 1e-6), "DDR traffic", " ".join(notes))


def score(run: Run) -> str:
    chart = _curves([run], "score", [Curve("", BLUE, run.timeline.series("score"))])
    return _shown(chart, "Score", "The mean of all targets.", "This model gives no score.")


def states(run: Run) -> str:
    summary, timeline = run.summary, run.timeline
    strips = [
        ("state", f"state {name}", name, colour, summary.states.get(name))
        for name, colour in _STATE_COLOURS.items()
    ]
    strips += [
        (name, f"event {name}", "", colour, summary.events.get(name))
        for name, colour in _EVENT_COLOURS.items()
    ]
    strips.append(("reconnect", "reconnected", "", GREY, summary.reconnects))
    rows = list(dict.fromkeys(row for row, *_, count in strips if count))
    if not rows:
        return ""
    chart, unit_s = _time_chart([run], rows=rows)
    # A state lasts until the next frame; an event is a moment.
    frame_s = max(timeline.width_s, 1.5 / summary.fps if summary.fps else 0)
    for row, name, key, colour, count in strips:
        if series := timeline.series(name):
            place, length_s = rows.index(row), frame_s if key else 0
            for time_s in series.times_s:
                span = time_s / unit_s, (time_s + 1.2 * length_s) / unit_s
                chart.box(key and f"{key}: {count:,}", colour, span, (place - 0.35, place + 0.35))
    counts = ", ".join(f"{count:,} {name}" for name, count in summary.events.items() if name != "init")
    note = f"Where states share a moment, the worst shows. Events: {counts or 'none after the start'}."
    return chart.html("State and template refreshes", note)


def health(run: Run) -> str:
    charts = {
        title: _curves([run], unit, [Curve("", ORANGE, run.timeline.series(name))])
        for name, (title, unit) in _HEALTH.items()
    }
    absent = "" if charts["Temperature"] else panel("Temperature", "Unknown: no sensor could be read.")
    return absent + "".join(chart.html(title) for title, chart in charts.items() if chart)


def calibration(run: Run) -> str:
    if (record := run.calibration) is None or not (trials := record.trials):
        return ""
    low = min(trial.drop - trial.drop_error for trial in trials)
    high = max(record.max_drop, *(trial.drop + trial.drop_error for trial in trials))
    margin = 0.12 * (high - low)
    x_range = 0, _HEADROOM * max(trial.time_ms for trial in trials)
    chart = Chart(
        f"ms a frame ({record.time_method})", x_range, "AUC points lost", (low - margin, high + margin)
    )
    chart.limit("allowed", y=record.max_drop)
    for trial in trials:
        chart.dot(
            trial.verdict,
            _VERDICT_COLOURS[trial.verdict],
            trial.time_ms,
            trial.drop,
            trial.drop_error,
            trial.name,
        )
    footage = f"{record.frames:,} frames of {record.footage} footage"
    note = f"{record.conclusion} From {footage}; bars are standard errors."
    rows = (
        (
            t.name,
            f"{t.macs / 1e6:.1f}",
            f"{t.ddr_bytes / 1e6:.1f}",
            f"{t.time_ms:.2f}",
            f"{t.drop:.1f} ± {t.drop_error:.1f}",
            t.verdict,
        )
        for t in trials
    )
    headers = "Trial", "Million MACs", "DDR MB (estimated)", "ms", "AUC lost", "Verdict"
    html = chart.html("Calibration: accuracy against cost", note) + table(headers, rows)
    if record.picture:
        image = f'<img alt="A search crop" src="data:image/jpeg;base64,{b64encode(record.picture).decode()}">'
        html += panel(
            "Surviving tokens", "A search crop, dimmed where the chosen graph keeps no token.", image
        )
    return html


def overlays(runs: Sequence[Run]) -> str:
    """Several runs on the same axes."""
    coloured = list(zip(runs, cycle(PALETTE)))
    latencies = [Curve(run.name, colour, run.timeline.series("latency")) for run, colour in coloured]
    traffic = [
        Curve(f"{run.name} ({run.summary.ddr_method})", colour, run.timeline.series(run.summary.ddr_method))
        for run, colour in coloured
    ]
    return _shown(_curves(runs, "ms", latencies), "Mean latency", "") + _shown(
        _curves(runs, "MB a frame", traffic, 1e-6), "DDR traffic", ""
    )


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>" if texts else ""

    return f"<table>{cells('th', headers)}{''.join(cells('td', row) for row in rows)}</table>"


RUN_PANELS = (stages, percentiles, latency, drops, ddr, score, states, health, calibration)
