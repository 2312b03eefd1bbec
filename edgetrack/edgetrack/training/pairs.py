"""Batches of template and search crops, drawn from the cache."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgetrack.training import augment
from edgetrack.training.augment import Random
from edgetrack.training.cache import Cache, View
from edgetrack.training.recipe import Recipe
from edgetrack_runtime.manifest import Crop

ABSENT_SHARE = 0.1
# One sample in this many starts a run of three frames, for the smoothness loss.
SAMPLES_PER_TRIPLET = 16
MAX_VIEW_GAP = 25


class Batch(NamedTuple):
    """Crops are (batch, 3, S, S) uint8 BGR, or embeddings when they come from the token cache.

    Boxes are (batch, 4): x and y from the crop's middle, width, height. The batch begins with
    `triplet_count(batch)` runs of three successive frames.
    """

    template: Tensor
    search: Tensor
    template_box: Tensor
    box: Tensor
    present: Tensor
    video_id: Tensor
    frame_id: Tensor


def triplet_count(batch_size: int) -> int:
    return batch_size // SAMPLES_PER_TRIPLET


class PairSampler(torch.utils.data.Dataset[Batch]):
    """Batch `i` depends only on the seed and `i`, so a resumed run sees what an unbroken one would."""

    def __init__(self, cache_path: Path, crop: Crop, recipe: Recipe) -> None:
        self._cache_path, self._crop = cache_path, crop
        self._batch_size, self._seed, video_share = recipe.batch_size, recipe.seed, recipe.video_share
        self._cache: Cache | None = None
        self._starts = Cache(cache_path).track_starts
        is_video = np.diff(self._starts) > 1
        weights = np.where(
            is_video, video_share / max(is_video.sum(), 1), (1 - video_share) / max((~is_video).sum(), 1)
        )
        self._cumulative_weights = np.cumsum(weights + 1e-12)

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self._seed, index])
        samples = [sample for _ in range(triplet_count(self._batch_size)) for sample in self._samples(rng, 3)]
        while len(samples) < self._batch_size:
            samples += self._samples(rng, 1)
        template, search, template_box, box, *rest = (
            torch.from_numpy(np.array(c)) for c in zip(*samples, strict=True)
        )
        return Batch(
            template.permute(0, 3, 1, 2), search.permute(0, 3, 1, 2), template_box.float(), box.float(), *rest
        )

    @property
    def cache(self) -> Cache:
        # Opened on first use, so that each loader process has its own handle.
        self._cache = self._cache or Cache(self._cache_path)
        return self._cache

    def _other_view(self, rng: Random, track: int) -> View:
        """A view of another object; tracks stored nearby may come from the same image or clip."""
        count = len(self._starts) - 1
        other = (track + int(rng.integers(max(count // 20, 1), max(count - count // 20, 2)))) % count
        view = self.cache.view(int(rng.integers(self._starts[other], self._starts[other + 1])))
        # With one object in all, its background has to stand in for the others.
        return view if count > 1 else augment.without_object(view)

    def _samples(self, rng: Random, frames: int) -> list[tuple]:
        track = int(np.searchsorted(self._cumulative_weights, rng.random() * self._cumulative_weights[-1]))
        first, end = self._starts[track : track + 2]
        is_still = end - first == 1
        template_index = int(rng.integers(first, end))
        search_index = int(
            rng.integers(max(first, template_index - MAX_VIEW_GAP), min(end, template_index + MAX_VIEW_GAP))
        )
        look = _Look(
            mirrored=rng.random() < 0.5,
            colour=augment.random_colour(rng, 1.0, grey=rng.random() < 0.1),
            detail=rng.uniform(0.2, 0.7) if rng.random() < 0.35 else 1.0,
            is_still=is_still,
        )
        template_view, other = self.cache.view(template_index), self._other_view(rng, track)
        template, template_box = self._template(rng, template_view, other, look)
        present = frames > 1 or rng.random() >= ABSENT_SHARE
        offset_px = rng.uniform(-1, 1, 2) * self._crop.search_px * (0.36 if rng.random() < 0.7 else 0.15)
        seed, samples = rng.integers(1 << 62), []
        for frame in range(frames):
            index = min(search_index + frame, end - 1)
            view = (
                self._other_view(rng, track)
                if not present
                else template_view
                if is_still
                else self.cache.view(index)
            )
            # The frames of a triplet share their augmentation, and the target moves steadily.
            search, box = self._search(
                np.random.default_rng(seed),
                view,
                self._other_view(rng, track),
                look,
                offset_px * (1 - frame / 3),
            )
            frame_id = self.cache.records["frame_id"][index]
            samples.append((template, search, template_box, box, present, track, frame_id))
        return samples

    def _template(self, rng: Random, view: View, other: View, look: "_Look") -> tuple[np.ndarray, np.ndarray]:
        size_px = self._crop.template_px
        canvas = _background(rng, view, other, size_px)
        extent_px = size_px / self._crop.template_factor * augment.jitter(rng, 0.04)
        box = augment.draw(
            canvas, view, augment.random_pose(rng, 0.4, look.mirrored), extent_px, rng.normal(0, 1, 2)
        )
        if look.is_still and rng.random() < 0.45:
            # Otherwise the background, which a still shares with its search crop, would give the target away.
            margin = box * [1, 1, *rng.uniform(1.2, 1.5, 2)]
            target = augment.cut_out(
                canvas, np.concatenate([size_px / 2 + box[:2] - margin[2:] / 2, margin[2:]])
            )
            canvas = augment.scenery(rng, other, size_px)
            augment.blend(canvas, target, margin)
        return augment.degrade(
            rng, canvas, look.colour, look.detail * augment.jitter(rng, 0.2), shake=0.04
        ), box

    def _search(
        self, rng: Random, view: View, other: View, look: "_Look", offset_px: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        size_px = self._crop.search_px
        canvas = _background(rng, view, other, size_px)
        extent_px = size_px / self._crop.search_factor * augment.jitter(rng, 0.2)
        pose = augment.random_pose(rng, 1.0 if look.is_still else 0.6, look.mirrored != (rng.random() < 0.15))
        box = augment.draw(canvas, view, pose, extent_px, offset_px)
        if look.is_still and rng.random() < 0.5:
            box = augment.bend(rng, canvas, box)
        if rng.random() < 0.5:
            _add_distractor(rng, canvas, box, view, other)
        if rng.random() < 0.2:
            corner = rng.uniform(0, 0.7, 2) * other.image.shape[1::-1]
            patch = augment.cut_out(
                other.image, np.concatenate([corner, np.array(other.image.shape[1::-1]) * 0.3])
            )
            place = box[:2] + box[2:] * rng.uniform(-0.6, 0.6, 2)
            augment.blend(
                canvas,
                patch,
                np.concatenate(
                    [place, box[2:] * rng.permutation([rng.uniform(0.2, 0.6), rng.uniform(0.5, 1.6)])]
                ),
            )
        colour = augment.random_colour(rng, 0.8) @ look.colour
        return augment.degrade(rng, canvas, colour, look.detail * augment.jitter(rng, 0.2), shake=0.15), box


class _Look(NamedTuple):
    """What a template and its search crop have in common."""

    mirrored: bool
    colour: np.ndarray
    detail: float
    is_still: bool


def _background(rng: Random, view: View, other: View, size_px: int) -> np.ndarray:
    """Mostly clutter, since real targets are small; sometimes the plain fill of a frame's edge."""
    if rng.random() < 0.75:
        return augment.scenery(rng, other, size_px)
    return np.full((size_px, size_px, 3), view.image[::8, ::8].mean((0, 1)), np.uint8)


def _add_distractor(rng: Random, canvas: np.ndarray, box: np.ndarray, view: View, other: View) -> None:
    """Another object of the target's size beside it, or the target's double in other colours."""
    if rng.random() < 0.7:
        patch = augment.cut_out(other.image, other.box)
    else:
        patch = augment.cut_out(view.image, view.box)
        if np.ptp(patch, axis=2).mean() < 30:
            return  # swapping channels would hardly change it
        patch = np.roll(patch, rng.integers(1, 3), axis=2)
    direction = rng.uniform(-1, 1, 2)
    place = box[:2] + box[2:] * direction / np.abs(direction).max() * rng.uniform(0.8, 1.7)
    augment.blend(canvas, patch, np.concatenate([place, box[2:] * rng.uniform(0.8, 1.3, 2)]))
