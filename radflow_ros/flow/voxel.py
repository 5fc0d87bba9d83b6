"""Events to the voxel: signed polarity, spread trilinearly over ring, sector and time (or row, column and time)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import AnyGrid, Floats, extent
from radflow_ros.kernels.jit import helper, kernel
from radflow_ros.kernels.vectors import Vector, load_pair, multiply_add, pair, store

F = np.float32  # A Python float would turn a kernel's arithmetic into float64.
U = np.uint64  # numba checks each signed index for being negative.
BLOCK = 512  # events


class Voxeliser:
    def __init__(self, grid: AnyGrid, size: Size) -> None:
        self._grid, self._size, self._extent = grid, size, extent(size)
        self._voxel = np.zeros(grid.shape, F)

    def __call__(self, events: Events, start_ns: int, end_ns: int) -> Floats:
        """The voxel, which the next call overwrites. The events must lie in the sensor and in the window.

        The first bin is centred on `start_ns` and the last on `end_ns`.
        """
        ring, sector = self._grid.cells(np.array([events.x, events.y], F), self._size, self._extent)
        bins, rings, sectors = self._grid.shape
        bins_per_ns, work = F((bins - 1) / max(end_ns - start_ns, 1)), np.empty((4, BLOCK), F)
        self._voxel.fill(0)
        _spread(
            events.t, ring, sector, events.p, start_ns, bins_per_ns, bins, rings, sectors, work, self._voxel.ravel()
        )
        return self._voxel


@kernel
def _spread(
    t: NDArray, ring: Floats, sector: Floats, p: NDArray, start_ns: int, bins_per_ns: F,
    bins: int, rings: int, sectors: int, work: Floats, voxel: Floats,
) -> None:  # fmt: skip
    corners, is_at_seam = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.bool_)
    for first in range(0, len(t), BLOCK):
        count = min(BLOCK, len(t) - first)
        for i in range(count):
            work[0, i] = F(t[U(first + i)] - start_ns) * bins_per_ns
        for i in range(count):  # A separate loop, so that the compiler vectorises it.
            k, s = min(max(ring[U(first + i)], F(0)), F(rings - 1)), sector[U(first + i)]
            b, k0, s0 = (
                min(np.floor(work[0, i]), F(bins - 2)),
                min(np.floor(k), F(rings - 2)),
                min(np.floor(s), F(sectors - 1)),
            )
            corners[i] = np.int32(b) * np.int32(rings * sectors) + np.int32(k0 * F(sectors) + s0)
            is_at_seam[i] = s0 == F(sectors - 1)
            work[1, i], work[2, i], work[3, i] = work[0, i] - b, k - k0, s - s0
        for i in range(count):
            sign, here, outer, onward = F(2 * p[U(first + i)] - 1), corners[i], work[2, i], work[3, i]
            early, late = sign - sign * work[1, i], sign * work[1, i]
            if is_at_seam[i]:
                _add(voxel, here - 1, rings, sectors, early, late, outer, pair(F(0), F(1) - onward))
                _add(voxel, here + 1 - sectors, rings, sectors, early, late, outer, pair(onward, F(0)))
            else:
                _add(voxel, here, rings, sectors, early, late, outer, pair(F(1) - onward, onward))


@helper
def _add(voxel: Floats, here: int, rings: int, sectors: int, early: F, late: F, outer: F, both: Vector) -> None:
    """Adds to two bins, two rings and two adjacent sectors. `both` are the sectors' shares."""
    for at, share in ((np.int64(here), early), (np.int64(here + rings * sectors), late)):
        store(voxel, at, multiply_add(both, share - share * outer, load_pair(voxel, at)))
        store(voxel, at + sectors, multiply_add(both, share * outer, load_pair(voxel, at + sectors)))
