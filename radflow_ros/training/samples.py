"""Labelled windows to learn from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.events.buffer import RingBuffer
from radflow_ros.events.hot_pixels import HotPixelFilter
from radflow_ros.flow.grid import Floats, Grid, extent
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.settings import Settings
from radflow_ros.simulation.clip import Clip

LABELS = (64, 80)  # rows and columns at which the truth is taken
NEWEST = 0.3  # The part of a window whose events mark where flow matters.


@dataclass(frozen=True)
class Sample:
    voxel: Floats
    extent: Floats
    motion: Floats  # (2, *LABELS), as in `Estimate`
    flow: Floats  # likewise
    weight: Floats  # (1, *LABELS): about the number of pixels with a new event


@lru_cache(maxsize=16)
def _voxeliser(grid: Grid, size: Size) -> Voxeliser:
    return Voxeliser(grid, size)


def simulated_sample(clip: Clip, grid: Grid, erasing: Generator | None = None) -> Sample:
    """The whole clip as one window, prepared as the estimator prepares it."""
    size, end_ns = clip.size, round(clip.seconds * NS_PER_S)
    events = clip.events() if erasing is None else _erased(clip.events(), size, erasing)
    buffer = RingBuffer(len(events) + 1)
    buffer.append(events)
    events = HotPixelFilter(size)(buffer.window(0, end_ns, Settings.max_window_events))
    newest = events[int(np.searchsorted(events.t, (1 - NEWEST) * end_ns)) :]
    active = np.zeros(size[::-1], np.float32)
    active[newest.y, newest.x] = size[0] * size[1] / (LABELS[0] * LABELS[1])
    motion, flow = _truth(clip)
    weight = cv2.resize(active, LABELS[::-1], interpolation=cv2.INTER_AREA)[None]
    return Sample(_voxeliser(grid, size)(events, 0, end_ns).copy(), extent(size), motion, flow, weight)


def _truth(clip: Clip) -> tuple[Floats, Floats]:
    axes = [(np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(LABELS[::-1], clip.size, strict=True)]
    tau = np.append(np.linspace(-1, 0, 7), -1e-4)
    path = clip.scene.track(np.stack(np.meshgrid(*axes), axis=-1), clip.seconds, list((1 + tau) * clip.seconds))
    flow, path, tau = (path[-2] - path[-1]) / 1e-4, path[:-1], tau[:-1, None, None, None]
    # Events come in proportion to speed, so the straight path that lines them up leans to the fast moments.
    weight = np.linalg.norm(np.diff(path, axis=0), axis=-1, keepdims=True) + 1e-6
    path, tau = (path[1:] + path[:-1]) / 2, (tau[1:] + tau[:-1]) / 2
    tau = tau - (weight * tau).sum(axis=0) / weight.sum(axis=0)
    slope = (weight * tau * (path - path[-1])).sum(axis=0) / (weight * tau * tau).sum(axis=0)
    motion, flow = (
        np.clip(field / clip.size, -0.3, 0.3).transpose(2, 0, 1).astype(np.float32) for field in (slope, flow)
    )
    return motion, flow


def _erased(events: Events, size: Size, rng: Generator) -> Events:
    """Random erasing: a box sees nothing. Some boxes span the image, like the dead margins of a cropped recording."""
    if rng.random() > 0.25:
        return events
    centre, half = rng.uniform(0, 1, 2) * size, rng.uniform(0.03, 0.15, 2) * size
    if rng.random() < 0.4:
        axis = rng.integers(2)
        centre[axis], half[1 - axis] = rng.integers(2) * size[axis], max(size)
    return events[(np.abs(events.x - centre[0]) > half[0]) | (np.abs(events.y - centre[1]) > half[1])]


def flipped(sample: Sample, across: bool, down: bool) -> Sample:
    voxel = sample.voxel[..., ::-1] if across != down else sample.voxel
    voxel = np.roll(voxel, voxel.shape[-1] // 2, axis=-1) if across else voxel
    motion, flow, weight = (flipped_field(field, across, down) for field in (sample.motion, sample.flow, sample.weight))
    return Sample(np.ascontiguousarray(voxel), sample.extent, motion, flow, weight)


def flipped_field(field: Floats, across: bool, down: bool) -> Floats:
    """A field of two channels is one of vectors."""
    sign = np.array([-1 if across else 1, -1 if down else 1])
    field = field[:, :: sign[1], :: sign[0]]
    return np.ascontiguousarray(field * sign[:, None, None] if len(field) == 2 else field, np.float32)
