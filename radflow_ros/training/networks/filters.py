"""Fixed linear steps on (batch, channels, rows, columns). Images are zero beyond their borders."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

BLUR = (0.25, 0.5, 0.25)
HALVE = (0.125, 0.375, 0.375, 0.125)


def filtered(images: Tensor, down: Sequence[float], across: Sequence[float], stride: int = 1) -> Tensor:
    channels = images.shape[1]
    taps = torch.tensor([[[[a * b for b in across] for a in down]]] * channels, device=images.device)
    return functional.conv2d(images, taps, stride=stride, padding=1, groups=channels)


def halved(images: Tensor) -> Tensor:
    return filtered(images, HALVE, HALVE, stride=2)


def resized(images: Tensor, shape: Sequence[int]) -> Tensor:
    return functional.interpolate(images, size=tuple(shape), mode="bilinear", align_corners=False)


def cell_centres(shape: Sequence[int]) -> Tensor:
    """(2, rows, columns): x and y from the image's centre, in its sides."""
    y, x = torch.meshgrid(*[(torch.arange(side) + 0.5) / side - 0.5 for side in shape], indexing="ij")
    return torch.stack([x, y])
