"""Benchmarks score displacement: pixels moved over an interval, x then y, on the pixel grid at the interval's start."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.flow.grid import Floats

_ITERATIONS = 4


class Interval(NamedTuple):
    """Ground truth from one time to another, on the events' clock."""

    start_ns: int
    end_ns: int
    displacement: Floats  # (height, width, 2); zero where it is not valid
    valid: NDArray[np.bool_]  # (height, width)


def pixel_grid(size: Size) -> Floats:
    """(height, width, 2): each pixel's x and y."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))


def sampled(field: Floats, places: Floats) -> Floats:
    """Bilinear at `places`, (rows, columns, 2) of x and y. Beyond its border, a field keeps its last value."""
    return np.asarray(cv2.remap(field, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))  # type: ignore[call-overload]


def displacement(flow: Floats, duration_ns: int) -> Floats:
    """Each pixel's path through a velocity field (px/s) that holds for the whole interval. NaN counts as zero.

    A path's velocity is read half way along it, which is right to second order for a turn or a zoom.
    """
    step = np.nan_to_num(flow) * np.float32(duration_ns / NS_PER_S)
    start, moved = pixel_grid((flow.shape[1], flow.shape[0])), step
    for _ in range(_ITERATIONS):
        moved = sampled(step, start + moved * np.float32(0.5))
    return moved


def event_mask(events: Events, size: Size) -> NDArray[np.bool_]:
    """(height, width): the pixels that have an event."""
    mask = np.zeros(size[::-1], bool)
    mask[events.y, events.x] = True
    return mask


def lengths(vectors: NDArray[np.floating]) -> NDArray[np.float64]:
    """The lengths of (…, 2) vectors."""
    return np.hypot(vectors[..., 0], vectors[..., 1], dtype=np.float64)


def angular_errors(found: Floats, truth: Floats) -> NDArray[np.float64]:
    """Degrees between (u, v, 1) and the truth's, for (N, 2) displacements."""
    a, b = (np.column_stack([vectors, np.ones(len(vectors))]) for vectors in (found, truth))
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(axis=1)))
