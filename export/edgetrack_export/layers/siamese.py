"""What the stride-8 Siamese trackers share: their geometry, neck and correlation heads."""

from typing import Any

import torch
from torch import Tensor, nn

from edgetrack_export.layers.boxes import centred_grid
from edgetrack_export.layers.convolution import conv_norm, depthwise_correlation, named_sequence
from edgetrack_export.model import TemplateState, TrackerModel, hann_window, middle
from edgetrack_runtime.manifest import Crop, Grid, Layout

STRIDE_PX = 8
WIDTH = 256
TEMPLATE_PX = 127
# Checkpoints number the three levels after ResNet's layers.
LEVELS = (2, 3, 4)
_KERNEL_CELLS = 7
_MIN_SCORE_CELLS = 9


def siamese_crop(search_px: int, **settings: Any) -> Crop:
    """Both crops see the frame at one scale."""
    return Crop(
        **{"rule": "context", **settings},
        template_px=TEMPLATE_PX,
        template_factor=1.0,
        search_px=search_px,
        search_factor=search_px / TEMPLATE_PX,
    )


class SiameseTracker(TrackerModel):
    # Sides of the score map and the feature map, at the full search size.
    score_cells = 25
    feature_cells = 31
    # How far the feature map's middle lies from the crop's.
    feature_shift_px = 0.0

    def layout(self, search_px: int) -> Layout:
        fewer = (self.crop.search_px - search_px) // STRIDE_PX
        features = centred_grid(STRIDE_PX, self.feature_cells - fewer)
        return Layout(
            window=hann_window(self.score_cells - fewer, self.score_cells, zero_ends=True),
            score_grid=centred_grid(STRIDE_PX, self.score_cells - fewer),
            feature_grid=Grid(features.first_px + self.feature_shift_px, STRIDE_PX),
        )

    def smaller_search_sizes_px(self) -> list[int]:
        fewer_cells = range(4, self.score_cells - _MIN_SCORE_CELLS + 1, 4)
        return [self.crop.search_px - STRIDE_PX * fewer for fewer in fewer_cells]


class ThreeLevelTracker(SiameseTracker):
    """Matches the template at three depths of one backbone."""

    crop = siamese_crop(255)

    def __init__(self, backbone: nn.Module, channels: tuple[int, ...]) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = nn.ModuleDict(
            {
                f"downsample{level}": named_sequence(downsample=nn.Sequential(*conv_norm(inputs, WIDTH)))
                for level, inputs in zip(LEVELS, channels, strict=True)
            }
        )

    def levels(self, crop: Tensor) -> list[Tensor]:
        return [reduce(level) for reduce, level in zip(self.neck.values(), self.backbone(crop), strict=True)]

    def template(self, *crops: Tensor) -> TemplateState:
        return tuple(
            middle(middle(level, _KERNEL_CELLS, 2), _KERNEL_CELLS, 3) for level in self.levels(crops[0])
        )


class CorrelationBranch(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.conv_kernel, self.conv_search = (
            nn.Sequential(*conv_norm(WIDTH, WIDTH, 3, padded=False), nn.ReLU()) for _ in range(2)
        )
        self.head = nn.Sequential(*conv_norm(WIDTH, WIDTH), nn.ReLU(), nn.Conv2d(WIDTH, outputs, 1))

    def forward(self, kernel: Tensor, search: Tensor) -> Tensor:
        return self.head(depthwise_correlation(self.conv_search(search), self.conv_kernel(kernel)))


class CorrelationHead(nn.Module):
    """One level's class logits and box terms, for `anchors` candidates a cell."""

    def __init__(self, anchors: int) -> None:
        super().__init__()
        self.cls, self.loc = CorrelationBranch(2 * anchors), CorrelationBranch(4 * anchors)

    def forward(self, kernel: Tensor, search: Tensor) -> tuple[Tensor, Tensor]:
        return self.cls(kernel, search), self.loc(kernel, search)


class MixedHeads(nn.Module):
    """A correlation head for each level, and their outputs' weighted mean."""

    def __init__(self, anchors: int, learned_mix: bool = True, distances: bool = False) -> None:
        """With `distances`, each level's box terms are scaled logarithms, undone before they are mixed."""
        super().__init__()
        self.levels = nn.ModuleDict({str(level): CorrelationHead(anchors) for level in LEVELS})
        self.cls_weight, self.loc_weight, self.loc_scale = (
            nn.Parameter(torch.ones(len(LEVELS))) if learned else None
            for learned in (learned_mix, learned_mix, distances)
        )

    def forward(self, kernels: TemplateState, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        answers = [head(*pair) for head, *pair in zip(self.levels.values(), kernels, levels, strict=True)]
        logits, terms = (torch.stack(maps, 1) for maps in zip(*answers, strict=True))
        if self.loc_scale is not None:
            terms = (terms * self.loc_scale.view(-1, 1, 1, 1)).exp()
        return _mixed(logits, self.cls_weight), _mixed(terms, self.loc_weight)


def _mixed(maps: Tensor, weights: Tensor | None) -> Tensor:
    return maps.mean(1) if weights is None else (maps * weights.softmax(0).view(-1, 1, 1, 1)).sum(1)
