"""The centre head of OSTrack and VitTrack: a score, an offset and a size for every cell."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn import functional as F

from edgetrack_export.layers.boxes import cell_positions
from edgetrack_export.layers.transformer import to_map
from edgetrack_export.model import middle
from edgetrack_runtime.manifest import Grid

STRIDE_PX = 16
TOWER_DEPTH = 4
PATCH_CELLS = 2 * TOWER_DEPTH + 1


def _bounded_sigmoid(logits: Tensor) -> Tensor:
    return logits.sigmoid().clamp(1e-4, 1 - 1e-4)


class Towers(nn.Module):
    """Branches of 3x3 convolutions that halve in width, each ending in a pointwise prediction."""

    def __init__(self, inputs: int, width: int, outputs_by_tower: dict[str, int], batch_norm: bool) -> None:
        super().__init__()
        widths = [inputs, *(width >> layer for layer in range(TOWER_DEPTH))]
        for tower, outputs in outputs_by_tower.items():
            for layer, (before, after) in enumerate(pairwise(widths), start=1):
                norm = nn.BatchNorm2d(after) if batch_norm else nn.Identity()
                stage = nn.Sequential(nn.Conv2d(before, after, 3, padding=1), norm, nn.ReLU())
                self.add_module(f"conv{layer}_{tower}", stage)
            self.add_module(f"conv5_{tower}", nn.Conv2d(widths[-1], outputs, 1))

    def _layers(self, tower: str) -> list:
        return [self.get_submodule(f"conv{layer}_{tower}") for layer in range(1, TOWER_DEPTH + 2)]

    def tower(self, name: str, features: Tensor) -> Tensor:
        for layer in self._layers(name):
            features = layer(features)
        return features


class CentreHead(Towers):
    def __init__(self, inputs: int, width: int, search_px: int, batch_norm: bool) -> None:
        super().__init__(inputs, width, {"ctr": 1, "offset": 2, "size": 2}, batch_norm)
        self.search_px = search_px

    def scores(self, features: Tensor) -> Tensor:
        return _bounded_sigmoid(self.tower("ctr", features)).flatten(1)

    def boxes(self, features: Tensor) -> Tensor:
        return self._boxes(lambda name: self.tower(name, features), self._corners(int(features.shape[-1])))

    def box_at(self, tokens: Tensor, cell: Tensor) -> Tensor:
        """One cell's box, from the patch that it depends on. For a batch of one."""
        cells = round(int(tokens.shape[1]) ** 0.5)
        outside = cells * cells
        index = np.pad(np.arange(outside).reshape(cells, cells), TOWER_DEPTH, constant_values=outside)
        patches = sliding_window_view(index, (PATCH_CELLS, PATCH_CELLS)).reshape(outside, -1)
        patch_index = torch.tensor(patches, dtype=torch.int32)[cell]
        patch = to_map(F.pad(tokens[0], (0, 0, 0, 1))[patch_index])
        inside = (patch_index != outside).float().view(1, 1, PATCH_CELLS, PATCH_CELLS)
        return self._boxes(
            lambda name: self._patch_tower(name, patch, inside), self._corners(cells)[..., cell]
        )

    def _patch_tower(self, name: str, patch: Tensor, inside: Tensor) -> Tensor:
        *stages, predict = self._layers(name)
        for conv, norm, activation in stages:
            patch = activation(norm(F.conv2d(patch, conv.weight, conv.bias)))
            if (side := int(patch.shape[-1])) > 1:
                # Cells beyond the map must read as the zero padding that the whole tower would see.
                patch = patch * middle(middle(inside, side, dim=2), side, dim=3)
        return predict(patch)

    def _corners(self, cells: int) -> Tensor:
        return cell_positions(Grid(-STRIDE_PX * cells / 2, STRIDE_PX), cells)

    def _boxes(self, tower: Callable[[str], Tensor], corners: Tensor) -> Tensor:
        centres = corners + tower("offset").flatten(2) * STRIDE_PX
        return torch.cat([centres, _bounded_sigmoid(tower("size")).flatten(2) * self.search_px], 1)
