"""Token pruning with fixed shapes, which TensorRT and CUDA graphs need."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

THRESHOLD = 0.5
_SHUT_BIAS = -1e4  # finite in FP16


def take_tokens(tokens: Tensor, index: Tensor) -> Tensor:
    """`index` is (batch, kept)."""
    if int(tokens.shape[0]) == 1:
        return tokens[:, index[0]]  # whole rows: far cheaper in an engine than element by element
    return tokens.gather(1, index[..., None].expand(-1, -1, tokens.shape[2]))


def put_tokens(everything: Tensor, index: Tensor, kept: Tensor) -> Tensor:
    """`everything`, with the tokens at `index` replaced by `kept`."""
    batch, count = int(everything.shape[0]), int(everything.shape[1])
    rows = torch.arange(count + int(kept.shape[1]), device=index.device).expand(batch, -1)
    sources = rows[:, :count].scatter(1, index, rows[:, count:])
    return take_tokens(torch.cat([everything, kept], 1), sources)


class Gated(NamedTuple):
    # (batch, kept) positions among the tokens that the gate was given, or None if all stay.
    index: Tensor | None
    # (batch, kept, 1), from 0 to 1: how much later blocks may change each token, and heed it.
    openness: Tensor
    # (batch, given): the gate's verdict on every token, before the sigmoid.
    logits: Tensor


class TokenGate(nn.Module):
    """sigmoid(w * |x| + b), helped by a linear probe and the distance from the last position.

    Soft, it only weighs tokens. Hard, it keeps the `budget` most open and shuts any of those under the
    threshold, which equals a plain cut at the threshold whenever no more than `budget` pass it.
    """

    def __init__(self, width: int, budget: int) -> None:
        super().__init__()
        self.probe = nn.Linear(width, 1)
        nn.init.zeros_(self.probe.weight)
        nn.init.constant_(self.probe.bias, 2.0)
        self.norm_weight = nn.Parameter(torch.zeros(()))
        self.distance_weight = nn.Parameter(torch.zeros(()))
        self.budget = budget
        self.threshold = THRESHOLD
        self.hard = True

    def forward(self, tokens: Tensor, distances: Tensor) -> Gated:
        """`distances` is (batch, count, 1), in crop sides."""
        norms = (tokens.float().square().mean(-1, keepdim=True) + 1e-6).sqrt()
        logits = self.probe(tokens) + self.norm_weight * norms + self.distance_weight * distances
        if not self.hard:
            return Gated(None, logits.sigmoid(), logits[..., 0])
        best, index = logits[..., 0].topk(min(self.budget, int(tokens.shape[1])))
        openness = best.sigmoid()[..., None]
        return Gated(index, openness * (openness > self.threshold), logits[..., 0])


def key_bias(openness: Tensor, other_keys: int) -> Tensor:
    """Attention logit offsets that weigh each token by its openness, after `other_keys` untouched ones."""
    own = torch.where(openness > 0, openness.clamp_min(1e-4).log(), _SHUT_BIAS)[..., 0]
    return torch.cat([own.new_zeros(own.shape[0], other_keys), own], 1)
