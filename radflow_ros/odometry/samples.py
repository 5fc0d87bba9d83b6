"""Up to two hundred flow vectors, spread over the image and freed of the lens, and robust linear fits to them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.result import FlowResult
from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.odometry.camera import Array, Camera

CELLS = 200  # Each gives at most one sample, so that a richly textured object cannot outvote the rest.
FEWEST = 12
INDEPENDENT = 7  # Neighbouring vectors share their errors: a full image is worth about this many of them.
_NODES = 5  # along a cell's side
_WIDEST = 3.0  # normalised radius, about 72°
_OUTLIER = 3.0  # in median residuals


@dataclass(frozen=True)
class Samples:
    """Normalised units throughout. The flow of a static point at depth Z is rotation @ ω + translation @ v / Z."""

    points: Array  # (N, 2)
    flow: Array  # (N, 2), a second
    sigma: Array  # (N,), a second
    design: Array  # (N, 2, 6): rotation, then translation

    def __len__(self) -> int:
        return len(self.points)

    @property
    def independent(self) -> float:
        return INDEPENDENT * math.sqrt(len(self) / CELLS)


class Sampler:
    """Samples lie on a fine lattice, whose geometry is worked out once, at the nodes nearest to the newest events."""

    def __init__(self, camera: Camera) -> None:
        width, height = camera.size
        side = math.sqrt(width * height / CELLS)
        columns, rows = (_NODES * max(round(length / side), 1) for length in camera.size)
        self._shape, self._pitch = (rows, columns), (width / columns, height / rows)
        y, x = np.indices(self._shape).reshape(2, -1)
        self._pixels = (np.column_stack([x, y]) + 0.5) * self._pitch - 0.5
        self._points, self._usable, self._jacobian, self._design = geometry(camera, self._pixels)
        self._segment = np.sqrt(np.square(self._jacobian).sum(axis=(1, 2)) / 2)
        self.image_spread = spread(self._points[self._usable])

    def __call__(self, result: FlowResult) -> Samples:
        nodes = _busiest_nodes(result.events.x, result.events.y, *self._shape, *self._pitch)
        flow, sigma, valid = result.sample(*self._pixels.take(nodes, axis=0).T)
        kept = np.flatnonzero(valid & self._usable.take(nodes))
        tables = self._points, self._jacobian, self._segment, self._design
        points, jacobian, segment, design = (table.take(nodes[kept], axis=0) for table in tables)  # Quicker than [].
        flow = np.einsum("nij,nj->ni", jacobian, flow[kept].astype(float))
        return Samples(points, flow, (sigma[kept] + 1e-3) * segment, design)


def geometry(camera: Camera, pixels: Array) -> tuple[Array, NDArray[np.bool_], Array, Array]:
    """Each pixel's normalised point, whether the lens model holds there, its normalising Jacobian and its design."""
    points = camera.normalised(pixels)
    usable = np.hypot(*points.T) < _WIDEST
    points[~usable] = 0
    x, y = points.T
    zero, one = np.zeros_like(x), np.ones_like(x)
    design = [[x * y, -1 - x * x, y, -one, zero, x], [1 + y * y, -x * y, -x, zero, -one, y]]
    return points, usable, camera.normalising_jacobian(points), np.array(design).transpose(2, 0, 1).copy()


@kernel
def spread(points: Array) -> float:
    """In proportion to the area that points cover."""
    x, y = points[:, 0] - points[:, 0].mean(), points[:, 1] - points[:, 1].mean()
    return math.sqrt(max((x * x).mean() * (y * y).mean() - (x * y).mean() ** 2, 0))


@kernel
def _busiest_nodes(x: NDArray, y: NDArray, rows: int, columns: int, across: float, down: float) -> NDArray[np.int64]:
    counts = np.zeros(rows * columns, np.int32)
    for i in range(len(x) - 1, -1, -1 - len(x) // 4000):
        counts[min(int((y[i] + 0.5) / down), rows - 1) * columns + min(int((x[i] + 0.5) / across), columns - 1)] += 1
    nodes, found = np.empty(rows * columns // _NODES**2, np.int64), 0
    for top in range(0, rows, _NODES):
        for left in range(0, columns, _NODES):
            best = top * columns + left
            for row in range(top, top + _NODES):
                for node in range(row * columns + left, row * columns + left + _NODES):
                    best = node if counts[node] > counts[best] else best
            nodes[found] = best
            found += int(counts[best] > 0)
    return nodes[:found]


@kernel
def robust_fit(design: Array, flow: Array, sigma: Array) -> tuple[Array, Array, Array]:
    """Fit flow ≈ design @ parameters, shedding outliers.

    Returns the parameters, the length of each residual in sigmas, and the weight that each sample ended with.
    """
    count, _, unknowns = design.shape
    weights, residuals = np.full(count, np.mean(sigma) ** -2), np.empty(count)
    parameters: Array = np.zeros(unknowns)
    for step in range(10):
        normal, pull = np.zeros((unknowns, unknowns)), np.zeros(unknowns)
        for i in range(count):
            for a in range(unknowns):
                across, down = weights[i] * design[i, 0, a], weights[i] * design[i, 1, a]
                pull[a] += across * flow[i, 0] + down * flow[i, 1]
                for b in range(a + 1):
                    normal[a, b] += across * design[i, 0, b] + down * design[i, 1, b]
        parameters = solve(normal, pull)
        for i in range(count):
            u, v = flow[i, 0], flow[i, 1]
            for a in range(unknowns):
                u, v = u - design[i, 0, a] * parameters[a], v - design[i, 1, a] * parameters[a]
            residuals[i] = math.sqrt(u * u + v * v) / sigma[i]
        typical = max(median(residuals), 0.05)
        for i in range(count):
            # First towards the least absolute error, which no start can mislead; then Tukey's cut.
            cut = max(1 - (residuals[i] / (_OUTLIER * typical)) ** 2, 0) ** 2
            weights[i] = (1 / max(residuals[i] / typical, 0.2) if step < 5 else cut) / sigma[i] ** 2
    return parameters, residuals, weights


@shared_kernel
def median(values: Array) -> float:
    """From just above, of values that are not negative. Bisection is quicker than sorting, to run and to compile."""
    low, high = 0.0, 2 * values.mean()
    for _ in range(16):
        middle, below = (low + high) / 2, 0
        for i in range(len(values)):
            below += values[i] < middle
        low, high = (middle, high) if 2 * below < len(values) else (low, middle)
    return high


@shared_kernel
def solve(normal: Array, pull: Array) -> Array:
    """Normal equations, from their lower triangle, which is overwritten. numba's own solver would need SciPy."""
    size, answer = len(pull), pull.copy()
    for a in range(size):
        normal[a, a] = normal[a, a] * (1 + 1e-9) + 1e-12
    for a in range(size):
        for b in range(a + 1, size):
            factor = normal[b, a] / normal[a, a]
            answer[b] -= factor * answer[a]
            for c in range(a + 1, b + 1):
                normal[b, c] -= factor * normal[c, a]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            answer[a] -= normal[b, a] * answer[b]
        answer[a] /= normal[a, a]
    return answer
