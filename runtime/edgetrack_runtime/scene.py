"""Generated footage with known boxes, for self-checks and demonstrations."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from edgetrack_runtime.geometry import Box


def backdrop(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Soft colour with scattered shapes, so that no two places look alike."""
    blotches = rng.integers(60, 180, (height // 60 + 2, width // 60 + 2, 3), dtype=np.uint8)
    image = cv2.resize(blotches, (width, height), interpolation=cv2.INTER_CUBIC)
    for _ in range(width * height // 2500):
        corners = rng.integers((0, 0), (width, height)) + rng.integers(-20, 20, (3, 2))
        cv2.fillPoly(image, [corners.astype(np.int32)], rng.integers(40, 200, 3).tolist(), cv2.LINE_AA)
    return image


def sprite(rng: np.random.Generator) -> np.ndarray:
    """A boldly patterned square, to be pasted at any size."""
    tiles = rng.integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return cv2.resize(tiles, (64, 64), interpolation=cv2.INTER_NEAREST)


def paste(frame: np.ndarray, image: np.ndarray, box: Box) -> None:
    """Draw `image` as an outlined oval filling `box`, which must lie inside the frame."""
    left, top, width, height = (round(value) for value in box)
    oval = ((width / 2, height / 2), (width - 2, height - 2), 0)
    mask = cv2.ellipse(np.zeros((height, width), np.uint8), oval, (1,), cv2.FILLED)
    patch = cv2.ellipse(cv2.resize(image, (width, height)), oval, (20, 20, 20), 2)
    cv2.copyTo(patch, mask, frame[top : top + height, left : left + width])


def moving_target(
    frames: int, seed: int = 0, width: int = 640, height: int = 480
) -> Iterator[tuple[np.ndarray, Box]]:
    """An object that wanders over a backdrop while it grows and shrinks."""
    rng = np.random.default_rng(seed)
    background, look = backdrop(rng, width, height), sprite(rng)
    for index in range(frames):
        side = min(width, height) * (0.14 + 0.03 * math.sin(index / 23))
        x = width * (0.5 + 0.33 * math.sin(index / 37 + seed))
        y = height * (0.5 + 0.3 * math.sin(index / 29 + 2 * seed))
        box = (round(x - side / 2), round(y - 0.6 * side), round(side), round(1.2 * side))
        frame = background.copy()
        paste(frame, look, box)
        yield frame, box
