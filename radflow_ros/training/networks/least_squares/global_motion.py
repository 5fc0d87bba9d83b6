"""The global motion: the one smooth flow that most of the view agrees with, which is usually due to the camera.

Plain least squares would average it with moving objects. So blocks of the image first vote among a grid of
translations, and iteratively reweighted least squares then fits a quadratic field to the inliers. Motion is in lattice
cells a window.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.layers import constants, softmax
from radflow_ros.training.networks.least_squares.tables import ENERGY_FLOOR, RIDGE, step_units
from radflow_ros.training.networks.quadratic import Quadratic

BLOCKS = (FIELD[0] // 2, FIELD[1] // 2)  # rows and columns. Each block has one vote.
# Votes saturate within each region of 4×4 blocks, so a textured object cannot outvote a sparse background.
REGIONS = np.kron(np.arange(20).reshape(4, 5), np.ones((4, 4), int)).ravel()  # the region of each block
HALF_SATURATION = 0.7  # With this many votes, a region counts half.
VOTE_SHARPNESS = 8.0  # the softmax's logit for each region that supports a translation
# The next three are in units of the mean speed.
TRANSLATIONS = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 11, dtype="f")] * 2)).reshape(2, -1)
VOTE_TOLERANCE, INLIER_TOLERANCE = 0.2, 0.16  # At this residual, a block's inlier weight is a quarter.
REWEIGHTINGS = 3
WEIGHT_FLOOR = 3e-6  # keeps the fit regularised when there are no inliers
SPEED_FLOOR = 0.2  # added to the mean speed
STEP_GAIN = 1.1  # Noise biases the least-squares step towards zero.
NOISE_COHERENCE = 0.4  # Noise has less than this share of its energy in the mean over time.
EDGE_NOISE = 0.1  # Noise puts up to this share of a straight edge's gradient energy along the edge.


class GlobalMotion(nn.Module):
    """It has no weights."""

    translations: Tensor
    regions: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        self.unit = STEP_GAIN * float(step_units(grid)[0, 0])
        self.on_blocks, self.on_field = Quadratic(BLOCKS, RIDGE), Quadratic(FIELD, RIDGE)
        constants(self, translations=TRANSLATIONS[:, :, None, None], regions=functional.one_hot(torch.tensor(REGIONS)))

    def forward(self, products: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        """Two fields on FIELD: the global motion; and each cell's inlier weight, followed by the mean of those."""
        xx, xy, yy, x, y, weight = self._block_motions(products, motion)
        speed = _mean((x * x + y * y).sqrt(), weight) + SPEED_FLOOR

        def inlier_weight(across: Tensor, down: Tensor, tolerance: float) -> Tensor:
            """Geman and McClure's weight, for the part of the residual that the block can observe."""
            dx, dy = across - x, down - y
            penalty = 1 + (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) / (tolerance * speed).square()
            return 1 / (penalty * penalty)

        votes = inlier_weight(speed * self.translations[0], speed * self.translations[1], VOTE_TOLERANCE)
        by_region = (weight * votes).flatten(2) @ self.regions
        winners = softmax(VOTE_SHARPNESS * (by_region / (by_region + HALF_SATURATION)).sum(dim=2))
        inliers = (votes * winners[:, :, None, None]).sum(dim=1, keepdim=True)
        matrix, rhs = torch.cat([xx, xy, yy], dim=1), torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1)
        for _ in range(REWEIGHTINGS):
            reweighted = weight * inliers
            coefficients = self.on_blocks(reweighted * matrix, reweighted * rhs, WEIGHT_FLOOR)
            across, down = self.on_blocks.field(coefficients).chunk(2, dim=1)
            inliers = inlier_weight(across, down, INLIER_TOLERANCE)
        inliers = torch.cat([inliers, _mean(inliers, weight).expand_as(inliers)], dim=1)
        return self.on_field.field(coefficients), functional.interpolate(inliers, FIELD)

    def _block_motions(self, products: Tensor, motion: Tensor) -> tuple[Tensor, ...]:
        """For each block: its structure tensor (xx, xy, yy) with a trace of 1, its motion (x, y), and its weight."""
        (xx, xy, yy, across, _, down, _, mean, *_), (x, y) = products.split(1, dim=1), motion.split(1, dim=1)
        energy, trace = products[:, 7:11].sum(dim=1, keepdim=True) + ENERGY_FLOOR, xx + yy
        coherent = (mean / energy - NOISE_COHERENCE).relu() / (1 - NOISE_COHERENCE)
        scale = coherent / (trace + 0.02 * (trace.mean(dim=(2, 3), keepdim=True) + energy))
        xx, xy, yy, damping = scale * xx, scale * xy, scale * yy, 0.05 * scale * trace + ENERGY_FLOOR
        across = scale * self.unit * across + (xx + damping) * x + xy * y
        down = scale * self.unit * down + xy * x + (yy + damping) * y
        pooled = functional.avg_pool2d(torch.cat([xx, xy, yy, across, down, damping], dim=1), 2)
        xx, xy, yy, across, down, damping = pooled.split(1, dim=1)
        determinant = (xx + damping) * (yy + damping) - xy * xy
        x, y = ((yy + damping) * across - xy * down) / determinant, ((xx + damping) * down - xy * across) / determinant
        # The smaller eigenvalue is taken for noise, up to EDGE_NOISE, and subtracted.
        noise = torch.minimum((xx + yy) / 2 - ((xx - yy).square() / 4 + xy * xy).sqrt(), EDGE_NOISE * (xx + yy))
        trace = xx + yy - 2 * noise + 1e-6
        return (xx - noise) / trace, xy / trace, (yy - noise) / trace, x, y, trace / (trace + 0.05)


def _mean(field: Tensor, weight: Tensor) -> Tensor:
    return (field * weight).sum(dim=(2, 3), keepdim=True) / weight.sum(dim=(2, 3), keepdim=True)
