"""Motion compensation in torch, for the exported graph. On a CPU, the kernel in `flow/warp.py` replaces it."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, AnyGrid, Grid, bin_times
from radflow_ros.flow.warp import CEILING, TAPS, blurs, moment_basis
from radflow_ros.training.networks.filters import cell_centres, compensated, resized
from radflow_ros.training.networks.layers import constants
from radflow_ros.training.networks.polar import sample_polar, wrapped


class TorchWarp(nn.Module):
    """Warps each bin along the prior, and reduces the bins to polynomial moments in time. It has no weights."""

    tau: Tensor
    basis: Tensor
    centres: Tensor
    across_rings: Tensor
    across_sectors: Tensor

    def __init__(self, grid: AnyGrid, shape: tuple[int, int, int]) -> None:
        """`shape` is the result's: (moments, rows, columns)."""
        super().__init__()
        self.grid, self.shape = grid, shape
        basis = moment_basis(grid, shape[0])[:, :, None, None]
        constants(self, tau=bin_times(grid)[0][:, None, None, None], basis=basis, centres=cell_centres(shape[1:]))
        if isinstance(grid, Grid):
            across_rings, across_sectors = blurs(grid, shape[2])
            constants(self, across_rings=across_rings, across_sectors=across_sectors[:, None, None])

    def forward(self, voxel: Tensor, prior: Tensor, extent: Tensor) -> Tensor:
        bins = CEILING * functional.softsign(self._density(voxel, extent) / CEILING)
        return functional.conv2d(compensated(bins, prior, self.tau), self.basis)

    def _density(self, voxel: Tensor, extent: Tensor) -> Tensor:
        """The voxel resampled to the Cartesian lattice, in events for each square of PITCH."""
        if not isinstance(grid := self.grid, Grid):
            cell_area = extent[:, 0] * extent[:, 1] / (grid.rows * grid.columns)
            return resized(voxel, self.shape[1:]) * (PITCH**2 / cell_area)[:, None, None, None]
        rings = wrapped(voxel, TAPS // 2).transpose(1, 2)
        blurred = functional.conv2d(rings, self.across_sectors, groups=grid.rings).transpose(1, 2)
        return sample_polar(self.across_rings @ blurred, self.centres * extent[:, :, None, None], grid)
