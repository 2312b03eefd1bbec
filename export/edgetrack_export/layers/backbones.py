"""The stride-8 backbones of the Siamese trackers. Each returns a list of levels, the shallowest first.

Strided layers are unpadded, which keeps every map centred on its crop.
"""

from torch import Tensor, nn

from edgetrack_export.layers.convolution import conv_norm


class AlexNet(nn.Module):
    channels = (256,)

    def __init__(self) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
            return conv_norm(inputs, outputs, kernel, stride, bias=True, padded=False)

        self.features = nn.Sequential(
            *(*conv(3, 96, 11, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(*conv(96, 256, 5), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(*conv(256, 384, 3), nn.ReLU()),
            *(*conv(384, 384, 3), nn.ReLU()),
            *conv(384, 256, 3),
        )

    def forward(self, crop: Tensor) -> list[Tensor]:
        return [self.features(crop)]


def _tapped(features: Tensor, backbone: nn.Module, levels: tuple[int, ...]) -> list[Tensor]:
    """Run `layer1` onwards, keeping the outputs of the layers numbered in `levels`."""
    outputs = [features]
    for number in range(1, levels[-1] + 1):
        outputs.append(backbone.get_submodule(f"layer{number}")(outputs[-1]))
    return [outputs[number] for number in levels]


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, dilation: int, shortcut_kernel: int) -> None:
        super().__init__()
        outputs, padded = 4 * width, stride == 1
        self.conv1, self.bn1 = conv_norm(inputs, width)
        self.conv2, self.bn2 = conv_norm(width, width, 3, stride, dilation=dilation, padded=padded)
        self.conv3, self.bn3 = conv_norm(width, outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.extend(
                conv_norm(inputs, outputs, shortcut_kernel, stride, dilation=dilation, padded=padded)
            )

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())).relu()
        return (self.bn3(self.conv3(hidden)) + self.downsample(features)).relu()


class ResNet50(nn.Module):
    channels = (512, 1024, 2048)
    # Width, blocks, stride, dilation, and the shortcut's kernel.
    _LAYERS = ((64, 3, 1, 1, 1), (128, 4, 2, 1, 3), (256, 6, 1, 2, 3), (512, 3, 1, 4, 3))

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(3, 64, 7, stride=2, padded=False)
        self.pool = nn.MaxPool2d(3, 2, padding=1)
        inputs = 64
        for number, (width, blocks, stride, dilation, kernel) in enumerate(self._LAYERS, start=1):
            first = Bottleneck(inputs, width, stride, max(dilation // 2, 1), kernel)
            inputs = 4 * width
            rest = (Bottleneck(inputs, width, 1, dilation, kernel) for _ in range(blocks - 1))
            self.add_module(f"layer{number}", nn.Sequential(first, *rest))

    def forward(self, crop: Tensor) -> list[Tensor]:
        return _tapped(self.pool(self.bn1(self.conv1(crop)).relu()), self, levels=(2, 3, 4))


class ExpandingBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int, dilation: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        depthwise = conv_norm(hidden, hidden, 3, stride, hidden, dilation=dilation, padded=stride == 1)
        self.conv = nn.Sequential(
            *conv_norm(inputs, hidden), nn.ReLU6(), *depthwise, nn.ReLU6(), *conv_norm(hidden, outputs)
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv(features) if self.residual else self.conv(features)


class MobileNetV2(nn.Module):
    """At 1.4 times the usual width."""

    channels = (44, 134, 448)
    # Outputs, expansion, stride, and each block's dilation.
    _LAYERS = (
        (22, 1, 1, (1,)),
        (33, 6, 2, (1, 1)),
        (44, 6, 2, (1, 1, 1)),
        (89, 6, 1, (1, 2, 2, 2)),
        (134, 6, 1, (2, 2, 2)),
        (224, 6, 1, (2, 4, 4)),
        (448, 6, 1, (4,)),
    )

    def __init__(self) -> None:
        super().__init__()
        inputs = 44
        self.layer0 = nn.Sequential(*conv_norm(3, inputs, 3, stride=2, padded=False), nn.ReLU6())
        for number, (outputs, expansion, stride, dilations) in enumerate(self._LAYERS, start=1):
            first = ExpandingBlock(inputs, outputs, expansion, stride, dilations[0])
            rest = (ExpandingBlock(outputs, outputs, expansion, 1, dilation) for dilation in dilations[1:])
            self.add_module(f"layer{number}", nn.Sequential(first, *rest))
            inputs = outputs

    def forward(self, crop: Tensor) -> list[Tensor]:
        return _tapped(self.layer0(crop), self, levels=(3, 5, 7))
