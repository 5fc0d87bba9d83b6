"""Warps the voxel along the prior, and measures the motion that is left."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, AnyGrid, Grid, bin_times
from radflow_ros.training.networks.filters import BLUR, cell_centres, filtered, halved, read, resized
from radflow_ros.training.networks.lattice import FIELD, LATTICE
from radflow_ros.training.networks.layers import constants
from radflow_ros.training.networks.least_squares.candidates import Leads
from radflow_ros.training.networks.least_squares.global_motion import Backdrop
from radflow_ros.training.networks.least_squares.tables import (
    MEAN,
    PRODUCTS,
    SCALES,
    SECTOR_STRIDES,
    ring_tables,
    time_basis,
)
from radflow_ros.training.networks.polar import read_polar, wrapped


class Measure(nn.Module):
    """Has no weights."""

    across_rings: Tensor
    scale: Tensor
    across_sectors: Tensor
    tau: Tensor
    share: Tensor
    basis: Tensor
    centres: Tensor
    cells: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        self.grid, self.leads, self.backdrop = grid, Leads(grid), Backdrop(grid)
        names = "tau", "share", "basis", "centres", "across_rings", "scale", "across_sectors"
        rings = ring_tables(grid) if isinstance(grid, Grid) else ()
        tables = *bin_times(grid), time_basis(grid), cell_centres(LATTICE), *rings
        constants(self, **dict(zip(names, tables, strict=False)), cells=torch.tensor(LATTICE[::-1])[:, None, None])

    def forward(self, voxel: Tensor, motion: Tensor, extent: Tensor) -> Tensor:
        """(batch, sum(MEASURES), *FIELD)."""
        density = self.density(voxel, extent)
        path = self.centres + resized(motion, LATTICE)[:, None] * self.tau[:, None, None, None]
        margin = 0.5 - path.abs()
        seen = torch.minimum(margin[:, :, 0] * LATTICE[1], margin[:, :, 1] * LATTICE[0]).clamp(0, 1)
        deblurred = self.read(density.flatten(0, 1)[:, None], path, extent).reshape(seen.shape) * seen
        straight = self.read(density, self.centres.expand(len(voxel), 1, -1, -1, -1), extent)
        products, motion = self.pooled_products(self.moments(deblurred, seen)), motion * self.cells
        backdrop, agreement = self.backdrop(products[0], motion)
        return torch.cat([*products, self.leads(straight, motion, backdrop), agreement], dim=1)

    def density(self, voxel: Tensor, extent: Tensor) -> Tensor:
        """Events per lattice cell."""
        if not isinstance(grid := self.grid, Grid):
            return voxel * (PITCH**2 * grid.rows * grid.columns / (extent[:, 0] * extent[:, 1]))[:, None, None, None]
        traded = self.across_rings[:-1, None] * (voxel[:, :, 1:] - voxel[:, :, :-1])
        rows = voxel + functional.pad(traded, (0, 0, 0, 1)) - functional.pad(traded, (0, 0, 1, 0))
        rows = rows * self.scale[:, None]
        for stride, share in zip(SECTOR_STRIDES, self.across_sectors, strict=True):
            around = wrapped(rows, stride)
            rows = rows + share[:, None] * (around[..., : -2 * stride] + around[..., 2 * stride :] - 2 * rows)
        return rows

    def read(self, images: Tensor, paths: Tensor, extent: Tensor) -> Tensor:
        """`paths` are (batch, count, 2, *LATTICE), and `images` has one row for each of them."""
        if isinstance(self.grid, Grid):
            return read_polar(images, (paths * extent[:, None, :, None, None]).flatten(0, 1), self.grid)
        return read(images, paths.flatten(0, 1))

    def moments(self, bins: Tensor, seen: Tensor) -> Tensor:
        sums = functional.conv2d(bins, self.basis[:, :, None, None])
        weights = functional.conv2d(seen, (self.basis * self.share)[:, :, None, None])
        mean = sums[:, :1] / (weights[:, :1] + 1e-3)
        return torch.cat([sums[:, :1], sums[:, 1:] - mean * weights[:, 1:]], dim=1)

    def pooled_products(self, moments: Tensor) -> list[Tensor]:
        pooled = []
        for _ in range(SCALES):
            smooth = filtered(moments, BLUR, BLUR)
            mean, keep, slope = smooth[:, MEAN : MEAN + 1], (0.0, 1.0, 0.0), (-0.5, 0.0, 0.5)
            images = torch.cat([smooth, filtered(mean, keep, slope), filtered(mean, slope, keep)], dim=1)
            first, second = (images.index_select(1, torch.tensor(side, device=images.device)) for side in PRODUCTS.T)
            products = first * second
            while products.shape[2] > FIELD[0]:
                products = halved(products)
            pooled.append(products)
            moments = halved(smooth)
        return pooled
