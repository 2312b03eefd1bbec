"""SiamCAR's decoding, which its graph does with matrices, against the same steps done on images."""

import cv2
import numpy as np
import pytest
import torch

from edgetrack_export.families.siamcar import _decode
from edgetrack_runtime.geometry import context_extent

WINDOW = np.hanning(25)


def enlarged(values):
    return cv2.resize(values, (193, 193), interpolation=cv2.INTER_CUBIC)


def penalty(width, height, previous):
    growth = np.vectorize(context_extent)(width, height) / context_extent(*previous)
    stretch = width / height / (previous[0] / previous[1])
    return np.exp(-0.04 * (np.maximum(growth, 1 / growth) * np.maximum(stretch, 1 / stretch) - 1))


def on_images(scores, shares, distances, previous, scale):
    sizes = distances[:2] + distances[2:]
    ranks = scores * penalty(*sizes, previous)
    y, x = divmod(enlarged(0.7 * ranks + 0.3 * np.outer(WINDOW, WINDOW)).argmax(), 193)
    row, column = (min(round(place * 25 / 193), 24) for place in (y, x))
    left, top, right, bottom = (
        np.minimum(distances[:, row, column].clip(12, 55), [x, y, 193 - x, 193 - y]) // 2
    )
    mask = np.zeros((193, 193))
    mask[int(y - top) : int(y + bottom + 1), int(x - left) : int(x + right + 1)] = 1
    y, x = divmod((enlarged(ranks) * mask).argmax(), 193)
    size = np.array([enlarged(side)[y, x] for side in sizes])
    rate = 0.33 * enlarged(shares)[y, x] * penalty(*size * scale, previous)
    return [x - 96, y - 96, *(previous + rate * (size - previous))]


@pytest.mark.parametrize("peak", [(0, 0), (0, 24), (24, 24), (1, 12), (23, 2), (12, 12), None])
def test_the_graph_decodes_as_the_images_do(peak):
    rng = np.random.default_rng(0)
    for _ in range(5):
        scores, shares = rng.random((2, 25, 25)) / 2
        if peak:
            scores[peak] = 1.5
        distances, prior = rng.uniform(8, 70, (4, 25, 25)), rng.uniform((30, 30, 0.3), (90, 90, 3))
        box, _ = _decode(*map(torch.tensor, (scores, shares, distances, WINDOW, prior)))
        assert box.tolist() == pytest.approx(
            on_images(scores, shares, distances, prior[:2], prior[2]), abs=1e-3
        )
