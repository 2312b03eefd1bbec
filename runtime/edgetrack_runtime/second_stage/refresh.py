"""Template refresh: only for a verified target, and undone if it does harm."""

import numpy as np

from edgetrack_runtime.first_stage import FirstStage
from edgetrack_runtime.manifest import TEMPLATE_CROP
from edgetrack_runtime.second_stage.settings import Settings
from edgetrack_runtime.second_stage.verifier import Sighting

CHECK_INTERVAL_FRAMES = 30


class Refresher:
    def __init__(self, stage: FirstStage, settings: Settings) -> None:
        self._stage, self._settings = stage, settings
        self._crop = stage.template.inputs[TEMPLATE_CROP]

    def start(self, look: np.ndarray) -> None:
        self._first = self._current = self._crop.copy(), look
        self._frames = 0

    def observe(self, frame: np.ndarray, sighting: Sighting, verified: bool) -> str | None:
        self._frames += 1
        if self._frames < CHECK_INTERVAL_FRAMES or not verified:
            return None
        self._frames, look = 0, sighting.vectors[0]
        if self._current is not self._first and 1 - look @ self._first[1] < self._settings.refresh_distance:
            return self.roll_back()
        if 1 - look @ self._current[1] < self._settings.refresh_distance:
            return None
        self._crop[...] = self._stage.template_crop(frame, sighting.target)
        self._stage.encode_template()
        self._current = self._crop.copy(), look
        return "refresh"

    def roll_back(self) -> str | None:
        if self._current is self._first:
            return None
        self._current = self._first
        self._crop[...] = self._first[0]
        self._stage.encode_template()
        return "rollback"
