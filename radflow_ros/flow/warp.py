"""Motion compensation on a CPU: from the voxel and the prior to the warped moments.

GPUs run the same steps as a graph, from `training/networks/refiner/warp.py`. On a CPU, ONNX Runtime's GridSample is
too slow for that.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.fields import resized
from radflow_ros.flow.grid import PITCH, AnyGrid, Floats, Grid, bin_times, time_polynomials
from radflow_ros.kernels.bilinear import bilinear, locate
from radflow_ros.kernels.jit import kernel, shared_kernel
from radflow_ros.kernels.vectors import LANES, store

F, U = np.float32, np.uint64
CEILING = 8.0  # Densities saturate here, so that their products fit FP16.
TAPS = 31  # of the blur across sectors
BLOCK = 64 * LANES  # Lattice points are warped in blocks, whose positions stay in the cache.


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
        across_rings, across_sectors = blurs(grid, columns)
        self._blurs = across_rings, _nonzero_ranges(across_rings.T), across_sectors, _nonzero_ranges(across_sectors)
        self._tau, self._basis = bin_times(grid)[0], moment_basis(grid, count)
        self._smooth = np.zeros((1, grid.rings + 1, grid.sectors + 2), F)  # The first two sectors repeat at the end.
        self._density = np.zeros((grid.bins, rows + 3, columns + 3), F)  # Beyond the sensor, reads meet these zeros.
        self._warped = np.empty((grid.bins, rows * columns), F)
        self._lattice = np.indices((rows, columns), F)[::-1].reshape(2, -1)
        ring, sector = grid.cells(self._lattice.copy(), (columns, rows), extent)
        self._polar, self._reads = _empty_reads(rows * columns), _empty_reads(BLOCK)
        locate(sector, ring.clip(0, grid.rings - 1), F(1), grid.rings + 1, grid.sectors + 2, *self._polar)
        self._shape = rows, columns

    def load(self, voxel: Floats) -> Warp:
        """Unwrap the log-polar voxel onto the lattice."""
        for counts, read in zip(voxel, self._warped, strict=True):
            self._smooth.fill(0)
            _blur(counts, *self._blurs, self._smooth[0])
            _read(self._smooth, 0, *self._polar, read)
        _saturate(self._warped, self._density)
        return self

    def __call__(self, prior: Floats) -> Floats:
        """`prior` is (2, any rows, any columns), in sensor sides per window."""
        motion = resized(prior * np.array(self._shape[::-1], F)[:, None, None], self._shape).reshape(2, -1)
        _warp(self._density, self._lattice, motion, self._tau, *self._reads, self._warped)
        return (self._basis @ self._warped).reshape(-1, *self._shape)


def _empty_reads(count: int) -> tuple[NDArray[np.uint32], Floats, Floats]:
    """For `locate` to fill."""
    return np.empty(count, np.uint32), np.empty(count, F), np.empty(count, F)


def _nonzero_ranges(weights: Floats) -> NDArray[np.intp]:
    """For each row, the start and the end of its weights that are not zero."""
    return np.array([np.flatnonzero(row)[[0, -1]] for row in weights]) + np.array([0, 1])


@kernel
def _blur(
    counts: Floats, across_rings: Floats, ring_ranges: NDArray, across_sectors: Floats, tap_ranges: NDArray,
    smooth: Floats,
) -> None:  # fmt: skip
    """Adds one bin's counts to `smooth`, blurred across sectors and then across rings."""
    (rings, sectors), width = counts.shape, smooth.shape[1]
    wrapped, row = np.empty(width + TAPS, F), np.empty(width, F)
    for ring in range(rings):
        for s in range(sectors):
            wrapped[U(s + TAPS // 2)] = counts[ring, s]
        for s in range(TAPS // 2 - 1, -1, -1):
            wrapped[s] = wrapped[s + sectors]
        for s in range(sectors + TAPS // 2, len(wrapped)):
            wrapped[s] = wrapped[s - sectors]
        row[:] = 0
        for tap in range(tap_ranges[ring, 0], tap_ranges[ring, 1]):
            weight = across_sectors[ring, tap]
            for s in range(width):
                row[s] += weight * wrapped[U(tap + s)]
        for other in range(ring_ranges[ring, 0], ring_ranges[ring, 1]):
            weight = across_rings[other, ring]
            for s in range(width):
                smooth[U(other), s] += weight * row[s]


@shared_kernel
def _read(images: Floats, index: int, cells: NDArray[np.uint32], down: Floats, across: Floats, out: Floats) -> None:
    for i in range(0, len(out), LANES):
        store(out, i, bilinear(images, index, cells, down, across, i))


@kernel
def _warp(
    density: Floats, lattice: Floats, motion: Floats, tau: Floats, cells: NDArray[np.uint32], down: Floats,
    across: Floats, warped: Floats,
) -> None:  # fmt: skip
    """Reads each bin where each lattice point was at that bin's time."""
    (_, rows, columns), x, y = density.shape, np.empty(BLOCK, F), np.empty(BLOCK, F)
    for b, time in enumerate(tau):
        for first in range(0, warped.shape[1], BLOCK):
            count = min(BLOCK, warped.shape[1] - first)
            for i in range(count):  # The density has a margin of 1.
                x[i] = lattice[0, U(first + i)] + time * motion[0, U(first + i)] + F(1)
            for i in range(count):
                y[i] = lattice[1, U(first + i)] + time * motion[1, U(first + i)] + F(1)
            locate(x[:count], y, F(1), rows, columns, cells, down, across)
            _read(density, b, cells, down, across, warped[b, first : first + count])


@kernel
def _saturate(values: Floats, density: Floats) -> None:
    bins, rows, columns = density.shape
    for b in range(bins):
        for row in range(rows - 3):
            source, target = values[b, row * (columns - 3) :], density[b, row + 1, 1:]
            for i in range(columns - 3):
                target[i] = source[i] / (F(1) + abs(source[i]) * F(1 / CEILING))
