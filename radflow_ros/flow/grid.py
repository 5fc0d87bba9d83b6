"""The voxel's grids, written once. Lengths are in units of r_max, from the sensor's centre to its corners."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size
from radflow_ros.jit import kernel, shared_kernel
from radflow_ros.simd import WIDE, Vector, floor, larger, load_wide, multiply_add, smaller, sqrt, store
from radflow_ros.simd_math import atan2, log

Floats = NDArray[np.float32]
Pixels = NDArray[np.int16]
Scales = tuple[np.float32, np.float32, np.float32]  # 1 / r0, rings per ρ and sectors per radian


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

    @property
    def scales(self) -> Scales:
        return np.float32(1 / self.r0), np.float32(self.rings_per_rho), np.float32(self.sectors_per_radian)

    def cells(self, x: Pixels, y: Pixels, size: Size) -> Floats:
        """(2, N or more): each pixel's ring and sector, where whole numbers are the centres of cells."""
        cells = np.empty((2, len(x) + -len(x) % WIDE), np.float32)
        _place(x, y, *size, self.scales, self.rings, self.sectors, cells)
        return cells


@dataclass(frozen=True)
class CartesianGrid:
    """Cells that cover the sensor evenly, whatever its size."""

    rows: int = 256
    columns: int = 320
    bins: int = 9

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.bins, self.rows, self.columns

    def cells(self, x: Pixels, y: Pixels, size: Size) -> Floats:
        """(2, N): each pixel's row and column, where whole numbers are the centres of cells."""
        rows, columns = (
            ((np.arange(side) + 0.5) * cells / side - 0.5).clip(0, cells - 1).astype(np.float32)
            for side, cells in zip(size[::-1], self.shape[1:], strict=True)
        )
        return np.stack([rows.take(y), columns.take(x)])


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


@shared_kernel
def ring_and_sector(x: Vector, y: Vector, scales: Scales) -> tuple[Vector, Vector]:
    """Of places that are given from the sensor's centre. Whole numbers are the centres of cells."""
    rho = log(multiply_add(sqrt(multiply_add(x, x, y * y)), scales[0], 1))
    return multiply_add(rho, scales[1], -0.5), multiply_add(atan2(y, x), scales[2], math.pi * scales[2] - 0.5)


@kernel
def _place(
    x: Pixels, y: Pixels, width: int, height: int, scales: Scales, rings: int, sectors: int, cells: Floats
) -> None:
    """Quicker than a table of the pixels, which would not fit the processor's cache."""
    first, second, unit = cells[0], cells[1], 2 / math.hypot(width, height)
    for i in range(len(x)):
        first[i], second[i] = x[i], y[i]
    first[len(x) :] = second[len(x) :] = 0
    for i in range(0, len(first), WIDE):
        across, down = load_wide(first, i) - (width - 1) / 2, load_wide(second, i) - (height - 1) / 2
        ring, sector = ring_and_sector(across * unit, down * unit, scales)
        store(first, i, smaller(larger(ring, 0), rings - 1))
        store(second, i, sector - sectors * smaller(floor(sector), 0))
