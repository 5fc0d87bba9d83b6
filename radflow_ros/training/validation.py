"""Error on a fixed set of simulated windows that training never sees."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from radflow_ros.flow.grid import Grid
from radflow_ros.flow.lattice import FIELD
from radflow_ros.simulation.random_scenes import SceneMix, random_clip
from radflow_ros.training.networks.deblur_net import DeblurNet
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.pool import Batcher
from radflow_ros.training.samples import simulated_sample
from radflow_ros.training.supervised_loss import lengths

SERIES = 0  # Training's series of scenes start at 1.
COLD_ROUNDS = 4
MIXES = {"camera": SceneMix(objects=0, still=0, abrupt=0), "objects": SceneMix(objects=1, still=0, abrupt=0)}


class Validation:
    def __init__(self, windows: int, grid: Grid, batcher: Batcher) -> None:
        self._batcher = batcher
        self._sets = {
            name: [simulated_sample(random_clip(SERIES, i, mix), grid) for i in range(first, windows, len(MIXES))]
            for first, (name, mix) in enumerate(MIXES.items())
        }

    @torch.no_grad()
    def __call__(self, network: DeblurNet) -> dict[str, float]:
        """For each kind of scene: endpoint error at new events over their true speed, after a cold start."""
        figures = {}
        for name, samples in self._sets.items():
            errors: list[NDArray[np.float32]] = []
            for start in range(0, len(samples), 8):
                part = samples[start : start + 8]
                priors = np.zeros((len(part), 2, *FIELD), np.float32)
                for _ in range(COLD_ROUNDS):
                    batch = self._batcher(part, list(priors))
                    estimate = network.improve(batch.products, batch.prior)
                    priors = estimate.motion.cpu().numpy()
                miss = resized(estimate.flow, batch.flow.shape[2:]) - batch.flow
                sums = [
                    (lengths(field, batch.extent) * (batch.weight + 1e-6)).sum((1, 2, 3))
                    for field in (miss, batch.flow)
                ]
                errors.extend((sums[0] / sums[1]).cpu().numpy())
            if errors:
                figures[name] = float(np.median(errors))
        return figures
