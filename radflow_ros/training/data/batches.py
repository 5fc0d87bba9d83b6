"""Stacks samples into batches on the training device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from radflow_ros.flow.grid import AnyGrid, Floats, Grid
from radflow_ros.flow.warp import Warp
from radflow_ros.training.data.samples import Labels, Observations, Sample
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.refiner.network import has_warp_kernel

COLD_ITERATIONS = 4  # from zero motion


class Batch(NamedTuple):
    inputs: Inputs
    targets: list[tuple[list[int], Labels | Observations]]  # for each kind: its samples' indices, and their targets


@lru_cache(maxsize=32)
def _warp(grid: Grid, shape: tuple[int, ...], *extent: float) -> Warp:
    return Warp(grid, shape, np.array(extent, np.float32))


class Batcher:
    def __init__(self, network: Network, grid: AnyGrid, device: torch.device) -> None:
        self.grid, self.field, self._device = grid, network.field, device
        # On a CPU the compiled warp is much faster than torch's, so the batch carries its result.
        self._moments_shape = network.warp.shape if has_warp_kernel(network) and device.type == "cpu" else None

    def __call__(self, samples: Sequence[Sample], priors: Sequence[Floats]) -> Batch:
        columns = [[sample.voxel for sample in samples], priors, [sample.extent for sample in samples]]
        if self._moments_shape:
            warps = (_warp(self.grid, self._moments_shape, *sample.extent) for sample in samples)
            columns.append(
                [warp.load(one.voxel)(prior) for warp, one, prior in zip(warps, samples, priors, strict=True)]
            )
        inputs = Inputs(*(torch.from_numpy(np.stack(column)).to(self._device) for column in columns))
        targets = []
        for kind in (Labels, Observations):
            if indices := [i for i, sample in enumerate(samples) if isinstance(sample.target, kind)]:
                fields = zip(*(samples[i].target for i in indices), strict=True)
                targets.append((indices, kind(*(torch.stack(field).to(self._device) for field in fields))))
        return Batch(inputs, targets)

    @torch.no_grad()
    def cold_start(self, network: Network, samples: Sequence[Sample]) -> tuple[Batch, Estimate]:
        """Iterates from a prior of zero, as the estimator does on its first window."""
        network.eval()
        batch = self(samples, list(np.zeros((len(samples), 2, *self.field), np.float32)))
        estimate = network(batch.inputs)
        for _ in range(COLD_ITERATIONS - 1 if "prior" in network.INPUTS else 0):
            batch = self(samples, list(estimate.motion.cpu().numpy()))
            estimate = network(batch.inputs)
        return batch, estimate
