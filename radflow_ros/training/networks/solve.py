"""Candidate estimates from the normal equations, over supports from a few cells to the whole image.

A system has seven channels: the matrix (xx, xy, yy), then the x row and the y row of two right-hand sides, one for the
motion and one for its change. A solution has four: the x of both, then the y of both.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.lattice import FIELD
from radflow_ros.training.networks.filters import cell_centres, halved, resized

STRIDES = (1, 2, 4)  # cells; each gives a support that ends at motion boundaries
SUPPORTS = len(STRIDES) + 1  # The widest does not.
TERMS = 6  # of a quadratic in x and y


class Solve(nn.Module):
    terms: Tensor
    term_pairs: Tensor
    ridge: Tensor

    def __init__(self) -> None:
        super().__init__()
        x, y = 2 * cell_centres(FIELD).flatten(1)
        terms = torch.stack([torch.ones_like(x), x, y, x * x - 1 / 3, x * y, y * y - 1 / 3])
        self.register_buffer("terms", terms, persistent=False)
        self.register_buffer("term_pairs", (terms[:, None] * terms).flatten(0, 1).T / len(x), persistent=False)
        ridge = torch.tensor([2e-4, 2e-3, 2e-3, 1e-2, 1e-2, 1e-2]).repeat(2).diag()
        self.register_buffer("ridge", ridge, persistent=False)
        self.log_damping = nn.Parameter(torch.full((SUPPORTS, 2), -3.0))
        self.log_boundary = nn.Parameter(torch.full((len(STRIDES),), 0.7))  # the jump in motion that makes one

    def forward(self, system: Tensor, motion: Tensor, shared: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """`system` is for the step from `motion`; `shared` is how far each cell counts in the whole image's fit.

        Returns solutions for the total motion from the widest support to the narrowest, and how well each is posed.
        """
        matrix, zero = system[:, :3], torch.zeros_like(motion[:, :1])
        sides = system[:, 3:] + _times(matrix, torch.cat([motion[:, :1], zero, motion[:, 1:], zero], dim=1))
        whole = self._quadratic(matrix * shared, sides * shared)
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

    def _quadratic(self, matrix: Tensor, sides: Tensor) -> Tensor:
        """The least-squares quadratic field: it holds any rotation of the camera, and any plane's motion."""
        xx, xy, yy = (matrix.flatten(2) @ self.term_pairs).unflatten(2, (TERMS, TERMS)).unbind(dim=1)
        normal = torch.cat([torch.cat([xx, xy], dim=2), torch.cat([xy, yy], dim=2)], dim=1)
        normal = normal + self.ridge * (xx[:, :1, :1] + yy[:, :1, :1] + 1e-4)
        moments = (sides.flatten(2) @ self.terms.T / self.terms.shape[1]).unflatten(1, (2, 2))
        rows = torch.cat([normal, moments.transpose(2, 3).flatten(1, 2)], dim=2)
        # Gauss-Jordan, since ONNX has no solver. The matrix is positive definite, so needs no pivoting.
        for i, unit in enumerate(torch.eye(2 * TERMS, device=rows.device)[:, :, None]):
            pivot = rows[:, i : i + 1]
            rows = rows - (rows[:, :, i : i + 1] - unit) * (pivot / pivot[:, :, i : i + 1])
        coefficients = rows[:, :, 2 * TERMS :].unflatten(1, (2, TERMS)).transpose(2, 3).flatten(1, 2)
        return (coefficients @ self.terms).unflatten(2, FIELD)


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
