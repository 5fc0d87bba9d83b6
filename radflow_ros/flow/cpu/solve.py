"""From the weighed equations to the candidates, as `training/networks/solve.py` does and explains."""

from __future__ import annotations

import cv2
import numpy as np

from radflow_ros.flow import lattice
from radflow_ros.flow.cpu.equations import shrink
from radflow_ros.flow.cpu.planes import CELLS, get, mean_trace, put
from radflow_ros.flow.cpu.quadratic import quadratic
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import CANDIDATES, FIELD, SCALE_WEIGHTS, SCALES, STRIDES, SUPPORTS
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import LANES, uniform
from radflow_ros.simd_math import exp, log, sigmoid, softsign

F = np.float32


class Solver:
    def __init__(self, grid: Grid, learned: list[float]) -> None:
        """`learned` are each support's two dampings, then each stride's boundary."""
        self._damping, self._boundaries = np.array(learned[: 2 * SUPPORTS], F), np.array(learned[2 * SUPPORTS :], F)
        self._units, self._terms = lattice.step_units(grid), lattice.quadratic_terms(FIELD)
        self._levels = np.empty((SUPPORTS, 7, *FIELD), F)  # from the widest
        self._enlarging = [cv2.resize(np.eye(side // 8, dtype=F), (side // 8, side)) for side in FIELD]  # bilinearly

    def __call__(
        self, equations: Floats, weighing: Floats, agreement: Floats, motion: Floats, posedness: Floats, shared: Floats
    ) -> Floats:
        """(CANDIDATES, 4, *FIELD). Fills `posedness` and `shared`."""
        system, levels = _system(equations, weighing, agreement, motion, self._units, shared), self._levels
        solutions = np.empty((CANDIDATES, 4, *FIELD), F)
        coefficients = quadratic(system.reshape(7, -1), shared.reshape(-1), self._terms, 1e-4)
        np.matmul(coefficients, self._terms, out=solutions[0].reshape(4, -1))
        coarse = _leave_and_spread(system, solutions[0], motion, self._boundaries, levels)
        np.matmul(self._enlarging[0] @ coarse, self._enlarging[1].T, out=levels[0])
        _solve(system, levels, self._damping, solutions, posedness)
        return solutions


@kernel
def _system(
    equations: Floats, weighing: Floats, agreement: Floats, motion: Floats, units: Floats, shared: Floats
) -> Floats:
    """For the total motion."""
    system = np.zeros((7, *FIELD), F)
    for cell in range(0, CELLS, LANES):
        for scale in range(SCALES):
            weight = exp(3 * softsign(get(weighing, scale, cell)) + SCALE_WEIGHTS[scale])
            gain = 3 * weight * sigmoid(get(weighing, SCALES + scale, cell))
            for k in range(7):
                factor = weight if k < 3 else gain * units[scale, k - 3]
                put(system, k, cell, get(system, k, cell) + factor * get(equations, 7 * scale + k, cell))
        x, y = get(motion, 0, cell), get(motion, 1, cell)
        put(system, 3, cell, get(system, 3, cell) + get(system, 0, cell) * x + get(system, 1, cell) * y)
        put(system, 5, cell, get(system, 5, cell) + get(system, 1, cell) * x + get(system, 2, cell) * y)
        strictness = 2 * sigmoid(get(weighing, 2 * SCALES + 1, cell))
        agrees = exp(strictness * log(get(agreement, 0, cell) + 0.003))
        put(shared, 0, cell, sigmoid(get(weighing, 2 * SCALES, cell)) * agrees)
    return system


@kernel
def _leave_and_spread(system: Floats, whole: Floats, motion: Floats, boundaries: Floats, levels: Floats) -> Floats:
    """Takes `whole` from the system, and fills all levels but the widest. Returns that, at an eighth of its size."""
    for cell in range(0, CELLS, LANES):
        xx, xy, yy = get(system, 0, cell), get(system, 1, cell), get(system, 2, cell)
        for side in range(2):
            x, y = get(whole, side, cell), get(whole, 2 + side, cell)
            put(system, 3 + side, cell, get(system, 3 + side, cell) - xx * x - xy * y)
            put(system, 5 + side, cell, get(system, 5 + side, cell) - xy * x - yy * y)
    coarse, between, level = np.empty((7, FIELD[0] // 8, FIELD[1] // 8), F), np.empty_like(system), system
    for k in range(7):
        shrink(system[k], coarse[k])
    for k, stride in enumerate(STRIDES):
        _trade(level, motion, boundaries[k], stride, between)
        level = levels[SUPPORTS - 1 - k]
        _trade(between, motion, boundaries[k], stride * FIELD[1], level)
    return coarse


@shared_kernel
def _trade(system: Floats, motion: Floats, boundary: F, step: int, out: Floats) -> None:
    """With the cells `step` further on and further back."""
    x, y = motion[0].reshape(-1), motion[1].reshape(-1)
    share, traded, next_x, next_y = np.empty(CELLS - step, F), np.zeros(CELLS + step, F), x[step:], y[step:]
    for i in range(len(share)):
        dx, dy = next_x[i] - x[i], next_y[i] - y[i]
        resistance = F(1) + (dx * dx + dy * dy) / (boundary * boundary)
        share[i] = F(0.28) / (resistance * resistance)
    for start in range(FIELD[1], CELLS if step < FIELD[1] else 0, FIELD[1]):  # Rows end.
        share[start - step : start] = 0
    onward = traded[step:]
    for k in range(7):
        own, target = system[k].reshape(-1), out[k].reshape(-1)
        other = own[step:]
        for i in range(len(share)):
            onward[i] = (other[i] - own[i]) * share[i]
        for i in range(CELLS):
            target[i] = own[i] + onward[i] - traded[i]


@kernel
def _solve(system: Floats, levels: Floats, dampings: Floats, solutions: Floats, posedness: Floats) -> None:
    typical = mean_trace(system, 0) + 1e-4
    for cell in range(0, CELLS, LANES):
        for side in range(2):
            x = y = uniform(0)  # what the wider support added to the whole
            for k in range(SUPPORTS):
                xx, xy, yy = get(levels, 7 * k, cell), get(levels, 7 * k + 1, cell), get(levels, 7 * k + 2, cell)
                damping = dampings[2 * k] * (xx + yy) + dampings[2 * k + 1] * typical
                xx, yy = xx + damping, yy + damping
                across = get(levels, 7 * k + 3 + side, cell) + damping * x
                down = get(levels, 7 * k + 5 + side, cell) + damping * y
                determinant, trace = xx * yy - xy * xy, xx + yy
                x, y = (yy * across - xy * down) / determinant, (xx * down - xy * across) / determinant
                put(solutions, 4 * k + 4 + side, cell, get(solutions, side, cell) + x)
                put(solutions, 4 * k + 6 + side, cell, get(solutions, 2 + side, cell) + y)
                if side == 0:
                    put(posedness, 2 * k, cell, trace / (trace + typical))
                    put(posedness, 2 * k + 1, cell, 4 * determinant / (trace * trace))
