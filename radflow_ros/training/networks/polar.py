"""Conversions between the log-polar grid and the image.

Positions are (batch, 2, rows, columns): x and y from the sensor's centre, in r_max.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import ARCTAN, Grid
from radflow_ros.training.networks.filters import cell_centres, compensated, sample_bilinear

PAPER_GRID = Grid(rings=8, sectors=12)  # the radial-consistency paper's tessellation


def wrapped(images: Tensor, margin: int = 1) -> Tensor:
    """Pads the sectors circularly, across the seam at θ = ±π."""
    return torch.cat([images[..., -margin:], images, images[..., :margin]], dim=-1)


def field_positions(shape: Sequence[int], extent: Tensor) -> Tensor:
    return cell_centres(shape, extent.device) * extent[:, :, None, None]


def ring_and_angle(positions: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    x, y = positions.unbind(dim=1)
    x = torch.where(x.abs() < 1e-7, 1e-7, x)
    ring = torch.log(1 + torch.sqrt(x * x + y * y) / grid.r0) * grid.rings_per_rho
    # ONNX has no atan2, and its Atan does not run on CUDA.
    across, down = x.abs(), y.abs()
    z = (down - across) / (down + across)
    w, (a, b, c, d, e, f) = z * z, ARCTAN
    angle = math.pi / 4 + z * (f + w * (e + w * (d + w * (c + w * (b + w * a)))))
    angle = torch.where(x < 0, math.pi - angle, angle)
    return ring, torch.where(y < 0, -angle, angle)


def sample_polar(images: Tensor, positions: Tensor, grid: Grid) -> Tensor:
    """`images` are (batch, channels, rings, sectors)."""
    ring, angle = ring_and_angle(positions, grid)
    cells = torch.stack([angle * (2 * grid.sectors_per_radian / (grid.sectors + 2)), ring * 2 / grid.rings - 1], -1)
    return functional.grid_sample(wrapped(images), cells, padding_mode="border", align_corners=False)


def sector_centres(grid: Grid, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """Each ring's radius (rings, 1), and each sector's outward direction (2, 1, sectors)."""
    radius = grid.r0 * torch.expm1((torch.arange(grid.rings, device=device) + 0.5) / grid.rings_per_rho)
    angle = (torch.arange(grid.sectors, device=device) + 0.5) / grid.sectors_per_radian - math.pi
    return radius[:, None], torch.stack([angle.cos(), angle.sin()])[:, None]


def polar_compensated(bins: Tensor, motion: Tensor, extent: Tensor, tau: Tensor, grid: Grid) -> Tensor:
    """`compensated` on the log-polar grid. Paths are straight in ring and angle, which is wrong near the centre."""
    (radius, outwards), sides = sector_centres(grid, bins.device), extent[:, :, None, None]
    moved = sample_bilinear(motion, radius * outwards / sides) * sides
    rings = (moved * outwards).sum(dim=1) * (grid.rings_per_rho / (radius + grid.r0) / grid.rings)
    turns = (moved * quarter_turn(outwards)).sum(dim=1) / (2 * math.pi * radius)
    margin = -(-grid.sectors // 16)  # It lets paths cross the seam.
    paths = wrapped(torch.stack([turns * (grid.sectors / (grid.sectors + 2 * margin)), rings], dim=1), margin)
    return compensated(wrapped(bins, margin), paths, tau)[..., margin:-margin]


def quarter_turn(vectors: Tensor) -> Tensor:
    """Rotates by 90° towards growing θ, so a radial direction becomes the angular one."""
    return torch.stack([-vectors[..., 1, :, :], vectors[..., 0, :, :]], dim=-3)


class Tessellation:
    """Pools a Cartesian field over log-polar sectors. Each sample of the batch may have its own sensor."""

    def __init__(self, shape: Sequence[int], extent: Tensor, grid: Grid) -> None:
        self.grid, self._shape = grid, tuple(shape)
        ring, angle = ring_and_angle(field_positions(shape, extent), grid)
        sector = ((angle + math.pi) * grid.sectors_per_radian).long().clamp(0, grid.sectors - 1)
        self._index = (ring.long().clamp(max=grid.rings - 1) * grid.sectors + sector).flatten(1)[:, None]

    def sums(self, field: Tensor) -> Tensor:
        """(batch, channels, rings, sectors)."""
        empty = field.new_zeros(*field.shape[:2], self.grid.rings * self.grid.sectors)
        sums = empty.scatter_add(2, self._index.expand(-1, field.shape[1], -1), field.flatten(2))
        return sums.unflatten(2, self.grid.shape[1:])

    def means(self, field: Tensor) -> Tensor:
        return self.sums(field) / self.sums(torch.ones_like(field[:, :1])).clamp(min=1)

    def broadcast(self, values: Tensor) -> Tensor:
        """From (batch, channels, rings, sectors) back to the field: each cell takes its sector's value."""
        return values.flatten(2).gather(2, self._index.expand(-1, values.shape[1], -1)).unflatten(2, self._shape)
