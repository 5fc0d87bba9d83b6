"""Events to the voxel: signed polarity, spread trilinearly over ring, sector and time (or row, column and time)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import AnyGrid, Floats, extent
from radflow_ros.kernels.jit import kernel

F, U = np.float32, np.uint32  # Plain numbers would widen a kernel's arithmetic, and signed indices would slow it.


class Voxeliser:
    def __init__(self, grid: AnyGrid, size: Size) -> None:
        self._cells = grid.cells(size[::-1], extent(size)).view(np.uint64)[..., 0]  # A pair is read in one step.
        self._voxel = np.zeros(grid.shape, np.float32)

    def __call__(self, events: Events, start_ns: int, end_ns: int) -> Floats:
        """Of the grid's shape, valid until the next call. The events must lie in the sensor and in the window.

        The first bin is centred on `start_ns` and the last on `end_ns`.
        """
        cells = self._cells.take(events.y.astype(np.int32) * self._cells.shape[1] + events.x).view(F)
        self._voxel.fill(0)
        _spread(events.t, cells, events.p, start_ns, F((len(self._voxel) - 1) / max(end_ns - start_ns, 1)), self._voxel)
        return self._voxel


@kernel
def _spread(t: NDArray, cells: Floats, p: NDArray, start_ns: int, bins_per_ns: np.float32, voxel: Floats) -> None:
    bins, rings, sectors = voxel.shape
    for i in range(len(t)):
        time, ring, sector = F(t[i] - start_ns) * bins_per_ns, cells[2 * i], cells[2 * i + 1]
        b, k, s = min(U(time), U(bins - 2)), min(U(ring), U(rings - 2)), min(U(sector), U(sectors - 1))
        sign, next_s = F(2 * p[i] - 1), U(s + 1 if s + 1 < sectors else 0)
        late, outward, onward = sign * (time - F(b)), ring - F(k), sector - F(s)
        for bin_, share in ((b, sign - late), (U(b + 1), late)):
            outer = share * outward
            inner = share - outer
            voxel[bin_, k, s] += inner - inner * onward
            voxel[bin_, k, next_s] += inner * onward
            voxel[bin_, U(k + 1), s] += outer - outer * onward
            voxel[bin_, U(k + 1), next_s] += outer * onward
