"""The first half of a round on the CPU: read the voxel along the flow, and take its moments over time."""

from __future__ import annotations

import cv2
import numpy as np

from radflow_ros.flow import lattice
from radflow_ros.flow.grid import Floats, Grid, Scales, ring_and_sector
from radflow_ros.flow.lattice import LATTICE, MOMENTS, SECTOR_STRIDES
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import (
    LANES,
    WIDE,
    absolute,
    larger,
    load,
    load_wide,
    multiply_add,
    smaller,
    store,
    uniform,
)
from radflow_ros.simd_math import bilinear, locate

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
        _take_moments(density, dx, dy, extent, self._grid.scales, *self._times, self._moments)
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
def _take_moments(
    density: Floats,
    dx: Floats,
    dy: Floats,
    extent: Floats,
    scales: Scales,
    tau: Floats,
    share: Floats,
    basis: Floats,
    moments: Floats,
) -> None:
    bins, rings, padded = density.shape
    rows, columns = LATTICE
    across, count = ((np.arange(columns) + 0.5) / columns - 0.5).astype(F), bins * columns
    work, cells = np.empty((6, count), F), np.empty(count, np.uint32)
    ring_at, sector_at, outward, onward, seen, value = work[0], work[1], work[2], work[3], work[4], work[5]
    for row in range(rows):
        down = F((row + 0.5) / rows - 0.5)
        for b in range(bins):
            for i in range(0, columns, WIDE):
                u = multiply_add(load_wide(dx, row * columns + i), tau[b], load_wide(across, i))
                v = multiply_add(load_wide(dy, row * columns + i), tau[b], down)
                margin = smaller((0.5 - absolute(u)) * columns, (0.5 - absolute(v)) * rows)
                store(seen, b * columns + i, smaller(larger(margin, 0), 1))
                ring, sector = ring_and_sector(u * extent[0], v * extent[1], scales)
                store(ring_at, b * columns + i, ring)
                store(sector_at, b * columns + i, sector + 1)  # The density begins with a wrapped sector.
        locate(sector_at, ring_at, F(1), rings, padded, cells, outward, onward)
        for b in range(bins):
            for i in range(b * columns, (b + 1) * columns, LANES):
                store(value, i, load(seen, i) * bilinear(density, b, cells, outward, onward, i))
        _sum_over_time(value, seen, share, basis, moments, row)


@shared_kernel
def _sum_over_time(value: Floats, seen: Floats, share: Floats, basis: Floats, moments: Floats, row: int) -> None:
    """Where a path leaves the sensor, the bins that saw nothing count as equal to the mean of the others."""
    rows, columns = LATTICE
    for i in range(0, columns, LANES):
        mean = weight = first = second = third = fourth = uniform(0)
        for b in range(len(share)):
            mean = multiply_add(load(value, b * columns + i), basis[0, b], mean)
            weight = multiply_add(load(seen, b * columns + i), basis[0, b] * share[b], weight)
        level = mean / (weight + 1e-3)
        for b in range(len(share)):
            rest = load(value, b * columns + i) - load(seen, b * columns + i) * share[b] * level
            first, second = multiply_add(rest, basis[1, b], first), multiply_add(rest, basis[2, b], second)
            third, fourth = multiply_add(rest, basis[3, b], third), multiply_add(rest, basis[4, b], fourth)
        for m, moment in enumerate((mean, first, second, third, fourth)):
            store(moments, (m * rows + row) * columns + i, moment)
