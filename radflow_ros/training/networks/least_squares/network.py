"""Least squares on the deblurred voxel, which a small U-Net weighs and corrects."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, softsign

from radflow_ros.flow.grid import PITCH
from radflow_ros.training.networks.cycle_heads import CycleHeads
from radflow_ros.training.networks.estimate import Estimate, Inputs, Network
from radflow_ros.training.networks.lattice import LATTICE
from radflow_ros.training.networks.layers import Reduced, channels, constants, convolution, quiet_head, softmax
from radflow_ros.training.networks.least_squares.candidates import Contest
from radflow_ros.training.networks.least_squares.motion_features import Measure
from radflow_ros.training.networks.least_squares.solve import Solve
from radflow_ros.training.networks.least_squares.tables import (
    CANDIDATE_ODDS,
    CANDIDATES,
    CURVE,
    HEADS,
    MEASURES,
    MOMENTS,
    NOISE,
    NOISE_EDGES,
    PRODUCTS,
    QUIET,
    SCALE_WEIGHTS,
    SCALES,
    SUPPORTS,
    step_units,
)
from radflow_ros.training.networks.least_squares.unet import UNet
from radflow_ros.training.networks.least_squares.upsampler import Upsampler

if TYPE_CHECKING:
    from radflow_ros.training.networks.catalogue import Architecture

OF_BACKDROP = 11  # of the features that the U-Net sees
SLOPES = [[[-0.5, 0, 0.5], [-1, 0, 1], [-0.5, 0, 0.5]], [[-0.5, -1, -0.5], [0, 0, 0], [0.5, 1, 0.5]]]  # across, down


class LeastSquares(Network):
    """Inside, motion is in lattice cells a window."""

    INPUTS = ("voxel", "prior", "extent")
    ERROR_POWER = 0.7  # Hopeless places must not drown the precision of the others.
    cells: Tensor
    scale_weights: Tensor
    candidate_odds: Tensor
    step_units: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        grid, widths = architecture.voxel_grid, channels(architecture.width, 32, 48, 64, 64)
        self.measure, self.solve, self.upsample = Measure(grid), Solve(), Upsampler()
        inputs = SCALES * (len(PRODUCTS) + 8) + 2
        self.describe = Reduced(nn.Sequential(convolution(inputs, widths[0], 1), convolution(widths[0], widths[0])))
        self.weigh = quiet_head(widths[0], 2 * SCALES + 2)
        inputs = widths[0] + 4 * CANDIDATES + 2 * SUPPORTS + 4 + Contest.FEATURES + OF_BACKDROP
        self.decide = Reduced(UNet(inputs, widths))
        self.head = quiet_head(widths[0], sum(HEADS))
        self.contest = Contest(widths[0])
        self.cycle = CycleHeads(widths[0]) if architecture.heads == 4 else None
        tables = {"cells": LATTICE[::-1], "scale_weights": SCALE_WEIGHTS, "candidate_odds": CANDIDATE_ODDS}
        constants(self, **{name: torch.tensor(values)[:, None, None] for name, values in tables.items()})
        constants(self, step_units=step_units(grid)[:, :, None, None])

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, _ = inputs
        with torch.no_grad():
            measured = self.measure(voxel, prior, extent)
        products, leads, backdrop_leads, agreement = measured.split([*MEASURES[:2], 2, 2], dim=1)
        products, motion = products.unflatten(1, (SCALES, -1)), prior * self.cells
        standings = self.contest.standings(leads, motion)
        equations = products[:, :, :7]
        energy = products[:, :, 7 : 7 + MOMENTS].sum(dim=2, keepdim=True) + QUIET
        trace = products[:, :, :1] + products[:, :, 2:3]
        trace = trace + 0.02 * trace.mean(dim=(3, 4), keepdim=True) + 0.02 * energy
        equations = equations / trace
        ratios = torch.cat([products * (3 / energy), softsign(equations) * 2, energy.log() / 4 + 1], dim=2)
        described = torch.cat([ratios.flatten(1, 2), agreement], dim=1)
        features = self.describe(described)

        weighing = self.weigh(features)
        log_weight, gain, shared, strict = weighing.split([SCALES, SCALES, 1, 1], dim=1)
        shared = torch.sigmoid(shared) * (2 * torch.sigmoid(strict) * (agreement[:, :1] + 0.003).log()).exp()
        equations = equations * (3 * softsign(log_weight) + self.scale_weights).exp()[:, :, None]
        sides = equations[:, :, 3:] * (3 * torch.sigmoid(gain))[:, :, None] * self.step_units
        system = torch.cat([equations[:, :, :3].sum(dim=1), sides.sum(dim=1)], dim=1)
        solutions, posedness = self.solve(system, motion, shared)
        candidates = torch.stack(solutions, dim=1).unflatten(2, (2, 2))
        steps, changes = candidates[:, :, :, 0] - motion[:, None], candidates[:, :, :, 1]

        squared_speed = motion.square().sum(dim=1, keepdim=True) + 0.05
        whole, merits = candidates[:, 0, :, 0], 8 * backdrop_leads
        seen = [2 * softsign(steps).flatten(1, 2), 2 * softsign(changes / 2).flatten(1, 2), softsign(motion / 4)]
        seen += [*posedness, squared_speed.log() / 4, shared, standings.features]
        seen += [merits, 2 * agreement, *_standing_out(motion, steps[:, 0].detach(), squared_speed)]
        sight = torch.cat([features, *seen], dim=1)
        decision = self.decide(sight)
        heads, contest = self.head(decision), self.contest.head(decision)
        mix, blend, nudge, bend, reach, growth, log_sigma, trust, yields, heeds, detail = heads.split(HEADS, dim=1)
        mix = softmax(3 * mix + self.candidate_odds)
        motion = motion + 2 * torch.sigmoid(reach) * (mix[:, :, None] * steps).sum(dim=1) + nudge
        motion = self.contest(contest, standings, motion)
        apart = whole - motion
        yielded = apart * torch.sigmoid(3 * yields - 2 + (heeds + 0.5) * merits.sum(dim=1, keepdim=True))
        motion = motion + yielded
        flow = motion * (1 + growth) + (0.3 * blend[:, :, None] * changes).sum(dim=1) + bend
        flow, log_sigma = self.upsample(flow, log_sigma + math.log(PITCH), apart - yielded, detail)
        motion = motion / self.cells
        cycle = self.cycle(decision, motion, extent) if self.cycle and self.training else None
        trust = trust if self.training else torch.minimum(trust, _odds_against_noise(products[:, 0]))
        return Estimate(motion, flow / self.cells, log_sigma, trust, cycle=cycle)


def _standing_out(motion: Tensor, to_whole: Tensor, squared_speed: Tensor) -> list[Tensor]:
    """How far a cell's motion is from the whole image's, and how that changes along it: it rises at a trailing edge."""
    distance = to_whole.square().sum(dim=1, keepdim=True) / squared_speed
    standing = distance / (distance + 0.1)
    slopes = conv2d(standing, standing.new_tensor(SLOPES)[:, None], padding=1)
    heading = motion / squared_speed.sqrt()
    along = (slopes * heading).sum(dim=1, keepdim=True)
    return [(distance + 1e-4).log() / 3 + 1, 2 * standing, along, slopes, heading]


def _odds_against_noise(products: Tensor) -> Tensor:
    """A limit on trust that owes nothing to training: the deblurred image's edges must stand out from its noise."""
    xx, _, yy, *_ = terms = products.split(1, dim=1)
    energies = torch.cat([xx + yy, terms[7 + CURVE] + terms[7 + NOISE]], dim=1)
    edges, noise = avg_pool2d(energies, 7, 1, 3).chunk(2, dim=1)
    return 8 * ((edges + QUIET / 100) / (NOISE_EDGES * noise + QUIET / 100)).log()
