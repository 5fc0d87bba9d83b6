"""Samples: windows converted to the arrays that a network and the losses take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from radflow_ros.events.batch import Size
from radflow_ros.flow.grid import AnyGrid, CartesianGrid, Floats, Grid, extent
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow, label_positions
from radflow_ros.training.networks.lattice import LATTICE

LOSS_GRID = CartesianGrid(*LATTICE)  # The label-free losses use this grid, whatever the network's own is.
POINTS = 4096  # the number of events that the temporal loss warps
MAX_MOTION = 0.3  # Labels and priors are clipped to this fraction of the sensor's side.


class Labels(NamedTuple):
    """The supervised losses' target. Each field is (channels, *LABEL_SHAPE)."""

    motion: Tensor  # as in `Estimate`
    flow: Tensor  # likewise
    weight: Tensor  # about the number of pixels with a recent event
    known: Tensor  # 1 where there is ground truth
    positions: Tensor  # where each label was taken, in the coordinates of `cell_centres`
    exact: Tensor  # (): 1 for ground truth, and 0 for a model's labels


class Observations(NamedTuple):
    """The label-free losses' target. Times are τ, from -1 at the window's start to 0 at its end."""

    bins: Tensor  # the voxel on LOSS_GRID
    points: Tensor  # (4, POINTS): x and y as in `cell_centres`, τ, and polarity: ±1, or 0 for no event
    frames: Tensor  # (2, *LATTICE): grey, from 0 to 1
    frame_times: Tensor  # (2,); both zero if there are no frames


class Sample(NamedTuple):
    """In a batch, each tensor has a first axis more."""

    voxel: Tensor
    extent: Tensor
    target: Labels | Observations

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.voxel, self.extent, *self.target

    def map(self, change: Callable[[Tensor], Tensor]) -> Sample:
        voxel, extent, *target = map(change, self.tensors)
        return Sample(voxel, extent, type(self.target)(*target))


@lru_cache(maxsize=32)
def _voxeliser(grid: AnyGrid, size: Size) -> Voxeliser:
    return Voxeliser(grid, size)


def _voxel(window: TrainingWindow, grid: AnyGrid) -> Tensor:
    return torch.tensor(_voxeliser(grid, window.size)(window.events, 0, window.span_ns))


def to_sample(window: TrainingWindow, grid: AnyGrid) -> Sample:
    target = _observations(window) if window.truth is None else _labels(window, window.truth)
    return Sample(_voxel(window, grid), torch.from_numpy(extent(window.size)), target)


def _labels(window: TrainingWindow, truth: Floats) -> Labels:
    size, recent = window.size, window.recent
    active = np.zeros(size[::-1], np.float32)
    active[recent.y, recent.x] = size[0] * size[1] / (LABEL_SHAPE[0] * LABEL_SHAPE[1])
    weight = cv2.resize(active, LABEL_SHAPE[::-1], interpolation=cv2.INTER_AREA)[None]
    known, truth = np.isfinite(truth[:1]), np.nan_to_num(truth).clip(-MAX_MOTION, MAX_MOTION)
    pixels = label_positions(size) if window.positions is None else window.positions
    fields = truth[:2], truth[2:], weight * known, known, ((pixels + 0.5) / size - 0.5).transpose(2, 0, 1)
    return Labels(*(torch.tensor(field, dtype=torch.float32) for field in (*fields, window.is_exact)))


def _observations(window: TrainingWindow) -> Observations:
    if window.noisy is not None:  # Noisy pixels do not move, so they would pull the flow towards zero.
        window = replace(window, events=window.events[~window.noisy[window.events.y, window.events.x]])
    (width, height), events = window.size, window.events
    some = events[np.linspace(0, len(events), min(len(events), POINTS), endpoint=False).astype(int)]
    points = np.zeros((4, POINTS), np.float32)
    positions = (some.x + 0.5) / width - 0.5, (some.y + 0.5) / height - 0.5
    points[:, : len(some)] = *positions, some.t / window.span_ns - 1, 2 * some.p - 1
    frames, times = np.zeros((2, *LATTICE), np.float32), np.zeros(2, np.float32)
    for i, (t_ns, image) in enumerate(window.frames):
        frames[i] = cv2.resize(image, LATTICE[::-1], interpolation=cv2.INTER_AREA) / 255
        times[i] = t_ns / window.span_ns - 1
    return Observations(_voxel(window, LOSS_GRID), *map(torch.from_numpy, (points, frames, times)))


def flipped(sample: Sample, grid: AnyGrid, across: bool, down: bool) -> Sample:
    """Mirrors a sample or a batch: left to right if `across`, and top to bottom if `down`."""
    voxel, target, axes = sample.voxel, sample.target, [-2] * down + [-1] * across
    if isinstance(grid, Grid):
        voxel = voxel.flip(-1) if across != down else voxel
        voxel = voxel.roll(grid.sectors // 2, -1) if across else voxel
    else:
        voxel = voxel.flip(axes)
    if isinstance(target, Labels):
        motion, flow, positions = (flipped_motion(field, across, down) for field in (*target[:2], target.positions))
        target = Labels(motion, flow, target.weight.flip(axes), target.known.flip(axes), positions, target.exact)
    else:
        x, y, *others = target.points.unbind(-2)
        points = torch.stack([-x if across else x, -y if down else y, *others], dim=-2)
        target = Observations(target.bins.flip(axes), points, target.frames.flip(axes), target.frame_times)
    return Sample(voxel, sample.extent, target)


def flipped_motion(motion: Tensor, across: bool, down: bool) -> Tensor:
    x, y = motion.flip([-2] * down + [-1] * across).unbind(-3)
    return torch.stack([-x if across else x, -y if down else y], dim=-3)
