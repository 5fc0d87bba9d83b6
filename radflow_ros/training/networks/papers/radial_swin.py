"""The radial-consistency paper's network: a CNN, Swin over the sectors, and a ConvGRU head for each flow."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, Grid, bin_times
from radflow_ros.training.networks.filters import cell_centres, sample_bilinear
from radflow_ros.training.networks.interface import Cycle, Estimate, Inputs, Network
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.layers import MixedPrecision, channels, constants, near_zero_head
from radflow_ros.training.networks.papers.parts import ConvGru, OutputHeads, motion_filters, normalised
from radflow_ros.training.networks.papers.swin import Swin
from radflow_ros.training.networks.polar import (
    PAPER_GRID,
    field_positions,
    polar_compensated,
    quarter_turn,
    sample_polar,
    sector_centres,
    wrapped,
)

DEPTHS = (2, 2, 6, 2)  # blocks in each of Swin's stages
HEAD_UNIT = 0.04  # A head's output of 1 is a motion of this many r_max a window.


def swin_stride(shape: tuple[int, ...], most: int) -> int:
    """The CNN's stride. It stops once the grid is as coarse as the paper's, or after 4 if the grid does not halve."""
    _, rings, sectors = shape
    wanted = 2 ** max(math.ceil(math.log2(max(rings, 1) / PAPER_GRID.rings)), 0)
    return min(wanted, max(math.gcd(rings, sectors, most), 4))


class PolarConvolution(nn.Conv2d):
    """3×3, wrapping in θ."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, stride, (1, 0), bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(wrapped(images))


class GruHead(nn.Module):
    """Refines a flow of `outputs` components in each sector, starting from `start` or from zero."""

    def __init__(self, inputs: int, hidden: int, outputs: int, iterations: int) -> None:
        super().__init__()
        self.iterations, self.enter = iterations, MixedPrecision(nn.Conv2d(inputs, 2 * hidden, 1))
        self.gru = MixedPrecision(
            ConvGru(*(PolarConvolution(2 * hidden + outputs, count) for count in (2 * hidden, hidden)))
        )
        self.step = near_zero_head(hidden, outputs)

    def forward(self, features: Tensor, start: Tensor | None = None) -> tuple[list[Tensor], Tensor]:
        """The flow after each iteration, and the last hidden state."""
        hidden, context = self.enter(features).chunk(2, dim=1)
        hidden = hidden.tanh()
        flows = [torch.zeros_like(features[:, : self.step.out_channels]) if start is None else start]
        for _ in range(self.iterations):
            hidden = self.gru(hidden, torch.cat([context, flows[-1]], dim=1))
            flows.append(flows[-1] + self.step(hidden))
        return flows[1:], hidden


class RadialSwin(Network):
    """A head gives flow as (Δr, r·Δθ), since Δθ is singular at the centre."""

    inputs = ("voxel", "prior", "extent")
    cell_weights: Tensor
    axes: Tensor
    centres: Tensor
    tau: Tensor

    def __init__(
        self, grid: Grid, width: float, iterations: int, cycle_heads: bool, most_stride: int, warm_start: bool
    ) -> None:
        super().__init__()
        self.grid, self.sectors, self.warm_start, inputs = grid, grid, warm_start, grid.bins
        layers: list[nn.Module] = []
        # The CNN is cheap and is what detects motion, so it shrinks only with the square root of `width`.
        for depth, outputs in enumerate(channels(math.sqrt(width), 64, 128, 256, 256)):
            stride = 2 if 2**depth < swin_stride(grid.shape, most_stride) else 1
            layer = PolarConvolution(inputs, outputs, stride, bias=False)
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if depth == 0:
                layer.weight.data = 0.1 * layer.weight.data + motion_filters(outputs, grid)
            layers += [layer, nn.BatchNorm2d(outputs), nn.ReLU()]
            self.sectors = replace(grid, rings=self.sectors.rings // stride, sectors=self.sectors.sectors // stride)
            inputs = outputs
        shape, widths, (hidden,) = self.sectors.shape[1:], channels(width, 96, 192, 384, 768), channels(width, 128)
        self.cnn = MixedPrecision(nn.Sequential(*layers))
        self.position = nn.Parameter(nn.init.trunc_normal_(torch.empty(inputs, *shape), std=0.02))
        self.gamma = nn.Parameter(torch.tensor(0.1))
        self.swin = MixedPrecision(Swin(inputs, widths, DEPTHS, shape))
        self.head, self.output_heads = GruHead(widths[-1], hidden, 2, iterations), OutputHeads(hidden)
        others = (1, 1, 2) if cycle_heads else ()
        self.cycle = nn.ModuleList(GruHead(widths[-1], hidden, outputs, iterations) for outputs in others)

        # Events lie along edges, so a cell's count grows with its side rather than its area.
        cell_weights = 1 / (bin_times(grid)[1][:, None] * np.sqrt(np.diff(grid.ring_edges() ** 2)))
        radius, outwards = sector_centres(self.sectors)
        axes = HEAD_UNIT * torch.stack([outwards, quarter_turn(outwards)])
        constants(self, cell_weights=cell_weights[..., None], axes=axes, centres=radius * outwards)
        constants(self, tau=bin_times(grid)[0][:, None, None, None])

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, _ = inputs
        sides, positions = extent[:, :, None, None], field_positions(FIELD, extent)
        peak = functional.max_pool2d(voxel.abs().sum(dim=1, keepdim=True), voxel.shape[2] // self.sectors.rings)
        occluded = sample_bilinear(occlusion(prior, extent), self.centres / sides)
        bins, start = normalised(voxel * self.cell_weights), None
        if self.warm_start:
            bins = polar_compensated(bins, prior, extent, self.tau, self.grid)
            start = (_extrapolated(prior * sides, self.centres / sides)[:, None] * self.axes).sum(dim=2) / HEAD_UNIT**2
        features = self.cnn(bins) + self.position + self.gamma * occluded
        features = self.swin(features, (peak < 1e-6).float())

        def field(flow: Tensor, axes: Tensor = self.axes) -> Tensor:
            """Converts each sector's polar flow to x and y, and upsamples it bilinearly."""
            return sample_polar((flow[:, :, None] * axes).sum(dim=1), positions, self.sectors) / sides

        flows, hidden = self.head(features, start)
        intermediates = [field(flow) for flow in flows[:-1] if self.training]
        estimate = OutputHeads.estimate(
            field(flows[-1]), sample_polar(self.output_heads(hidden), positions, self.sectors), intermediates
        )
        if not (self.cycle and self.training):
            return estimate
        radial, angular, backward = (head(features)[0][-1] for head in self.cycle)
        cycle = Cycle(field(radial, self.axes[:1]), field(angular, self.axes[1:]), field(backward))
        return estimate._replace(cycle=cycle)


def _extrapolated(field: Tensor, positions: Tensor) -> Tensor:
    """Reads a field, and continues it linearly to the sectors whose centres lie outside the sensor."""
    edge = positions.clamp(-0.45, 0.45)
    return 2 * sample_bilinear(field, edge) - sample_bilinear(field, 2 * edge - positions)


def occlusion(motion: Tensor, extent: Tensor) -> Tensor:
    """The forward-backward check: 1 where going back along the motion and then forward misses the start."""
    sides = extent[:, :, None, None]
    there = sample_bilinear(motion, cell_centres(motion.shape[2:], motion.device) - motion)
    miss, speed = ((field * sides).square().sum(dim=1, keepdim=True) for field in (there - motion, motion))
    return (miss > 0.05 * speed + (PITCH / 2) ** 2).float()
