"""Gives a network a batch of samples."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from radflow_ros.flow.grid import Grid
from radflow_ros.flow.warp import Warp
from radflow_ros.training.data.samples import Sample
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.refiner.network import has_warp_kernel

COLD_ITERATIONS = 4  # from zero motion


@lru_cache(maxsize=32)
def _warp(grid: Grid, shape: tuple[int, ...], *extent: float) -> Warp:
    return Warp(grid, shape, np.array(extent, np.float32))


def network_inputs(network: Network, batch: Sample, prior: Tensor) -> Inputs:
    inputs = Inputs(batch.voxel.float(), prior, batch.extent)
    if not (has_warp_kernel(network) and prior.is_cpu):
        return inputs
    # On a CPU the compiled warp is five times as fast as torch's, so the inputs carry its result.
    moments = [
        _warp(network.warp.grid, network.warp.shape, *extent).load(voxel)(motion)
        for voxel, motion, extent in zip(*(field.contiguous().numpy() for field in inputs[:3]), strict=True)
    ]
    return inputs._replace(moments=torch.from_numpy(np.stack(moments)))


@torch.no_grad()
def cold_start(network: Network, samples: Sequence[Sample]) -> tuple[Sample, Estimate]:
    """Iterates from a prior of zero, as the estimator does on its first window. Returns the batch too."""
    device = next(network.eval().parameters()).device
    batch = default_collate(list(samples)).map(lambda field: field.to(device))
    prior = torch.zeros(len(samples), 2, *network.field, device=device)
    for _ in range(COLD_ITERATIONS if "prior" in network.inputs else 1):
        estimate = network(network_inputs(network, batch, prior))
        prior = estimate.motion
    return batch, estimate
