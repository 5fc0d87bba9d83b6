"""The voxel's grids. Lengths are in r_max, half the sensor's diagonal. Time τ runs from -1 to 0 over a window."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size
from radflow_ros.kernels.jit import kernel

F = np.float32
Floats = NDArray[np.float32]
PITCH = 0.01  # r_max, or 2 px at 346×260. Networks take events as a count per square of this side.
# arctan(z) / z as a polynomial in z², highest power first. From -1 to 1 it is good to 3e-6.
ARCTAN = (-0.0117191, 0.05264726, -0.11642641, 0.19354035, -0.33262282, 0.99997722)


@dataclass(frozen=True)
class Grid:
    """Rings are even in ρ = log(1 + r / r0), sectors in θ = atan2(y, x) from -π; x points right and y down.

    Whole numbers are the centres of cells, and of pixels.
    """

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

    def cells(self, places: Floats, size: Size, sides: Floats) -> Floats:
        """Turns (2, N) of x and y into ring and sector, in place. The image has `size` pixels, and `sides` in r_max."""
        _to_polar(*places, *np.array([*size, *sides, self.r0, self.sectors], F))
        cv2.log(places[0], places[0])  # It is quicker than NumPy's.
        places[0] *= F(self.rings_per_rho)
        places[0] -= F(0.5)
        return places


@dataclass(frozen=True)
class CartesianGrid:
    """Cells that cover the sensor evenly, whatever its size."""

    rows: int = 256
    columns: int = 320
    bins: int = 9

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.bins, self.rows, self.columns

    def cells(self, places: Floats, size: Size, sides: Floats) -> Floats:
        """Turns (2, N) of x and y into row and column."""
        last = np.array([[self.rows - 1], [self.columns - 1]], F)
        return ((places[::-1] + F(0.5)) * ((last + 1) / np.array(size, F)[::-1, None]) - F(0.5)).clip(0, last)


AnyGrid = Grid | CartesianGrid


def grid_kind(keys: dict[str, Any]) -> type[Grid] | type[CartesianGrid]:
    """The class of a grid that a model or checkpoint stored as a dictionary."""
    return CartesianGrid if "rows" in keys or "columns" in keys else Grid


def r_max(size: Size) -> float:
    """Half the sensor's diagonal, in pixels."""
    return math.hypot(*size) / 2


def extent(size: Size) -> Floats:
    """The sensor's width and height, in r_max."""
    return np.array([side / r_max(size) for side in size], F)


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


@kernel
def _to_polar(xs: Floats, ys: Floats, width: F, height: F, across: F, down: F, r0: F, sectors: F) -> None:
    """Turns x into 1 + r / r0, and y into the sector. A polynomial arctangent lets the compiler vectorise the loop."""
    a, b, c, d, e, f = ARCTAN
    for i in range(len(xs)):
        x, y = (xs[i] - (width - F(1)) / F(2)) * (across / width), (ys[i] - (height - F(1)) / F(2)) * (down / height)
        z = (abs(y) - abs(x) - F(1e-20)) / (abs(y) + abs(x) + F(1e-20))
        w = z * z
        angle = F(math.pi / 4) + z * (F(f) + w * (F(e) + w * (F(d) + w * (F(c) + w * (F(b) + w * F(a))))))
        angle = F(math.pi) - angle if x < 0 else angle
        sector = (F(math.pi) + (-angle if y < 0 else angle)) * (sectors / F(2 * math.pi)) - F(0.5)
        xs[i], ys[i] = F(1) + np.sqrt(x * x + y * y) / r0, sector + sectors if sector < 0 else sector
