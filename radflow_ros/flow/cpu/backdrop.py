"""The backdrop on the CPU: the one smooth motion that most of the view agrees with, which is usually the camera's.

Least squares would average it with the objects before it. So a grid of shifts is put to a vote, and a quadratic field
is then fitted to the places that agree, anew a few times. Motion is in lattice cells a window.
"""

from __future__ import annotations

import numpy as np

from radflow_ros.flow import lattice
from radflow_ros.flow.cpu.planes import mean_trace
from radflow_ros.flow.cpu.quadratic import quadratic
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD, QUIET, TERMS
from radflow_ros.jit import kernel, shared_kernel

F = np.float32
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
        voters, system, speed = _voters(products, motion, self._unit)
        agrees = _vote(voters, speed)
        for _ in range(FITS):
            coefficients = quadratic(system, voters[-1] * agrees, self._terms, LEAST_VOTES)
            _agree(voters, coefficients, self._terms, speed, agrees)
        return (coefficients @ self._field_terms).reshape(2, *FIELD), _by_cell(agrees, voters[-1])


@kernel
def _voters(products: Floats, motion: Floats, unit: F) -> tuple[Floats, Floats, float]:
    """Rows: xx, xy and yy of the directions in which each knows its motion, that motion's x and y, and its weight.

    Also their equations, as `quadratic` takes them, and their typical speed.
    """
    rows, columns = FIELD
    typical = F(mean_trace(products, 0))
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
    voters, system, speeds, weights = sums.reshape(6, -1), np.empty((5, sums[0].size), F), F(0), F(0)
    for i in range(voters.shape[1]):
        xx, xy, yy, across, down, damping = voters[:, i]
        determinant = (xx + damping) * (yy + damping) - xy * xy
        x, y = ((yy + damping) * across - xy * down) / determinant, ((xx + damping) * down - xy * across) / determinant
        rough = min((xx + yy) / F(2) - np.sqrt((xx - yy) * (xx - yy) / F(4) + xy * xy), F(ROUGHNESS) * (xx + yy))
        trace = xx + yy - F(2) * rough + F(1e-6)
        weight = trace / (trace + F(0.05))
        xx, xy, yy = (xx - rough) / trace, xy / trace, (yy - rough) / trace
        for k, value in enumerate((xx, xy, yy, x, y, weight)):
            voters[k, i] = value
        for k, value in enumerate((xx, xy, yy, xx * x + xy * y, xy * x + yy * y)):
            system[k, i] = value
        speeds, weights = speeds + weight * np.sqrt(x * x + y * y), weights + weight
    return voters, system, float(speeds / max(weights, F(1e-30))) + SLOWEST


@shared_kernel
def _agreement(xx: F, xy: F, yy: F, dx: F, dy: F, strictness: F) -> F:
    resistance = F(1) + strictness * (xx * dx * dx + F(2) * xy * dx * dy + yy * dy * dy)
    return F(1) / (resistance * resistance)


@kernel
def _vote(voters: Floats, speed: float) -> Floats:
    """Each voter's agreement with the winning shifts."""
    count, shifts = voters.shape[1], SHIFTS.shape[1]
    votes, districts = np.empty((count, shifts), F), np.zeros((DISTRICTS[-1] + 1, shifts), F)
    unit, strictness = F(speed), F((VOTE_TOLERANCE * speed) ** -2)
    for i in range(count):
        own, district = votes[i], districts[DISTRICTS[i]]
        a, b, c, u, v, w = voters[:, i]
        for k in range(shifts):
            own[k] = _agreement(a, b, c, unit * SHIFTS[0, k] - u, unit * SHIFTS[1, k] - v, strictness)
            district[k] += w * own[k]
    say, best, whole = np.zeros(shifts, F), F(0), F(0)  # In loops, since array expressions take seconds to compile.
    for k in range(shifts):
        for district in districts:
            say[k] += district[k] / (district[k] + F(QUORUM))
        best = max(best, say[k])
    for k in range(shifts):
        say[k] = np.exp(max(F(DECISIVE) * (say[k] - best), F(-40)))
        whole += say[k]
    agrees = np.zeros(count, F)
    for i in range(count):
        for k in range(shifts):
            agrees[i] += votes[i, k] * say[k]
        agrees[i] /= whole
    return agrees


@kernel
def _agree(voters: Floats, coefficients: Floats, terms: Floats, speed: float, agrees: Floats) -> None:
    """Fills in each voter's agreement with a quadratic field."""
    strictness = F((FIT_TOLERANCE * speed) ** -2)
    for i in range(len(agrees)):
        dx, dy = -voters[3, i], -voters[4, i]
        for m in range(TERMS):
            dx, dy = dx + coefficients[0, m] * terms[m, i], dy + coefficients[1, m] * terms[m, i]
        agrees[i] = _agreement(voters[0, i], voters[1, i], voters[2, i], dx, dy, strictness)


@kernel
def _by_cell(agrees: Floats, weight: Floats) -> Floats:
    agreement = np.full((2, *FIELD), (weight * agrees).sum() / max(weight.sum(), F(1e-30)), F)
    for row in range(FIELD[0]):
        for i in range(FIELD[1]):
            agreement[0, row, i] = agrees[row // 2 * VOTERS[1] + i // 2]
    return agreement
