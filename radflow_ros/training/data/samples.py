"""Windows as the network and the losses take them."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from radflow_ros.events.batch import Size
from radflow_ros.flow.grid import AnyGrid, CartesianGrid, Floats, Grid, extent
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.training.data.windows import LABELS, Window, label_places
from radflow_ros.training.networks.lattice import LATTICE

EVIDENCE = CartesianGrid(*LATTICE)  # The label-free losses judge on this grid, however coarse the network's own is.
POINTS = 4096  # events that the temporal loss warps


class Labels(NamedTuple):
    """Each (channels, *LABELS)."""

    motion: Tensor  # as in `Estimate`
    flow: Tensor  # likewise
    weight: Tensor  # about the number of pixels with a new event
    known: Tensor  # 1 where there is ground truth
    places: Tensor  # where it holds, as in `cell_centres`


class Evidence(NamedTuple):
    """What a window itself says of its motion. Times are τ, from -1 at the window's start to 0 at its end."""

    bins: Tensor  # the voxel on the EVIDENCE grid
    points: Tensor  # (4, POINTS): x and y as in `cell_centres`, τ, and polarity: ±1, or 0 for no event
    frames: Tensor  # (2, *LATTICE): grey, from 0 to 1
    frame_times: Tensor  # (2); equal without frames


class Sample(NamedTuple):
    voxel: Floats
    extent: Floats
    target: Labels | Evidence


@lru_cache(maxsize=32)
def _voxeliser(grid: AnyGrid, size: Size) -> Voxeliser:
    return Voxeliser(grid, size)


def _voxel(window: Window, grid: AnyGrid) -> Floats:
    return _voxeliser(grid, window.size)(window.events, 0, window.span_ns).copy()


def sample(window: Window, grid: AnyGrid) -> Sample:
    target = _evidence(window) if window.truth is None else _labels(window, window.truth)
    return Sample(_voxel(window, grid), extent(window.size), target)


def _labels(window: Window, truth: Floats) -> Labels:
    size, newest = window.size, window.since((1 - TUNING.recent) * window.span_ns)
    active = np.zeros(size[::-1], np.float32)
    active[newest.y, newest.x] = size[0] * size[1] / (LABELS[0] * LABELS[1])
    weight = cv2.resize(active, LABELS[::-1], interpolation=cv2.INTER_AREA)[None]
    known, truth = np.isfinite(truth[:1]), np.nan_to_num(truth).clip(-0.3, 0.3)
    pixels = label_places(size) if window.places is None else window.places
    fields = truth[:2], truth[2:], weight * known, known, ((pixels + 0.5) / size - 0.5).transpose(2, 0, 1)
    return Labels(*(torch.tensor(field, dtype=torch.float32) for field in fields))


def _evidence(window: Window) -> Evidence:
    if window.noisy is not None:  # They stand still, so they would pull the flow towards zero.
        window = replace(window, events=window.events[~window.noisy[window.events.y, window.events.x]])
    (width, height), events = window.size, window.events
    some = events[np.linspace(0, len(events), min(len(events), POINTS), endpoint=False).astype(int)]
    points = np.zeros((4, POINTS), np.float32)
    places = (some.x + 0.5) / width - 0.5, (some.y + 0.5) / height - 0.5
    points[:, : len(some)] = *places, some.t / window.span_ns - 1, 2 * some.p - 1
    frames, times = np.zeros((2, *LATTICE), np.float32), np.zeros(2, np.float32)
    for i, (t_ns, image) in enumerate(window.frames):
        frames[i] = cv2.resize(image, LATTICE[::-1], interpolation=cv2.INTER_AREA) / 255
        times[i] = t_ns / window.span_ns - 1
    return Evidence(*map(torch.from_numpy, (_voxel(window, EVIDENCE), points, frames, times)))


def flipped(sample: Sample, grid: AnyGrid, across: bool, down: bool) -> Sample:
    voxel, target = sample.voxel, sample.target
    if isinstance(grid, Grid):
        voxel = voxel[..., ::-1] if across != down else voxel
        voxel = np.roll(voxel, voxel.shape[-1] // 2, axis=-1) if across else voxel
    else:
        voxel = voxel[:, :: -1 if down else 1, :: -1 if across else 1]
    sign, axes = torch.tensor([1 - 2 * across, 1 - 2 * down, 1, 1])[:, None], [1] * down + [2] * across
    if isinstance(target, Labels):
        motion, flow, weight, known, places = (field.flip(axes) for field in target)
        target = Labels(motion * sign[:2, None], flow * sign[:2, None], weight, known, places * sign[:2, None])
    else:
        target = Evidence(target.bins.flip(axes), target.points * sign, target.frames.flip(axes), target.frame_times)
    return Sample(np.ascontiguousarray(voxel), sample.extent, target)


def flipped_motion(motion: Floats, across: bool, down: bool) -> Floats:
    sign = np.array([-1 if across else 1, -1 if down else 1])
    return np.ascontiguousarray(motion[:, :: sign[1], :: sign[0]] * sign[:, None, None], np.float32)
