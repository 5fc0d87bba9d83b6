"""Samples stacked on the training device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from radflow_ros.flow.cpu.measurer import Measurer
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD
from radflow_ros.training.networks.catalogue import Architecture
from radflow_ros.training.networks.estimate import Estimate, Inputs, Network
from radflow_ros.training.samples import Evidence, Labels, Sample

COLD_ROUNDS = 4


class Batch(NamedTuple):
    inputs: Inputs
    targets: list[tuple[list[int], Labels | Evidence]]  # for each kind: which rows have it, and theirs stacked


class Batcher:
    def __init__(self, architecture: Architecture, device: torch.device, is_brief: bool = False) -> None:
        """A brief run measures with the graph: compiling the kernels would take longer than they save."""
        self.grid, self._device, self._measurer = architecture.voxel_grid, device, None
        if architecture.has_kernels and device.type == "cpu" and isinstance(self.grid, Grid) and not is_brief:
            self._measurer = Measurer(self.grid)

    def __call__(self, samples: Sequence[Sample], priors: Sequence[Floats]) -> Batch:
        columns = [[sample.voxel for sample in samples], priors, [sample.extent for sample in samples]]
        if measurer := self._measurer:
            columns.append([measurer.load(voxel, extent)(prior) for voxel, prior, extent in zip(*columns, strict=True)])
        inputs = Inputs(*(torch.from_numpy(np.stack(column)).to(self._device) for column in columns))
        targets = []
        for kind in (Labels, Evidence):
            if rows := [i for i, sample in enumerate(samples) if isinstance(sample.target, kind)]:
                fields = zip(*(samples[i].target for i in rows), strict=True)
                targets.append((rows, kind(*(torch.stack(field).to(self._device) for field in fields))))
        return Batch(inputs, targets)

    @torch.no_grad()
    def cold_start(self, network: Network, samples: Sequence[Sample]) -> tuple[Batch, Estimate]:
        network.eval()
        batch = self(samples, list(np.zeros((len(samples), 2, *FIELD), np.float32)))
        estimate = network(batch.inputs)
        for _ in range(COLD_ROUNDS - 1 if "prior" in network.INPUTS else 0):
            batch = self(samples, list(estimate.motion.cpu().numpy()))
            estimate = network(batch.inputs)
        return batch, estimate
