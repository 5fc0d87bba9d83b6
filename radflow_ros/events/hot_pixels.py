"""Removes the events of pixels that fire by themselves."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.jit import kernel

# A pixel with n events is hot unless PEERS others within REACH have at least (n - FREE_EVENTS) / RATIO each.
# Even a pixel within the thin trail of a moving dot has four such peers, while a 2x2 clump of hot pixels has three.
REACH = 2
PEERS = 4
FREE_EVENTS = 5
RATIO = 4


class HotPixelFilter:
    """Judges each window alone, so it needs no warming up. Events must lie inside the sensor. For one thread."""

    def __init__(self, size: Size) -> None:
        width, height = checked_size(size)
        self._counts = np.zeros((height + 2 * REACH, width + 2 * REACH), np.int32)  # Zero between calls.

    def __call__(self, events: Events) -> Events:
        keep = np.empty(len(events), np.bool_)
        return events[keep] if _mark(events.x, events.y, self._counts, keep) else events


@kernel
def _is_hot(counts: NDArray[np.int32], row: int, column: int) -> bool:
    excess, peers = counts[row, column] - FREE_EVENTS, -1  # The pixel will count itself.
    for near_row in range(row - REACH, row + REACH + 1):
        for near_column in range(column - REACH, column + REACH + 1):
            peers += RATIO * abs(counts[near_row, near_column]) >= excess
        if peers >= PEERS:
            return False
    return True


@kernel
def _mark(x: NDArray[np.int16], y: NDArray[np.int16], counts: NDArray[np.int32], keep: NDArray[np.bool_]) -> bool:
    """Fill `keep` and say whether any pixel is hot. The cost follows the events, not the sensor's size."""
    busy = np.empty(len(x) // FREE_EVENTS + 1, np.int64)  # One event of each pixel that could be hot.
    busy_count = 0
    for i in range(len(x)):
        count = counts[y[i] + REACH, x[i] + REACH] + 1
        counts[y[i] + REACH, x[i] + REACH] = count
        busy[busy_count] = i
        busy_count += count == FREE_EVENTS + 1
    found = False
    for i in busy[:busy_count]:
        if _is_hot(counts, y[i] + REACH, x[i] + REACH):
            counts[y[i] + REACH, x[i] + REACH] *= -1
            found = True
    if found:
        for i in range(len(x)):
            keep[i] = counts[y[i] + REACH, x[i] + REACH] > 0
    for i in range(len(x)):
        counts[y[i] + REACH, x[i] + REACH] = 0
    return found
