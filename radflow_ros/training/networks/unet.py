"""Convolutional parts. They alone may run in 16 bits: coordinates and solving need 32."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from radflow_ros.training.networks.filters import resized


class Reduced(nn.Module):
    """Runs `inner` in its weights' precision, or in training's `mixed` one, between 32-bit inputs and outputs."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner
        self.mixed: torch.dtype | None = None

    def forward(self, images: Tensor) -> Tensor:
        if self.mixed is None:
            return self.inner(images.to(next(self.inner.parameters()).dtype)).float()
        with torch.autocast(images.device.type, self.mixed):
            images = images.to(self.mixed, memory_format=torch.channels_last)
            return self.inner(images).to(torch.float32, memory_format=torch.contiguous_format)


def convolution(inputs: int, outputs: int, side: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU(inplace=True))


def quiet_head(inputs: int, outputs: int) -> nn.Conv2d:
    """A last layer that starts near zero, so that training starts from plain least squares."""
    layer = nn.Conv2d(inputs, outputs, 1)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=1e-3)
    return layer


class UNet(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.enter = nn.Sequential(convolution(inputs, widths[0], 1), convolution(widths[0], widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(convolution(a, b, stride=2), convolution(b, b)) for a, b in pairwise(widths)
        )
        self.whole = nn.Conv2d(widths[-1], widths[-1], 1)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(convolution(a, a) for a in widths[:-1])

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.enter(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels[-1] + self.whole(levels[-1].mean(dim=(2, 3), keepdim=True))
        for skip, narrow, up in reversed(list(zip(levels, self.narrow, self.up, strict=False))):
            features = up(skip + resized(narrow(features), skip.shape[2:]))
        return features
