"""The voxel's grids. Lengths are in r_max, half the sensor's diagonal. Time τ runs from -1 to 0 over a window."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size

Floats = NDArray[np.float32]
PITCH = 0.01  # r_max, or 2 px at 346×260. Networks take events as a count for each square of this side.


@dataclass(frozen=True)
class Grid:
    """Rings are even in ρ = log(1 + r / r0), sectors in θ = atan2(y, x) from -π; x points right and y down."""

    rings: int = 96
    sectors: int = 256
    bins: int = 9
    r0: float = 0.28

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.bins, self.rings, self.sectors

    @property
    def rings_per_rho(self) -> float:
        return self.rings / math.log1p(1 / self.r0)

    @property
    def sectors_per_radian(self) -> float:
        return self.sectors / (2 * math.pi)

    def ring_edges(self) -> NDArray[np.float64]:
        return self.r0 * np.expm1(np.arange(self.rings + 1) / self.rings_per_rho)

    def cell_sides(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each ring, the depth and the width of its cells."""
        edges = self.ring_edges()
        return np.diff(edges), (edges[1:] + edges[:-1]) / 2 / self.sectors_per_radian

    def cells(self, shape: tuple[int, int], sides: Floats) -> Floats:
        """(*shape, 2): the ring and sector of each pixel of an image with these sides. Cells have whole centres."""
        y, x = (
            (np.arange(n, dtype="f") - (n - 1) / 2) * (side / n) for n, side in zip(shape, sides[::-1], strict=True)
        )
        ring = np.log1p(np.hypot(x, y[:, None]) / self.r0) * self.rings_per_rho - 0.5
        sector = (np.arctan2(y[:, None], x) + math.pi) * self.sectors_per_radian - 0.5
        return np.dstack([ring.clip(0, self.rings - 1), sector % self.sectors])


@dataclass(frozen=True)
class CartesianGrid:
    """Cells that cover the sensor evenly, whatever its size."""

    rows: int = 256
    columns: int = 320
    bins: int = 9

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.bins, self.rows, self.columns

    def cells(self, shape: tuple[int, int], sides: Floats) -> Floats:
        """(*shape, 2): the row and column of each pixel of an image. Cells have whole centres."""
        rows, columns = (
            ((np.arange(pixels, dtype="f") + 0.5) * (cells / pixels) - 0.5).clip(0, cells - 1)
            for pixels, cells in zip(shape, self.shape[1:], strict=True)
        )
        return np.dstack(np.broadcast_arrays(rows[:, None], columns))


AnyGrid = Grid | CartesianGrid


def grid_kind(keys: dict[str, Any]) -> type[Grid] | type[CartesianGrid]:
    """Of a stored grid."""
    return CartesianGrid if "rows" in keys or "columns" in keys else Grid


def r_max(size: Size) -> float:
    """In pixels."""
    return math.hypot(*size) / 2


def extent(size: Size) -> Floats:
    """The sensor's width and height, in r_max."""
    return (np.array(size) / r_max(size)).astype(np.float32)


def bin_times(grid: AnyGrid) -> tuple[Floats, Floats]:
    """Each bin's mean τ, and its share of the window. The first and last bins lie half outside it."""
    step = 1 / (grid.bins - 1)
    tau, share = np.linspace(-1, 0, grid.bins), np.full(grid.bins, step)
    tau[[0, -1]] += step / 3, -step / 3
    share[[0, -1]] /= 2
    return tau.astype(np.float32), share.astype(np.float32)


def time_polynomials(grid: AnyGrid, count: int) -> Floats:
    """(count, bins): orthonormal polynomials in τ, of rising degree. They turn bins into moments in time."""
    tau, share = bin_times(grid)
    root = np.sqrt(share)[:, None]
    basis = np.linalg.qr(root * np.vander(2.0 * tau + 1, count, increasing=True))[0] / root
    return np.ascontiguousarray((basis * np.sign(basis[-1])).T, np.float32)
