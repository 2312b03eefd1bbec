"""Turn a run's results into the pan and tilt errors that a gimbal must remove.

    edgetrack run --camera 0
    python examples/pan_tilt.py http://127.0.0.1:8642/ --fov-deg 62

It prints a JSON line for each new frame. Positive errors mean turn right and turn up; null means hold still.
"""

import argparse
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener


def errors_deg(box: Sequence[float], width: int, height: int, fov_deg: float) -> tuple[float, float]:
    """Pan, then tilt, that bring the box's centre to the middle of a level pinhole camera's picture."""
    focal_px = width / 2 / math.tan(math.radians(fov_deg) / 2)
    right_px, up_px = box[0] + (box[2] - width) / 2, (height - box[3]) / 2 - box[1]
    # Once the gimbal has panned, the target is further along the axis than the focal length.
    tilt = math.atan2(up_px, math.hypot(focal_px, right_px))
    return math.degrees(math.atan2(right_px, focal_px)), math.degrees(tilt)


def states(url: str) -> Iterator[dict[str, Any]]:
    """The newest state each time, until the run ends: a slow controller skips frames, and never lags."""
    address, frame = urlsplit(url), -1
    opener = build_opener(ProxyHandler({}))  # the token is for the board alone
    while True:
        try:
            with opener.open(
                f"http://{address.netloc}/state?after={frame}&{address.query}", timeout=10
            ) as reply:
                state = json.load(reply)
        except HTTPError as error:
            raise SystemExit(json.load(error)["error"]) from None
        except OSError as error:
            if frame < 0:
                raise SystemExit(f"Cannot reach {address.netloc}: {error}") from None
            return
        # The same frame again means that the source has stalled, and its box is stale.
        yield state if state["frame"] != frame else state | {"targets": []}
        frame = state["frame"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url", help="the address that `edgetrack run` printed, with its token if it has one")
    parser.add_argument("--fov-deg", type=float, required=True, help="the camera's horizontal field of view")
    options = parser.parse_args()
    if not 0 < options.fov_deg < 180:
        parser.error("--fov-deg must lie between 0 and 180")
    for state in states(options.url):
        pan_deg = tilt_deg = None
        # The oldest target leads. A lost one's box is only where it was last seen.
        if state["targets"] and (target := state["targets"][0])["state"] != "lost":
            errors = errors_deg(target["box"], state["width"], state["height"], options.fov_deg)
            pan_deg, tilt_deg = (round(error, 2) for error in errors)
        print(json.dumps({"frame": state["frame"], "pan_deg": pan_deg, "tilt_deg": tilt_deg}), flush=True)


if __name__ == "__main__":
    main()
