"""`edgetrack run` on a file, against the slower of decoding alone and `update()` alone.

python benchmarks/run_throughput.py [--bundle FILE.etb] [--frames N] [--repeats N] [--sizes WxH...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from time import perf_counter

import numpy as np

from edgetrack import Tracker
from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack.cli.options import parse_size
from edgetrack.demo import write_sequence
from edgetrack_runtime.geometry import Box
from edgetrack_runtime.scene import moving_target
from edgetrack_runtime.sources.files import VideoFile
from harness import print_table

# Decoded beforehand, so that `update()` is timed with the decoder's threads at rest.
_BATCH_BYTES = 1 << 30


def decoding_fps(video: Path) -> float:
    with VideoFile(video) as source:
        times_s = [frame.captured_s for frame in source]
    return (len(times_s) - 1) / (times_s[-1] - times_s[0])


def update_fps(video: Path, box: Box, bundle: Path, threads: int) -> float:
    with VideoFile(video) as source, Tracker(bundle, threads) as tracker:
        images = (frame.image for frame in source)
        tracker.init(first := next(images), box)
        count, total_s = 0, 0.0
        while batch := list(islice(images, _BATCH_BYTES // first.nbytes)):
            started_s = perf_counter()
            for image in batch:
                tracker.update(image)
            count, total_s = count + len(batch), total_s + perf_counter() - started_s
    return count / total_s


def run_fps(video: Path, box: Box, bundle: Path, threads: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        arguments = (
            bundle,
            "--video",
            video,
            "--box",
            ",".join(map(str, box)),
            "--threads",
            threads,
            "--out",
            out,
        )
        command = [sys.executable, "-m", "edgetrack", "run", *map(str, arguments)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return json.loads(Path(out, "summary.json").read_text())["fps"]


def rows(options: argparse.Namespace, folder: Path) -> Iterator[list[object]]:
    for size in options.sizes:
        video = write_sequence(folder / size, moving_target(options.frames, 0, *parse_size(size)))
        box = next(moving_target(1, 0, *parse_size(size)))[1]
        for threads in options.threads:
            setup = video, box, options.bundle, threads
            rates = [
                (decoding_fps(video), update_fps(*setup), run_fps(*setup)) for _ in range(options.repeats)
            ]
            decoding, update, run = np.median(rates, axis=0)
            yield [
                size,
                threads,
                f"{decoding:.0f}",
                f"{update:.0f}",
                f"{run:.0f}",
                f"{run / min(decoding, update):.0%}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", type=Path, default=BUILTIN_BUNDLE)
    parser.add_argument(
        "--sizes", nargs="+", default=["320x240", "640x480", "1280x720", "1920x1080", "3840x2160"]
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        headers = "Frame", "Threads", "Decoding, fps", "`update()`, fps", "`run`, fps", "Of the slower"
        print_table(headers, rows(options, Path(scratch)))


if __name__ == "__main__":
    main()
