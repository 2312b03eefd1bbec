"""From head outputs to the common box form."""

import torch
from torch import Tensor

from edgetrack_runtime.manifest import Grid


def cell_positions(grid: Grid, cells: int) -> Tensor:
    """(1, 2, cells * cells): each cell's x and y from the crop's middle, row by row."""
    axis = grid.first_px + grid.stride_px * torch.arange(cells, dtype=torch.float32)
    return torch.stack([axis.repeat(cells), axis[:, None].expand(cells, cells).flatten()])[None]


def centred_grid(stride_px: float, cells: int) -> Grid:
    return Grid(-stride_px * (cells - 1) / 2, stride_px)


def boxes_from_distances(distances: Tensor, grid: Grid) -> Tensor:
    """`distances` is a (batch, 4, cells, cells) map of crop pixels to the left, top, right and bottom."""
    edges_to_box = distances.new_tensor([[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]])
    positions = cell_positions(grid, int(distances.shape[-1])).to(distances)
    return edges_to_box @ distances.flatten(2) + torch.cat([positions, torch.zeros_like(positions)], 1)


def foreground_share(logits: Tensor) -> Tensor:
    """The softmax share of the second of two classes, as (batch, cells)."""
    return logits.reshape(logits.shape[0], 2, -1).softmax(1)[:, 1]
