"""Where to look for a lost target: one place a frame, nearest first."""

import itertools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from edgetrack_runtime.geometry import Target

# The frame is scanned at a scale where the target is this large, one tile a frame.
_THUMBNAIL_PX = 8
_TILE_PX = 112
# Later passes over a tile try its next-best matches, in case the best is a look-alike.
_MATCHES_PER_TILE = 3
_NEIGHBOURS = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)]


def _shrunk(frame: np.ndarray, x: float, y: float, step: float, size: tuple[int, int]) -> np.ndarray:
    """`size` pixels around a point, each `step` frame pixels wide and the mean of four samples."""
    left, top = x - step * (size[0] / 2 - 0.25), y - step * (size[1] / 2 - 0.25)
    matrix = np.array([[step / 2, 0, left], [0, step / 2, top]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(
        frame, matrix, (2 * size[0], 2 * size[1]), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.resize(fine, size, interpolation=cv2.INTER_AREA)


def _colours(frame: np.ndarray, target: Target) -> np.ndarray:
    """The root of a smoothed colour histogram of the box's middle, so that a dot product compares two."""
    step = 0.75 * math.sqrt(target.width * target.height) / 12
    width, height = (min(max(round(0.75 * side / step), 2), 48) for side in target[2:])
    pixels = _shrunk(frame, target.x, target.y, step, (width, height)).reshape(-1, 3, 1)
    blue, green, red = np.maximum(1 - np.abs(pixels * np.float32(6 / 255) - np.arange(7)), 0).transpose(
        1, 0, 2
    )
    counts = (blue[:, :, None] * green[:, None]).reshape(len(pixels), -1).T @ red
    return np.sqrt(counts.ravel() / len(pixels))


class Sweep:
    """The network sees only a few target sizes at once, so far tiles are first matched to a thumbnail."""

    def remember(self, frame: np.ndarray, target: Target) -> None:
        self._step = max(math.sqrt(target.width * target.height) / _THUMBNAIL_PX, 1.0)
        width, height = (min(max(round(side / self._step), 3), _TILE_PX // 4) for side in target[2:])
        self._thumbnail = _shrunk(frame, target.x, target.y, self._step, (width, height))
        self._colours = _colours(frame, target)

    def colour_match(self, frame: np.ndarray, target: Target) -> float:
        """From 0 to 1. Small networks barely see colour, which tells many look-alikes apart."""
        return float(self._colours @ _colours(frame, target))

    def begin(self, home: Target) -> None:
        self._home, self._turn = home, 0
        self._neighbours = itertools.cycle(_NEIGHBOURS)
        self._tiles: Iterator[tuple[float, float]] = iter(())
        self._passes = 0

    def next_place(self, frame: np.ndarray) -> Target:
        home, self._turn = self._home, self._turn + 1
        # A target most often returns where it vanished.
        if self._turn % 5 == 1:
            return home
        if self._turn % 5 == 3:
            across, down = next(self._neighbours)
            reach = 2 * math.sqrt(home.width * home.height)
            return home._replace(x=home.x + across * reach, y=home.y + down * reach)
        if (tile := next(self._tiles, None)) is None:
            self._tiles, self._passes = self._plan(frame), self._passes + 1
            tile = next(self._tiles)
        return self._best_match(frame, *tile)

    def _plan(self, frame: np.ndarray) -> Iterator[tuple[float, float]]:
        """Tile centres that cover the frame, overlapping by a thumbnail."""
        axes = []
        for length, thumbnail_px in zip(frame.shape[1::-1], self._thumbnail.shape[1::-1], strict=True):
            count = math.ceil(length / ((_TILE_PX - thumbnail_px) * self._step))
            axes.append([length * (index + 0.5) / count for index in range(count)])
        return iter(sorted(itertools.product(*axes), key=lambda centre: math.dist(centre, self._home[:2])))

    def _best_match(self, frame: np.ndarray, x: float, y: float) -> Target:
        rows, columns = self._thumbnail.shape[:2]
        size = (
            min(_TILE_PX, int(frame.shape[1] / self._step) + columns),
            min(_TILE_PX, int(frame.shape[0] / self._step) + rows),
        )
        fit = cv2.matchTemplate(_shrunk(frame, x, y, self._step, size), self._thumbnail, cv2.TM_CCOEFF_NORMED)
        # Every other pass takes the best match again, since the target may only now have come back.
        skipped = 0 if self._passes % 2 else self._passes // 2 % _MATCHES_PER_TILE
        for _ in range(skipped + 1):
            left, top = cv2.minMaxLoc(fit)[3]
            fit[max(top - rows, 0) : top + rows, max(left - columns, 0) : left + columns] = -1
        return self._home._replace(
            x=x + (left + (columns - size[0]) / 2) * self._step,
            y=y + (top + (rows - size[1]) / 2) * self._step,
        )
