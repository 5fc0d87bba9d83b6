"""The backdrop as a graph. `flow/cpu/backdrop.py` explains it, and does the same on a CPU."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow import lattice
from radflow_ros.flow.cpu import backdrop
from radflow_ros.flow.cpu.backdrop import CHANCE, DECISIVE, FIT_TOLERANCE, QUORUM, ROUGHNESS, VOTE_TOLERANCE, VOTERS
from radflow_ros.flow.grid import AnyGrid
from radflow_ros.flow.lattice import FIELD, QUIET
from radflow_ros.training.networks.layers import softmax
from radflow_ros.training.networks.quadratic import Quadratic


class Backdrop(nn.Module):
    """Has no weights."""

    shifts: Tensor
    districts: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        self.unit = backdrop.GAIN * float(lattice.step_units(grid)[0, 0])
        self.over_voters, self.over_field = Quadratic(VOTERS), Quadratic(FIELD)
        self.register_buffer("shifts", torch.tensor(backdrop.SHIFTS)[:, :, None, None], persistent=False)
        self.register_buffer(
            "districts", functional.one_hot(torch.tensor(backdrop.DISTRICTS)).float(), persistent=False
        )

    def forward(self, products: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        xx, xy, yy, x, y, weight = self.voters(products, motion)
        speed = _mean((x * x + y * y).sqrt(), weight) + backdrop.SLOWEST

        def agreement(across: Tensor, down: Tensor, tolerance: float) -> Tensor:
            dx, dy = across - x, down - y
            resistance = 1 + (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) / (tolerance * speed).square()
            return 1 / (resistance * resistance)

        votes = agreement(speed * self.shifts[0], speed * self.shifts[1], VOTE_TOLERANCE)
        districts = (weight * votes).flatten(2) @ self.districts
        say = softmax(DECISIVE * (districts / (districts + QUORUM)).sum(dim=2))
        agrees = (votes * say[:, :, None, None]).sum(dim=1, keepdim=True)
        matrix, sides = torch.cat([xx, xy, yy], dim=1), torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1)
        for _ in range(backdrop.FITS):
            share = weight * agrees
            coefficients = self.over_voters(share * matrix, share * sides, backdrop.LEAST_VOTES)
            across, down = self.over_voters.field(coefficients).chunk(2, dim=1)
            agrees = agreement(across, down, FIT_TOLERANCE)
        agreements = torch.cat([agrees, _mean(agrees, weight).expand_as(agrees)], dim=1)
        return self.over_field.field(coefficients), functional.interpolate(agreements, FIELD)

    def voters(self, products: Tensor, motion: Tensor) -> tuple[Tensor, ...]:
        (xx, xy, yy, across, _, down, _, mean, *_), (x, y) = products.split(1, dim=1), motion.split(1, dim=1)
        energy, trace = products[:, 7:11].sum(dim=1, keepdim=True) + QUIET, xx + yy
        coherent = (mean / energy - CHANCE).relu() / (1 - CHANCE)
        scale = coherent / (trace + 0.02 * (trace.mean(dim=(2, 3), keepdim=True) + energy))
        xx, xy, yy, damping = scale * xx, scale * xy, scale * yy, 0.05 * scale * trace + QUIET
        across = scale * self.unit * across + (xx + damping) * x + xy * y
        down = scale * self.unit * down + xy * x + (yy + damping) * y
        pooled = functional.avg_pool2d(torch.cat([xx, xy, yy, across, down, damping], dim=1), 2)
        xx, xy, yy, across, down, damping = pooled.split(1, dim=1)
        determinant = (xx + damping) * (yy + damping) - xy * xy
        x, y = ((yy + damping) * across - xy * down) / determinant, ((xx + damping) * down - xy * across) / determinant
        rough = torch.minimum((xx + yy) / 2 - ((xx - yy).square() / 4 + xy * xy).sqrt(), ROUGHNESS * (xx + yy))
        trace = xx + yy - 2 * rough + 1e-6
        return (xx - rough) / trace, xy / trace, (yy - rough) / trace, x, y, trace / (trace + 0.05)


def _mean(field: Tensor, weight: Tensor) -> Tensor:
    return (field * weight).sum(dim=(2, 3), keepdim=True) / weight.sum(dim=(2, 3), keepdim=True)
