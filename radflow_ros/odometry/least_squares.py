"""Robust linear fits to flow vectors. They are compiled: on such small arrays, NumPy takes seven times as long."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.odometry.camera import Array

_OUTLIER = 3.0  # in median residuals
LEAST_DEVIATION = 0.05  # in sigmas. Smooth flow can fit a model far better than it is known.


class RobustFit(NamedTuple):
    parameters: Array
    residuals: Array  # (N,) their lengths, in sigmas
    weights: Array  # (N,) 0 for an outlier, and at most 1 / sigma²

    @property
    def deviation(self) -> float:
        """Of a residual along one axis, in sigmas."""
        return max(median(self.residuals) / math.sqrt(2 * math.log(2)), LEAST_DEVIATION)


def robust_fit(design: Array, flow: Array, sigma: Array, prior: Array | None = None) -> RobustFit:
    """Fit flow (N, 2) ≈ design (N, 2, K) @ parameters by iteratively reweighted least squares.

    `prior` (K,) is the weight that pulls each parameter to zero.
    """
    prior = np.zeros(design.shape[2]) if prior is None else prior
    return RobustFit(*_robust_fit(np.ascontiguousarray(design), np.ascontiguousarray(flow), sigma, prior))


@kernel
def _robust_fit(design: Array, flow: Array, sigma: Array, prior: Array) -> tuple[Array, Array, Array]:
    count, _, unknowns = design.shape
    weights, residuals, parameters = np.full(count, np.mean(sigma) ** -2), np.empty(count), np.empty(unknowns)
    for step in range(10):
        normal, parameters = np.zeros((unknowns, unknowns)), np.zeros(unknowns)
        for a in range(unknowns):
            normal[a, a] = prior[a]
        for i in range(count):
            for a in range(unknowns):
                across, down = weights[i] * design[i, 0, a], weights[i] * design[i, 1, a]
                parameters[a] += across * flow[i, 0] + down * flow[i, 1]
                for b in range(a + 1):
                    normal[a, b] += across * design[i, 0, b] + down * design[i, 1, b]
        solve_in_place(normal, parameters)
        for i in range(count):
            u, v = flow[i, 0], flow[i, 1]
            for a in range(unknowns):
                u, v = u - design[i, 0, a] * parameters[a], v - design[i, 1, a] * parameters[a]
            residuals[i] = math.sqrt(u * u + v * v) / sigma[i]
        typical = max(median(residuals), LEAST_DEVIATION)
        for i in range(count):
            # Least absolute error first, since it needs no good start. Tukey's biweight then drops the outliers.
            biweight = max(1 - (residuals[i] / (_OUTLIER * typical)) ** 2, 0) ** 2
            weights[i] = (1 / max(residuals[i] / typical, 0.2) if step < 5 else biweight) / sigma[i] ** 2
    return parameters, residuals, weights


@shared_kernel
def median(values: Array) -> float:
    return np.median(values)


@shared_kernel
def solve_in_place(normal: Array, values: Array) -> None:
    """Solves normal equations, given by their lower triangle. `np.linalg.solve` would take 4 s longer to compile."""
    size = len(values)
    for a in range(size):
        normal[a, a] = normal[a, a] * (1 + 1e-9) + 1e-12
    for a in range(size):
        for b in range(a + 1, size):
            factor = normal[b, a] / normal[a, a]
            values[b] -= factor * values[a]
            for c in range(a + 1, b + 1):
                normal[b, c] -= factor * normal[c, a]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            values[a] -= normal[b, a] * values[b]
        values[a] /= normal[a, a]
