"""Parts that several of the published networks use."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, AnyGrid, bin_times
from radflow_ros.training.networks.filters import BLUR, resized
from radflow_ros.training.networks.interface import Estimate
from radflow_ros.training.networks.layers import convolution, near_zero_head

TYPICAL_MOTION = 0.02  # a fraction of the sensor's side in a window. Layers see motion in this unit.


def normalised(voxel: Tensor) -> Tensor:
    """Divides by the root mean square, which removes the effect of sensor and contrast, and softly clips outliers."""
    level = (voxel.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-6).sqrt()
    return 4 * functional.softsign(voxel / (3 * level))


def motion_filters(count: int, grid: AnyGrid) -> Tensor:
    """Initial weights for a first layer. With Kaiming initialisation alone, a short run stays at zero flow.

    Each filter adds a spatial derivative in one direction to the temporal one, and comes in both signs.
    """
    tau, share = map(torch.from_numpy, bin_times(grid))
    blur, slope = torch.tensor(BLUR), torch.tensor([-0.5, 0, 0.5])
    angle = (torch.arange(count) // 2 * (4 * math.pi / count))[:, None, None, None]
    over_space = share[:, None, None] * (angle.cos() * slope[:, None] * blur + angle.sin() * blur[:, None] * slope)
    over_time = (12 * share * (tau + 0.5))[:, None, None] * blur[:, None] * blur
    return (over_space + over_time) * (1 - 2 * (torch.arange(count) % 2))[:, None, None, None]


class ConvGru(nn.Module):
    """Both layers take the hidden state followed by the input. `gates` gives twice as many channels as that state."""

    def __init__(self, gates: nn.Module, candidate: nn.Module) -> None:
        super().__init__()
        self.gates, self.candidate = gates, candidate

    def forward(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        gates, count = self.gates(torch.cat([hidden, inputs], dim=1)).sigmoid(), hidden.shape[1]
        update, reset = gates[:, :count], gates[:, count:]
        return hidden + update * (self.candidate(torch.cat([reset * hidden, inputs], dim=1)).tanh() - hidden)


class OutputHeads(nn.Module):
    """Acceleration, sigma and confidence. The estimator needs them, and the published networks give only motion."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.inner = nn.Sequential(convolution(inputs, 16, 1), near_zero_head(16, 4))

    def forward(self, features: Tensor) -> Tensor:
        return 4 * self.inner(features)  # The gain lets a logit change by several units within a short run.

    @staticmethod
    def estimate(motion: Tensor, heads: Tensor, intermediates: list[Tensor]) -> Estimate:
        """`heads` is this module's output, at any resolution, on a Cartesian grid."""
        acceleration, log_sigma, logit = resized(heads, motion.shape[2:]).split([2, 1, 1], dim=1)
        flow = motion + TYPICAL_MOTION / 16 * acceleration
        return Estimate(motion, flow, log_sigma + math.log(PITCH), logit, tuple(intermediates))
