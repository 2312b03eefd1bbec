"""The full loop for one target: follow it, admit to losing it, and find it again."""

import math
from collections.abc import Sequence

import numpy as np

from edgetrack_runtime.first_stage import FirstStage, Step
from edgetrack_runtime.geometry import Target
from edgetrack_runtime.second_stage.refresh import Refresher
from edgetrack_runtime.second_stage.settings import Settings
from edgetrack_runtime.second_stage.sweep import Sweep
from edgetrack_runtime.second_stage.verifier import Claim, Sighting, Verifier


class Follower:
    def __init__(self, stage: FirstStage, settings: Settings) -> None:
        self._stage, self._settings = stage, settings
        self._verifier = Verifier(stage, settings)
        self._refresher = Refresher(stage, settings)
        self._sweep = Sweep()

    def start(self, frame: np.ndarray, target: Target) -> None:
        self._verifier.start(frame, target)
        self._refresher.start(self._verifier.first_look)
        self._sweep.remember(frame, target)
        self.confidence = 1.0
        self._weak_frames = self._frames_since_lesson = 0
        self._is_lost = False
        # A far sighting that must be seen once more.
        self._lead: Target | None = None

    def step(self, frame: np.ndarray, previous: Target, claims: Sequence[Claim]) -> Step:
        return (self._search if self._is_lost else self._follow)(frame, previous, claims)

    def _follow(self, frame: np.ndarray, previous: Target, claims: Sequence[Claim]) -> Step:
        settings = self._settings
        self._frames_since_lesson += 1
        lesson_due = self._frames_since_lesson >= settings.lesson_interval_frames
        sighting = self._judged(
            self._verifier.judge(self._stage.locate(frame, previous), previous, claims, lesson_due), frame
        )
        if self.confidence < settings.lost:
            self._weak_frames += 1
            if self._weak_frames < settings.patience_frames:
                return Step(previous, sighting.score, "uncertain")
            self._is_lost, self._lead = True, None
            self._sweep.begin(previous)
            return Step(previous, sighting.score, "lost", "lost")
        self._weak_frames = 0
        is_sure = self.confidence >= settings.sure
        # Rivals are examined when a lesson is due, and when the target's look is changing.
        if (
            is_sure
            and len(sighting.vectors) > 1
            and sighting.likeness > settings.learn_likeness
            and (lesson_due or settings.eager)
        ):
            self._verifier.learn(sighting)
            self._frames_since_lesson = 0
            if self.confidence >= settings.found and lesson_due:
                self._sweep.remember(frame, sighting.target)
        event = None
        if settings.refresh:
            event = self._refresher.observe(frame, sighting, self.confidence >= settings.found)
        return Step(sighting.target, sighting.score, "tracking" if is_sure else "uncertain", event)

    def _search(self, frame: np.ndarray, home: Target, claims: Sequence[Claim]) -> Step:
        settings, lead = self._settings, self._lead
        place = lead or (self._sweep.next_place(frame) if settings.redetect else home)
        choice = self._stage.look(self._stage.searches[-1], frame, place)
        sighting = self._judged(self._verifier.judge(choice, place, claims), frame)
        is_near = math.dist(sighting.target[:2], home[:2]) < 1.5 * math.sqrt(home.width * home.height)
        if self.confidence >= (settings.sure if is_near else settings.found) and (is_near or lead):
            self._is_lost, self._weak_frames = False, 0
            return Step(sighting.target, sighting.score, "tracking", "found")
        self._lead = sighting.target if lead is None and self.confidence >= settings.sure else None
        return Step(home, sighting.score, "lost")

    def _judged(self, sighting: Sighting, frame: np.ndarray) -> Sighting:
        is_finite = math.isfinite(sum(sighting.target) + sighting.confidence)
        self.confidence = sighting.confidence if is_finite else 0.0
        return sighting._replace(
            target=self._stage.rule.clip(sighting.target, frame.shape[1], frame.shape[0])
        )
