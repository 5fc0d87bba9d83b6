"""Warps the voxel along the prior, and computes fixed features of the residual motion."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, AnyGrid, Grid, bin_times
from radflow_ros.training.networks.filters import BLUR, cell_centres, downsampled, filtered, resized, sample_bilinear
from radflow_ros.training.networks.lattice import FIELD, LATTICE
from radflow_ros.training.networks.layers import constants
from radflow_ros.training.networks.least_squares.global_motion import GlobalMotion
from radflow_ros.training.networks.least_squares.neighbours import NEIGHBOURS, CandidateScores
from radflow_ros.training.networks.least_squares.tables import (
    MEAN,
    PRODUCTS,
    SCALES,
    SECTOR_STRIDES,
    ring_tables,
    time_basis,
)
from radflow_ros.training.networks.polar import sample_polar, wrapped


class MotionFeatures(nn.Module):
    """It has no weights."""

    # The products at each scale, the neighbours' scores, the global motion's scores, and its inlier weights.
    CHANNELS = (SCALES * len(PRODUCTS), 2 * NEIGHBOURS, 2, 2)
    across_rings: Tensor
    to_density: Tensor
    across_sectors: Tensor
    tau: Tensor
    share: Tensor
    basis: Tensor
    centres: Tensor
    cells: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        self.grid, self.scores, self.global_motion = grid, CandidateScores(grid), GlobalMotion(grid)
        tau, share = bin_times(grid)
        constants(self, tau=tau, share=share, basis=time_basis(grid), centres=cell_centres(LATTICE))
        constants(self, cells=torch.tensor(LATTICE[::-1])[:, None, None])
        if isinstance(grid, Grid):
            across_rings, to_density, across_sectors = ring_tables(grid)
            constants(self, across_rings=across_rings, to_density=to_density, across_sectors=across_sectors)

    def forward(self, voxel: Tensor, motion: Tensor, extent: Tensor) -> Tensor:
        """(batch, sum(CHANNELS), *FIELD)."""
        density = self._density(voxel, extent)
        path = self.centres + resized(motion, LATTICE)[:, None] * self.tau[:, None, None, None]
        margin = 0.5 - path.abs()
        in_view = torch.minimum(margin[:, :, 0] * LATTICE[1], margin[:, :, 1] * LATTICE[0]).clamp(0, 1)
        warped = self._sampled(density.flatten(0, 1)[:, None], path, extent).reshape(in_view.shape) * in_view
        unwarped = self._sampled(density, self.centres.expand(len(voxel), 1, -1, -1, -1), extent)
        products, motion = _pooled_products(self._moments(warped, in_view)), motion * self.cells
        global_motion, inliers = self.global_motion(products[0], motion)
        return torch.cat([*products, self.scores(unwarped, motion, global_motion), inliers], dim=1)

    def _density(self, voxel: Tensor, extent: Tensor) -> Tensor:
        """Events for each square of PITCH. Log-polar cells smaller than that are blurred, to prevent aliasing."""
        if not isinstance(grid := self.grid, Grid):
            return voxel * (PITCH**2 * grid.rows * grid.columns / (extent[:, 0] * extent[:, 1]))[:, None, None, None]
        flux = self.across_rings[:-1, None] * (voxel[:, :, 1:] - voxel[:, :, :-1])
        rows = voxel + functional.pad(flux, (0, 0, 0, 1)) - functional.pad(flux, (0, 0, 1, 0))
        rows = rows * self.to_density[:, None]
        for stride, rate in zip(SECTOR_STRIDES, self.across_sectors, strict=True):
            around = wrapped(rows, stride)
            rows = rows + rate[:, None] * (around[..., : -2 * stride] + around[..., 2 * stride :] - 2 * rows)
        return rows

    def _sampled(self, images: Tensor, paths: Tensor, extent: Tensor) -> Tensor:
        """`paths` are (batch, count, 2, *LATTICE), and `images` are (batch · count, channels, *the grid's cells)."""
        if isinstance(self.grid, Grid):
            return sample_polar(images, (paths * extent[:, None, :, None, None]).flatten(0, 1), self.grid)
        return sample_bilinear(images, paths.flatten(0, 1))

    def _moments(self, bins: Tensor, in_view: Tensor) -> Tensor:
        """Where some bins are out of view, the mean would leak into the higher moments, so it is subtracted."""
        sums = functional.conv2d(bins, self.basis[:, :, None, None])
        weights = functional.conv2d(in_view, (self.basis * self.share)[:, :, None, None])
        mean = sums[:, :1] / (weights[:, :1] + 1e-3)
        return torch.cat([sums[:, :1], sums[:, 1:] - mean * weights[:, 1:]], dim=1)


def _pooled_products(moments: Tensor) -> list[Tensor]:
    """The PRODUCTS at each scale, finest first, all pooled to FIELD."""
    pooled = []
    for _ in range(SCALES):
        smooth = filtered(moments, BLUR, BLUR)
        mean, identity, derivative = smooth[:, MEAN : MEAN + 1], (0.0, 1.0, 0.0), (-0.5, 0.0, 0.5)
        images = torch.cat([smooth, filtered(mean, identity, derivative), filtered(mean, derivative, identity)], dim=1)
        first, second = (images.index_select(1, torch.tensor(factor, device=images.device)) for factor in PRODUCTS.T)
        products = first * second
        while products.shape[2] > FIELD[0]:
            products = downsampled(products)
        pooled.append(products)
        moments = downsampled(smooth)
    return pooled
