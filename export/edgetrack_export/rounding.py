"""Telling a faulty graph from a frame on which rounding alone decides the answer.

Near a tie between tokens or peaks, or under huge logits, PyTorch does not even agree with itself.
"""

import copy
import logging
import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from edgetrack_export.model import Normalisation, TrackerModel
from edgetrack_export.torch_backend import TorchBackend
from edgetrack_runtime.backends.base import Network, relative_error
from edgetrack_runtime.manifest import SEARCH_CROP, TEMPLATE_GRAPH

# A few thousandths of a grey level at most: about what float32 loses over a deep network.
_JITTER = 1e-5
# Each try crosses a near tie about half of the time.
_TRIES = 8
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Jittered(Normalisation):
    generator: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def __call__(self, bgr_crops: Tensor) -> Tensor:
        noise = torch.randn(bgr_crops.shape, generator=self.generator)
        return super().__call__(bgr_crops) * (1 + _JITTER * noise)


class RoundingJudge:
    """Excuses up to `allowance` frames, each only if a jitter of its crops moves PyTorch about as far."""

    def __init__(self, model: TrackerModel, reference: Network, allowance: int) -> None:
        self._model = copy.copy(model)  # shares the weights
        self._model.normalisation = _Jittered(**vars(model.normalisation))
        self._reference, self._allowance = reference, allowance
        self._excused = 0

    def excuses(self, search: str, error: float) -> bool:
        """For the frame that the reference's graph named `search` has just run."""
        if self._excused >= self._allowance or not math.isfinite(error):
            return False
        template, steady = self._reference[TEMPLATE_GRAPH], self._reference[search]
        jittered = list(TorchBackend(self._model, [steady.inputs[SEARCH_CROP].shape[-1]]).bind().values())
        for _ in range(_TRIES):
            for source, graph in zip((template, steady), jittered, strict=True):
                for name, array in source.inputs.items():
                    np.copyto(graph.inputs[name], array)
                graph.run()
            moves = (
                relative_error(jittered[-1].outputs[name], array) for name, array in steady.outputs.items()
            )
            if max(moves) >= error / 2:
                self._excused += 1
                return True
        return False

    def report(self) -> None:
        if self._excused:
            _log.warning(
                "Parity leaves out %d of its frames, where rounding sways PyTorch as much.", self._excused
            )
