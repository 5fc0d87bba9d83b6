"""A vector of cells of one channel, in an array of (channels, *FIELD). Cells are counted along the rows."""

from __future__ import annotations

from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import FIELD
from radflow_ros.jit import shared_kernel
from radflow_ros.simd import LANES, Vector, load, store, total, uniform

CELLS = FIELD[0] * FIELD[1]


@shared_kernel
def get(planes: Floats, channel: int, cell: int) -> Vector:
    return load(planes, channel * CELLS + cell)


@shared_kernel
def put(planes: Floats, channel: int, cell: int, value: Vector) -> None:
    store(planes, channel * CELLS + cell, value)


@shared_kernel
def beside(padded: Floats, channel: int, cell: int, down: int, across: int) -> Vector:
    """In planes with an equal margin on all sides: the cells that lie this far away."""
    _, rows, columns = padded.shape
    margin = (rows - FIELD[0]) // 2
    row, column = cell // FIELD[1] + margin + down, cell % FIELD[1] + margin + across
    return load(padded, (channel * rows + row) * columns + column)


@shared_kernel
def mean_trace(planes: Floats, xx: int) -> float:
    """Of equations whose xx, xy and yy begin at this channel. Several times quicker than numba's sums."""
    sums = uniform(0)
    for cell in range(xx * CELLS, (xx + 1) * CELLS, LANES):
        sums = sums + (load(planes, cell) + load(planes, cell + 2 * CELLS))
    return total(sums) / CELLS


@shared_kernel
def pad(planes: Floats, padded: Floats) -> Floats:
    """Fill `padded` with the planes, and its margins with their edges."""
    margin = (padded.shape[1] - FIELD[0]) // 2
    for channel in range(len(padded)):
        for row in range(padded.shape[1]):
            source, target = planes[channel, min(max(row - margin, 0), FIELD[0] - 1)], padded[channel, row]
            for i in range(len(target)):
                target[i] = source[min(max(i - margin, 0), FIELD[1] - 1)]
    return padded
