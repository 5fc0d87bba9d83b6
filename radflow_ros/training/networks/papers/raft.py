"""RAFT (Teed and Deng, 2020): all-pairs correlation at an eighth of the grid's resolution, looked up by a ConvGRU."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid, CartesianGrid
from radflow_ros.training.networks.filters import cell_centres, resized, sample_bilinear
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.layers import MixedPrecision, channels, convolution, near_zero_head
from radflow_ros.training.networks.papers.halves import Halves, match_positions, normalised_features
from radflow_ros.training.networks.papers.parts import TYPICAL_MOTION, ConvGru, OutputHeads, motion_filters

STRIDE = 8  # of the encoders
LEVELS = 4  # of the correlation pyramid
Norm = Callable[[int], nn.Module]


def _normed(inputs: int, outputs: int, side: int, stride: int, norm: Norm) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, side, stride)[0], norm(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        first, second = _normed(inputs, outputs, 3, stride, norm), _normed(outputs, outputs, 3, 1, norm)
        self.branch = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
        self.stride, self.skip = stride, nn.Identity() if stride == 1 else _normed(inputs, outputs, 1, 1, norm)

    def forward(self, images: Tensor) -> Tensor:
        # With AVX-512, torch crashes in the backward pass of a narrow 1×1 convolution that has a stride of its own.
        return (self.skip(images[..., :: self.stride, :: self.stride]) + self.branch(images)).relu()


def encoder(inputs: int, outputs: int, width: float, norm: Norm) -> MixedPrecision:
    a, b, c = channels(width, 64, 96, 128)
    stages = (a, a, 1), (a, a, 1), (a, b, 2), (b, b, 1), (b, c, 2), (c, c, 1)
    blocks = [ResidualBlock(*stage, norm) for stage in stages]
    first = _normed(inputs, a, 7, 2, norm)
    # The initial filters are smoothed. Otherwise a shift by part of a cell changes the features too much to match.
    for weight in nn.Sequential(*blocks).parameters():
        if weight.ndim == 4 and weight.shape[3] == 3:
            weight.data = 0.3 * weight.data + 3 * weight.data.mean(dim=(2, 3), keepdim=True)
    weight = first.get_parameter("0.weight")
    weight.data = 0.1 * weight.data + resized(motion_filters(a, CartesianGrid(bins=inputs)), (7, 7))
    return MixedPrecision(nn.Sequential(first, nn.ReLU(), *blocks, nn.Conv2d(c, outputs, 1)))


class Update(nn.Module):
    """The motion encoder, then a GRU along the rows and one along the columns."""

    def __init__(self, hidden: int, width: float, radius: int) -> None:
        super().__init__()
        a, b, c, d = channels(width, 256, 192, 128, 64)
        self.costs = nn.Sequential(convolution(LEVELS * (2 * radius + 1) ** 2, a, 1), convolution(a, b))
        self.motion = nn.Sequential(convolution(2, c, 7), convolution(c, d))
        self.join = convolution(b + d, hidden - 2)
        self.grus = nn.ModuleList(
            ConvGru(*(nn.Conv2d(3 * hidden, count, side, padding=padding) for count in (2 * hidden, hidden)))
            for side, padding in (((1, 5), (0, 2)), ((5, 1), (2, 0)))
        )

    def forward(self, hidden: Tensor, context: Tensor, costs: Tensor, motion: Tensor) -> Tensor:
        encoded = self.join(torch.cat([self.costs(costs), self.motion(motion)], dim=1))
        inputs = torch.cat([context, encoded, motion], dim=1)
        for gru in self.grus:
            hidden = gru(hidden, inputs)
        return hidden


class Correlation:
    def __init__(self, newer: Tensor, older: Tensor, radius: int) -> None:
        pairs = newer.flatten(2).transpose(1, 2) @ older.flatten(2)
        self._pyramid = [pairs.reshape(-1, 1, *older.shape[2:])]
        for _ in range(LEVELS - 1):
            self._pyramid.append(functional.avg_pool2d(self._pyramid[-1], 2))
        span = 2 * radius + 1
        around = span * cell_centres((span, span), newer.device)
        self._around = [around / newer.new_tensor([[[level.shape[3]]], [[level.shape[2]]]]) for level in self._pyramid]

    def lookup(self, positions: Tensor) -> Tensor:
        """(batch, LEVELS · (2 · radius + 1)², rows, columns)."""
        centres = positions.permute(0, 2, 3, 1).reshape(-1, 2, 1, 1)
        found = [
            sample_bilinear(level, centres + around, "zeros")
            for level, around in zip(self._pyramid, self._around, strict=True)
        ]
        return torch.cat(found, dim=1).reshape(len(positions), *positions.shape[2:], -1).permute(0, 3, 1, 2)


class Raft(Network):
    def __init__(self, grid: AnyGrid, width: float, iterations: int, radius: int, warm_start: bool) -> None:
        super().__init__()
        self.iterations, self.radius = iterations, radius
        self.field = STRIDE * -(-grid.shape[1] // STRIDE), STRIDE * -(-grid.shape[2] // STRIDE)
        self.inputs = ("voxel", "prior") if warm_start else ("voxel",)
        self.halves, (hidden, wide) = Halves(grid, warm_start), channels(width, 128, 256)
        self.features = encoder(self.halves.channels, wide, width, nn.InstanceNorm2d)
        self.context = encoder(self.halves.channels, 2 * hidden, width, nn.BatchNorm2d)
        self.update = MixedPrecision(Update(hidden, width, radius))
        self.step = MixedPrecision(nn.Sequential(convolution(hidden, wide), near_zero_head(wide, 2, 3)))
        self.mask = MixedPrecision(nn.Sequential(convolution(hidden, wide), near_zero_head(wide, 9 * STRIDE * STRIDE)))
        self.output_heads = OutputHeads(hidden)

    def forward(self, inputs: Inputs) -> Estimate:
        halves, prior = self.halves(inputs)
        correlation = Correlation(*normalised_features(self.features(halves)), self.radius)
        hidden, context = self.context(halves[: len(inputs.voxel)]).chunk(2, dim=1)
        hidden, context, motions = hidden.tanh(), context.relu(), [functional.avg_pool2d(prior, STRIDE)]
        for _ in range(self.iterations):
            motion = motions[-1].detach()
            costs = correlation.lookup(match_positions(motion - motions[0]))
            hidden = self.update(hidden, context, 4 * costs, motion / TYPICAL_MOTION)
            motions.append(motion + TYPICAL_MOTION * self.step(hidden))
        return OutputHeads.estimate(
            convex_upsampled(motions[-1], self.mask(hidden)), self.output_heads(hidden), motions[1:-1]
        )


def convex_upsampled(motion: Tensor, mask: Tensor) -> Tensor:
    """Each fine cell is a weighted mean of the 3×3 coarse ones around it."""
    batch, _, rows, columns = motion.shape
    padded = functional.pad(motion, (1, 1, 1, 1), mode="replicate")
    around = torch.stack([padded[:, :, i : i + rows, j : j + columns] for i in range(3) for j in range(3)], dim=-1)
    weights = mask.permute(0, 2, 3, 1).unflatten(3, (9, STRIDE * STRIDE)).softmax(dim=3)
    fine = (around.permute(0, 2, 3, 1, 4) @ weights).unflatten(4, (STRIDE, STRIDE))
    return fine.permute(0, 3, 1, 4, 2, 5).reshape(batch, 2, STRIDE * rows, STRIDE * columns)
