"""The backdrop on the CPU: the one smooth motion that most of the view agrees with, which is usually the camera's.

Least squares would average it with the objects before it. So a grid of shifts is put to a vote, and a quadratic field
is then fitted to the places that agree, anew a few times. Motion is in lattice cells a window.
"""

from __future__ import annotations

import numpy as np

from radflow_ros.flow import lattice
from radflow_ros.flow.cpu.quadratic import quadratic
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD, QUIET
from radflow_ros.jit import kernel, shared_kernel

F = np.float32
Voters = tuple[Floats, ...]
VOTERS = (FIELD[0] // 2, FIELD[1] // 2)  # rows and columns
# A district's votes level off, so that a sparse but wide scene beats a rich object.
DISTRICTS = np.kron(np.arange(20).reshape(4, 5), np.ones((4, 4), int)).ravel()  # each voter's
QUORUM = 0.7  # the votes with which a district gives half of all that it can
SHIFTS = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 11, dtype=F)] * 2)).reshape(2, -1)  # in typical speeds
DECISIVE = 8.0  # A shift with one district fewer than the best has e to the minus this of its say.
VOTE_TOLERANCE, FIT_TOLERANCE = 0.2, 0.16  # in typical speeds: a voter that is this far off agrees by a quarter
FITS = 3
LEAST_VOTES = 3e-6  # a voter
SLOWEST = 0.2  # added to the typical speed
GAIN = 1.1  # on the equations' step, which noise shortens
CHANCE = 0.4  # Noise has less than this share of its energy in the mean over time.
ROUGHNESS = 0.1  # Noise gives a straight edge up to this share of its gradient along it, which is no evidence.


class Backdrop:
    def __init__(self, grid: Grid) -> None:
        self._unit = F(GAIN * lattice.step_units(grid)[0, 0])
        self._terms, self._field_terms = lattice.quadratic_terms(VOTERS), lattice.quadratic_terms(FIELD)

    def __call__(self, products: Floats, motion: Floats) -> tuple[Floats, Floats]:
        """Of the finest scale's products: its motion, and each cell's agreement with it, then the whole view's."""
        voters = xx, xy, yy, x, y, weight = tuple(_voters(products, motion, self._unit))
        speed = F(weight @ np.sqrt(x * x + y * y) / weight.sum() + SLOWEST)
        agrees, system = _vote(voters, speed), np.array([xx, xy, yy, xx * x + xy * y, xy * x + yy * y])
        for _ in range(FITS):
            coefficients = quadratic(system, weight * agrees, self._terms, LEAST_VOTES)
            agrees = _agree(voters, coefficients @ self._terms, speed)
        agreement = np.full((2, *FIELD), weight @ agrees / weight.sum(), F)
        agreement[0] = agrees.reshape(VOTERS).repeat(2, axis=0).repeat(2, axis=1)
        return (coefficients @ self._field_terms).reshape(2, *FIELD), agreement


@kernel
def _voters(products: Floats, motion: Floats, unit: F) -> Floats:
    """Rows: xx, xy and yy of the directions in which each knows its motion, that motion's x and y, and its weight."""
    rows, columns = FIELD
    typical = (products[0].sum() + products[2].sum()) / F(rows * columns)
    sums = np.zeros((6, VOTERS[0], VOTERS[1]), F)
    for row in range(rows):
        for i in range(columns):
            cell, x, y = products[:, row, i], motion[0, row, i], motion[1, row, i]
            energy = cell[7] + cell[8] + cell[9] + cell[10] + F(QUIET)
            coherent = max(cell[7] / energy - F(CHANCE), F(0)) / F(1 - CHANCE)
            scale = F(0.25) * coherent / (cell[0] + cell[2] + F(0.02) * (typical + energy))
            damping = F(0.05) * scale * (cell[0] + cell[2]) + F(QUIET / 4)
            xx, xy, yy = scale * cell[0], scale * cell[1], scale * cell[2]
            across = scale * unit * cell[3] + (xx + damping) * x + xy * y
            down = scale * unit * cell[5] + xy * x + (yy + damping) * y
            for k, value in enumerate((xx, xy, yy, across, down, damping)):
                sums[k, row // 2, i // 2] += value
    voters = sums.reshape(6, -1)
    for i in range(voters.shape[1]):
        xx, xy, yy, across, down, damping = voters[:, i]
        determinant = (xx + damping) * (yy + damping) - xy * xy
        x, y = ((yy + damping) * across - xy * down) / determinant, ((xx + damping) * down - xy * across) / determinant
        rough = min((xx + yy) / F(2) - np.sqrt((xx - yy) * (xx - yy) / F(4) + xy * xy), F(ROUGHNESS) * (xx + yy))
        trace = xx + yy - F(2) * rough + F(1e-6)
        weight = trace / (trace + F(0.05))
        for k, value in enumerate(((xx - rough) / trace, xy / trace, (yy - rough) / trace, x, y, weight)):
            voters[k, i] = value
    return voters


@shared_kernel
def _agreement(xx: F, xy: F, yy: F, dx: F, dy: F, strictness: F) -> F:
    resistance = F(1) + strictness * (xx * dx * dx + F(2) * xy * dx * dy + yy * dy * dy)
    return F(1) / (resistance * resistance)


@kernel
def _vote(voters: Voters, speed: F) -> Floats:
    """Each voter's agreement with the winning shifts."""
    xx, xy, yy, x, y, weight = voters
    count, shifts = len(weight), SHIFTS.shape[1]
    votes, districts = np.empty((count, shifts), F), np.zeros((DISTRICTS[-1] + 1, shifts), F)
    across, down, strictness = speed * SHIFTS[0], speed * SHIFTS[1], F(1) / (F(VOTE_TOLERANCE) * speed) ** 2
    for i in range(count):
        own, district = votes[i], districts[DISTRICTS[i]]
        a, b, c, u, v, w = xx[i], xy[i], yy[i], x[i], y[i], weight[i]
        for k in range(shifts):
            own[k] = _agreement(a, b, c, across[k] - u, down[k] - v, strictness)
            district[k] += w * own[k]
    score = (districts / (districts + F(QUORUM))).sum(axis=0)
    say = np.exp(np.maximum(F(DECISIVE) * (score - score.max()), F(-40)))
    say /= say.sum()
    agrees = np.zeros(count, F)
    for i in range(count):
        for k in range(shifts):
            agrees[i] += votes[i, k] * say[k]
    return agrees


@kernel
def _agree(voters: Voters, field: Floats, speed: F) -> Floats:
    (xx, xy, yy, x, y, weight), strictness = voters, F(1) / (F(FIT_TOLERANCE) * speed) ** 2
    agrees = np.empty_like(weight)
    for i in range(len(weight)):
        agrees[i] = _agreement(xx[i], xy[i], yy[i], field[0, i] - x[i], field[1, i] - y[i], strictness)
    return agrees
