"""`python -m edgetrack.demo [FILE.etb]`: track a generated clip, with no camera or footage needed."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from edgetrack.cli import main
from edgetrack_runtime.geometry import Box
from edgetrack_runtime.scene import moving_target


def write_sequence(folder: Path, frames: Iterable[tuple[np.ndarray, Box]]) -> Path:
    """Save frames and their boxes as `edgetrack eval` reads them, and return the video's path."""
    folder.mkdir(parents=True, exist_ok=True)
    video, writer = folder / "video.mp4", None
    with (folder / "groundtruth.txt").open("w") as labels:
        for image, box in frames:
            writer = writer or cv2.VideoWriter(
                str(video), cv2.VideoWriter.fourcc(*"mp4v"), 30, image.shape[1::-1]
            )
            writer.write(image)
            print(*box, sep=",", file=labels)
    if writer:
        writer.release()
    return video


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        clip = write_sequence(Path(scratch), moving_target(300))
        first_box = (clip.parent / "groundtruth.txt").read_text().split()[0]
        sys.argv[1:] = ["run", *sys.argv[1:], "--video", str(clip), "--box", first_box, "--save-video"]
        main()
