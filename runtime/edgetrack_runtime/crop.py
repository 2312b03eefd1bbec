"""Cutting a network input from a frame."""

import cv2
import numpy as np

from edgetrack_runtime.geometry import Region

Colour = tuple[int, ...]

# A square that overhangs the frame is padded only up to this many crop sides; beyond, a warp is cheaper.
_MAX_PADDED_SIDES = 3


class Cropper:
    """Samples regions straight into a graph's (1, 3, S, S) uint8 input, at a cost that S bounds."""

    def __init__(self, graph_input: np.ndarray) -> None:
        size_px = graph_input.shape[-1]
        self._size = (size_px, size_px)
        self.planes = graph_input[0]
        self._planes = list(self.planes)
        self._pixels = np.empty((size_px, size_px, 3), np.uint8)
        self._padded = np.empty(self._pixels.size * _MAX_PADDED_SIDES**2, np.uint8)
        self._matrix = np.zeros((2, 3))

    def cut(self, frame: np.ndarray, region: Region, fill: Colour) -> None:
        # Resizing gives the published trackers' pixels bit for bit; a warp is within a grey level.
        if region.square is None or (square := self._square(frame, *region.square, fill)) is None:
            self._warp(frame, region, fill)
        else:
            cv2.resize(square, self._size, self._pixels)
        # Splitting bytes here moves a quarter of what transposing floats in the graph would.
        cv2.split(self._pixels, self._planes)

    def _square(self, frame: np.ndarray, left: int, top: int, side: int, fill: Colour) -> np.ndarray | None:
        inside = frame[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
        height, width = inside.shape[:2]
        if height == width == side:
            return inside
        if not inside.size or side > _MAX_PADDED_SIDES * self._size[0]:
            return None
        above, before = max(-top, 0), max(-left, 0)
        borders = above, side - height - above, before, side - width - before
        padded = self._padded[: side * side * 3].reshape(side, side, 3)
        return cv2.copyMakeBorder(inside, *borders, cv2.BORDER_CONSTANT, padded, fill)

    def _warp(self, frame: np.ndarray, region: Region, fill: Colour) -> None:
        matrix = self._matrix
        matrix[0, 2], matrix[1, 2] = region.left, region.top
        matrix[0, 0] = matrix[1, 1] = region.step
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(frame, matrix, self._size, self._pixels, flags, cv2.BORDER_CONSTANT, fill)
