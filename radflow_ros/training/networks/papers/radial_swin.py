"""The radial-consistency paper's network: a CNN, Swin over the sectors, and a ConvGRU head for each flow."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, Grid, bin_times
from radflow_ros.training.networks.estimate import Cycle, Estimate, Inputs, Network
from radflow_ros.training.networks.filters import cell_centres, levelled, motion_filters, read
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.layers import ConvGru, Reduced, Verdict, channels, quiet_head
from radflow_ros.training.networks.papers.swin import Swin
from radflow_ros.training.networks.polar import (
    SECTORS,
    field_places,
    quarter_turn,
    read_polar,
    sector_centres,
    wrapped,
)

if TYPE_CHECKING:
    from radflow_ros.training.networks.catalogue import Architecture

DEPTHS = (2, 2, 6, 2)
STEP = 0.04  # r_max a window, for each unit that a head gives


class PolarConvolution(nn.Conv2d):
    """3×3, wrapping in θ."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, stride, (1, 0), bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(wrapped(images))


class Head(nn.Module):
    """Refines a flow of `outputs` components in each sector, starting from zero."""

    def __init__(self, inputs: int, hidden: int, outputs: int, iterations: int) -> None:
        super().__init__()
        self.iterations, self.enter = iterations, Reduced(nn.Conv2d(inputs, 2 * hidden, 1))
        self.gru = Reduced(ConvGru(*(PolarConvolution(2 * hidden + outputs, count) for count in (2 * hidden, hidden))))
        self.step = quiet_head(hidden, outputs)

    def forward(self, features: Tensor) -> tuple[list[Tensor], Tensor]:
        """The flow after each iteration, and the last hidden state."""
        hidden, context = self.enter(features).chunk(2, dim=1)
        hidden, flows = hidden.tanh(), [torch.zeros_like(features[:, : self.step.out_channels])]
        for _ in range(self.iterations):
            hidden = self.gru(hidden, torch.cat([context, flows[-1]], dim=1))
            flows.append(flows[-1] + self.step(hidden))
        return flows[1:], hidden


class RadialSwin(Network):
    """A head gives (Δr, r·Δθ): unlike Δθ, that stays finite at the centre."""

    INPUTS = ("voxel", "prior", "extent")
    evenness: Tensor
    axes: Tensor
    centres: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        grid, width, iterations = architecture.voxel_grid, architecture.width, architecture.iterations
        assert isinstance(grid, Grid)
        self.sectors, inputs = grid, grid.bins
        layers: list[nn.Module] = []
        # The CNN costs little and finds the motion, so it narrows more slowly than the rest.
        for depth, outputs in enumerate(channels(math.sqrt(width), 64, 128, 256, 256)):
            # A voxel that is as coarse as the paper's sectors already is not strided further.
            stride = 2 if depth < 2 and self.sectors.rings > SECTORS.rings else 1
            layer = PolarConvolution(inputs, outputs, stride, bias=False)
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if depth == 0:
                layer.weight.data = 0.1 * layer.weight.data + motion_filters(outputs, grid)
            layers += [layer, nn.BatchNorm2d(outputs), nn.ReLU()]
            self.sectors = replace(grid, rings=self.sectors.rings // stride, sectors=self.sectors.sectors // stride)
            inputs = outputs
        shape, widths, (hidden,) = self.sectors.shape[1:], channels(width, 96, 192, 384, 768), channels(width, 128)
        self.cnn = Reduced(nn.Sequential(*layers))
        self.position = nn.Parameter(nn.init.trunc_normal_(torch.empty(inputs, *shape), std=0.02))
        self.gamma = nn.Parameter(torch.tensor(0.1))
        self.swin = Reduced(Swin(inputs, widths, DEPTHS, shape))
        self.head, self.verdict = Head(widths[-1], hidden, 2, iterations), Verdict(hidden)
        others = (1, 1, 2) if architecture.heads == 4 else ()
        self.cycle = nn.ModuleList(Head(widths[-1], hidden, outputs, iterations) for outputs in others)

        # Counts grow with a cell's side, about: events lie along edges.
        evenness = 1 / (bin_times(grid)[1][:, None] * np.sqrt(np.diff(grid.ring_edges() ** 2)))
        radius, outwards = sector_centres(self.sectors)
        self.register_buffer("evenness", torch.tensor(evenness[..., None], dtype=torch.float32), persistent=False)
        self.register_buffer("axes", STEP * torch.stack([outwards, quarter_turn(outwards)]), persistent=False)
        self.register_buffer("centres", radius * outwards, persistent=False)

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, _ = inputs
        sides, places = extent[:, :, None, None], field_places(FIELD, extent)
        peak = functional.max_pool2d(voxel.abs().sum(dim=1, keepdim=True), voxel.shape[2] // self.sectors.rings)
        occluded = read(occlusion(prior, extent), self.centres / sides)
        features = self.cnn(levelled(voxel * self.evenness)) + self.position + self.gamma * occluded
        features = self.swin(features, (peak < 1e-6).float())

        def field(flow: Tensor, axes: Tensor = self.axes) -> Tensor:
            """The Jacobian at each sector's centre, then bilinear upsampling."""
            return read_polar((flow[:, :, None] * axes).sum(dim=1), places, self.sectors) / sides

        flows, hidden = self.head(features)
        drafts = [field(flow) for flow in flows[:-1] if self.training]
        estimate = Verdict.estimate(field(flows[-1]), read_polar(self.verdict(hidden), places, self.sectors), drafts)
        if not (self.cycle and self.training):
            return estimate
        radial, angular, backward = (head(features)[0][-1] for head in self.cycle)
        cycle = Cycle(field(radial, self.axes[:1]), field(angular, self.axes[1:]), field(backward))
        return estimate._replace(cycle=cycle)


def occlusion(motion: Tensor, extent: Tensor) -> Tensor:
    """1 where going back along the motion, and forward again from there, does not return to the start."""
    sides = extent[:, :, None, None]
    there = read(motion, cell_centres(motion.shape[2:], motion.device) - motion)
    miss, speed = ((field * sides).square().sum(dim=1, keepdim=True) for field in (there - motion, motion))
    return (miss > 0.05 * speed + (PITCH / 2) ** 2).float()
