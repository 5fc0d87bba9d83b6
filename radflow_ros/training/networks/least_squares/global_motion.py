"""The backdrop: the one smooth motion that most of the view agrees with, which is usually the camera's.

Least squares would average it with the objects before it. So a grid of shifts is put to a vote, and a quadratic field
is then fitted to the places that agree, anew a few times. Motion is in lattice cells a window.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.layers import constants, softmax
from radflow_ros.training.networks.least_squares.tables import QUIET, RIDGE, step_units
from radflow_ros.training.networks.quadratic import Quadratic

VOTERS = (FIELD[0] // 2, FIELD[1] // 2)  # rows and columns
# A district's votes level off, so that a sparse but wide scene beats a rich object.
DISTRICTS = np.kron(np.arange(20).reshape(4, 5), np.ones((4, 4), int)).ravel()  # each voter's
QUORUM = 0.7  # the votes with which a district gives half of all that it can
SHIFTS = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 11, dtype="f")] * 2)).reshape(2, -1)  # in typical speeds
DECISIVE = 8.0  # A shift with one district fewer than the best has e to the minus this of its say.
VOTE_TOLERANCE, FIT_TOLERANCE = 0.2, 0.16  # in typical speeds: a voter that is this far off agrees by a quarter
FITS = 3
LEAST_VOTES = 3e-6  # a voter
SLOWEST = 0.2  # added to the typical speed
GAIN = 1.1  # on the equations' step, which noise shortens
CHANCE = 0.4  # Noise has less than this share of its energy in the mean over time.
ROUGHNESS = 0.1  # Noise gives a straight edge up to this share of its gradient along it, which is no evidence.


class Backdrop(nn.Module):
    """Has no weights."""

    shifts: Tensor
    districts: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        self.unit = GAIN * float(step_units(grid)[0, 0])
        self.over_voters, self.over_field = Quadratic(VOTERS, RIDGE), Quadratic(FIELD, RIDGE)
        constants(self, shifts=SHIFTS[:, :, None, None], districts=functional.one_hot(torch.tensor(DISTRICTS)))

    def forward(self, products: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        xx, xy, yy, x, y, weight = self.voters(products, motion)
        speed = _mean((x * x + y * y).sqrt(), weight) + SLOWEST

        def agreement(across: Tensor, down: Tensor, tolerance: float) -> Tensor:
            dx, dy = across - x, down - y
            resistance = 1 + (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) / (tolerance * speed).square()
            return 1 / (resistance * resistance)

        votes = agreement(speed * self.shifts[0], speed * self.shifts[1], VOTE_TOLERANCE)
        districts = (weight * votes).flatten(2) @ self.districts
        say = softmax(DECISIVE * (districts / (districts + QUORUM)).sum(dim=2))
        agrees = (votes * say[:, :, None, None]).sum(dim=1, keepdim=True)
        matrix, sides = torch.cat([xx, xy, yy], dim=1), torch.cat([xx * x + xy * y, xy * x + yy * y], dim=1)
        for _ in range(FITS):
            share = weight * agrees
            coefficients = self.over_voters(share * matrix, share * sides, LEAST_VOTES)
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
