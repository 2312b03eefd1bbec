"""LeViT's blocks, over the tokens of a search crop followed by those of a template."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LinearNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.c, self.bn = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, tokens: Tensor) -> Tensor:
        # With a bias this traces to Gemm, which the batch norm then folds into.
        rows = F.linear(tokens.flatten(0, 1), self.c.weight, torch.zeros_like(self.bn.bias))
        return self.bn(rows).reshape(int(tokens.shape[0]), int(tokens.shape[1]), -1)


def residual_mlp(width: int) -> nn.Module:
    return Residual(nn.Sequential(LinearNorm(width, 2 * width), nn.Hardswish(), LinearNorm(2 * width, width)))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.m = branch

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.m(tokens)


def _places(search_cells: int, template_cells: int, step: int = 1) -> np.ndarray:
    """The row and column of every `step`th token, with the template's grid diagonally after the search's."""
    search, template = (
        np.mgrid[:cells:step, :cells:step].reshape(2, -1).T for cells in (search_cells, template_cells)
    )
    return np.concatenate([search, template + search_cells])


@cache
def _bias_index(trained_cells: int, cells: int, step: int) -> np.ndarray:
    """(queries, keys): which bias each pair takes, for a search grid of `cells` a side.

    Offsets are numbered as they first appear on the trained grid. A smaller grid has no offsets but those.
    """
    template_cells = trained_cells // 2

    def offsets(search_cells: int) -> np.ndarray:
        queries, keys = _places(search_cells, template_cells, step), _places(search_cells, template_cells)
        return np.abs(queries[:, None] - keys) @ (2 * trained_cells, 1)

    distinct, first_seen = np.unique(offsets(trained_cells), return_index=True)
    return first_seen.argsort().argsort()[distinct.searchsorted(offsets(cells))]


class _BiasedAttention(nn.Module):
    """Attention whose logits get a learned bias for each offset between query and key."""

    def __init__(self, heads: int, key_size: int, values: int, outputs: int, cells: int, step: int) -> None:
        super().__init__()
        self.heads, self.key_size, self.cells, self.step = heads, key_size, cells, step
        self.attention_biases = nn.Parameter(torch.zeros(heads, _bias_index(cells, cells, step).max() + 1))
        self.proj = nn.Sequential(nn.Hardswish(), LinearNorm(heads * values, outputs))

    def _by_head(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(int(tokens.shape[0]), int(tokens.shape[1]), self.heads, -1).transpose(1, 2)

    def _search_cells(self, count: int) -> int:
        return round((count - (self.cells // 2) ** 2) ** 0.5)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        index = _bias_index(self.cells, self._search_cells(int(keys.shape[2])), self.step)
        logits = (queries * self.key_size**-0.5) @ keys.transpose(2, 3)
        weights = (logits + self.attention_biases[:, torch.tensor(index)]).softmax(-1)
        return self.proj((weights @ values).transpose(1, 2).flatten(2))


class Attention(_BiasedAttention):
    def __init__(self, width: int, heads: int, key_size: int, cells: int) -> None:
        super().__init__(heads, key_size, 2 * key_size, width, cells, step=1)
        self.qkv = LinearNorm(width, 4 * heads * key_size)

    def forward(self, tokens: Tensor) -> Tensor:
        size = self.key_size
        return self._attend(*self._by_head(self.qkv(tokens)).split([size, size, 2 * size], -1))


class ShrinkingAttention(_BiasedAttention):
    """Halves both grids: only every second row and column asks."""

    def __init__(self, width: int, outputs: int, key_size: int, cells: int) -> None:
        super().__init__(width // key_size, key_size, 4 * key_size, outputs, cells, step=2)
        self.kv = LinearNorm(width, 5 * width)
        self.q = nn.Sequential(nn.Identity(), LinearNorm(width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        places = _places(self._search_cells(int(tokens.shape[1])), self.cells // 2)
        asking = tokens[:, torch.tensor(np.flatnonzero((places % 2 == 0).all(1)))]
        keys, values = self._by_head(self.kv(tokens)).split([self.key_size, 4 * self.key_size], -1)
        return self._attend(self._by_head(self.q(asking)), keys, values)
