"""Candidate estimates from the normal equations, over supports from a few cells to the whole image.

A system has seven channels: the matrix (xx, xy, yy), then the x row and the y row of two right-hand sides, one for the
motion and one for its change. A solution has four: the x of both, then the y of both.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.training.networks.filters import halved, resized
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.least_squares.tables import RIDGE, STRIDES, SUPPORTS
from radflow_ros.training.networks.quadratic import Quadratic


class Solve(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.quadratic = Quadratic(FIELD, RIDGE)
        self.log_damping = nn.Parameter(torch.full((SUPPORTS, 2), -3.0))
        self.log_boundary = nn.Parameter(torch.full((len(STRIDES),), 0.7))  # the jump in motion that makes one

    def forward(self, system: Tensor, motion: Tensor, shared: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """`system` is for the step from `motion`; `shared` is how far each cell counts in the whole image's fit.

        Returns solutions for the total motion from the widest support to the narrowest, and how well each is posed.
        """
        matrix, zero = system[:, :3], torch.zeros_like(motion[:, :1])
        sides = system[:, 3:] + _times(matrix, torch.cat([motion[:, :1], zero, motion[:, 1:], zero], dim=1))
        whole = self.quadratic.field(self.quadratic(matrix * shared, sides * shared))
        # Each support solves for what the quadratic leaves, and leans on the next wider one where it is ill posed.
        level, levels = torch.cat([matrix, sides - _times(matrix, whole)], dim=1), []
        widest = resized(halved(halved(halved(level))), FIELD)
        for stride, boundary in zip(STRIDES, self.log_boundary.exp(), strict=True):
            level = _spread(level, motion / boundary, stride)
            levels.append(level)
        typical = (matrix[:, :1] + matrix[:, 2:]).mean(dim=(2, 3), keepdim=True) + 1e-4
        solutions, posedness, left = [whole], [], torch.zeros_like(whole)
        for level, (own, floor) in zip([widest, *reversed(levels)], self.log_damping.exp(), strict=True):
            xx, xy, yy, sides = level.split([1, 1, 1, 4], dim=1)
            damping = own * (xx + yy) + floor * typical
            xx, yy, (x, y) = xx + damping, yy + damping, (sides + damping * left).chunk(2, dim=1)
            determinant, trace = xx * yy - xy * xy, xx + yy
            left = torch.cat([yy * x - xy * y, xx * y - xy * x], dim=1) / determinant
            solutions.append(whole + left)
            posedness += [trace / (trace + typical), 4 * determinant / (trace * trace)]
        return solutions, posedness


def _spread(system: Tensor, guide: Tensor, stride: int) -> Tensor:
    """Cells trade equations with those `stride` away: across, then down. A jump of 1 in `guide` leaves a quarter."""
    for axis, sides in ((3, ()), (2, (0, 0))):
        kept = system.shape[axis] - stride
        jump, gap = (field.narrow(axis, stride, kept) - field.narrow(axis, 0, kept) for field in (guide, system))
        resistance = 1 + (jump * jump).sum(dim=1, keepdim=True)
        traded = gap * (0.28 / (resistance * resistance))
        system = system + functional.pad(traded, (*sides, 0, stride)) - functional.pad(traded, (*sides, stride, 0))
    return system


def _times(matrix: Tensor, solution: Tensor) -> Tensor:
    (xx, xy, yy), (x, y) = matrix.chunk(3, dim=1), solution.chunk(2, dim=1)
    return torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1)
