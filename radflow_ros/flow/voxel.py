"""Events to the voxel: signed polarity, spread trilinearly over ring, sector and time (or row, column and time)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import AnyGrid, Floats
from radflow_ros.jit import kernel

BLOCK = 512  # events


class Voxeliser:
    def __init__(self, grid: AnyGrid, size: Size) -> None:
        self._cells = grid.pixel_cells(size)
        self._voxel = np.zeros(grid.shape, np.float32)

    def __call__(self, events: Events, start_ns: int, end_ns: int) -> Floats:
        """Of the grid's shape, valid until the next call. The events must lie inside the sensor and the window.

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
    outwards, later = np.uint64(sectors), np.uint64(rings * sectors)
    ring, sector = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    near, far = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    early, late = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    # Three short loops, so that the look-ups' cache misses overlap and the arithmetic runs on vectors.
    for first in range(0, len(t), BLOCK):
        ts, xs, ys, ps = t[first:], x[first:], y[first:], p[first:]
        count = min(BLOCK, len(ts))
        for i in range(count):
            row, column = np.uint16(ys[i]), np.uint16(xs[i])  # Unsigned indices spare the test for negative ones.
            ring[i], sector[i] = cells[row, column, 0], cells[row, column, 1]
        for i in range(count):
            time = np.float32((ts[i] - start_ns) * bins_per_ns)
            b = min(np.floor(time), np.float32(bins - 2))
            k = min(np.floor(ring[i]), np.float32(rings - 2))
            s = min(np.floor(sector[i]), np.float32(sectors - 1))
            line = (np.int32(b) * rings + np.int32(k)) * sectors
            near[i], far[i] = line + np.int32(s), line + np.int32(s) + 1 if s < sectors - 1 else line
            ring[i], sector[i] = ring[i] - k, sector[i] - s
            sign = np.float32(1) if ps[i] else np.float32(-1)
            late[i] = sign * (time - b)
            early[i] = sign - late[i]
        for i in range(count):
            onward, outward = sector[i], ring[i]
            for cell, share in ((np.uint64(near[i]), np.float32(1) - onward), (np.uint64(far[i]), onward)):
                outer = share * outward
                flat[cell] += (share - outer) * early[i]
                flat[cell + outwards] += outer * early[i]
                flat[cell + later] += (share - outer) * late[i]
                flat[cell + later + outwards] += outer * late[i]
