"""PWC-Net (Sun et al., 2018), and IRR-PWC (Hur and Roth, 2019) without its occlusion and backward branches."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.training.networks.estimate import Estimate, Inputs, Network
from radflow_ros.training.networks.filters import read, resized
from radflow_ros.training.networks.layers import UNIT, Reduced, Verdict, channels, convolution, quiet_head
from radflow_ros.training.networks.papers.halves import Halves, comparable, matches

if TYPE_CHECKING:
    from radflow_ros.training.networks.catalogue import Architecture

RADIUS = 4  # of the search at each level, in its cells
SPAN = 2 * RADIUS + 1
LEAK = 0.1


def cost_volume(newer: Tensor, older: Tensor) -> Tensor:
    """(batch, SPAN², rows, columns), by offset down and then across. A matrix product a row needs no special kernel."""
    rows, columns = newer.shape[2:]
    newer, older = newer.permute(0, 2, 3, 1), functional.pad(older, (RADIUS,) * 4).transpose(1, 2)
    band = [column * (columns + SPAN) + offset for offset in range(SPAN) for column in range(columns)]
    near = torch.tensor(band, device=newer.device)
    costs = [(newer @ older[:, down : down + rows]).flatten(2).index_select(2, near) for down in range(SPAN)]
    return torch.cat(costs, dim=2).unflatten(2, (SPAN * SPAN, columns)).transpose(1, 2)


class Dense(nn.Module):
    """Each layer reads all before it."""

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

    def __init__(self, inputs: int, width: float, with_context: bool) -> None:
        super().__init__()
        dense = Dense(SPAN * SPAN + inputs + 2, width)
        self.dense, self.outputs = Reduced(dense), dense.outputs
        self.step, self.context = Reduced(quiet_head(dense.outputs, 2, 3)), None
        if with_context:
            counts = [dense.outputs + 2, *channels(width, 128, 128, 128, 96, 64, 32)]
            stages = zip(pairwise(counts), (1, 2, 4, 8, 16, 1), strict=True)
            layers = [convolution(*pair, dilation=dilation, leak=LEAK) for pair, dilation in stages]
            self.context = Reduced(nn.Sequential(*layers, quiet_head(counts[-1], 2, 3)))

    def forward(self, halves: Tensor, described: Tensor, motion: Tensor, unit: float) -> tuple[Tensor, Tensor]:
        """The motion, which the layers see in `unit`s, and the features behind it."""
        newer, older = comparable(halves)
        costs = functional.leaky_relu(cost_volume(newer, read(older, matches(motion.detach()), "zeros")), LEAK)
        features = self.dense(torch.cat([4 * costs, described, motion / unit], dim=1))
        motion = motion + unit * self.step(features)
        if self.context:
            motion = motion + unit * self.context(torch.cat([features, motion / unit], dim=1))
        return motion, features


class PyramidNetwork(Network):
    """Works from a sixty-fourth of the grid's resolution up to a quarter."""

    verdict: Verdict

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.halves = Halves(architecture.voxel_grid)
        counts = channels(architecture.width, 16, 32, 64, 96, 128, 196)
        self.pyramid = nn.ModuleList(
            Reduced(nn.Sequential(convolution(a, b, stride=2, leak=LEAK), convolution(b, b, leak=LEAK)))
            for a, b in pairwise([self.halves.channels, *counts])
        )
        self.level_channels = counts[:0:-1]

    def forward(self, inputs: Inputs) -> Estimate:
        levels = [self.halves(inputs.voxel)]
        for stage in self.pyramid:
            levels.append(stage(levels[-1]))
        motions = [torch.zeros_like(levels[-1][: len(inputs.voxel), :2])]
        for level, halves in enumerate(levels[:1:-1]):
            motion, features = self.decode(level, halves, resized(motions[-1], halves.shape[2:]))
            motions.append(motion)
        return Verdict.estimate(motion, self.verdict(features), motions[1:-1])

    def decode(self, level: int, halves: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        """Level 0 is the coarsest."""
        raise NotImplementedError


class Pwc(PyramidNetwork):
    """A decoder for each level, and the context network at the finest."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        described = [0, *self.level_channels[1:]]  # The coarsest decoder sees no features.
        decoders = [Decoder(count, architecture.width, i == len(described) - 1) for i, count in enumerate(described)]
        self.decoders, self.verdict = nn.ModuleList(decoders), Verdict(decoders[-1].outputs)

    def decode(self, level: int, halves: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoders[level](halves, halves[: len(motion), : None if level else 0], motion, UNIT)


class IrrPwc(PyramidNetwork):
    """One decoder and context network for all levels. It sees motion in proportion to each level's cells."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        (common,) = channels(architecture.width, 32)
        self.adapters = nn.ModuleList(
            Reduced(convolution(count, common, 1, leak=LEAK)) for count in self.level_channels
        )
        self.decoder = Decoder(common, architecture.width, with_context=True)
        self.verdict = Verdict(self.decoder.outputs)

    def decode(self, level: int, halves: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        unit = UNIT / 4 * 2 ** (len(self.adapters) - 1 - level)
        return self.decoder(halves, self.adapters[level](halves[: len(motion)]), motion, unit)
