"""The voxel's grids, written once. Lengths are in units of r_max, from the sensor's centre to its corners."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size

Floats = NDArray[np.float32]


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

    def pixel_cells(self, size: Size) -> Floats:
        """(height, width, 2): each pixel's ring and sector, where whole numbers are the centres of cells."""
        x, y = (((np.arange(side) - (side - 1) / 2) / r_max(size)).astype(np.float32) for side in size)
        ring = np.log1p(np.hypot(x, y[:, None]) / self.r0) * self.rings_per_rho - 0.5
        sector = (np.arctan2(y[:, None], x) + math.pi) * self.sectors_per_radian - 0.5
        return np.stack([ring.clip(0, self.rings - 1), sector % self.sectors], axis=-1).astype(np.float32)


@dataclass(frozen=True)
class CartesianGrid:
    """Cells that cover the sensor evenly, whatever its size."""

    rows: int = 256
    columns: int = 320
    bins: int = 9

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.bins, self.rows, self.columns

    def pixel_cells(self, size: Size) -> Floats:
        """(height, width, 2): each pixel's row and column, where whole numbers are the centres of cells."""
        row, column = (
            ((np.arange(side) + 0.5) * cells / side - 0.5).clip(0, cells - 1)
            for side, cells in zip(size[::-1], self.shape[1:], strict=True)
        )
        return np.stack(np.meshgrid(row, column, indexing="ij"), axis=-1).astype(np.float32)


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
