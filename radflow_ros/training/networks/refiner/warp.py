"""Motion compensation as a graph. It has no weights. `flow/warp.py` does the same on a CPU."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH, AnyGrid, Grid, bin_times
from radflow_ros.flow.warp import CEILING, TAPS, blurs, moment_basis
from radflow_ros.training.networks.filters import cell_centres, read, resized
from radflow_ros.training.networks.layers import constants
from radflow_ros.training.networks.polar import read_polar, wrapped


class Warp(nn.Module):
    """Reads each bin along the prior's path, and reduces the bins to moments in time."""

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
        paths = self.centres + resized(prior, self.shape[1:])[:, None] * self.tau
        warped = read(bins.flatten(0, 1)[:, None], paths.flatten(0, 1), beyond="zeros")
        return functional.conv2d(warped.reshape(bins.shape), self.basis)

    def _density(self, voxel: Tensor, extent: Tensor) -> Tensor:
        """On the lattice, in events for each square of PITCH."""
        if not isinstance(grid := self.grid, Grid):
            cell_area = extent[:, 0] * extent[:, 1] / (grid.rows * grid.columns)
            return resized(voxel, self.shape[1:]) * (PITCH**2 / cell_area)[:, None, None, None]
        rings = wrapped(voxel, TAPS // 2).transpose(1, 2)
        blurred = functional.conv2d(rings, self.across_sectors, groups=grid.rings).transpose(1, 2)
        return read_polar(self.across_rings @ blurred, self.centres * extent[:, :, None, None], grid)
