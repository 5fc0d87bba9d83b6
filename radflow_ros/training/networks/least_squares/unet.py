"""The U-Net that weights and corrects the solutions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.layers import convolution


class UNet(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.enter = nn.Sequential(convolution(inputs, widths[0], 1), convolution(widths[0], widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(convolution(a, b, stride=2), convolution(b, b)) for a, b in pairwise(widths)
        )
        self.context = nn.Conv2d(widths[-1], widths[-1], 1)  # of the mean over the image
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(convolution(a, a) for a in widths[:-1])

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.enter(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels[-1] + self.context(levels[-1].mean(dim=(2, 3), keepdim=True))
        for skip, narrow, up in reversed(list(zip(levels, self.narrow, self.up, strict=False))):
            features = up(skip + resized(narrow(features), skip.shape[2:]))
        return features
