"""Aligning a later view with a track's first, in scale and rotation."""

import cv2
import numpy as np

from edgetrack.training.cache import View

MIN_MATCHES = 8
_MAX_ZOOM = 3.0


def warp_box(box: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The bounds of a box's inscribed ellipse after an affine map; its corners would overstate them."""
    centre = matrix[:, :2] @ (box[:2] + (box[2:] - 1) / 2) + matrix[:, 2]
    size = np.linalg.norm(matrix[:, :2] * box[2:], axis=1)
    return np.concatenate([centre - (size - 1) / 2, size])


def align(view: View, reference: View) -> View | None:
    """By SIFT and RANSAC; None when too few features agree."""
    sift = cv2.SIFT.create()
    (points, features), (reference_points, reference_features) = (
        sift.detectAndCompute(image, None) for image in (view.image, reference.image)
    )
    if min(len(points), len(reference_points)) < MIN_MATCHES:
        return None
    neighbours = cv2.BFMatcher().knnMatch(features, reference_features, k=2)
    matches = [best for best, second in neighbours if best.distance < 0.75 * second.distance]
    if len(matches) < MIN_MATCHES:
        return None
    matrix, inliers = cv2.estimateAffinePartial2D(
        np.array([points[match.queryIdx].pt for match in matches]),
        np.array([reference_points[match.trainIdx].pt for match in matches]),
        method=cv2.RANSAC,
    )
    if (
        matrix is None
        or inliers.sum() < MIN_MATCHES
        or not 1 / _MAX_ZOOM < np.hypot(*matrix[0, :2]) < _MAX_ZOOM
    ):
        return None
    # Turn about the target, so that it stays inside the view.
    centre = view.box[:2] + (view.box[2:] - 1) / 2
    matrix[:, 2] = centre - matrix[:, :2] @ centre
    image = cv2.warpAffine(view.image, matrix, view.image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    return View(image, warp_box(view.box, matrix))
