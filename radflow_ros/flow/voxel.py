"""Events to the voxel: signed polarity, spread trilinearly over ring, sector and time (or row, column and time)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import AnyGrid, Floats, extent
from radflow_ros.kernels.jit import kernel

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
    corners = np.empty((2, BLOCK), np.int32)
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
            corners[0, i] = np.int32(b) * np.int32(rings * sectors) + np.int32(k0 * F(sectors) + s0)
            corners[1, i] = 1 if s0 < F(sectors - 1) else 1 - sectors
            work[1, i], work[2, i], work[3, i] = work[0, i] - b, k - k0, s - s0
        for i in range(count):
            sign, here, onward = F(2 * p[U(first + i)] - 1), corners[0, i], work[3, i]
            late, step = sign * work[1, i], corners[1, i]
            for at, share in ((np.int64(here), sign - late), (here + rings * sectors, late)):
                outer = share * work[2, i]
                inner = share - outer
                voxel[U(at)] += inner - inner * onward
                voxel[U(at + step)] += inner * onward
                voxel[U(at + sectors)] += outer - outer * onward
                voxel[U(at + sectors + step)] += outer * onward
