"""The page in headless Chromium. Screenshots are left in pytest's temporary folder."""

import shutil

import numpy as np
import pytest

from edgetrack.demo import write_sequence
from edgetrack_runtime.accuracy import overlaps
from edgetrack_runtime.scene import moving_target
from preview_client import previewing
from support import SHARED, read_lines, true_boxes

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    real = SHARED / "footage" / "dev" / "otb-Car4" / "video.mp4"
    return real if real.exists() else write_sequence(tmp_path_factory.mktemp("long"), moving_target(900))


def corners_on_screen(page, box, frame_width):
    area = page.locator("canvas").bounding_box()
    left, top, width, height = np.array(box) * area["width"] / frame_width
    return (area["x"] + left, area["y"] + top), (area["x"] + left + width, area["y"] + top + height)


def test_a_dragged_box_is_tracked(browser, video, tmp_path):
    truth, page, faults = true_boxes(video), browser.new_page(viewport={"width": 1100, "height": 640}), []
    page.on("pageerror", faults.append)
    (named := tmp_path / "<img src=x>.mp4").symlink_to(video)
    with previewing("--video", named, "--out", tmp_path / "run") as (preview, _, _):
        page.goto(preview.url)
        expect(page.locator("#link")).to_have_text("Paused")
        expect(page.locator("#source")).to_have_text(str(named))
        width = preview.state()["width"]
        start, end = corners_on_screen(page, truth[0], width)
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        page.mouse.up()
        expect(page.locator("li")).to_contain_text("tracking")
        expect(page.locator("#latency")).to_contain_text("ms")
        expect(page.locator("#ddr")).to_contain_text("MB")
        preview.state_at(30)
        page.screenshot(path=tmp_path / "tracking.png")

        # Choose again while it plays, taking a second over the drag.
        page.mouse.down()
        held = int(page.locator("#frame").inner_text())
        preview.state_at(held + 30)
        assert int(page.locator("#frame").inner_text()) == held
        with page.expect_request("**/targets") as sent:
            page.mouse.move(*start)
            page.mouse.up()
        assert sent.value.post_data_json["frame"] == held
        expect(page.locator("li b")).to_have_text(["1"])
        page.get_by_label("Drop target 1").click()
        expect(page.locator("#link")).to_have_text("Paused")
    expect(page.locator("#link")).to_have_text("Offline")
    first = [line for line in read_lines(tmp_path / "run" / "frames.jsonl") if line["target"] == 0]
    assert first[0]["box"] == pytest.approx(truth[0], abs=1.5)
    assert overlaps(np.array([line["box"] for line in first[:60]]), truth[:60]).min() > 0.5
    assert not faults


def test_a_finger_adds_a_target_on_a_phone(browser, video, tmp_path):
    page = browser.new_page(viewport={"width": 390, "height": 760}, has_touch=True, is_mobile=True)
    touch, first = page.context.new_cdp_session(page), ",".join(map(str, true_boxes(video)[0]))
    with previewing("--video", video, "--box", first, "--out", tmp_path / "run") as (preview, _, _):
        page.goto(preview.url)
        expect(page.locator("#link")).to_have_text("Live")
        page.get_by_role("button", name="Add more").tap()
        start, end = corners_on_screen(page, (220, 60, 70, 60), preview.state()["width"])
        for kind, points in ("touchStart", [start]), ("touchMove", [end]), ("touchEnd", []):
            touches = [{"x": x, "y": y} for x, y in points]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        expect(page.locator("li b")).to_have_text(["0", "1"])
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.screenshot(path=tmp_path / "phone.png")
