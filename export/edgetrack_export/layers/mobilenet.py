"""MobileNetV3-Small, cut at stride 16."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from edgetrack_export.layers.convolution import conv_norm


class Stage(NamedTuple):
    kernel: int
    hidden: int
    outputs: int
    stride: int
    squeezed: int
    activation: type[nn.Module]


STAGES = (
    Stage(3, 16, 16, 2, 8, nn.ReLU),
    Stage(3, 72, 24, 2, 0, nn.ReLU),
    Stage(3, 88, 24, 1, 0, nn.ReLU),
    Stage(5, 96, 40, 2, 24, nn.Hardswish),
    Stage(5, 240, 40, 1, 64, nn.Hardswish),
    Stage(5, 240, 40, 1, 64, nn.Hardswish),
    Stage(5, 120, 48, 1, 32, nn.Hardswish),
    Stage(5, 144, 48, 1, 40, nn.Hardswish),
    Stage(5, 288, 96, 1, 72, nn.Hardswish),
)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.fc = nn.Sequential(
            nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1), nn.Hardsigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return features * self.fc(F.adaptive_avg_pool2d(features, 1))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, stage: Stage, excite_first: bool) -> None:
        super().__init__()
        kernel, hidden, outputs, stride, squeezed, activation = stage
        expand = [*conv_norm(inputs, hidden), activation(inplace=True)] if hidden != inputs else []
        excite = SqueezeExcite(hidden, squeezed) if squeezed else nn.Identity()
        self.conv = nn.Sequential(
            *expand,
            *conv_norm(hidden, hidden, kernel, stride, groups=hidden),
            *([excite, activation()] if expand and excite_first else [activation(), excite]),
            *conv_norm(hidden, outputs),
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv(features) if self.residual else self.conv(features)


class MobileNetV3(nn.Module):
    """Published weights disagree on whether squeeze-excite comes before the activation or after it."""

    def __init__(self, stages: int, excite_first: bool) -> None:
        super().__init__()
        widths = [16, *(stage.outputs for stage in STAGES[:stages])]
        self.channels = widths[-1]
        self.features = nn.Sequential(
            nn.Sequential(*conv_norm(3, 16, 3, 2), nn.Hardswish(inplace=True)),
            *(InvertedResidual(widths[index], STAGES[index], excite_first) for index in range(stages)),
        )

    def forward(self, crop: Tensor) -> Tensor:
        return self.features(crop)
