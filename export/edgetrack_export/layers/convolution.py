"""Small convolutional parts."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional as F


def conv_norm(
    inputs: int,
    outputs: int,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    bias: bool = False,
    dilation: int = 1,
    padded: bool = True,
) -> list[nn.Module]:
    """A convolution and its batch norm. Padding keeps an odd kernel's output the size of its input."""
    padding = dilation * ((kernel - 1) // 2) if padded else 0
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias)
    return [conv, nn.BatchNorm2d(outputs)]


def named_sequence(**layers: nn.Module) -> nn.Sequential:
    """For checkpoints whose keys name the layers of a sequence instead of numbering them."""
    return nn.Sequential(OrderedDict(layers))


def depthwise_correlation(search: Tensor, kernel: Tensor, padding: int = 0) -> Tensor:
    """Slide each channel of `kernel` over the same channel of `search`."""
    batch, channels, rows, columns = (int(size) for size in kernel.shape)
    planes = search.reshape(1, batch * channels, *search.shape[2:])
    response = F.conv2d(
        planes, kernel.reshape(-1, 1, rows, columns), padding=padding, groups=batch * channels
    )
    return response.reshape(batch, channels, *response.shape[2:])


def pixel_correlation(search: Tensor, kernel: Tensor) -> Tensor:
    """One output channel for each template cell: its dot product with every search cell."""
    response = kernel.flatten(2).transpose(1, 2) @ search.flatten(2)
    return response.reshape(search.shape[0], -1, *search.shape[2:])
