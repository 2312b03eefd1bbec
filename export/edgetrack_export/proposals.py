"""Picking something worth tracking in footage that has no labels."""

import cv2
import numpy as np

from edgetrack_runtime.geometry import Box

_WORK_WIDTH_PX = 320
_MOTION_GREY_LEVELS = 20


def propose_target(frame: np.ndarray, later: np.ndarray) -> Box | None:
    """What moves against the background, or else the most textured spot. None for a blank frame."""
    scale = frame.shape[1] / _WORK_WIDTH_PX
    size = _WORK_WIDTH_PX, max(round(frame.shape[0] / scale), 16)
    first, second = (
        cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY).astype(
            np.float32
        )
        for image in (frame, later)
    )
    box = _moving(first, second) or _textured(first)
    return box and (box[0] * scale, box[1] * scale, box[2] * scale, box[3] * scale)


def _moving(first: np.ndarray, second: np.ndarray) -> Box | None:
    (shift_x, shift_y), _ = cv2.phaseCorrelate(first.copy(), second.copy())
    undo_pan = np.array([[1, 0, -shift_x], [0, 1, -shift_y]])
    steadied = cv2.warpAffine(second, undo_pan, first.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    changed = cv2.blur(cv2.absdiff(first, steadied), (5, 5)) > _MOTION_GREY_LEVELS
    blobs = cv2.connectedComponentsWithStats(changed.astype(np.uint8))[2][1:].tolist()
    compact = [blob for blob in blobs if min(blob[2:4]) >= 8 and max(blob[2:4]) <= len(first) / 2]
    return tuple(max(compact, key=lambda blob: blob[4])[:4]) if compact else None


def _textured(grey: np.ndarray) -> Box | None:
    side = min(grey.shape) // 6
    texture = cv2.blur(cv2.cornerMinEigenVal(grey, 3), (side, side))[side:-side, side:-side]
    _, strength, _, (x, y) = cv2.minMaxLoc(texture)
    return (x + side / 2, y + side / 2, side, side) if strength > 1 else None
