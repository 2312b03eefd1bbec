"""Cutting a network input from a frame."""

import cv2
import numpy as np

from edgetrack_runtime.geometry import Region

Colour = tuple[int, ...]


class Cropper:
    """Samples regions straight into a graph's (1, 3, S, S) uint8 input.

    One warp reads only the pixels that it needs, so the cost follows S and not the frame or the box.
    """

    def __init__(self, graph_input: np.ndarray) -> None:
        size_px = graph_input.shape[-1]
        self._size = (size_px, size_px)
        self._planes = list(graph_input[0])
        self._pixels = np.empty((size_px, size_px, 3), np.uint8)
        self._matrix = np.zeros((2, 3))

    def cut(self, frame: np.ndarray, region: Region, fill: Colour) -> None:
        matrix = self._matrix
        matrix[0, 2], matrix[1, 2] = region.left, region.top
        matrix[0, 0] = matrix[1, 1] = region.step
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(frame, matrix, self._size, self._pixels, flags, cv2.BORDER_CONSTANT, fill)
        # Splitting bytes here moves a quarter of what transposing floats in the graph would.
        cv2.split(self._pixels, self._planes)
