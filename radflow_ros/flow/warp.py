"""Motion compensation on a CPU: from the voxel and the prior to the warped moments.

GPUs run the same steps as a graph, from `training/networks/refiner/warp.py`. On a CPU, ONNX Runtime's GridSample is
too slow for that.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.fields import resized
from radflow_ros.flow.grid import PITCH, AnyGrid, Floats, Grid, bin_times, time_polynomials
from radflow_ros.kernels.bilinear import bilinear, locate
from radflow_ros.kernels.jit import kernel
from radflow_ros.kernels.vectors import LANES, store

F = np.float32
CEILING = 8.0  # Densities saturate here, so that their products fit FP16.
TAPS = 31  # of the blur across sectors


def blurs(grid: Grid, columns: int) -> tuple[Floats, Floats]:
    """Anti-aliasing filters for the cells that are finer than a lattice of `columns`.

    The first, (rings, rings), blurs across rings and turns counts into densities. The second, (rings, TAPS), blurs
    across sectors.
    """
    (depth, width), rings = grid.cell_sides(), np.arange(grid.rings)

    def gaussian(side: NDArray, apart: NDArray) -> NDArray:
        variance = (1.6 / columns / side[:, None]) ** 2 / 4 - 1 / 3  # Interpolation already adds a third.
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
        """`shape` is (moments, rows, columns), with a multiple of LANES columns."""
        count, rows, columns = shape
        self._blurs = blurs(grid, columns)
        self._tau, self._basis = bin_times(grid)[0], moment_basis(grid, count)
        self._smooth = np.empty((2, grid.rings + 1, grid.sectors + 2), F)
        self._density = np.zeros((grid.bins, rows + 3, columns + 3), F)  # Beyond the sensor, reads meet these zeros.
        self._warped = np.empty((grid.bins, rows * columns), F)
        self._lattice = np.indices((rows, columns), F)[::-1].reshape(2, -1)
        ring, sector = grid.cells(self._lattice.copy(), (columns, rows), extent)
        self._polar, self._reads = _empty_reads(rows * columns), _empty_reads(rows * columns)
        locate(sector, ring.clip(0, grid.rings - 1), F(1), grid.rings + 1, grid.sectors + 2, *self._polar)
        self._shape = rows, columns

    def load(self, voxel: Floats) -> Warp:
        """Unwrap the log-polar voxel onto the lattice."""
        for counts, read in zip(voxel, self._warped, strict=True):
            wrapped = cv2.copyMakeBorder(counts, 0, 0, TAPS // 2, TAPS // 2 + 2, cv2.BORDER_WRAP)
            self._smooth.fill(0)
            _blur(wrapped, *self._blurs, self._smooth)
            _read(self._smooth, 1, *self._polar, read)
        _saturate(self._warped, self._density)
        return self

    def __call__(self, prior: Floats) -> Floats:
        """`prior` is (2, any rows, any columns), in sensor sides per window."""
        motion = resized(prior * np.array(self._shape[::-1], F)[:, None, None], self._shape).reshape(2, -1)
        for b, (tau, warped) in enumerate(zip(self._tau.tolist(), self._warped, strict=True)):
            x, y = cv2.addWeighted(motion, tau, self._lattice, 1, 1)  # The density's margin is 1.
            locate(x, y, F(1), self._shape[0] + 3, self._shape[1] + 3, *self._reads)
            _read(self._density, b, *self._reads, warped)
        return (self._basis @ self._warped).reshape(-1, *self._shape)


def _empty_reads(count: int) -> tuple[NDArray[np.uint32], Floats, Floats]:
    """For `locate` to fill."""
    return np.empty(count, np.uint32), np.empty(count, F), np.empty(count, F)


@kernel
def _blur(wrapped: Floats, across_rings: Floats, across_sectors: Floats, smooth: Floats) -> None:
    """Adds the blur across sectors to `smooth[0]`, and that across both axes to `smooth[1]`."""
    for k in range(len(wrapped)):
        row = smooth[0, k]
        for tap in range(TAPS):
            weight, source = across_sectors[k, tap], wrapped[k, tap:]
            for s in range(len(row) if weight else 0):
                row[s] += weight * source[s]
        for other in range(len(wrapped)):
            weight = across_rings[other, k]
            for s in range(len(row) if weight else 0):
                smooth[1, other, s] += weight * row[s]


@kernel
def _read(images: Floats, index: int, cells: NDArray[np.uint32], down: Floats, across: Floats, out: Floats) -> None:
    for i in range(0, len(out), LANES):
        store(out, i, bilinear(images, index, cells, down, across, i))


@kernel
def _saturate(values: Floats, density: Floats) -> None:
    bins, rows, columns = density.shape
    for b in range(bins):
        for row in range(rows - 3):
            source, target = values[b, row * (columns - 3) :], density[b, row + 1, 1:]
            for i in range(columns - 3):
                target[i] = source[i] / (F(1) + abs(source[i]) * F(1 / CEILING))
