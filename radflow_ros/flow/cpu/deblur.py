"""The first half of a round on the CPU: read the voxel along the flow, and take its moments over time."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow import lattice
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import ARCTAN, LATTICE, MOMENTS, SECTOR_STRIDES
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import Quad, load, pairs, store

F = np.float32  # A bare Python number would widen a kernel's arithmetic to 64 bits.


class Deblurrer:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._rings = lattice.ring_tables(grid)
        self._times = (*lattice.bin_times(grid), lattice.time_basis(grid))
        self._density = np.empty((grid.bins, grid.rings, grid.sectors + 2), F)
        self._moments = np.empty((MOMENTS, *LATTICE), F)

    def density(self, voxel: Floats) -> Floats:
        """Events per lattice cell, with one wrapped sector on either side. Valid until the next call."""
        _even_out(voxel, *self._rings, self._density)
        return self._density

    def moments(self, density: Floats, motion: Floats, extent: Floats) -> Floats:
        """(MOMENTS, *LATTICE), valid until the next call. `motion` is (2, rows, columns), in sensor sides a window."""
        dx, dy = (cv2.resize(component, LATTICE[::-1]) for component in motion)
        grid = self._grid
        geometry = F(grid.r0), F(grid.rings_per_rho), F(grid.sectors_per_radian)
        _take_moments(density, dx, dy, extent, *geometry, *self._times, self._moments)
        return self._moments


@kernel
def _even_out(voxel: Floats, across_rings: Floats, scale: Floats, across_sectors: Floats, density: Floats) -> None:
    bins, rings, sectors = voxel.shape
    wrapped = np.empty(sectors + 2 * SECTOR_STRIDES[-1], F)
    for b in range(bins):
        for k in range(rings):
            inner, here, outer = voxel[b, max(k - 1, 0)], voxel[b, k], voxel[b, min(k + 1, rings - 1)]
            inwards, outwards, factor = across_rings[max(k - 1, 0)], across_rings[k], scale[k]
            row = density[b, k, 1:]
            for s in range(sectors):
                row[s] = factor * (here[s] + inwards * (inner[s] - here[s]) + outwards * (outer[s] - here[s]))
            for i, stride in enumerate(SECTOR_STRIDES):
                share = across_sectors[i, k]
                if share > 0:
                    middle, ahead = wrapped[stride:], wrapped[2 * stride :]
                    for s in range(sectors):
                        middle[s] = row[s]
                    for s in range(stride):
                        wrapped[s], middle[sectors + s] = row[sectors - stride + s], row[s]
                    for s in range(sectors):
                        row[s] = middle[s] + share * (wrapped[s] + ahead[s] - F(2) * middle[s])
            density[b, k, 0], row[sectors] = row[sectors - 1], row[0]


@kernel
def _log(value: F) -> F:
    """A series that, unlike libm's call, compiles to vector instructions. Good to 1e-6 from 1 to 10."""
    root = np.sqrt(value)
    z = (root - F(1)) / (root + F(1))
    w = z * z
    tail = F(1 / 9) + w * (F(1 / 11) + w * (F(1 / 13) + w * F(1 / 12)))
    return F(4) * z * (F(1) + w * (F(1 / 3) + w * (F(1 / 5) + w * (F(1 / 7) + w * tail))))


@kernel
def _atan2(y: F, x: F) -> F:
    """Likewise."""
    z = min(abs(x), abs(y)) / max(abs(x), abs(y), F(1e-12))
    w, (a, b, c, d, e, f) = z * z, ARCTAN
    angle = z * (F(f) + w * (F(e) + w * (F(d) + w * (F(c) + w * (F(b) + w * F(a))))))
    angle = F(math.pi / 2) - angle if abs(y) > abs(x) else angle
    angle = F(math.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@shared_kernel
def bilinear(
    image: Floats, stride: np.uint32, cells: NDArray[np.uint32], outward: Floats, onward: Floats, i: int
) -> Quad:
    """Reads `i` to `i + 3`. Each lies `outward` and `onward` of its cell."""
    a, b, c, d = cells[np.uint64(i)], cells[np.uint64(i + 1)], cells[np.uint64(i + 2)], cells[np.uint64(i + 3)]
    near, near_next = pairs(image, a, b, c, d)
    far, far_next = pairs(image, a + stride, b + stride, c + stride, d + stride)
    inner, outer = near + load(onward, i) * (near_next - near), far + load(onward, i) * (far_next - far)
    return inner + load(outward, i) * (outer - inner)


@kernel
def _take_moments(
    density: Floats,
    dx: Floats,
    dy: Floats,
    extent: Floats,
    r0: F,
    rings_per_rho: F,
    sectors_per_radian: F,
    tau: Floats,
    share: Floats,
    basis: Floats,
    moments: Floats,
) -> None:
    bins, rings, padded = density.shape
    rows, columns = dx.shape
    width, height = extent[0], extent[1]
    last_ring, last_sector, stride = F(rings - 1.001), F(padded - 1.001), np.uint32(padded)
    last_cell = np.uint32((rings - 1) * padded - 2)
    across = ((np.arange(columns) + 0.5) / columns - 0.5).astype(F)
    cell = np.empty(columns, np.uint32)
    outward, onward, seen, value = (
        np.empty(columns, F),
        np.empty(columns, F),
        np.empty(columns, F),
        np.empty(columns, F),
    )
    sums, weights = np.empty((MOMENTS, columns), F), np.empty((MOMENTS, columns), F)
    for row in range(rows):
        down, row_dx, row_dy = F((row + 0.5) / rows - 0.5), dx[row], dy[row]
        sums[:] = 0
        weights[:] = 0
        for b in range(bins):
            when = tau[b]
            for i in range(columns):
                u, v = across[i] + row_dx[i] * when, down + row_dy[i] * when
                margin = min((F(0.5) - abs(u)) * F(columns), (F(0.5) - abs(v)) * F(rows))
                seen[i] = min(max(margin, F(0)), F(1))
                x, y = u * width, v * height
                ring = _log(F(1) + min(np.sqrt(x * x + y * y), F(1)) / r0) * rings_per_rho - F(0.5)
                ring = min(max(ring, F(0)), last_ring)
                sector = min(max((_atan2(y, x) + F(math.pi)) * sectors_per_radian + F(0.5), F(0)), last_sector)
                k, s = np.floor(ring), np.floor(sector)
                cell[i], outward[i], onward[i] = np.int32(k * F(padded) + s), ring - k, sector - s
            here = density[b].reshape(-1)
            for i in range(columns):
                cell[i] = min(cell[i], last_cell)  # Holds even for a motion that is not a number.
            for i in range(0, columns, 4):
                store(value, i, load(seen, i) * bilinear(here, stride, cell, outward, onward, i))
            for m in range(MOMENTS):
                factor, part, total, weight = basis[m, b], basis[m, b] * share[b], sums[m], weights[m]
                for i in range(columns):
                    total[i] += factor * value[i]
                    weight[i] += part * seen[i]
        # Where a path leaves the sensor, the bins that saw nothing count as equal to the mean of the others.
        for i in range(columns):
            moments[0, row, i] = sums[0, i]
            value[i] = sums[0, i] / (weights[0, i] + F(1e-3))
        for m in range(1, MOMENTS):
            for i in range(columns):
                moments[m, row, i] = sums[m, i] - value[i] * weights[m, i]
