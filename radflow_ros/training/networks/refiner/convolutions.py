"""The refiner's convolutional parts: motion features at three scales, a U-Net, and the output heads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.layers import constants

SCALES = 3
ENERGY_FLOOR = 1e-3  # about the energy of one event
PRIOR_FEATURES, RESIDUAL_FEATURES = 12, 8  # numbers of input channels


def conv(inputs: int, outputs: int, side: int = 3, stride: int = 1, gain: float = 1.0, bias: bool = True) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=bias)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs * side * side))
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width, gain=1.4), conv(width, width, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(functional.relu(self.first(x)))


def blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(count)))


class MotionEnergy(nn.Module):
    """Products of pairs of space-time filters, divided by the local energy. They ignore contrast and its sign."""

    mean: Tensor

    def __init__(self, moments: int, pairs: int, width: int) -> None:
        super().__init__()
        self.filters, self.pool = conv(moments, 2 * pairs, 4, 2, bias=False), conv(pairs, width, 3, 2, bias=False)
        self.level = conv(1, width, 1, gain=0.5)
        constants(self, mean=np.full((1, moments, 4, 4), 1 / (16 * moments)))

    def forward(self, moments: Tensor) -> Tensor:
        first, second = self.filters(moments).chunk(2, dim=1)
        energy = functional.conv2d(moments * moments, self.mean, stride=4)  # ONNX Runtime's own mean is slower.
        energy = functional.avg_pool2d(energy, 3, 1, 1) + ENERGY_FLOOR
        return self.pool(first * second) / energy + self.level(energy.log() / 2 + 2)


class Encoder(nn.Module):
    """A U-Net with four levels, from the prior's resolution down to an eighth of it. `Decoder` is its last level."""

    def __init__(self, moments: int, pairs: int, widths: Sequence[int], down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        self.energies = nn.ModuleList(MotionEnergy(moments, pairs, width) for width in widths[:SCALES])
        self.enter = nn.ModuleList(
            [conv(PRIOR_FEATURES, widths[0], 1), *(conv(a, b, 3, 2) for a, b in pairwise(widths))]
        )
        self.down = nn.ModuleList(map(blocks, widths, down))
        self.whole = conv(widths[3], widths[3], 1)  # global context, from the mean over the whole image
        self.narrow = nn.ModuleList(conv(b, a, 1, gain=0.7) for a, b in pairwise(widths))
        self.up = nn.ModuleList(map(blocks, widths[1:], up[1:]))
        self.head = conv(widths[1], 7, 1, gain=0.02)

    def forward(self, moments: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Features at the prior's resolution. At half of it: a step (4 channels), and its weight in the fit (3)."""
        levels = []
        for level, (enter, down) in enumerate(zip(self.enter, self.down, strict=True)):
            x = enter(x)
            if level < SCALES:
                moments = functional.avg_pool2d(moments, 4, 2, 1) if level else moments
                x = x + self.energies[level](moments)
            levels.append(x := down(x))
        x = x + self.whole(functional.relu(x).mean(dim=(2, 3), keepdim=True))
        for level in (2, 1):
            x = self.up[level - 1](levels[level] + resized(self.narrow[level](x), levels[level].shape[2:]))
        return levels[0] + resized(self.narrow[0](x), levels[0].shape[2:]), self.head(x)


class Decoder(nn.Module):
    # A step; for each quarter of a cell, ten upsampling logits; each quarter's log sigma; and the confidence's logit.
    HEADS = (4, 40, 4, 1)

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.enter, self.blocks = conv(RESIDUAL_FEATURES, width, 1), blocks(width, depth)
        self.head = conv(width, sum(self.HEADS), 1, gain=0.02)

    def forward(self, x: Tensor, residuals: Tensor) -> Tensor:
        return self.head(self.blocks(x + self.enter(residuals)))
