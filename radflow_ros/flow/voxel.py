"""Events to the log-polar voxel: signed polarity, spread trilinearly over ring, sector and time."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.jit import kernel


class Voxeliser:
    def __init__(self, grid: Grid, size: Size) -> None:
        self._cells = grid.pixel_cells(size)
        self._voxel = np.zeros(grid.shape, np.float32)

    def __call__(self, events: Events, start_ns: int, end_ns: int) -> Floats:
        """(bins, rings, sectors), valid until the next call. The events must lie inside the sensor and the window.

        The first bin is centred on `start_ns` and the last on `end_ns`.
        """
        bins_per_ns = (len(self._voxel) - 1) / max(end_ns - start_ns, 1)
        self._voxel.fill(0)
        _spread(events.t, events.x, events.y, events.p, start_ns, bins_per_ns, self._cells, self._voxel)
        return self._voxel


@kernel
def _spread(
    t: NDArray[np.int64],
    x: NDArray[np.int16],
    y: NDArray[np.int16],
    p: NDArray[np.int8],
    start_ns: int,
    bins_per_ns: float,
    cells: Floats,
    voxel: Floats,
) -> None:
    bins, rings, sectors = voxel.shape
    flat = voxel.reshape(-1)
    later = np.uint64(rings * sectors)
    for i in range(len(t)):
        row, column = np.uint16(y[i]), np.uint16(x[i])  # Unsigned indices spare numba's test for negative ones.
        ring, sector = cells[row, column, 0], cells[row, column, 1]
        time = np.float32((t[i] - start_ns) * bins_per_ns)
        b, k, s = min(int(time), bins - 2), min(int(ring), rings - 2), min(int(sector), sectors - 1)
        sign = np.float32(2 * p[i] - 1)
        outer = sign * (ring - np.float32(k))
        onward, late = sector - np.float32(s), time - np.float32(b)
        first = (b * rings + k) * sectors
        following = s + 1 if s + 1 < sectors else 0
        for offset, share in ((first, sign - outer), (first + sectors, outer)):
            for cell, weight in ((offset + s, share - share * onward), (offset + following, share * onward)):
                flat[np.uint64(cell)] += weight - weight * late
                flat[np.uint64(cell) + later] += weight * late
