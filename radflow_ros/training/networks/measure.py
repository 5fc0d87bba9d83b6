"""Deblurring and measuring as a graph, for GPUs. `flow/deblur.py` and `flow/equations.py` do the same on a CPU."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow import lattice
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.lattice import FIELD, LATTICE, MEAN, PRODUCTS, SCALES, SECTOR_STRIDES
from radflow_ros.training.networks.filters import BLUR, cell_centres, filtered, halved, resized


class Measure(nn.Module):
    """Has no weights."""

    across_rings: Tensor
    scale: Tensor
    across_sectors: Tensor
    tau: Tensor
    share: Tensor
    basis: Tensor
    centres: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        names = "across_rings", "scale", "across_sectors", "tau", "share", "basis", "centres"
        tables = *lattice.ring_tables(grid), *lattice.bin_times(grid), lattice.time_basis(grid), cell_centres(LATTICE)
        for name, table in zip(names, tables, strict=True):
            self.register_buffer(name, torch.as_tensor(table), persistent=False)

    def forward(self, voxel: Tensor, motion: Tensor, extent: Tensor) -> Tensor:
        """(batch, SCALES, len(PRODUCTS), *FIELD)."""
        return self.pooled_products(self.moments(*self.deblurred(self.density(voxel), motion, extent)))

    def density(self, voxel: Tensor) -> Tensor:
        traded = self.across_rings[:-1, None] * (voxel[:, :, 1:] - voxel[:, :, :-1])
        rows = voxel + functional.pad(traded, (0, 0, 0, 1)) - functional.pad(traded, (0, 0, 1, 0))
        rows = rows * self.scale[:, None]
        for stride, share in zip(SECTOR_STRIDES, self.across_sectors, strict=True):
            wrapped = torch.cat([rows[..., -stride:], rows, rows[..., :stride]], dim=-1)
            rows = rows + share[:, None] * (wrapped[..., : -2 * stride] + wrapped[..., 2 * stride :] - 2 * rows)
        return torch.cat([rows[..., -1:], rows, rows[..., :1]], dim=-1)

    def deblurred(self, density: Tensor, motion: Tensor, extent: Tensor) -> tuple[Tensor, Tensor]:
        """Each bin read along the motion, and whether that place is on the sensor: both (batch, bins, *LATTICE)."""
        grid = self.grid
        path = self.centres + resized(motion, LATTICE)[:, None] * self.tau[:, None, None, None]
        margin = 0.5 - path.abs()
        seen = torch.minimum(margin[:, :, 0] * LATTICE[1], margin[:, :, 1] * LATTICE[0]).clamp(0, 1)
        x, y = (path * extent[:, None, :, None, None]).unbind(dim=2)
        x = torch.where(x.abs() < 1e-7, 1e-7, x)
        ring = torch.log(1 + torch.sqrt(x * x + y * y) / grid.r0) * grid.rings_per_rho
        angle = torch.atan(y / x) + torch.where(x < 0, torch.where(y < 0, -math.pi, math.pi), 0.0)
        places = torch.stack(
            [angle * (2 * grid.sectors_per_radian / (grid.sectors + 2)), ring * 2 / grid.rings - 1], -1
        )
        bins = functional.grid_sample(
            density.flatten(0, 1)[:, None], places.flatten(0, 1), padding_mode="border", align_corners=False
        )
        return bins.reshape(seen.shape) * seen, seen

    def moments(self, bins: Tensor, seen: Tensor) -> Tensor:
        sums = functional.conv2d(bins, self.basis[:, :, None, None])
        weights = functional.conv2d(seen, (self.basis * self.share)[:, :, None, None])
        mean = sums[:, :1] / (weights[:, :1] + 1e-3)
        return torch.cat([sums[:, :1], sums[:, 1:] - mean * weights[:, 1:]], dim=1)

    def pooled_products(self, moments: Tensor) -> Tensor:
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
        return torch.stack(pooled, dim=1)
