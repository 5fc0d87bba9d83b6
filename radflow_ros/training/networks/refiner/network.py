"""The shipped network, in three sizes: one iteration that improves a prior flow.

It warps the events along the prior, encodes the residual motion, fits one global motion, and decodes each cell's
difference from that. Inside, a field has four channels: the motion's x and y, and then the acceleration's, which is
`flow` minus `motion`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, AnyGrid, Grid
from radflow_ros.training.networks.cycle_heads import CycleHeads
from radflow_ros.training.networks.filters import cell_centres, resized
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.layers import MixedPrecision, channels, constants
from radflow_ros.training.networks.quadratic import Quadratic
from radflow_ros.training.networks.refiner.convolutions import Decoder, Encoder
from radflow_ros.training.networks.refiner.warp import TorchWarp

UNITS_PER_SIDE = (80.0, 64.0)  # The layers see motion in these units. A scene moves about three in a window.
RIDGE = (2.5e-5, 2.5e-4, 2.5e-4, 1.5e-3, 1.5e-3, 1.5e-3)  # regularises each term of the global motion
GRADIENT = [[[0, 0, 0], [-1, 0, 1], [0, 0, 0]], [[0, -1, 0], [0, 0, 0], [0, 1, 0]]]  # x, then y
MASK_BIAS = (0, 0, 0, 0, 1, 0, 0, 0, 0, 1.5)  # upsampling logits: of the 3×3 cells, and then of the global motion
MAX_LOGIT = 50.0  # Its exponential fits FP32 with room to spare.


@dataclass(frozen=True)
class Variant:
    grid: Grid  # the default
    field: tuple[int, int]  # of the prior. The warped events have 4 times this resolution, and the flow 2 times.
    moments: int  # the number of polynomial moments in time
    pairs: int  # of motion filters, at each scale
    widths: tuple[int, int, int, int]  # channels at each level of the U-Net
    down: tuple[int, int, int, int]  # residual blocks at each level, on the way down
    up: tuple[int, int, int]  # and on the way up


VARIANTS = {
    "tiny": Variant(Grid(96, 256), (32, 40), 5, 12, (24, 32, 48, 64), (0, 1, 1, 1), (1, 1, 1)),
    "small": Variant(Grid(96, 256), (32, 40), 5, 16, (32, 48, 64, 64), (0, 1, 1, 1), (1, 1, 1)),
    "large": Variant(Grid(192, 512), (64, 80), 8, 32, (64, 96, 128, 128), (1, 2, 1, 1), (2, 2, 1)),
}


class Refiner(Network):
    inputs = ("voxel", "prior", "extent")
    ERROR_POWER = 0.7  # Outliers must not outweigh the precision of the other cells.
    units: Tensor
    centres: Tensor
    gradient: Tensor
    mask_bias: Tensor
    neighbours: Tensor
    ones: Tensor

    def __init__(self, variant: Variant, grid: AnyGrid, width: float, cycle_heads: bool) -> None:
        super().__init__()
        rows, columns = self.field = variant.field
        moments, (pairs, *widths) = min(variant.moments, grid.bins), channels(width, variant.pairs, *variant.widths)
        self.warp = TorchWarp(grid, (moments, 4 * rows, 4 * columns))
        self.encoder = MixedPrecision(Encoder(moments, pairs, widths, variant.down, variant.up))
        self.decoder = MixedPrecision(Decoder(widths[0], variant.up[0]))
        shapes = (rows // 2, columns // 2), variant.field, (2 * rows, 2 * columns)
        self.half_quadratic, self.quadratic, self.double_quadratic = (Quadratic(shape, RIDGE) for shape in shapes)
        self.cycle = CycleHeads(widths[0]) if cycle_heads else None
        constants(self, units=np.reshape(UNITS_PER_SIDE, (2, 1, 1)), centres=cell_centres(variant.field))
        constants(self, gradient=np.array(2 * GRADIENT)[:, None], mask_bias=np.repeat(MASK_BIAS, 4)[:, None, None])
        constants(self, neighbours=np.eye(9).reshape(9, 1, 3, 3), ones=np.ones((1, 10)))

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, moments = inputs
        moments = self.warp(voxel, prior, extent) if moments is None else moments
        motion = functional.pad(prior * self.units, (0, 0, 0, 0, 0, 2))  # The prior has no acceleration.

        # Encode the residual motion, take a step at half resolution, and fit the global motion to the result.
        features, head = self.encoder(moments, self._prior_features(prior))
        step, weights = head.split([4, 3], dim=1)
        coarse = functional.avg_pool2d(motion, 2) + step
        coefficients = self._global_motion(coarse, 2 * weights)
        global_motion = self.quadratic.field(coefficients)

        # Decode each cell's difference from the global motion.
        local = motion + resized(step, self.field) - global_motion
        residuals = torch.cat([local, (motion - global_motion)[:, :2], global_motion[:, 2:]], dim=1)
        heads = self.decoder(features, 3 * functional.softsign(residuals))
        step, mask, log_sigma, logit = heads.split(Decoder.HEADS, dim=1)

        # Upsample that difference, and add the global motion back.
        fine = self.double_quadratic.field(coefficients) + self._upsampled(local + step, mask)
        motion, acceleration = fine.chunk(2, dim=1)
        intermediates = coarse[:, :2] / self.units, motion / self.units
        flow = (motion + acceleration) / self.units
        motion = functional.avg_pool2d(intermediates[-1], 2)
        log_sigma = functional.pixel_shuffle(log_sigma, 2) + math.log(PITCH)
        cycle = self.cycle(features, motion, extent) if self.cycle and self.training else None
        return Estimate(motion, flow, log_sigma, 2 * logit, intermediates, cycle)

    def _prior_features(self, prior: Tensor) -> Tensor:
        motion = prior * self.units
        gradient = functional.conv2d(functional.pad(motion, (1,) * 4, mode="replicate"), self.gradient, groups=2)
        detail = motion - resized(functional.avg_pool2d(motion, 4), self.field)
        log_speed = (motion.square().sum(dim=1, keepdim=True) + 0.02).log() / 3
        was_in_view = torch.minimum(*(20 * (0.5 - (self.centres - prior).abs())).clamp(-1, 1).chunk(2, dim=1))
        bounded = 3 * functional.softsign(torch.cat([motion / 4, gradient, detail], dim=1))
        return torch.cat([bounded, log_speed, was_in_view, 2 * self.centres.expand_as(prior)], dim=1)

    def _global_motion(self, coarse: Tensor, weights: Tensor) -> Tensor:
        """The coefficients of the quadratic field that fits `coarse` best.

        `weights` has each cell's log weight, and two channels that make it anisotropic, as along an edge.
        """
        weight, direction = weights[:, :1].flatten(2).softmax(dim=2), weights[:, 1:].flatten(2)
        a, b = (direction / (1 + direction.square().sum(dim=1, keepdim=True)).sqrt()).chunk(2, dim=1)
        weight = weight * weight.shape[2]
        xx, xy, yy = weight * (1 + a), weight * b, weight * (1 - a)
        x, y = coarse.flatten(2).unflatten(1, (2, 2)).unbind(dim=2)
        matrix, rhs = torch.cat([xx, xy, yy], dim=1), torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1)
        return self.half_quadratic(matrix, rhs).unflatten(1, (2, 2)).transpose(1, 2).flatten(1, 2)

    def _upsampled(self, local: Tensor, mask: Tensor) -> Tensor:
        """Convex upsampling: each quarter of a cell blends the nine cells around it, and the global motion."""
        padded = functional.pad(local.flatten(0, 1), (1,) * 4, mode="replicate")
        around = functional.conv2d(padded[:, None], self.neighbours).reshape(len(local), 4, 9, 1, -1)
        # A softmax whose sums are matrix products, and whose division comes last, has the fewest and quickest steps.
        powers = (2 * mask + self.mask_bias).clamp(-MAX_LOGIT, MAX_LOGIT).exp().reshape(len(local), 1, 10, 4, -1)
        blend = self.ones[:, :9] @ (around * powers[:, :, :9]).flatten(3) / (self.ones @ powers.flatten(3))
        return functional.pixel_shuffle(blend.reshape(len(local), 16, *self.field), 2)


def has_warp_kernel(network: Network) -> TypeGuard[Refiner]:
    """Whether the kernel in `flow/warp.py` can replace this network's `warp`."""
    return isinstance(network, Refiner) and isinstance(network.warp.grid, Grid)
