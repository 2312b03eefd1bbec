"""One target's track, from its first box onwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Literal

import numpy as np

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.backends.base import Network
from edgetrack_runtime.first_stage import FirstStage, Work
from edgetrack_runtime.geometry import Box, Target
from edgetrack_runtime.inputs import checked_box, checked_frame
from edgetrack_runtime.manifest import Manifest

State = Literal["tracking", "uncertain", "lost"]


@dataclass(frozen=True, slots=True)
class Result:
    box: Box
    # None when the model has no confidence output.
    score: float | None
    state: State
    total_s: float = field(compare=False)
    work: Work = field(compare=False, repr=False)
    # What happened in this frame besides tracking, such as "init".
    event: str | None = None


class Track:
    def __init__(self, manifest: Manifest, network: Network, plain: bool = False) -> None:
        self._first_stage = FirstStage(manifest, network)
        self._has_score = manifest.decode.has_score
        self._target: Target | None = None

    def init(self, frame: np.ndarray, box: Sequence[float]) -> Result:
        """Start afresh on the target in `box`."""
        started_s = perf_counter()
        frame = checked_frame(frame)
        first_box = checked_box(box, frame)
        stage = self._first_stage
        stage.work = Work()
        self._target = stage.rule.target(first_box)
        stage.start(frame, self._target)
        score = 1.0 if self._has_score else None
        return Result(first_box, score, "tracking", perf_counter() - started_s, stage.work, "init")

    def update(self, frame: np.ndarray) -> Result:
        started_s = perf_counter()
        if self._target is None:
            raise EdgetrackError("Call init(frame, box) before update(frame).")
        stage = self._first_stage
        stage.work = Work()
        choice, found = stage.step(checked_frame(frame), self._target)
        self._target = choice.target
        return Result(
            stage.rule.box(choice.target),
            choice.score if self._has_score else None,
            "tracking" if found else "lost",
            perf_counter() - started_s,
            stage.work,
        )
