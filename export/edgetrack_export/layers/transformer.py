"""Transformer parts. Tokens are (batch, count, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgetrack_export.model import middle


def to_tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2)


def to_map(tokens: Tensor) -> Tensor:
    batch, count, width = (int(size) for size in tokens.shape)
    side = round(count**0.5)
    return tokens.transpose(1, 2).reshape(batch, width, side, side)


def middle_positions(table: Tensor, cells: int) -> Tensor:
    """A position table cut to a smaller grid around the same centre."""
    side = round(int(table.shape[1]) ** 0.5)
    square = table.reshape(1, side, side, -1)
    return middle(middle(square, cells, dim=1), cells, dim=2).reshape(1, cells * cells, -1)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(
        self, tokens: Tensor, streams: list[Tensor], key_bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The update for `tokens` from attending to `streams`, and the weights.

        The weights are (batch, heads, queries, keys), without the heads axis if there is one head.
        """
        # Export merges one head's key and value projections away. With more heads, projecting each
        # stream alone lets it move a template's share to the template graph.
        if self.heads == 1:
            streams = [torch.cat(streams, 1)]
        keys, values = (torch.cat([self._project(stream, part) for stream in streams], -2) for part in (1, 2))
        queries = self._project(tokens, 0, scale=(self.width / self.heads) ** -0.5)
        logits = queries @ keys.transpose(-2, -1)
        if key_bias is not None:
            logits = logits + key_bias.reshape(key_bias.shape[0], *[1] * (logits.ndim - 2), -1)
        weights = logits.softmax(-1)
        mixed = weights @ values
        return self.proj(mixed if self.heads == 1 else mixed.transpose(1, 2).flatten(2)), weights

    def _project(self, tokens: Tensor, part: int, scale: float = 1.0) -> Tensor:
        # Separate products, so that tokens which are never queries cost no query.
        rows = slice(part * self.width, (part + 1) * self.width)
        projected = F.linear(tokens, self.qkv.weight[rows] * scale, self.qkv.bias[rows] * scale)
        if self.heads == 1:
            return projected
        return projected.reshape(*projected.shape[:2], self.heads, -1).transpose(1, 2)


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.fc1, self.act, self.fc2 = nn.Linear(width, hidden), activation(), nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(self.act(self.fc1(tokens)))


class Block(nn.Module):
    """A pre-norm block in two halves, since tokens may be dropped between them."""

    def __init__(
        self, width: int, heads: int, hidden: int, eps: float, activation: type[nn.Module] = nn.GELU
    ) -> None:
        super().__init__()
        self.norm1, self.attn = nn.LayerNorm(width, eps), Attention(width, heads)
        self.norm2, self.mlp = nn.LayerNorm(width, eps), Mlp(width, hidden, activation)

    def attend(
        self,
        tokens: Tensor,
        first_query: int = 0,
        other: Tensor | None = None,
        key_bias: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Attention over `other`, if given, and the tokens themselves; with the weights.

        Tokens before `first_query` are attended to, and then left out.
        """
        normed = self.norm1(tokens)
        streams = [normed] if other is None else [self.norm1(other), normed]
        update, weights = self.attn(normed[:, first_query:], streams, key_bias)
        return tokens[:, first_query:] + update, weights

    def feed_forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.mlp(self.norm2(tokens))
