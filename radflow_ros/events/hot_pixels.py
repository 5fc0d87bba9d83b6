"""Removes the events of pixels that fire by themselves."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.kernels.jit import helper, kernel

# Real edges make neighbours fire too. A pixel with n events is hot unless PEERS others within _RADIUS pixels have at
# least (n - FREE_EVENTS) / RATIO each. The thin trail of a moving dot gives four peers; a 2x2 hot clump only three.
_RADIUS = 2
PEERS = 4
FREE_EVENTS = 5
RATIO = 4
_MAX_COUNT = 2**15 - 1


class HotPixelFilter:
    """Judges each window alone, so it needs no warming up. Events must lie inside the sensor. For one thread."""

    def __init__(self, size: Size) -> None:
        width, height = checked_size(size)
        self._stride = width + 2 * _RADIUS
        self._counts = np.zeros((height + 2 * _RADIUS) * self._stride, np.int16)  # Zero between calls.

    def __call__(self, events: Events) -> Events:
        pixels = np.empty(len(events), np.uint32)
        if _count_and_mark(events.x, events.y, self._stride, pixels, self._counts):
            events = Events(*_unmarked(events.t, events.x, events.y, events.p, pixels, self._counts))
        _clear(pixels, self._counts)
        return events


@helper
def _is_hot(counts: NDArray[np.int16], pixel: int, stride: int) -> bool:
    excess, peers = counts[pixel] - FREE_EVENTS, -1  # The pixel will count itself.
    for middle in range(pixel - _RADIUS * stride, pixel + _RADIUS * stride + 1, stride):
        for near in range(middle - _RADIUS, middle + _RADIUS + 1):
            peers += RATIO * abs(counts[np.uint32(near)]) >= excess
        if peers >= PEERS:
            return False
    return True


@kernel
def _count_and_mark(
    x: NDArray[np.int16], y: NDArray[np.int16], stride: int, pixels: NDArray[np.uint32], counts: NDArray[np.int16]
) -> bool:
    """Fill `pixels` with each event's index into `counts`, negate the counts of hot ones, and say if there are any."""
    for i in range(len(x)):
        pixels[i] = (y[i] + _RADIUS) * stride + x[i] + _RADIUS
    busy = np.empty(len(x) // FREE_EVENTS + 1, np.uint32)
    busy_count = 0
    for pixel in pixels:
        counts[pixel] = min(counts[pixel] + 1, _MAX_COUNT)
        if counts[pixel] == FREE_EVENTS + 1:
            busy[busy_count] = pixel
            busy_count += 1
    found = False
    for pixel in busy[:busy_count]:
        if _is_hot(counts, int(pixel), stride):
            counts[pixel] = -counts[pixel]
            found = True
    return found


@kernel
def _unmarked(
    t: NDArray, x: NDArray, y: NDArray, p: NDArray, pixels: NDArray[np.uint32], counts: NDArray[np.int16]
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Hot events are few, so the runs between them are copied whole."""
    ts, xs, ys, ps, kept, start = np.empty_like(t), np.empty_like(x), np.empty_like(y), np.empty_like(p), 0, 0
    while start < len(t):
        end = start
        while end < len(t) and counts[pixels[np.uint64(end)]] > 0:
            end += 1
        for i in range(end - start):
            to, at = np.uint64(kept + i), np.uint64(start + i)
            ts[to], xs[to], ys[to], ps[to] = t[at], x[at], y[at], p[at]
        kept, start = kept + end - start, end + 1
    return ts[:kept], xs[:kept], ys[:kept], ps[:kept]


@kernel
def _clear(pixels: NDArray[np.uint32], counts: NDArray[np.int16]) -> None:
    """With few events, clear only their pixels, so that a large sensor costs no more than a small one."""
    if len(counts) < 16 * len(pixels):
        counts[:] = 0
    else:
        for pixel in pixels:
            counts[pixel] = 0
