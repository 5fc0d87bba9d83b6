"""The default network: least squares on the deblurred voxel, which a small U-Net weighs and corrects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, softsign

from radflow_ros.flow import lattice
from radflow_ros.flow.lattice import CURVE, LATTICE, MOMENTS, NOISE, PITCH, PRODUCTS, RIVALS, SCALES, SLOPE
from radflow_ros.training.networks.cycle_heads import CycleHeads
from radflow_ros.training.networks.estimate import Estimate, Inputs, Network
from radflow_ros.training.networks.layers import Reduced, channels, convolution, quiet_head, softmax
from radflow_ros.training.networks.measure import Measure
from radflow_ros.training.networks.rivals import Contest
from radflow_ros.training.networks.solve import SUPPORTS, Solve
from radflow_ros.training.networks.unet import UNet

if TYPE_CHECKING:
    from radflow_ros.training.networks.catalogue import Architecture

CANDIDATES = SUPPORTS + 1
QUIET = 1e-4  # an energy below that of a single event
NOISE_EDGES = 0.7  # Pure noise has half of this ratio of edges to noise, and nearly all real motion several times it.
OUTPUTS = (CANDIDATES, CANDIDATES, 2, 2, 1, 1, 1, 1)
# Where training starts, as logarithms. From equal shares it settles on blurred flow, and is slow to leave that.
SCALE_WEIGHTS = (0.0, -1.5, -3.0)
CANDIDATE_ODDS = (-1.5, -1.0, 0.0, 1.0, 0.0)


class DeblurNet(Network):
    """Inside, motion is in lattice cells a window."""

    INPUTS = ("voxel", "prior", "extent")
    ERROR_POWER = 0.6  # Hopeless places must not drown the precision of the others.
    cells: Tensor
    scale_weights: Tensor
    candidate_odds: Tensor
    step_units: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        grid, widths = architecture.voxel_grid, channels(architecture.width, 32, 48, 64, 64)
        self.measure, self.solve = Measure(grid), Solve()
        inputs = SCALES * (len(PRODUCTS) + 8)
        self.describe = Reduced(nn.Sequential(convolution(inputs, widths[0], 1), convolution(widths[0], widths[0])))
        self.weigh = quiet_head(widths[0], 2 * SCALES + 1)
        inputs = widths[0] + 4 * CANDIDATES + 2 * SUPPORTS + 4 + Contest.FEATURES
        self.decide = Reduced(UNet(inputs, widths))
        self.head = quiet_head(widths[0], sum(OUTPUTS))
        self.contest = Contest(widths[0])
        self.cycle = CycleHeads(widths[0]) if architecture.heads == 4 else None
        constants = {"cells": LATTICE[::-1], "scale_weights": SCALE_WEIGHTS, "candidate_odds": CANDIDATE_ODDS}
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values).float()[:, None, None], persistent=False)
        # A path that is off by δ·τ + ε·τ·(τ + 1) leaves these multiples of -∇M₀·δ in M₁ and of -∇M₀·ε in M₂.
        (tau, share), basis = lattice.bin_times(grid), lattice.time_basis(grid)
        response = torch.tensor([basis[SLOPE] * share @ tau, basis[CURVE] * share @ (tau * (tau + 1))] * 2)
        step_units = -(2.0 ** torch.arange(SCALES))[:, None] / response
        self.register_buffer("step_units", step_units[:, :, None, None], persistent=False)

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, measured = inputs
        measured = self.measure(voxel, prior, extent) if measured is None else measured
        products, leads = measured.split([SCALES * len(PRODUCTS), 2 * len(RIVALS)], dim=1)
        products, motion = products.unflatten(1, (SCALES, -1)), prior * self.cells
        standings = self.contest.standings(leads, motion)
        equations = products[:, :, :7]
        energy = products[:, :, 7 : 7 + MOMENTS].sum(dim=2, keepdim=True) + QUIET
        trace = products[:, :, :1] + products[:, :, 2:3]
        trace = trace + 0.02 * trace.mean(dim=(3, 4), keepdim=True) + 0.02 * energy
        equations = equations / trace
        ratios = torch.cat([products * (3 / energy), softsign(equations) * 2, energy.log() / 4 + 1], dim=2)
        features = self.describe(ratios.flatten(1, 2))

        log_weight, gain, shared = self.weigh(features).split([SCALES, SCALES, 1], dim=1)
        equations = equations * (3 * softsign(log_weight) + self.scale_weights).exp()[:, :, None]
        sides = equations[:, :, 3:] * (3 * torch.sigmoid(gain))[:, :, None] * self.step_units
        system = torch.cat([equations[:, :, :3].sum(dim=1), sides.sum(dim=1)], dim=1)
        solutions, posedness = self.solve(system, motion, torch.sigmoid(shared))
        candidates = torch.stack(solutions, dim=1).unflatten(2, (2, 2))
        steps, changes = candidates[:, :, :, 0] - motion[:, None], candidates[:, :, :, 1]

        log_speed = (motion.square().sum(dim=1, keepdim=True) + 0.05).log() / 2
        seen = [2 * softsign(steps).flatten(1, 2), 2 * softsign(changes / 2).flatten(1, 2), softsign(motion / 4)]
        seen += [*posedness, log_speed / 2, torch.sigmoid(shared), standings.features]
        decision = self.decide(torch.cat([features, *seen], dim=1))
        mix, blend, nudge, bend, reach, growth, log_sigma, trust = self.head(decision).split(OUTPUTS, dim=1)
        mix = softmax(3 * mix + self.candidate_odds)
        motion = motion + 2 * torch.sigmoid(reach) * (mix[:, :, None] * steps).sum(dim=1) + nudge
        motion = self.contest(decision, standings, motion)
        flow = motion * (1 + growth) + (0.3 * blend[:, :, None] * changes).sum(dim=1) + bend
        log_sigma = log_sigma + torch.tensor(PITCH).log()
        motion = motion / self.cells
        cycle = self.cycle(decision, motion, extent) if self.cycle and self.training else None
        trust = trust if self.training else torch.minimum(trust, _odds_against_noise(products[:, 0]))
        return Estimate(motion, flow / self.cells, log_sigma, trust, cycle=cycle)


def _odds_against_noise(products: Tensor) -> Tensor:
    """A limit on trust that owes nothing to training: the deblurred image's edges must stand out from its noise."""
    xx, _, yy, *_ = terms = products.split(1, dim=1)
    energies = torch.cat([xx + yy, terms[7 + CURVE] + terms[7 + NOISE]], dim=1)
    edges, noise = avg_pool2d(energies, 7, 1, 3).chunk(2, dim=1)
    return 8 * ((edges + QUIET / 100) / (NOISE_EDGES * noise + QUIET / 100)).log()
