"""The shipped network, in three sizes: one iteration that improves a prior flow.

It warps the events along the prior, encodes what motion is left, fits one global motion, and decodes each cell's
departure from that. Inside, motion has four channels, in UNITS: x and y, then those of flow less motion.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, Grid
from radflow_ros.training.networks.cycle_heads import CycleHeads
from radflow_ros.training.networks.estimate import Estimate, Inputs, Network
from radflow_ros.training.networks.filters import cell_centres, resized
from radflow_ros.training.networks.layers import Reduced, channels, constants, softmax
from radflow_ros.training.networks.quadratic import Quadratic
from radflow_ros.training.networks.refiner.encoder import Decoder, Encoder
from radflow_ros.training.networks.refiner.warp import Warp

if TYPE_CHECKING:
    from radflow_ros.training.networks.catalogue import Architecture

UNITS = (80.0, 64.0)  # to the sensor's width and height. A window moves about three.
RIDGE = (2.5e-5, 2.5e-4, 2.5e-4, 1.5e-3, 1.5e-3, 1.5e-3)
SLOPES = [[[0, 0, 0], [-1, 0, 1], [0, 0, 0]], [[0, -1, 0], [0, 0, 0], [0, 1, 0]]]  # across, down
ODDS = (0, 0, 0, 0, 1, 0, 0, 0, 0, 1.5)  # at first, of the nine cells around a place and of the global motion


@dataclass(frozen=True)
class Size:
    grid: Grid
    field: tuple[int, int]  # of the prior. Events are read four times as finely, and flow is given twice as finely.
    moments: int  # polynomials in time that the bins are reduced to
    pairs: int  # of motion filters, at each scale
    widths: tuple[int, int, int, int]
    down: tuple[int, int, int, int]  # residual blocks at each level
    up: tuple[int, int, int]


SIZES = {
    "tiny": Size(Grid(96, 256), (32, 40), 5, 12, (24, 32, 48, 64), (0, 1, 1, 1), (1, 1, 1)),
    "small": Size(Grid(96, 256), (32, 40), 5, 16, (32, 48, 64, 64), (0, 1, 1, 1), (1, 1, 1)),
    "large": Size(Grid(192, 512), (64, 80), 8, 32, (64, 96, 128, 128), (1, 2, 1, 1), (2, 2, 1)),
}


class Refiner(Network):
    INPUTS = ("voxel", "prior", "extent")
    ERROR_POWER = 0.7  # Hopeless places must not drown the precision of the others.
    units: Tensor
    centres: Tensor
    slopes: Tensor
    odds: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        size, grid = SIZES[architecture.name], architecture.voxel_grid
        rows, columns = self.field = size.field
        moments, (pairs, *widths) = min(size.moments, grid.bins), channels(architecture.width, size.pairs, *size.widths)
        self.warp = Warp(grid, (moments, 4 * rows, 4 * columns))
        self.encoder = Reduced(Encoder(moments, pairs, widths, size.down, size.up))
        self.decoder = Reduced(Decoder(widths[0], size.up[0]))
        shapes = (rows // 2, columns // 2), size.field, (2 * rows, 2 * columns)
        self.coarse, self.middle, self.fine = (Quadratic(shape, RIDGE) for shape in shapes)
        self.cycle = CycleHeads(widths[0]) if architecture.heads == 4 else None
        constants(self, units=np.reshape(UNITS, (2, 1, 1)), centres=cell_centres(size.field))
        constants(self, slopes=np.array(2 * SLOPES)[:, None], odds=np.reshape(ODDS, (10, 1, 1, 1)))

    def forward(self, inputs: Inputs) -> Estimate:
        voxel, prior, extent, moments = inputs
        moments = self.warp(voxel, prior, extent) if moments is None else moments
        motion = functional.pad(prior * self.units, (0, 0, 0, 0, 0, 2))
        features, head = self.encoder(moments, self._prior_features(prior))
        step, weights = head.split([4, 3], dim=1)
        draft = functional.avg_pool2d(motion, 2) + step
        coefficients = self._global_motion(draft, 2 * weights)
        whole = self.middle.field(coefficients)
        local = motion + resized(step, self.field) - whole
        residuals = torch.cat([local, (motion - whole)[:, :2], whole[:, 2:]], dim=1)
        heads = self.decoder(features, 3 * functional.softsign(residuals))
        step, odds, log_sigma, trust = heads.split(Decoder.HEADS, dim=1)
        motion, change = (self.fine.field(coefficients) + self._upsampled(local + step, odds)).chunk(2, dim=1)
        drafts, flow = (draft[:, :2] / self.units, motion / self.units), (motion + change) / self.units
        motion = functional.avg_pool2d(drafts[-1], 2)
        log_sigma = functional.pixel_shuffle(log_sigma, 2) + math.log(PITCH)
        cycle = self.cycle(features, motion, extent) if self.cycle and self.training else None
        return Estimate(motion, flow, log_sigma, 2 * trust, drafts, cycle)

    def _prior_features(self, prior: Tensor) -> Tensor:
        motion = prior * self.units
        slopes = functional.conv2d(functional.pad(motion, (1,) * 4, mode="replicate"), self.slopes, groups=2)
        detail = motion - resized(functional.avg_pool2d(motion, 4), self.field)
        log_speed = (motion.square().sum(dim=1, keepdim=True) + 0.02).log() / 3
        was_in_view = torch.minimum(*(20 * (0.5 - (self.centres - prior).abs())).clamp(-1, 1).chunk(2, dim=1))
        shapes = 3 * functional.softsign(torch.cat([motion / 4, slopes, detail], dim=1))
        return torch.cat([shapes, log_speed, was_in_view, 2 * self.centres.expand_as(prior)], dim=1)

    def _global_motion(self, draft: Tensor, weights: Tensor) -> Tensor:
        """The quadratic field that fits best. Each cell has a log weight, and two channels for its direction."""
        weight, direction = weights[:, :1].flatten(2).softmax(dim=2), weights[:, 1:].flatten(2)
        a, b = (direction / (1 + direction.square().sum(dim=1, keepdim=True)).sqrt()).chunk(2, dim=1)
        weight = weight * weight.shape[2]
        xx, xy, yy = weight * (1 + a), weight * b, weight * (1 - a)
        x, y = draft.flatten(2).unflatten(1, (2, 2)).unbind(dim=2)
        fitted = self.coarse(torch.cat([xx, xy, yy], dim=1), torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1))
        return fitted.unflatten(1, (2, 2)).transpose(1, 2).flatten(1, 2)

    def _upsampled(self, local: Tensor, odds: Tensor) -> Tensor:
        """Convex upsampling: each quarter of a cell blends the nine cells around it, and the global motion."""
        (rows, columns), padded = self.field, functional.pad(local, (1,) * 4, mode="replicate")
        shares = softmax(2 * odds.unflatten(1, (10, 4)) + self.odds)
        around = [padded[:, :, None, i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
        parts = [cells * share for cells, share in zip(around, shares.split(1, dim=1), strict=False)]
        return functional.pixel_shuffle(sum(parts[1:], parts[0]).flatten(1, 2), 2)


def has_warp_kernel(network: Network) -> TypeGuard[Refiner]:
    """Whether `flow/warp.py` can stand in for its warp."""
    return isinstance(network, Refiner) and isinstance(network.warp.grid, Grid)
