"""Inception v3 as SiamFC++ cuts it: stride 8, ending after the 7x7 blocks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgetrack_export.layers.convolution import named_sequence

_EPS = 1e-3
# Cells at each side that have seen too much padding to be used.
_BORDER_CELLS = 4


class Step(NamedTuple):
    outputs: int
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1


def _unit(inputs: int, step: Step, padded: bool) -> nn.Sequential:
    padding = (step.kernel[0] // 2, step.kernel[1] // 2) if padded else (0, 0)
    conv = nn.Conv2d(inputs, step.outputs, step.kernel, step.stride, padding, bias=False)
    return named_sequence(conv=conv, bn=nn.BatchNorm2d(step.outputs, _EPS), relu=nn.ReLU())


class Mixed(nn.Module):
    """Branches side by side, then a pooled one. With no `pooled` outputs, that one halves the grid."""

    def __init__(self, inputs: int, pooled: int, **branches: list[Step]) -> None:
        super().__init__()
        self._branches: list[list[str]] = []
        for branch, steps in branches.items():
            names = [branch] if len(steps) == 1 else [f"{branch}_{n + 1}" for n in range(len(steps))]
            widths = [inputs, *(step.outputs for step in steps)]
            for name, width, step in zip(names, widths, steps, strict=False):
                self.add_module(name, _unit(width, step, padded=step.stride == 1))
            self._branches.append(names)
        self.branch_pool = _unit(inputs, Step(pooled), padded=False) if pooled else None

    def forward(self, features: Tensor) -> Tensor:
        outputs = []
        for names in self._branches:
            outputs.append(features)
            for name in names:
                outputs[-1] = self.get_submodule(name)(outputs[-1])
        if self.branch_pool is None:
            return torch.cat([*outputs, F.max_pool2d(features, 3, 2)], 1)
        return torch.cat([*outputs, self.branch_pool(F.avg_pool2d(features, 3, 1, padding=1))], 1)


def _mixed_5x5(inputs: int, pooled: int) -> Mixed:
    return Mixed(
        inputs,
        pooled,
        branch1x1=[Step(64)],
        branch5x5=[Step(48), Step(64, (5, 5))],
        branch3x3dbl=[Step(64), Step(96, (3, 3)), Step(96, (3, 3))],
    )


def _mixed_7x7(width: int) -> Mixed:
    across, down = (1, 7), (7, 1)
    return Mixed(
        768,
        192,
        branch1x1=[Step(192)],
        branch7x7=[Step(width), Step(width, across), Step(192, down)],
        branch7x7dbl=[
            Step(width),
            Step(width, down),
            Step(width, across),
            Step(width, down),
            Step(192, across),
        ],
    )


class InceptionV3(nn.Module):
    channels = (256,)

    def __init__(self) -> None:
        super().__init__()
        self.features = named_sequence(
            Conv2d_1a_3x3=_unit(3, Step(32, (3, 3), stride=2), padded=False),
            Conv2d_2a_3x3=_unit(32, Step(32, (3, 3)), padded=False),
            Conv2d_2b_3x3=_unit(32, Step(64, (3, 3)), padded=True),
            pool=nn.MaxPool2d(3, 2),
            Conv2d_3b_1x1=_unit(64, Step(80), padded=False),
            Conv2d_4a_3x3=_unit(80, Step(192, (3, 3)), padded=False),
            Mixed_5b=_mixed_5x5(192, 32),
            Mixed_5c=_mixed_5x5(256, 64),
            Mixed_5d=_mixed_5x5(288, 64),
            Mixed_6a=Mixed(
                288,
                0,
                branch3x3=[Step(384, (3, 3), stride=2)],
                branch3x3dbl=[Step(64), Step(96, (3, 3)), Step(96, (3, 3), stride=2)],
            ),
            Mixed_6b=_mixed_7x7(128),
            Mixed_6c=_mixed_7x7(160),
            Mixed_6d=_mixed_7x7(160),
            Mixed_6e=_mixed_7x7(192),
        )
        self.channel_reduce = nn.Sequential(nn.Conv2d(768, 256, 1), nn.BatchNorm2d(256, _EPS))

    def forward(self, crop: Tensor) -> list[Tensor]:
        inner = slice(_BORDER_CELLS, -_BORDER_CELLS)
        return [self.channel_reduce(self.features(crop)[:, :, inner, inner])]
