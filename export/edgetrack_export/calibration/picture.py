"""A picture of what the chosen graph still looks at."""

import cv2
import numpy as np
import torch

from edgetrack_export.calibration.pruning import Sample, gate_verdicts
from edgetrack_export.calibration.variants import Variant


def surviving_tokens(variant: Variant, sample: Sample) -> bytes:
    """A JPEG of the full search crop, dimmed outside the grid and where tokens are dropped."""
    search = variant.manifest.searches[0]
    side = len(search.layout.window)
    cells = torch.arange(side * side)
    for verdict in gate_verdicts(variant.model, sample.cut(search.size_px)):
        if verdict.places is not None:
            cells = cells[verdict.places[0]]
    kept = np.isin(np.arange(side * side), cells).reshape(side, side).astype(np.uint8)
    image = sample.search[0].permute(1, 2, 0).numpy()
    lit = cv2.resize(kept, (search.size_px, search.size_px), interpolation=cv2.INTER_NEAREST)
    lit = np.pad(lit, (len(image) - search.size_px) // 2)
    return cv2.imencode(".jpg", np.where(lit[..., None], image, image // 4))[1].tobytes()
