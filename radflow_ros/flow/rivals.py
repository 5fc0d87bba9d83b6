"""How much better than its own motion each of a cell's rivals lines up the cell's events, on the CPU."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow import lattice
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import DISTINCT, FAINT, FIELD, LATTICE, PATCH, RIVALS
from radflow_ros.jit import kernel

F = np.float32
U = np.uint32
ROWS, COLUMNS = LATTICE
STRIDE = COLUMNS + 2 * PATCH


class Rivals:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._tau, self._cells = grid, lattice.bin_times(grid)[0], lattice.rival_cells()
        # The bins as they are, in a margin of zeros.
        self._straight = np.zeros((grid.bins, ROWS + 2 * PATCH, STRIDE), F)
        self._unread: tuple[Floats, Floats] | None = None

    def load(self, density: Floats, extent: Floats) -> None:
        self._unread = density, extent

    def leads(self, motion: Floats) -> Floats:
        """(2 * len(RIVALS), *FIELD): over the whole window for each rival, then over its newer half."""
        leads, motion = np.zeros((2 * len(RIVALS), *FIELD), F), motion * np.array([[[COLUMNS]], [[ROWS]]], F)
        distinct = _distinct(motion, self._cells)
        if distinct.any():
            if self._unread:
                density, extent = self._unread
                _straighten(density, *_lookup(self._grid, *extent.tolist()), self._straight)
                self._unread = None
            _take_leads(self._straight, self._tau, motion, self._cells, distinct, leads)
        return leads


@lru_cache(maxsize=32)
def _lookup(grid: Grid, width: float, height: float) -> tuple[NDArray[U], Floats, Floats]:
    """For each lattice point: the density's cell before it, and how far outward and onward it lies from there."""
    x, y = (((np.arange(count) + 0.5) / count - 0.5) * side for count, side in ((COLUMNS, width), (ROWS, height)))
    ring = (np.log1p(np.hypot(x, y[:, None]) / grid.r0) * grid.rings_per_rho - 0.5).clip(0, grid.rings - 1.001)
    sector = (np.arctan2(y[:, None], x) + math.pi) * grid.sectors_per_radian + 0.5
    return (ring.astype(U) * U(grid.sectors + 2) + sector.astype(U)), (ring % 1).astype(F), (sector % 1).astype(F)


@kernel
def _straighten(density: Floats, cells: NDArray[U], outward: Floats, onward: Floats, straight: Floats) -> None:
    stride = U(density.shape[2])
    for b in range(len(density)):
        here = density[b].reshape(-1)
        ahead = here[1:]
        for row in range(ROWS):
            target, cell, out, on = straight[b, row + PATCH, PATCH:], cells[row], outward[row], onward[row]
            for i in range(COLUMNS):
                near, far = cell[i], U(cell[i] + stride)
                inner = here[near] + on[i] * (ahead[near] - here[near])
                outer = here[far] + on[i] * (ahead[far] - here[far])
                target[i] = inner + out[i] * (outer - inner)


@kernel
def _distinct(motion: Floats, cells: NDArray[np.intp]) -> NDArray[np.bool_]:
    x, y = motion[0].reshape(-1), motion[1].reshape(-1)
    distinct = np.empty((len(cells), len(x)), np.bool_)
    for k in range(len(cells)):
        others = cells[k].reshape(-1)
        for i in range(len(x)):
            dx, dy = x[U(others[i])] - x[i], y[U(others[i])] - y[i]
            distinct[k, i] = dx * dx + dy * dy > F(DISTINCT**2)
    return distinct


@kernel
def _take_leads(
    straight: Floats, tau: Floats, motion: Floats, cells: NDArray[np.intp], distinct: NDArray[np.bool_], leads: Floats
) -> None:
    """Each cell's own motion and its distinct rivals are listed, so that the sums run on vectors across them."""
    bins, count = len(tau), len(cells)
    x, y = motion[0].reshape(-1), motion[1].reshape(-1)
    room = (count + 1) * FIELD[1]
    dx, dy, left, corner = np.empty(room, F), np.empty(room, F), np.empty(room, F), np.empty(room, U)
    rival, column = np.empty(room, np.int32), np.empty(room, np.int32)
    sums, squares, scores = (
        np.empty((room, PATCH * PATCH), F),
        np.empty((room, PATCH * PATCH), F),
        np.empty((2, room), F),
    )
    for row in range(FIELD[0]):
        listed = 0
        for i in range(FIELD[1]):
            own, first = row * FIELD[1] + i, listed
            for k in range(-1, count):
                if k < 0 or distinct[k, own]:
                    other = own if k < 0 else cells[k, row, i]
                    dx[listed], dy[listed], left[listed] = x[other], y[other], PATCH * (i + 1) + 0.5
                    rival[listed], column[listed] = k, i
                    listed += 1
            if listed == first + 1:
                listed = first
        sums[:listed], squares[:listed] = 0, 0
        top = F(PATCH * (row + 1) + 0.5)
        for b in range(bins - 1, -1, -1):
            image, when = straight[b].reshape(-1), tau[b]
            for n in range(listed):
                across = np.int32(min(max(left[n] + dx[n] * when, F(0)), F(COLUMNS + PATCH)))
                down = np.int32(min(max(top + dy[n] * when, F(0)), F(ROWS + PATCH)))
                corner[n] = min(U(down * STRIDE + across), U((ROWS + PATCH) * STRIDE + COLUMNS + PATCH))
            for n in range(listed):
                start = np.uint64(corner[n])
                for j in range(PATCH * PATCH):
                    value = image[start + np.uint64(j // PATCH * STRIDE + j % PATCH)]
                    sums[n, j] += value
                    squares[n, j] += value * value
            if b in (0, bins // 2):
                for n in range(listed):
                    aligned, total = F(0), F(FAINT)
                    for j in range(PATCH * PATCH):
                        aligned += sums[n, j] * sums[n, j]
                        total += squares[n, j]
                    scores[int(b > 0), n] = aligned / (total * F(bins - b))
        own = 0
        for n in range(listed):
            if rival[n] < 0:
                own = n
            else:
                for part in range(2):
                    leads[part * count + rival[n], row, column[n]] = scores[part, n] - scores[part, own]
