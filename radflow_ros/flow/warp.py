"""Motion compensation on a CPU: from the voxel and the prior to the warped moments.

`training/networks/warp.py` has the same steps as a graph, which GPUs run. ONNX Runtime's GridSample is slow on a CPU.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.grid import PITCH, AnyGrid, Floats, Grid, bin_times, time_polynomials
from radflow_ros.kernels.jit import helper, kernel

F, U = np.float32, np.uint32
CEILING = 8.0  # Densities saturate here, so that their products fit FP16.
TAPS = 31  # of the blur across sectors


def blurs(grid: Grid, columns: int) -> tuple[Floats, Floats]:
    """Smooth the cells that are finer than a lattice of `columns`, which would otherwise skip them.

    Returns (rings, rings), which also turns counts into densities, and (rings, TAPS) across sectors.
    """
    (depth, width), rings = grid.cell_sides(), np.arange(grid.rings)

    def gaussian(side: NDArray, apart: NDArray) -> NDArray:
        variance = (1.6 / columns / side[:, None]) ** 2 / 4 - 1 / 3  # Spreading and reading already blur by a third.
        weights = np.exp(-(apart**2) / (2 * np.maximum(variance, 0.02)))
        weights[weights < 1e-6] = 0
        return weights / weights.sum(axis=1, keepdims=True)

    across_rings = gaussian(depth, rings[:, None] - rings) * PITCH**2 / (depth * width)
    return across_rings.astype(F), gaussian(width, np.arange(TAPS) - TAPS // 2).astype(F)


def moment_basis(grid: AnyGrid, count: int) -> Floats:
    return time_polynomials(grid, count) / F(3)


class Warp:
    """For one sensor and one thread. Call `load` for each window, and then the object for each prior."""

    def __init__(self, grid: Grid, shape: tuple[int, ...], extent: Floats) -> None:
        """`shape` is (moments, rows, columns)."""
        count, rows, columns = shape
        self._blurs, self._cells = blurs(grid, columns), grid.cells((rows, columns), extent)
        self._tau, self._basis = bin_times(grid)[0], moment_basis(grid, count)
        self._smooth = np.empty((2, grid.rings + 1, grid.sectors + 2), F)
        self._density = np.zeros((grid.bins, rows + 3, columns + 3), F)  # A margin of zeros spares the bounds checks.
        self._warped = np.empty((grid.bins, rows, columns), F)

    def load(self, voxel: Floats) -> Warp:
        """Unwrap the log-polar voxel onto the lattice."""
        for counts, density in zip(voxel, self._density, strict=True):
            wrapped = cv2.copyMakeBorder(counts, 0, 0, TAPS // 2, TAPS // 2 + 2, cv2.BORDER_WRAP)
            self._smooth.fill(0)
            _unwrap(wrapped, *self._blurs, self._cells, self._smooth, density)
        return self

    def __call__(self, prior: Floats) -> Floats:
        """`prior` is (2, any rows, any columns), in the sensor's sides a window."""
        bins, rows, columns = self._warped.shape
        dx, dy = (
            cv2.resize(part * F(side), (columns, rows)) for part, side in zip(prior, (columns, rows), strict=True)
        )
        _warp(self._density, dx, dy, self._tau, np.empty((2, columns), F), self._warped)
        return (self._basis @ self._warped.reshape(bins, -1)).reshape(-1, rows, columns)


@kernel
def _unwrap(
    wrapped: Floats, across_rings: Floats, across_sectors: Floats, cells: Floats, smooth: Floats, density: Floats
) -> None:
    rings, sectors = len(across_rings), U(smooth.shape[2])
    for k in range(rings):
        for tap in range(TAPS):
            weight = across_sectors[k, tap]
            if weight:
                for s in range(sectors):
                    smooth[0, k, s] += weight * wrapped[k, U(s + tap)]
    for k in range(rings):
        for other in range(rings):
            weight = across_rings[k, other]
            if weight:
                for s in range(sectors):
                    smooth[1, k, s] += weight * smooth[0, other, s]
    for row in range(cells.shape[0]):
        for i in range(cells.shape[1]):
            value = _bilinear(smooth, 1, cells[row, i, 0], cells[row, i, 1])
            density[row + 1, i + 1] = value / (F(1) + abs(value) * F(1 / CEILING))


@kernel
def _warp(density: Floats, dx: Floats, dy: Floats, tau: Floats, places: Floats, warped: Floats) -> None:
    bins, rows, columns = warped.shape
    for b in range(bins):
        for row in range(rows):
            for i in range(columns):  # By itself, this loop runs on vectors.
                places[0, i] = min(max(F(row + 1) + tau[b] * dy[row, i], F(0)), F(rows + 1))
                places[1, i] = min(max(F(np.int32(i + 1)) + tau[b] * dx[row, i], F(0)), F(columns + 1))
            for i in range(columns):
                warped[b, row, i] = _bilinear(density, b, places[0, i], places[1, i])


@helper
def _bilinear(images: Floats, index: int, y: np.float32, x: np.float32) -> np.float32:
    k, top, left = U(index), U(y), U(x)
    bottom, right, across = U(top + 1), U(left + 1), x - F(left)
    upper = images[k, top, left] + across * (images[k, top, right] - images[k, top, left])
    lower = images[k, bottom, left] + across * (images[k, bottom, right] - images[k, bottom, left])
    return upper + (y - F(top)) * (lower - upper)
