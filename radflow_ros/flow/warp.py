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
from radflow_ros.kernels.jit import helper, kernel, shared_kernel
from radflow_ros.kernels.vectors import LANES, load, multiply_add, store, uniform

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
        self._blurs = across_rings, _nonzero_ranges(across_rings), across_sectors, _nonzero_ranges(across_sectors)
        self._tau, self._basis = bin_times(grid)[0], moment_basis(grid, count)
        width = LANES * -(-(grid.sectors + 2) // LANES)  # The first sectors repeat at the end.
        self._rows, self._smooth = np.zeros((grid.rings, width), F), np.zeros((1, grid.rings + 1, width), F)
        self._density = np.zeros((grid.bins, rows + 3, columns + 3), F)  # Beyond the sensor, reads meet these zeros.
        self._lattice = np.indices((rows, columns), F)[::-1].reshape(2, -1)
        ring, sector = grid.cells(self._lattice.copy(), (columns, rows), extent)
        self._polar, self._reads = _empty_reads(rows * columns), _empty_reads(BLOCK)
        locate(sector, ring.clip(0, grid.rings - 1), F(1), grid.rings + 1, width, *self._polar)
        self._shape = rows, columns

    def load(self, voxel: Floats) -> Warp:
        """Unwrap the log-polar voxel onto the lattice."""
        for counts, density in zip(voxel, self._density, strict=True):
            _blur(counts, *self._blurs, self._rows, self._smooth[0])
            _unwrap(self._smooth, *self._polar, density)
        return self

    def __call__(self, prior: Floats) -> Floats:
        """`prior` is (2, any rows, any columns), in sensor sides per window."""
        motion = resized(prior * np.array(self._shape[::-1], F)[:, None, None], self._shape).reshape(2, -1)
        moments = np.empty((len(self._basis), motion.shape[1]), F)
        _warp(self._density, self._lattice, motion, self._tau, self._basis, *self._reads, moments)
        return moments.reshape(-1, *self._shape)


def _empty_reads(count: int) -> tuple[NDArray[np.uint32], Floats, Floats]:
    """For `locate` to fill."""
    return np.empty(count, np.uint32), np.empty(count, F), np.empty(count, F)


def _nonzero_ranges(weights: Floats) -> NDArray[np.intp]:
    """For each row, the start and the end of its weights that are not zero."""
    return np.array([np.flatnonzero(row)[[0, -1]] for row in weights]) + np.array([0, 1])


@helper
def _weighted_sum(weights: Floats, first: int, end: int, values: Floats, stride: int, out: Floats) -> None:
    """Sets `out` to the sum over k of weights[k] times the flat `values` from k * stride on."""
    for i in range(0, len(out), LANES):
        total = uniform(F(0))
        for k in range(first, end):
            total = multiply_add(weights[U(k)], load(values, k * stride + i), total)
        store(out, i, total)


@kernel
def _blur(
    counts: Floats, across_rings: Floats, ring_ranges: NDArray, across_sectors: Floats, tap_ranges: NDArray,
    rows: Floats, smooth: Floats,
) -> None:  # fmt: skip
    """Blurs one bin's counts across sectors into `rows`, and those across rings into `smooth`."""
    (rings, sectors), width = counts.shape, smooth.shape[1]
    wrapped = np.empty(width + TAPS, F)
    for ring in range(rings):
        first, end = tap_ranges[ring, 0], tap_ranges[ring, 1]
        for s in range(sectors):
            wrapped[U(s + TAPS // 2)] = counts[ring, s]
        for s in range(TAPS // 2 - 1, first - 1, -1):
            wrapped[U(s)] = wrapped[U(s + sectors)]
        for s in range(sectors + TAPS // 2, width + end - 1):
            wrapped[U(s)] = wrapped[U(s - sectors)]
        _weighted_sum(across_sectors[ring], first, end, wrapped, 1, rows[ring])
    for ring in range(rings):
        _weighted_sum(across_rings[ring], ring_ranges[ring, 0], ring_ranges[ring, 1], rows, width, smooth[ring])


@shared_kernel
def _read(images: Floats, index: int, cells: NDArray[np.uint32], down: Floats, across: Floats, out: Floats) -> None:
    for i in range(0, len(out), LANES):
        store(out, i, bilinear(images, index, cells, down, across, i))


@kernel
def _unwrap(smooth: Floats, cells: NDArray[np.uint32], down: Floats, across: Floats, density: Floats) -> None:
    """Reads one bin at the lattice's points, and saturates it."""
    values = np.empty(density.shape[1] - 3, F)
    for row in range(len(density) - 3):
        first = row * len(values)
        _read(smooth, 0, cells[first:], down[first:], across[first:], values)
        for i in range(len(values)):
            density[U(row + 1), U(i + 1)] = values[i] / (F(1) + abs(values[i]) * F(1 / CEILING))


@kernel
def _warp(
    density: Floats, lattice: Floats, motion: Floats, tau: Floats, basis: Floats, cells: NDArray[np.uint32],
    down: Floats, across: Floats, moments: Floats,
) -> None:  # fmt: skip
    """Reads each bin where each lattice point was at that bin's time, and sums the bins into moments."""
    (bins, rows, columns), x, y = density.shape, np.empty(BLOCK, F), np.empty(BLOCK, F)
    warped = np.empty((bins, BLOCK), F)
    for first in range(0, moments.shape[1], BLOCK):
        count = min(BLOCK, moments.shape[1] - first)
        for b, time in enumerate(tau):
            for i in range(count):  # The density has a margin of 1.
                x[i] = lattice[0, U(first + i)] + time * motion[0, U(first + i)] + F(1)
            for i in range(count):
                y[i] = lattice[1, U(first + i)] + time * motion[1, U(first + i)] + F(1)
            locate(x[:count], y, F(1), rows, columns, cells, down, across)
            _read(density, b, cells, down, across, warped[b, :count])
        for m in range(len(basis)):
            _weighted_sum(basis[m], 0, bins, warped, BLOCK, moments[m, first : first + count])
