"""From head outputs to the common box form."""

import torch
from torch import Tensor

from edgetrack_runtime.manifest import Grid, Layout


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


def boxes_from_edges(edges: Tensor) -> Tensor:
    """`edges` is (batch, 4, cells): left, top, right and bottom, in crop pixels from the crop's middle."""
    return edges.new_tensor([[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]]) @ edges


def single_box_layout(feature_grid: Grid) -> Layout:
    """For a network that answers with one box and no score map."""
    return Layout(window=(1.0,), score_grid=Grid(0.0, feature_grid.stride_px), feature_grid=feature_grid)


def foreground_share(logits: Tensor) -> Tensor:
    """The softmax share of the second of two classes, as (batch, cells)."""
    return logits.reshape(logits.shape[0], 2, -1).softmax(1)[:, 1]
