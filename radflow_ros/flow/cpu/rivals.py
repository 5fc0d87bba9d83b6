"""How much better than its own motion each of a cell's rivals lines up the cell's events, on the CPU."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow import lattice
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import DISTINCT, FAINT, FIELD, LATTICE, PATCH, RIVALS
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import LANES, load_quad, quad, store, total
from radflow_ros.simd_math import bilinear

F = np.float32
U = np.uint32
ROWS, COLUMNS = LATTICE
STRIDE = COLUMNS + 2 * PATCH
PLANE = (ROWS + 2 * PATCH) * STRIDE


class Rivals:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._tau = grid, lattice.bin_times(grid)[0]
        # The last rival is the backdrop, whose field follows the motion's.
        backdrop = np.arange(math.prod(FIELD)).reshape(1, *FIELD) + math.prod(FIELD)
        self._cells = np.concatenate([lattice.rival_cells(), backdrop])
        # The bins as they are, in a margin of zeros.
        self._straight = np.zeros((grid.bins, ROWS + 2 * PATCH, STRIDE), F)
        self._unread: tuple[Floats, Floats] | None = None

    def load(self, density: Floats, extent: Floats) -> None:
        self._unread = density, extent

    def leads(self, motion: Floats, backdrop: Floats, leads: Floats) -> None:
        """Fills in the RIVALS' over the whole window, theirs over its newer half, and then both of the backdrop's.

        Motion is in lattice cells.
        """
        leads[:], motion = 0, np.concatenate([motion, backdrop], axis=1)
        distinct = _distinct(motion, self._cells)
        if distinct.any():
            if self._unread:
                density, extent = self._unread
                _straighten(density, *_lookup(self._grid, *extent.tolist()), self._straight)
                self._unread = None
            _take_leads(self._straight, self._tau, motion, self._cells, distinct, leads)


@lru_cache(maxsize=32)
def _lookup(grid: Grid, width: float, height: float) -> tuple[NDArray[U], Floats, Floats]:
    """For each lattice point: the density's cell before it, and how far outward and onward it lies from there."""
    x, y = (((np.arange(count) + 0.5) / count - 0.5) * side for count, side in ((COLUMNS, width), (ROWS, height)))
    ring = (np.log1p(np.hypot(x, y[:, None]) / grid.r0) * grid.rings_per_rho - 0.5).clip(0, grid.rings - 1.001)
    sector = (np.arctan2(y[:, None], x) + math.pi) * grid.sectors_per_radian + 0.5
    return (ring.astype(U) * U(grid.sectors + 2) + sector.astype(U)), (ring % 1).astype(F), (sector % 1).astype(F)


@kernel
def _straighten(density: Floats, cells: NDArray[U], outward: Floats, onward: Floats, straight: Floats) -> None:
    for b in range(len(density)):
        for row in range(ROWS):
            start = b * PLANE + (row + PATCH) * STRIDE + PATCH
            for i in range(0, COLUMNS, LANES):
                store(straight, start + i, bilinear(density, b, cells, outward, onward, row * COLUMNS + i))


@kernel
def _distinct(motion: Floats, cells: NDArray[np.intp]) -> NDArray[np.bool_]:
    x, y = motion[0].reshape(-1), motion[1].reshape(-1)
    distinct = np.empty((len(cells), cells[0].size), np.bool_)
    for k in range(len(cells)):
        others = cells[k].reshape(-1)
        for i in range(len(others)):
            dx, dy = x[U(others[i])] - x[i], y[U(others[i])] - y[i]
            distinct[k, i] = dx * dx + dy * dy > F(DISTINCT**2)
    return distinct


@kernel
def _take_leads(
    straight: Floats, tau: Floats, motion: Floats, cells: NDArray[np.intp], distinct: NDArray[np.bool_], leads: Floats
) -> None:
    x, y, images = motion[0].reshape(-1), motion[1].reshape(-1), straight.reshape(-1)
    for row in range(FIELD[0]):
        for column in range(FIELD[1]):
            cell, left, top = row * FIELD[1] + column, F(PATCH * (column + 1) + 0.5), F(PATCH * (row + 1) + 0.5)
            own = F(-1), F(-1)
            for k in range(len(cells)):
                if distinct[k, cell]:
                    if own[0] < 0:
                        own = _scores(images, tau, left, top, x[cell], y[cell])
                    other = U(cells[k, row, column])
                    whole, newer = _scores(images, tau, left, top, x[other], y[other])
                    first, second = (k, k + len(RIVALS)) if k < len(RIVALS) else (2 * k, 2 * k + 1)
                    leads[first, row, column], leads[second, row, column] = whole - own[0], newer - own[1]


@shared_kernel
def _scores(images: Floats, tau: Floats, left: F, top: F, dx: F, dy: F) -> tuple[F, F]:
    """The share of a patch's energy that a motion lines up, over the whole window and over its newer half."""
    bins, score, newer = len(tau), F(0), F(0)
    first = second = third = fourth = squares = quad(0, 0, 0, 0)  # The first four are the patch's rows.
    for b in range(bins - 1, -1, -1):
        across = np.int32(min(max(left + dx * tau[U(b)], F(0)), F(COLUMNS + PATCH)))
        down = np.int32(min(max(top + dy * tau[U(b)], F(0)), F(ROWS + PATCH)))
        corner = b * PLANE + min(U(down * STRIDE + across), U(PLANE - (PATCH - 1) * STRIDE - PATCH))
        p, q = load_quad(images, corner), load_quad(images, corner + STRIDE)
        r, s = load_quad(images, corner + 2 * STRIDE), load_quad(images, corner + 3 * STRIDE)
        first, second, third, fourth = first + p, second + q, third + r, fourth + s
        squares = squares + ((p * p + q * q) + (r * r + s * s))
        if b == 0 or b == bins // 2:
            aligned = total(first * first + second * second + third * third + fourth * fourth)
            newer, score = score, aligned / ((total(squares) + F(FAINT)) * F(bins - b))
    return score, newer
