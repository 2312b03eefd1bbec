"""The second stage: a learner that knows this target judges the first stage's candidates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from edgetrack_runtime.accuracy import overlaps
from edgetrack_runtime.decode import Choice
from edgetrack_runtime.first_stage import FirstStage, Search
from edgetrack_runtime.geometry import Box, Target
from edgetrack_runtime.second_stage.candidates import CandidateReader
from edgetrack_runtime.second_stage.learners import LEARNERS
from edgetrack_runtime.second_stage.settings import Settings

SAMPLES_PER_LESSON = 4
# Background for a first lesson, and for models that offer no rivals: offsets in box sizes.
_AROUND = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y], np.float32) * 0.9
_CLAIM_OVERLAP = 0.5


class Claim(NamedTuple):
    """Where another track is, and how sure it is."""

    box: Box
    confidence: float


class Sighting(NamedTuple):
    target: Target
    # The first stage's score, the learner's, and the two combined.
    score: float
    likeness: float
    confidence: float
    # The look of the chosen candidate, followed by its rivals' if they were examined.
    vectors: np.ndarray


class Verifier:
    def __init__(self, stage: FirstStage, settings: Settings) -> None:
        self._stage, self._settings = stage, settings
        self._readers = {search: CandidateReader(search) for search in stage.searches}
        thresholds = stage.manifest.thresholds
        self._typical_score = max(thresholds.present_score, 0.1)
        self._present_odds = _log_odds(thresholds.present_score)
        self._odds_range = max(self._present_odds - _log_odds(thresholds.absent_score), 1.0)
        self._own_share = 1 - settings.learner_share if stage.manifest.decode.has_score else 0.0

    def start(self, frame: np.ndarray, target: Target) -> None:
        """Learn the first frame: the target as it is and altered, against all around it."""
        stage = self._stage
        search = stage.searches[-1]
        reader = self._readers[search]
        choice = stage.look(search, frame, target)
        box = np.array([[0, 0, target.width, target.height]], np.float32) / search.scale
        ratio = np.clip(box[0, 2:] / reader.box(choice.cell)[0, 2:], 0.8, 1.25) ** self._settings.gain_power
        self._gain = np.r_[1, 1, ratio * self._settings.gain]
        rivals = reader.distinct(choice.cell)[1]
        rivals = rivals[np.abs(rivals[:, :2] / box[:, 2:]).max(1) > 0.7]
        negatives = reader.vectors(np.vstack([rivals, _surroundings(box)]))
        positives = [reader.vectors(box)]
        crop = search.cropper.planes
        for altered, shift_px in _alterations(crop.copy()):
            crop[...] = altered
            search.graph.run()
            positives.append(reader.vectors(box + np.float32([shift_px, shift_px, 0, 0])))
        self.first_look = positives[0][0]
        self._learner = LEARNERS[self._settings.learner](np.vstack(positives))
        self._learner.learn(negatives, np.zeros(len(negatives)), steps=30)

    def judge(
        self, choice: Choice, around: Target, claims: Sequence[Claim], thorough: bool = False
    ) -> Sighting:
        """The latest search's best candidate. Rivals are skipped if the first choice is clearly right."""
        search, settings = self._stage.latest, self._settings
        reader, decoder = self._readers[search], search.decoder
        if not thorough:
            boxes = reader.box(choice.cell)
            vectors = reader.vectors(boxes)
            likeness = float(self._learner.scores(vectors)[0])
            if likeness > settings.clear_likeness:
                sighting = self._sighting(search, choice.cell, boxes[0], around, likeness, 0.0, vectors)
                if not self._is_claimed(sighting, claims):
                    return sighting
        cells, boxes = reader.distinct(choice.cell)
        vectors = reader.vectors(boxes if len(boxes) > 1 else np.vstack([boxes, _surroundings(boxes)]))
        likenesses = self._learner.scores(vectors[: len(cells)])
        share = settings.fusion_share
        fused = (1 - share) * decoder.penalised[cells] + share * self._typical_score * np.maximum(
            likenesses, 0
        )
        scores = decoder.scores[cells]
        for index in np.argsort(
            -decoder.windowed(fused, cells) * settings.window - (1 - settings.window) * fused
        ).tolist():
            rival_score = max(
                (score for other, score in enumerate(scores.tolist()) if other != index), default=0.0
            )
            in_order = (
                vectors if index == 0 else vectors[[index, *(i for i in range(len(vectors)) if i != index)]]
            )
            sighting = self._sighting(
                search,
                int(cells[index]),
                boxes[index],
                around,
                float(likenesses[index]),
                rival_score,
                in_order,
            )
            if not self._is_claimed(sighting, claims):
                return sighting
        return sighting._replace(confidence=0.0)

    def learn(self, sighting: Sighting) -> None:
        vectors = sighting.vectors[:SAMPLES_PER_LESSON]
        self._learner.learn(vectors, np.arange(len(vectors)) == 0)

    def _sighting(
        self,
        search: Search,
        cell: int,
        box: np.ndarray,
        around: Target,
        likeness: float,
        rival_score: float,
        vectors: np.ndarray,
    ) -> Sighting:
        settings, decoder = self._settings, search.decoder
        score = float(decoder.scores[cell])
        # Scores saturate, so they are compared as odds. A peak counts for less if the map has another like it.
        peak = min(max(1 + (_log_odds(score) - self._present_odds) / self._odds_range, 0.0), 1.0)
        peak *= 1 - settings.rival_discount * min(rival_score / (score + 1e-6), 1.0)
        confidence = self._own_share * peak + (1 - self._own_share) * likeness
        target = decoder.moved(around, search.scale, cell, box * self._gain)
        if settings.refine_boxes:
            rate = settings.size_rate if self._stage.manifest.decode.size_rate is None else 1.0
            grows = target.width * target.height > around.width * around.height
            rate *= settings.grow if grows else settings.shrink
            if settings.conf_size:
                rate *= min(max(confidence, 0) / 0.8, 1) ** settings.conf_size
            width, height = (
                old + rate * (new - old) for old, new in zip(around[2:], target[2:], strict=True)
            )
            target = Target(target.x, target.y, width, height)
        return Sighting(target, score, likeness, confidence, vectors)

    def _is_claimed(self, sighting: Sighting, claims: Sequence[Claim]) -> bool:
        surer = [claim.box for claim in claims if claim.confidence > sighting.confidence]
        box = self._stage.rule.box(sighting.target)
        return bool(surer) and overlaps(np.array(surer), np.array(box)).max() > _CLAIM_OVERLAP


def _log_odds(score: float) -> float:
    return math.log((score + 1e-3) / (1 + 1e-3 - score))


def _surroundings(box: np.ndarray) -> np.ndarray:
    boxes = np.repeat(box, len(_AROUND), 0)
    boxes[:, :2] += _AROUND * box[:, 2:]
    return boxes


def _alterations(crop: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Altered copies of a (3, S, S) crop, each with how far it moves the target."""
    return [
        (crop[..., ::-1], 0),
        (np.roll(crop, (8, 8), (1, 2)), 8),
        (np.stack([cv2.blur(plane, (5, 5)) for plane in crop]), 0),
        (np.roll(crop, (-4, -4), (1, 2)) // 2, -4),
    ]
