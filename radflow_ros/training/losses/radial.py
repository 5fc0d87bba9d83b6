"""Radial consistency: the paper's Eq 10 to 12, read as docs/method.md says."""

from __future__ import annotations

import torch
from torch import Tensor

from radflow_ros.flow.grid import Grid
from radflow_ros.training.losses.alignment import coherence, energies
from radflow_ros.training.losses.supervised import lengths
from radflow_ros.training.networks.estimate import Estimate
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.polar import Tessellation
from radflow_ros.training.recipe import Radial

FORWARD_SHARE = 0.5  # of a sector's error, which the way out gets even where the way back is better: it is what ships
BACKWARD_SIZE = 0.1  # the cost of the backward flow's length, against that of the closure's residual


class RadialLoss:
    """For one batch. `levels` are the `pyramid` of `bins`."""

    def __init__(self, bins: Tensor, levels: list[Tensor], extent: Tensor, settings: Radial) -> None:
        grid = Grid(settings.rings, settings.sectors)
        self._levels, self._extent = levels, extent
        self._sectors = [Tessellation(level.shape[2:], extent, grid) for level in levels]
        occupied = self._sectors[0].sums(bins.abs().sum(dim=1, keepdim=True)) > 0
        weights = occupied * (-settings.decay * torch.arange(grid.rings, device=bins.device)).exp()[:, None]
        self._weights = weights / (weights.sum(dim=(1, 2, 3), keepdim=True) + 1e-6)

    def __call__(self, estimate: Estimate) -> dict[str, Tensor]:
        errors, terms = self.errors(estimate.motion, estimate.flow), {}
        if cycle := estimate.cycle:
            way_back = cycle.scaling + cycle.rotation + cycle.backward
            better = torch.minimum(errors, self.errors(way_back, backwards=True))
            errors = FORWARD_SHARE * errors + (1 - FORWARD_SHARE) * better
            open_by, backward = (lengths(field, self._extent) for field in (estimate.motion + way_back, cycle.backward))
            residual = resized(open_by + BACKWARD_SIZE * backward, self._levels[-1].shape[2:])
            terms["closure"] = self._weighted(self._sectors[-1].means(residual))
        return {"radial": self._weighted(errors), **terms}

    def errors(self, motion: Tensor, flow: Tensor | None = None, backwards: bool = False) -> Tensor:
        """ε of each sector, as a mean over scales. Reversing time also inverts polarity, which ε does not notice."""
        errors = [
            1 - coherence(sectors.sums(energies(level.flip(1) if backwards else level, motion, flow)))
            for level, sectors in zip(self._levels, self._sectors, strict=True)
        ]
        return torch.stack(errors).mean(dim=0)

    def _weighted(self, errors: Tensor) -> Tensor:
        return (self._weights * errors).sum(dim=(1, 2, 3))
