"""Least squares on the motion-compensated voxel. A small U-Net weights and corrects the solutions."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, softsign

from radflow_ros.flow.grid import PITCH, AnyGrid
from radflow_ros.training.networks.cycle_heads import CycleHeads
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.lattice import LATTICE
from radflow_ros.training.networks.layers import (
    MixedPrecision,
    channels,
    constants,
    convolution,
    near_zero_head,
    softmax,
)
from radflow_ros.training.networks.least_squares.motion_features import MotionFeatures
from radflow_ros.training.networks.least_squares.neighbours import NEIGHBOURS, Selection, neighbour_candidates
from radflow_ros.training.networks.least_squares.solver import SOLUTIONS, SUPPORTS, Solver
from radflow_ros.training.networks.least_squares.tables import (
    CUBIC,
    ENERGY_FLOOR,
    EQUATIONS,
    PRODUCTS,
    QUADRATIC,
    SCALES,
    TIME_MOMENTS,
    step_units,
)
from radflow_ros.training.networks.least_squares.unet import UNet
from radflow_ros.training.networks.least_squares.upsampler import MASK_CHANNELS, upsampled

# The output heads, and the channels of each.
HEADS = {
    "step_logits": SOLUTIONS,
    "acceleration_weights": SOLUTIONS,
    "motion_offset": 2,
    "flow_offset": 2,
    "step_gain": 1,
    "speed_change": 1,
    "log_sigma": 1,
    "confidence_logit": 1,
    "global_logit": 1,
    "global_score_gain": 1,
    "upsampling_mask": MASK_CHANNELS,
}
# Training starts from these logarithms. From equal weights it settles on blurred flow, and is slow to leave that.
SCALE_WEIGHTS = (0.0, -1.5, -3.0)
STEP_LOGITS = (-1.5, -1.0, 0.0, 1.0, 0.0)
GLOBAL_FEATURES = 11  # the U-Net's input channels that describe the global motion
SOBEL = [[[-0.5, 0, 0.5], [-1, 0, 1], [-0.5, 0, 0.5]], [[-0.5, -1, -0.5], [0, 0, 0], [0.5, 1, 0.5]]]  # x, then y
MIN_EDGES_OVER_NOISE = 0.7  # Pure noise has half of this ratio, and nearly all real motion has several times it.


class LeastSquares(Network):
    """Inside, motion is in lattice cells a window."""

    inputs = ("voxel", "prior", "extent")
    ERROR_POWER = 0.7  # Outliers must not outweigh the precision of the other cells.
    cells: Tensor
    scale_weights: Tensor
    step_logits: Tensor
    step_units: Tensor

    def __init__(self, grid: AnyGrid, width: float, cycle_heads: bool) -> None:
        super().__init__()
        widths = channels(width, 32, 48, 64, 64)
        self.motion_features, self.solver = MotionFeatures(grid), Solver()
        inputs = SCALES * (len(PRODUCTS) + EQUATIONS + 1) + 2
        encoder = nn.Sequential(convolution(inputs, widths[0], 1), convolution(widths[0], widths[0]))
        self.encoder, self.weighting = MixedPrecision(encoder), near_zero_head(widths[0], 2 * SCALES + 2)
        inputs = widths[0] + 4 * SOLUTIONS + 2 * SUPPORTS + 4 + 5 * NEIGHBOURS + GLOBAL_FEATURES
        self.unet = MixedPrecision(UNet(inputs, widths))
        self.head = near_zero_head(widths[0], sum(HEADS.values()))
        self.selection = Selection(widths[0])
        self.cycle = CycleHeads(widths[0]) if cycle_heads else None
        tables = {"cells": LATTICE[::-1], "scale_weights": SCALE_WEIGHTS, "step_logits": STEP_LOGITS}
        constants(self, **{name: torch.tensor(values)[:, None, None] for name, values in tables.items()})
        constants(self, step_units=step_units(grid)[:, :, None, None])

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, _ = inputs
        with torch.no_grad():
            fixed = self.motion_features(voxel, prior, extent)
        products, neighbour_scores, global_scores, inliers = fixed.split(MotionFeatures.CHANNELS, dim=1)
        products, motion = products.unflatten(1, (SCALES, -1)), prior * self.cells
        candidates, global_scores = neighbour_candidates(neighbour_scores, motion), 8 * global_scores

        # Weight the equations, and solve them over each support.
        features, system, global_weight = self._weighted_system(products, inliers)
        solutions, conditioning = self.solver(system, motion, global_weight)
        solved = torch.stack(solutions, dim=1).unflatten(2, (2, 2))
        steps, accelerations, global_motion = (
            solved[:, :, :, 0] - motion[:, None],
            solved[:, :, :, 1],
            solved[:, 0, :, 0],
        )

        # The U-Net sees all of these.
        squared_speed = motion.square().sum(dim=1, keepdim=True) + 0.05
        parts = [features, 2 * softsign(steps).flatten(1, 2), 2 * softsign(accelerations / 2).flatten(1, 2)]
        parts += [softsign(motion / 4), *conditioning, squared_speed.log() / 4, global_weight, candidates.features]
        parts += [global_scores, 2 * inliers, *_foreground_features(motion, steps[:, 0].detach(), squared_speed)]
        features = self.unet(torch.cat(parts, dim=1))
        heads = dict(zip(HEADS, self.head(features).split(list(HEADS.values()), dim=1), strict=True))

        # Take a blend of the steps. Then the cell may switch to a neighbour's motion, or to the global one.
        step = (softmax(3 * heads["step_logits"] + self.step_logits)[:, :, None] * steps).sum(dim=1)
        motion = motion + 2 * torch.sigmoid(heads["step_gain"]) * step + heads["motion_offset"]
        motion = self.selection(features, candidates, motion)
        to_global, score = global_motion - motion, global_scores.sum(dim=1, keepdim=True)
        taken = to_global * torch.sigmoid(3 * heads["global_logit"] - 2 + (heads["global_score_gain"] + 0.5) * score)
        motion = motion + taken

        # Extrapolate to the velocity at the window's end, and upsample it.
        acceleration = (0.3 * heads["acceleration_weights"][:, :, None] * accelerations).sum(dim=1)
        flow = motion * (1 + heads["speed_change"]) + acceleration + heads["flow_offset"]
        log_sigma = heads["log_sigma"] + math.log(PITCH)
        flow, log_sigma = upsampled(flow, log_sigma, to_global - taken, heads["upsampling_mask"])
        motion, logit = motion / self.cells, heads["confidence_logit"]
        cycle = self.cycle(features, motion, extent) if self.cycle and self.training else None
        logit = logit if self.training else torch.minimum(logit, _confidence_limit(products[:, 0]))
        return Estimate(motion, flow / self.cells, log_sigma, logit, cycle=cycle)

    def _weighted_system(self, products: Tensor, inliers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's features, the equations summed over the scales, and each cell's weight in the global motion."""
        energy = products[:, :, EQUATIONS : EQUATIONS + TIME_MOMENTS].sum(dim=2, keepdim=True) + ENERGY_FLOOR
        trace = products[:, :, :1] + products[:, :, 2:3]
        trace = trace + 0.02 * trace.mean(dim=(3, 4), keepdim=True) + 0.02 * energy
        equations = products[:, :, :EQUATIONS] / trace
        ratios = torch.cat([products * (3 / energy), softsign(equations) * 2, energy.log() / 4 + 1], dim=2)
        features = self.encoder(torch.cat([ratios.flatten(1, 2), inliers], dim=1))
        log_weight, gain, global_logit, inlier_power = self.weighting(features).split([SCALES, SCALES, 1, 1], dim=1)
        inlier_weight = (2 * torch.sigmoid(inlier_power) * (inliers[:, :1] + 0.003).log()).exp()
        equations = equations * (3 * softsign(log_weight) + self.scale_weights).exp()[:, :, None]
        rhs = equations[:, :, 3:] * (3 * torch.sigmoid(gain))[:, :, None] * self.step_units
        system = torch.cat([equations[:, :, :3].sum(dim=1), rhs.sum(dim=1)], dim=1)
        return features, system, torch.sigmoid(global_logit) * inlier_weight


def _foreground_features(motion: Tensor, to_global: Tensor, squared_speed: Tensor) -> list[Tensor]:
    """How much a cell's motion differs from the global one, and the gradient of that, which shows trailing edges."""
    distance = to_global.square().sum(dim=1, keepdim=True) / squared_speed
    foreground = distance / (distance + 0.1)
    gradient = conv2d(foreground, foreground.new_tensor(SOBEL)[:, None], padding=1)
    direction = motion / squared_speed.sqrt()
    along = (gradient * direction).sum(dim=1, keepdim=True)
    return [(distance + 1e-4).log() / 3 + 1, 2 * foreground, along, gradient, direction]


def _confidence_limit(products: Tensor) -> Tensor:
    """An upper limit on the logit that does not depend on training: the warped image's edges must exceed its noise."""
    xx, _, yy, *_ = terms = products.split(1, dim=1)
    energies = torch.cat([xx + yy, terms[EQUATIONS + QUADRATIC] + terms[EQUATIONS + CUBIC]], dim=1)
    edges, noise = avg_pool2d(energies, 7, 1, 3).chunk(2, dim=1)
    return 8 * ((edges + ENERGY_FLOOR / 100) / (MIN_EDGES_OVER_NOISE * noise + ENERGY_FLOOR / 100)).log()
