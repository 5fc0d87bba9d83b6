"""Figures on a fixed set of simulated windows that training never sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from radflow_ros.flow.grid import PITCH, AnyGrid, Floats
from radflow_ros.render.wheel import colours
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.training.data.batches import cold_start
from radflow_ros.training.data.loading import loaded
from radflow_ros.training.data.samples import Labels, Sample, to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.losses.common import magnitude
from radflow_ros.training.losses.supervised import at_labels
from radflow_ros.training.networks.interface import Network

SEED = 0  # of the random scenes. Training's seeds start at 1.
TILE = (240, 180)  # the width and height of each window's picture
MIXES = {"camera": SceneMix(objects=0, still=0, abrupt=0, depth=0), "objects": SceneMix(objects=1, still=0, abrupt=0)}
STILL = SceneMix(still=1)
DESCRIPTIONS = {
    "camera": "median relative error, camera motion",
    "objects": "median relative error, moving objects",
    "error": "geometric mean of the relative errors of both",
    "coverage": "share of moving events with flow",
    "false_motion": "share of noise and flicker with flow",
    "error_over_sigma": "error over sigma (1 is right)",
}


def has_flow(flow: Tensor, sigma: Tensor, logit: Tensor, extent: Tensor) -> Tensor:
    """Where the network is confident, and the speed exceeds sigma. `sigma` is in r_max."""
    return (logit > 0) & (PITCH * magnitude(flow, extent) > sigma)


@dataclass
class _Windows(Dataset[Sample]):
    grid: AnyGrid
    mixes: list[SceneMix]  # one for each window

    def __getitem__(self, number: int) -> Sample:
        return to_sample(simulated_window(random_clip(SEED, number, self.mixes[number])), self.grid)


class Validation:
    """It holds `windows` windows with motion, and a quarter as many without."""

    def __init__(self, windows: int, grid: AnyGrid, workers: int = 0) -> None:
        names = [*islice(cycle(MIXES), windows), *["still"] * (windows // 4)]
        samples = _Windows(grid, [MIXES.get(name, STILL) for name in names])
        self._sets: dict[str, list[Sample]] = {name: [] for name in (*MIXES, "still")}
        for name, sample in zip(names, loaded(samples, range(len(names)), workers, torch.device("cpu")), strict=True):
            self._sets[name].append(sample.map(torch.clone))  # In shared memory, each tensor would keep a file open.

    def __call__(self, network: Network) -> dict[str, float]:
        """The figures in DESCRIPTIONS, at each window's recent events, from a cold start."""
        means = {
            name: np.concatenate([self._window_means(network, samples[i : i + 8]) for i in range(0, len(samples), 8)]).T
            for name, samples in self._sets.items()
            if samples
        }
        figures = {name: np.median(means[name][0] / means[name][1]) for name in MIXES if name in means}
        misses, speeds, valid, error, sigma = np.hstack([means[name] for name in figures])
        figures["error"] = np.exp(np.log(misses / speeds).mean())  # Two runs differ far less in this than in a median.
        figures["coverage"] = valid.mean()
        if "still" in means:
            figures["false_motion"] = means["still"][2].mean()
        figures["error_over_sigma"] = error.sum() / (sigma.sum() + 1e-9)
        return {name: float(value) for name, value in figures.items()}

    def picture(self, network: Network) -> NDArray[np.uint8]:
        """BGR: the truth of a few windows, and below it the estimate."""
        samples = [sample for name in MIXES for sample in self._sets[name][:3]]
        labels, flow, *_ = self._fields(network, samples)
        scale = labels.flow.square().sum(dim=1, keepdim=True).mean(dim=(2, 3), keepdim=True).sqrt() * 1.5 + 1e-6
        return np.vstack([_side_by_side((field / scale).cpu().numpy()) for field in (labels.flow, flow)])

    def _fields(self, network: Network, samples: Sequence[Sample]) -> tuple[Labels, Tensor, Tensor, Tensor, Tensor]:
        batch, estimate = cold_start(network, samples)
        labels = batch.target
        assert isinstance(labels, Labels)
        flow, log_sigma, logit = at_labels(estimate, labels)
        return labels, flow, log_sigma.exp() / PITCH, logit, batch.extent

    def _window_means(self, network: Network, samples: Sequence[Sample]) -> Floats:
        """One row a window: error, true speed, the share with flow, and error and sigma where there is flow."""
        labels, flow, sigma, logit, extent = self._fields(network, samples)
        valid = has_flow(flow, PITCH * sigma, logit, extent)
        error, weight = magnitude(flow - labels.flow, extent), labels.weight + 1e-6
        fields = torch.cat([error, magnitude(labels.flow, extent), valid, error * valid, sigma * valid], dim=1)
        return ((fields * weight).sum(dim=(2, 3)) / weight.sum(dim=(2, 3))).cpu().numpy()


def _side_by_side(flows: Floats) -> NDArray[np.uint8]:
    """`flows` are (count, 2, rows, columns). A speed of 1 gets the full colour."""
    return np.hstack([colours(np.asarray(cv2.resize(cv2.merge(list(flow)), TILE), np.float32)) for flow in flows])
