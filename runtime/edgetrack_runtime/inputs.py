"""Checks on the frames and boxes that callers hand in."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.geometry import Box
from edgetrack_runtime.limits import MAX_FRAME_SIDE_PX, MIN_FRAME_SIDE_PX

_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


def checked_frame(frame: np.ndarray) -> np.ndarray:
    """The frame as three-channel BGR; grey and BGRA are converted."""
    if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3):
        found = f"shape {frame.shape}" if isinstance(frame, np.ndarray) else type(frame).__name__
        raise EdgetrackError(f"A frame must be a (height, width, 3) array; got {found}.")
    if frame.dtype != np.uint8:
        raise EdgetrackError(f"A frame must be uint8, not {frame.dtype}; scale it to 0-255 first.")
    height, width = frame.shape[:2]
    if min(height, width) < MIN_FRAME_SIDE_PX or max(height, width) > MAX_FRAME_SIDE_PX:
        raise EdgetrackError(
            f"A frame's sides must be {MIN_FRAME_SIDE_PX} to {MAX_FRAME_SIDE_PX} px; got {width}x{height}."
        )
    channels = frame.shape[2] if frame.ndim == 3 else 1
    if channels == 3:
        return frame
    if channels not in _TO_BGR:
        raise EdgetrackError(f"A frame must have 1, 3 or 4 channels, not {channels}.")
    return cv2.cvtColor(frame, _TO_BGR[channels])


def checked_box(box: Sequence[float], frame: np.ndarray) -> Box:
    """A box may hang over the frame's edge, but must cover a pixel of it."""
    try:
        left, top, width, height = (float(value) for value in box)
    except (TypeError, ValueError):
        raise EdgetrackError(f"A box must be four numbers, x,y,w,h; got {box!r}.") from None
    frame_height, frame_width = frame.shape[:2]
    name = f"The box {left:g},{top:g},{width:g},{height:g}"
    if not math.isfinite(left + top + width + height):
        raise EdgetrackError(f"{name} holds a value that is not a finite number.")
    if width < 1 or height < 1:
        raise EdgetrackError(f"{name} needs a width and height of at least 1 px (the order is x,y,w,h).")
    if min(left + width, top + height, frame_width - left, frame_height - top) < 1:
        raise EdgetrackError(f"{name} lies outside the {frame_width}x{frame_height} frame.")
    if width > 2 * frame_width or height > 2 * frame_height:
        raise EdgetrackError(f"{name} is over twice the size of the {frame_width}x{frame_height} frame.")
    return left, top, width, height
