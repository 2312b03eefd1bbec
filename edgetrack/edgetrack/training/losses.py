"""The losses on one batch. Boxes are (batch, 4, n): x and y from the crop's middle, width, height."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edgetrack.training.targets import Labels, overlaps
from edgetrack_export.families.gated import STRIDE_PX

IDENTITY_PROPOSALS = 5
IDENTITY_TEMPERATURE = 0.1


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1e-3)


def focal(logits: Tensor, labels: Labels, alpha: float = 0.4, gamma: float = 2.0) -> Tensor:
    hit = -alpha * (-logits).sigmoid() ** gamma * F.logsigmoid(logits)
    false_alarm = -(1 - alpha) * logits.sigmoid() ** gamma * F.logsigmoid(-logits)
    return (hit * labels.positive + false_alarm * labels.negative).sum() / labels.positive.sum().clamp_min(1)


def quality(logits: Tensor, target: Tensor, positive: Tensor) -> Tensor:
    return weighted_mean(F.binary_cross_entropy_with_logits(logits, target, reduction="none"), positive)


def box(predicted: Tensor, true: Tensor, weights: Tensor, crop_px: int) -> Tensor:
    """GIoU plus L1, in the usual proportion of 2 to 5, with L1 measured in crop sides."""
    distance = (predicted - true).abs().mean(1) / crop_px
    return weighted_mean(2 * (1 - overlaps(predicted, true)[1]) + 5 * distance, weights)


def smoothness(predicted: Tensor, true: Tensor) -> Tensor:
    """Curvature of the parabola through three centres, beyond the target's own. Both are (runs, 3, 2)."""

    def curvature(centres: Tensor) -> Tensor:
        return (centres[:, 0] - 2 * centres[:, 1] + centres[:, 2]).abs()

    excess = (curvature(predicted) - curvature(true)).relu() / (4 * STRIDE_PX)
    return excess.sum() / max(len(excess), 1)


def gate(logits: Tensor, on_target: Tensor) -> Tensor:
    """L1 shuts the gates. Alone it would shut them all, so those on the target are also held open."""
    return logits.sigmoid().mean() + weighted_mean(F.softplus(-logits), on_target)


def roi_features(features: Tensor, boxes: Tensor, bins: int = 3) -> Tensor:
    """(batch, n, channels, bins, bins), sampled at the middle of each bin of each box."""
    steps = (torch.arange(bins, device=boxes.device) + 0.5) / bins - 0.5
    offsets = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).view(-1, 2)
    boxes = boxes.transpose(1, 2)[:, :, None]
    points = (boxes[..., :2] + offsets * boxes[..., 2:]) / (features.shape[-1] * STRIDE_PX / 2)
    sampled = F.grid_sample(features.float(), points, padding_mode="border", align_corners=False)
    return sampled.transpose(1, 2).unflatten(-1, (bins, bins))


def roi_vectors(features: Tensor, boxes: Tensor) -> Tensor:
    """(batch, n, length), at unit length, as the second stage sees candidates."""
    return F.normalize(roi_features(features, boxes).flatten(2), dim=-1)


def identity(
    query: Tensor, target_key: Tensor, rival_keys: Tensor, is_rival: Tensor, present: Tensor
) -> Tensor:
    """The template must resemble its target more than the top proposals that are something else.

    `query` and `target_key` are (batch, 1, length). Only the query learns.
    """
    keys = torch.cat([target_key, rival_keys], 1).detach()
    logits = (query * keys).sum(-1) / IDENTITY_TEMPERATURE
    logits = logits.masked_fill(~F.pad(is_rival, (1, 0), value=True), -torch.inf)
    return weighted_mean(-logits.log_softmax(1)[:, 0], present)


def meta(
    template: Tensor, candidates: Tensor, is_target: Tensor, is_other: Tensor, ridge: float = 0.1
) -> Tensor:
    """Fit the second stage's closed-form learner to the template and half of the background candidates,
    and score it on the rest. The gradient reaches the features through the solve."""
    in_support = is_other & (torch.arange(is_other.shape[1], device=is_other.device) % 2 == 1)
    support = torch.cat([template, candidates * in_support[..., None]], 1)
    labels = F.pad(support.new_ones(len(support), 1, 1), (0, 0, 0, candidates.shape[1]))
    gram = support @ support.transpose(1, 2) + ridge * torch.eye(support.shape[1], device=support.device)
    scores = (candidates @ support.transpose(1, 2) @ torch.linalg.solve(gram, labels))[..., 0]
    return focal(10 * (scores - 0.35), Labels(is_target, is_other & ~in_support))
