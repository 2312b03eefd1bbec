"""Comparing boxes: arrays whose last axis is x, y, w, h."""

import numpy as np

PRECISION_RADIUS_PX = 20
_THRESHOLDS = np.linspace(0, 1, 21)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    low = np.maximum(first[..., :2], second[..., :2])
    high = np.minimum(first[..., :2] + first[..., 2:], second[..., :2] + second[..., 2:])
    shared = np.maximum(high - low, 0).prod(-1)
    return np.minimum(shared / (first[..., 2:].prod(-1) + second[..., 2:].prod(-1) - shared), 1)


def centre_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    gaps = first - second
    return np.linalg.norm(gaps[..., :2] + gaps[..., 2:] / 2, axis=-1)


def success_auc(boxes: np.ndarray, truth: np.ndarray) -> float:
    """The percentage of visible frames with IoU above each of 0, 0.05, ... 1, averaged over those."""
    visible = ~np.isnan(truth[:, 0])
    return 100 * float((overlaps(boxes[visible], truth[visible])[:, None] > _THRESHOLDS).mean())
