"""Figures on a fixed set of simulated windows that training never sees."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from radflow_ros.flow.grid import PITCH, Floats
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.training.data.batches import Batcher
from radflow_ros.training.data.samples import Labels, Sample, sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.losses.supervised import at_labels, lengths
from radflow_ros.training.networks.estimate import Network
from radflow_ros.training.pictures import flow_strip

SERIES = 0  # Training's series of scenes start at 1.
MIXES = {"camera": SceneMix(objects=0, still=0, abrupt=0, depth=0), "objects": SceneMix(objects=1, still=0, abrupt=0)}
STILL = SceneMix(still=1)
MEANINGS = {
    "camera": "median relative error, camera motion",
    "objects": "median relative error, moving objects",
    "coverage": "share of moving events with flow",
    "false_motion": "share of noise and flicker with flow",
    "error_over_sigma": "error over sigma (1 is right)",
}


def reported(flow: Tensor, sigma: Tensor, trust: Tensor, extent: Tensor) -> Tensor:
    """Where the network is confident, and the flow exceeds its sigma. `sigma` is in r_max."""
    return (trust > 0) & (PITCH * lengths(flow, extent) > sigma)


class Validation:
    """`windows` of them move, and a quarter as many more are still."""

    def __init__(self, windows: int, batcher: Batcher) -> None:
        self._batcher = batcher
        clips = {name: (mix, range(first, windows, len(MIXES))) for first, (name, mix) in enumerate(MIXES.items())}
        clips["still"] = STILL, range(windows, windows + windows // 4)
        self._sets = {
            name: [sample(simulated_window(random_clip(SERIES, i, mix)), batcher.grid) for i in numbers]
            for name, (mix, numbers) in clips.items()
        }

    def __call__(self, network: Network) -> dict[str, float]:
        """Those of MEANINGS, at new events after a cold start."""
        sums = {
            name: np.concatenate([self._sums(network, samples[i : i + 8]) for i in range(0, len(samples), 8)]).T
            for name, samples in self._sets.items()
            if samples
        }
        figures = {name: np.median(sums[name][0] / sums[name][1]) for name in MIXES if name in sums}
        _, _, shown, error, sigma = np.hstack([sums[name] for name in figures])
        figures["coverage"] = shown.mean()
        if "still" in sums:
            figures["false_motion"] = sums["still"][2].mean()
        figures["error_over_sigma"] = error.sum() / (sigma.sum() + 1e-9)
        return {name: float(value) for name, value in figures.items()}

    def picture(self, network: Network) -> NDArray[np.uint8]:
        """BGR: the truth of a few windows, and below it the estimate."""
        samples = [sample for name in MIXES for sample in self._sets[name][:3]]
        labels, flow, *_ = self._fields(network, samples)
        scale = labels.flow.square().sum(dim=1, keepdim=True).mean(dim=(2, 3), keepdim=True).sqrt() * 1.5 + 1e-6
        return np.vstack([flow_strip((field / scale).cpu().numpy()) for field in (labels.flow, flow)])

    def _fields(self, network: Network, samples: Sequence[Sample]) -> tuple[Labels, Tensor, Tensor, Tensor, Tensor]:
        batch, estimate = self._batcher.cold_start(network, samples)
        ((_, labels),) = batch.targets
        assert isinstance(labels, Labels)
        flow, log_sigma, trust = at_labels(estimate, labels)
        return labels, flow, log_sigma.exp() / PITCH, trust, batch.inputs.extent

    def _sums(self, network: Network, samples: Sequence[Sample]) -> Floats:
        """A row a window, of means: error, true speed, the share with flow, and error and sigma where there is flow."""
        labels, flow, sigma, trust, extent = self._fields(network, samples)
        shown = reported(flow, PITCH * sigma, trust, extent)
        error, weight = lengths(flow - labels.flow, extent), labels.weight + 1e-6
        fields = torch.cat([error, lengths(labels.flow, extent), shown, error * shown, sigma * shown], dim=1)
        return ((fields * weight).sum(dim=(2, 3)) / weight.sum(dim=(2, 3))).cpu().numpy()
