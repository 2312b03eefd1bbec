import csv
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from msgspec.structs import replace

from edgetrack_profiles import runlog
from edgetrack_profiles.calibration import Calibration, Trial
from edgetrack_profiles.report.wording import bottleneck
from edgetrack_profiles.summary import Statistics
from edgetrack_profiles.timeline import BINS, Timeline
from long_report import INFO, write_run
from support import assert_refused, edgetrack, succeeded

MARKUP = '<script>alert("x")</script>'
RECORD = runlog.FrameRecord(
    frame=0,
    target=0,
    box=(1, 2, 3, 4),
    score=None,
    state="tracking",
    capture_time_s=0,
    capture_ms=1,
    crop_ms=0.5,
    inference_ms=20,
    decode_ms=0.25,
    latency_ms=45,
    dropped=0,
    ddr_bytes=None,
    ddr_method="unavailable",
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data}\n"


def test_a_timeline_keeps_totals_and_peaks_as_it_widens():
    timeline, times_s = Timeline(), np.arange(10_000) / 3
    values = np.where(times_s == 5, 99, np.where(times_s < 1000, 1, np.nan))
    for part in np.split(np.arange(10_000), 100):
        timeline.add("value", times_s[part], values[part])
    series = timeline.series("value")
    assert BINS / 2 <= len(series.means) <= BINS and series.times_s[-1] < 1000
    assert (series.totals.sum(), series.peaks.max(), series.means[-1]) == (3098, 99, 1)


def test_targets_add_up_and_methods_do_not_mix():
    statistics = Statistics()
    for index in range(700):
        method, size = ("measured", 4e6) if index > 100 else ("estimated", 1)
        record = replace(
            RECORD, frame=index, capture_time_s=index / 25, dropped=1, ddr_bytes=size, ddr_method=method
        )
        statistics.add(
            [record, replace(record, target=1, state="lost")]
            if index
            else [replace(record, inference_ms=1e6)]
        )
    summary = statistics.summary(INFO)
    assert (summary.frames, summary.dropped, summary.fps) == (700, 700, 25)
    assert [spread.mean for spread in summary.stages_ms.values()] == [1, 1, 40, 0.5]
    assert (summary.ddr_bytes.mean, summary.ddr_method) == (8e6, "measured")
    assert summary.ddr_percent_of_peak == pytest.approx(100 * 8e6 * 25 / 17e9, rel=0.01)
    assert summary.states == {"tracking": 700, "lost": 699}
    assert re.match(r"The bottleneck is inference: 40 ms .* exceeds the 33.3 ms", bottleneck(summary))


def test_a_report_is_one_offline_file_in_which_names_stay_text(tmp_path):
    trial = Trial(
        name=MARKUP,
        tokens=9,
        macs=10**6,
        ddr_bytes=10**6,
        time_ms=2,
        drop=0.5,
        drop_error=0.2,
        verdict="chosen",
    )
    calibration = Calibration(
        footage="labelled",
        segments=1,
        frames=9,
        max_drop=1,
        time_method="modelled",
        trials=(trial,),
        conclusion=MARKUP,
        picture=b"jpeg",
    )
    first = write_run(
        tmp_path / "<b>", 2000, replace(INFO, source=MARKUP, ddr_note=MARKUP, calibration=calibration)
    )
    second = write_run(tmp_path / "second", 900)
    succeeded(edgetrack("report", first))
    assert "Mean inference" in succeeded(edgetrack("report", first, second, cwd=tmp_path)).stdout
    for page in Page(first / "report.html"), Page(tmp_path / "comparison.html"):
        assert "script" not in page.tags and "<b>" in page.text and page.text.count(MARKUP) >= 4
        assert page.addresses == ["data:image/jpeg;base64,anBlZw=="]
        for words in "The bottleneck is", "budget 33.3 ms", "refresh", "Temperature", "accuracy against cost":
            assert words in page.text


@pytest.mark.parametrize("frames", [0, 1, 3])
def test_a_killed_run_is_reported_and_unknown_is_not_zero(tmp_path, frames):
    runlog.write_json(replace(INFO, source_fps=None), tmp_path / "run.json")
    with (tmp_path / "frames.jsonl").open("wb") as file:
        runlog.LineLog(file).write(
            [replace(RECORD, frame=n, capture_time_s=n, event="=1+1") for n in range(frames)]
        )
        file.write(b'{"frame":9,"tar')
    assert f"{frames} frames" in succeeded(edgetrack("report", tmp_path, "--csv")).stdout
    text = Page(tmp_path / "report.html").text
    assert all(f"unknown\n{label}" in text for label in ("DDR a frame", "Share of peak DDR", "Hottest"))
    rows = list(csv.DictReader((tmp_path / "frames.csv").read_text().splitlines()))
    assert [(row["h"], row["score"], row["ddr_bytes"], row["event"]) for row in rows] == [
        ("4.0", "", "", "'=1+1")
    ] * frames


def test_what_is_not_a_sound_run_is_refused(tmp_path):
    assert_refused(edgetrack("report", tmp_path), "no run.json")
    folder = write_run(tmp_path / "run", 5)
    assert_refused(edgetrack("report", folder, "--out", folder / "frames.jsonl"), "will not be replaced")
    with (folder / "frames.jsonl").open("a") as file:
        file.write("{}\n")
    assert_refused(edgetrack("report", folder), "Line 6", "frames.jsonl")
    runlog.write_json(replace(INFO, format_version=2), folder / "run.json")
    assert_refused(edgetrack("report", folder), "run format 2")
