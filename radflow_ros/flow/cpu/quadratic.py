"""The least-squares quadratic field."""

from __future__ import annotations

import numpy as np

from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import RIDGE, TERMS
from radflow_ros.jit import kernel

F = np.float32


@kernel
def quadratic(system: Floats, weight: Floats, terms: Floats, least: float) -> Floats:
    """(sides, TERMS). The rows of `system` are each place's xx, xy and yy, the x of each right-hand side, then the y.

    `least` is added to the mean trace, by which the ridge is scaled.
    """
    sides, count = (len(system) - 3) // 2, len(weight)
    rows, share = np.zeros((2 * TERMS, 2 * TERMS + sides), F), np.empty(count, F)
    for m in range(TERMS):
        for i in range(count):
            share[i] = weight[i] * terms[m, i]
        for side in range(2 * sides):
            moment = F(0)
            for i in range(count):
                moment += share[i] * system[3 + side, i]
            rows[side // sides * TERMS + m, 2 * TERMS + side % sides] = moment
        for n in range(m + 1):
            xx, xy, yy = F(0), F(0), F(0)
            for i in range(count):
                both = share[i] * terms[n, i]
                xx, xy, yy = xx + both * system[0, i], xy + both * system[1, i], yy + both * system[2, i]
            for j, k in ((m, n), (n, m)):
                rows[j, k], rows[j, TERMS + k], rows[TERMS + j, k], rows[TERMS + j, TERMS + k] = xx, xy, xy, yy
    trace = rows[0, 0] + rows[TERMS, TERMS] + F(least * count)
    for m in range(2 * TERMS):
        rows[m, m] += F(RIDGE[m % TERMS]) * trace
    for m in range(2 * TERMS):  # Gauss-Jordan, since numba's solver needs SciPy.
        for k in range(m + 1, rows.shape[1]):
            rows[m, k] /= rows[m, m]
            for n in range(2 * TERMS):
                rows[n, k] -= rows[n, m] * rows[m, k] * F(m != n)
    coefficients = np.empty((2 * sides, TERMS), F)
    for side in range(2 * sides):
        for m in range(TERMS):
            coefficients[side, m] = rows[side // sides * TERMS + m, 2 * TERMS + side % sides]
    return coefficients
