"""Solves the normal equations over several supports, from the whole image down to a few cells.

A system has seven channels: the matrix (xx, xy, yy), then the x row and the y row of two right-hand sides, one for the
motion and one for the acceleration. A solution has four: the x of both, then the y of both.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.training.networks.filters import downsampled, resized
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.least_squares.tables import RIDGE
from radflow_ros.training.networks.quadratic import Quadratic

STRIDES = (1, 2, 4)  # in cells. Each gives a support that stops at motion boundaries.
SUPPORTS = len(STRIDES) + 1  # The widest is a plain blur.
SOLUTIONS = SUPPORTS + 1  # The first is a quadratic field over the whole image.


class Solver(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.quadratic = Quadratic(FIELD, RIDGE)
        self.log_damping = nn.Parameter(torch.full((SUPPORTS, 2), -3.0))
        self.log_boundary = nn.Parameter(torch.full((len(STRIDES),), 0.7))  # the jump in motion that is a boundary

    def forward(self, system: Tensor, motion: Tensor, global_weight: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """`system` is for the step from `motion`. `global_weight` is each cell's weight in the quadratic field.

        Returns the total motion for each support, widest first, and two features of each local one's conditioning.
        """
        matrix, zero = system[:, :3], torch.zeros_like(motion[:, :1])
        rhs = system[:, 3:] + _times(matrix, torch.cat([motion[:, :1], zero, motion[:, 1:], zero], dim=1))
        global_motion = self.quadratic.field(self.quadratic(matrix * global_weight, rhs * global_weight))
        # Each support solves for the residual from the global motion, damped towards the next wider one's solution.
        level, levels = torch.cat([matrix, rhs - _times(matrix, global_motion)], dim=1), []
        widest = resized(downsampled(downsampled(downsampled(level))), FIELD)
        for stride, boundary in zip(STRIDES, self.log_boundary.exp(), strict=True):
            level = _diffused(level, motion / boundary, stride)
            levels.append(level)
        mean_trace = (matrix[:, :1] + matrix[:, 2:]).mean(dim=(2, 3), keepdim=True) + 1e-4
        solutions, conditioning, residual = [global_motion], [], torch.zeros_like(global_motion)
        for level, (relative, floor) in zip([widest, *reversed(levels)], self.log_damping.exp(), strict=True):
            xx, xy, yy, rhs = level.split([1, 1, 1, 4], dim=1)
            damping = relative * (xx + yy) + floor * mean_trace
            xx, yy, (x, y) = xx + damping, yy + damping, (rhs + damping * residual).chunk(2, dim=1)
            determinant, trace = xx * yy - xy * xy, xx + yy
            residual = torch.cat([yy * x - xy * y, xx * y - xy * x], dim=1) / determinant  # Cramer's rule
            solutions.append(global_motion + residual)
            conditioning += [trace / (trace + mean_trace), 4 * determinant / (trace * trace)]
        return solutions, conditioning


def _diffused(system: Tensor, guide: Tensor, stride: int) -> Tensor:
    """Edge-aware diffusion between cells `stride` apart, in x and then y. A jump of 1 in `guide` quarters the flux."""
    for axis, skipped_axes in ((3, ()), (2, (0, 0))):
        kept = system.shape[axis] - stride
        jump, gap = (field.narrow(axis, stride, kept) - field.narrow(axis, 0, kept) for field in (guide, system))
        penalty = 1 + (jump * jump).sum(dim=1, keepdim=True)
        flux = gap * (0.28 / (penalty * penalty))
        before, after = (*skipped_axes, 0, stride), (*skipped_axes, stride, 0)
        system = system + functional.pad(flux, before) - functional.pad(flux, after)
    return system


def _times(matrix: Tensor, solution: Tensor) -> Tensor:
    (xx, xy, yy), (x, y) = matrix.chunk(3, dim=1), solution.chunk(2, dim=1)
    return torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1)
