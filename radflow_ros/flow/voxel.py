"""Events to the voxel: signed polarity, spread trilinearly over ring, sector and time (or row, column and time)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.bunching import even_out
from radflow_ros.flow.grid import AnyGrid, Floats
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import load_quad, quad, store

F = np.float32
BLOCK = 512  # events


class Voxeliser:
    def __init__(self, grid: AnyGrid, size: Size) -> None:
        self._grid, self._size = grid, size
        self._voxel = np.zeros(grid.shape, np.float32)

    def __call__(self, events: Events, start_ns: int, end_ns: int) -> Floats:
        """Of the grid's shape, valid until the next call. The events must be in order, and lie in sensor and window.

        The first bin is centred on `start_ns` and the last on `end_ns`.
        """
        bins_per_ns = (len(self._voxel) - 1) / max(end_ns - start_ns, 1)
        cells = self._grid.cells(events.x, events.y, self._size)
        _spread(events.t, cells, events.p, start_ns, bins_per_ns, self._voxel)
        return self._voxel

    def evened(self, events: Events, start_ns: int, end_ns: int) -> Floats:
        """As networks take it: with bunches of events evened out."""
        even_out(self(events, start_ns, end_ns), events.t, start_ns, end_ns)
        return self._voxel


@kernel
def _spread(
    t: NDArray[np.int64], cells: Floats, p: NDArray[np.int8], start_ns: int, bins_per_ns: float, voxel: Floats
) -> None:
    """The events between two bins go to a slab that holds both, side by side, and a wrapped sector. There an event
    touches two runs of four numbers, and the slab is small enough to stay in the processor's cache."""
    bins, rings, sectors = voxel.shape
    slab, first = np.zeros((rings, 2 * sectors + 2), F), 0
    voxel[0] = 0
    for b in range(bins - 1):
        last = int(np.searchsorted(t, start_ns + int((b + 1) / bins_per_ns), "right")) if b < bins - 2 else len(t)
        for block in range(first, last, BLOCK):
            part = slice(block, min(block + BLOCK, last))
            _spread_block(t[part], cells[0, part], cells[1, part], p[part], start_ns, bins_per_ns, F(b), slab)
        first = last
        for k in range(rings):
            pairs, earlier, later = slab[k], voxel[b, k], voxel[b + 1, k]
            pairs[0] += pairs[-2]
            pairs[1] += pairs[-1]
            for s in range(sectors):
                earlier[s] += pairs[2 * s]
                later[s] = pairs[2 * s + 1]
        slab[:] = 0


@shared_kernel
def _spread_block(
    t: NDArray[np.int64],
    ring: Floats,
    sector: Floats,
    p: NDArray[np.int8],
    start_ns: int,
    bins_per_ns: float,
    earlier: F,
    slab: Floats,
) -> None:
    (rings, stride), flat = slab.shape, slab.reshape(-1)
    work, near = np.empty((4, BLOCK), F), np.empty(BLOCK, np.uint32)
    outward, onward, early, late = work[0], work[1], work[2], work[3]
    # Short loops, so that the arithmetic runs on vectors.
    for i in range(len(t)):
        late[i] = F(t[i] - start_ns)
    for i in range(len(t)):
        k, s = min(np.floor(ring[i]), F(rings - 2)), min(np.floor(sector[i]), F(stride // 2 - 2))
        near[i] = np.int32(k) * np.int32(stride) + np.int32(2) * np.int32(s)
        outward[i], onward[i] = ring[i] - k, sector[i] - s
    for i in range(len(t)):
        sign = F(1) if p[i] else F(-1)
        late[i] = sign * (late[i] * F(bins_per_ns) - earlier)
        early[i] = sign - late[i]
    for i in range(len(t)):
        inner, outer, back = near[i], near[i] + stride, F(1) - onward[i]
        shares = quad(early[i], late[i], early[i], late[i]) * quad(back, back, onward[i], onward[i])
        outside = shares * outward[i]
        store(flat, inner, load_quad(flat, inner) + (shares - outside))
        store(flat, outer, load_quad(flat, outer) + outside)
