"""PWC-Net (Sun et al., 2018), and IRR-PWC (Hur and Roth, 2019) without its occlusion and backward branches."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid
from radflow_ros.training.networks.filters import resized, sample_bilinear
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.layers import MixedPrecision, channels, convolution, near_zero_head
from radflow_ros.training.networks.papers.halves import Halves, match_positions, normalised_features
from radflow_ros.training.networks.papers.parts import TYPICAL_MOTION, OutputHeads

LEAK = 0.1


def cost_volume(newer: Tensor, older: Tensor, radius: int) -> Tensor:
    """(batch, (2 · radius + 1)², rows, columns), offsets in row-major order. Matrix products need no custom kernel."""
    (rows, columns), span = newer.shape[2:], 2 * radius + 1
    newer, older = newer.permute(0, 2, 3, 1), functional.pad(older, (radius,) * 4).transpose(1, 2)
    band = [column * (columns + span) + offset for offset in range(span) for column in range(columns)]
    near = torch.tensor(band, device=newer.device)
    costs = [(newer @ older[:, down : down + rows]).flatten(2).index_select(2, near) for down in range(span)]
    return torch.cat(costs, dim=2).unflatten(2, (span * span, columns)).transpose(1, 2)


class Dense(nn.Module):
    """DenseNet's connections: each layer takes the outputs of all earlier ones."""

    def __init__(self, inputs: int, width: float) -> None:
        super().__init__()
        self.layers, self.outputs = nn.ModuleList(), inputs
        for count in channels(width, 128, 128, 96, 64, 32):
            self.layers.append(convolution(self.outputs, count, leak=LEAK))
            self.outputs += count

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], dim=1)
        return features


class Decoder(nn.Module):
    """Improves the motion at one level; `with_context` adds the dilated context network."""

    def __init__(self, inputs: int, width: float, radius: int, with_context: bool) -> None:
        super().__init__()
        dense = Dense((2 * radius + 1) ** 2 + inputs + 2, width)
        self.radius = radius
        self.dense, self.outputs = MixedPrecision(dense), dense.outputs
        self.step, self.context = MixedPrecision(near_zero_head(dense.outputs, 2, 3)), None
        if with_context:
            counts = [dense.outputs + 2, *channels(width, 128, 128, 128, 96, 64, 32)]
            stages = zip(pairwise(counts), (1, 2, 4, 8, 16, 1), strict=True)
            layers = [convolution(*pair, dilation=dilation, leak=LEAK) for pair, dilation in stages]
            self.context = MixedPrecision(nn.Sequential(*layers, near_zero_head(counts[-1], 2, 3)))

    def forward(
        self, halves: Tensor, reference: Tensor, prior: Tensor, residual: Tensor, unit: float
    ) -> tuple[Tensor, Tensor]:
        """Returns the refined residual and the decoder's features. The layers see motion divided by `unit`."""
        newer, older = normalised_features(halves)
        older = sample_bilinear(older, match_positions(residual.detach()), "zeros")
        costs = functional.leaky_relu(cost_volume(newer, older, self.radius), LEAK)
        features = self.dense(torch.cat([4 * costs, reference, (prior + residual) / unit], dim=1))
        residual = residual + unit * self.step(features)
        if self.context:
            residual = residual + unit * self.context(torch.cat([features, (prior + residual) / unit], dim=1))
        return residual, features


class PyramidNetwork(Network):
    """Works from a sixty-fourth of the grid's resolution up to a quarter."""

    output_heads: OutputHeads

    def __init__(self, grid: AnyGrid, width: float, warm_start: bool) -> None:
        super().__init__()
        self.halves, self.field = Halves(grid, warm_start), (-(-grid.shape[1] // 4), -(-grid.shape[2] // 4))
        self.inputs = ("voxel", "prior") if warm_start else ("voxel",)
        counts = channels(width, 16, 32, 64, 96, 128, 196)
        self.pyramid = nn.ModuleList(
            MixedPrecision(nn.Sequential(convolution(a, b, stride=2, leak=LEAK), convolution(b, b, leak=LEAK)))
            for a, b in pairwise([self.halves.channels, *counts])
        )
        self.level_channels = counts[:0:-1]

    def forward(self, inputs: Inputs) -> Estimate:
        halves, prior = self.halves(inputs)
        levels = [halves]
        for stage in self.pyramid:
            levels.append(stage(levels[-1]))
        residual, motions = torch.zeros_like(prior), []
        for level, halves in enumerate(levels[:1:-1]):
            start, residual = (resized(field, halves.shape[2:]) for field in (prior, residual))
            residual, features = self.decode(level, halves, start, residual)
            motions.append(start + residual)
        return OutputHeads.estimate(motions[-1], self.output_heads(features), motions[:-1])

    def decode(self, level: int, halves: Tensor, prior: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """Level 0 is the coarsest."""
        raise NotImplementedError


class Pwc(PyramidNetwork):
    """A decoder for each level, and the context network at the finest."""

    def __init__(self, grid: AnyGrid, width: float, radius: int, warm_start: bool) -> None:
        super().__init__(grid, width, warm_start)
        inputs = [0, *self.level_channels[1:]]  # The coarsest decoder sees no features.
        decoders = [Decoder(count, width, radius, i == len(inputs) - 1) for i, count in enumerate(inputs)]
        self.decoders, self.output_heads = nn.ModuleList(decoders), OutputHeads(decoders[-1].outputs)

    def decode(self, level: int, halves: Tensor, prior: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoders[level](
            halves, halves[: len(prior), : None if level else 0], prior, residual, TYPICAL_MOTION
        )


class IrrPwc(PyramidNetwork):
    """One decoder and context network for all levels. It sees motion in units of each level's cells."""

    def __init__(self, grid: AnyGrid, width: float, radius: int, warm_start: bool) -> None:
        super().__init__(grid, width, warm_start)
        (common,) = channels(width, 32)
        self.adapters = nn.ModuleList(
            MixedPrecision(convolution(count, common, 1, leak=LEAK)) for count in self.level_channels
        )
        self.decoder = Decoder(common, width, radius, with_context=True)
        self.output_heads = OutputHeads(self.decoder.outputs)

    def decode(self, level: int, halves: Tensor, prior: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        unit = TYPICAL_MOTION / 4 * 2 ** (len(self.adapters) - 1 - level)
        return self.decoder(halves, self.adapters[level](halves[: len(prior)]), prior, residual, unit)
