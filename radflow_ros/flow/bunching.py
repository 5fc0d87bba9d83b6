"""Some sensors stamp their events in bunches, and a straight edge fires all along its length at once.

The network reads a change of the event rate as a change of speed, so it would take the gap after a bunch for a stop.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from radflow_ros.flow.grid import Floats
from radflow_ros.jit import kernel

SLICES = 64  # of a window, in which events are counted
BUNCHED = 0.15  # The variance between neighbouring slices, beyond chance, over their mean squared.
GAINS = (1 / 3, 4)


def even_out(voxel: Floats, t: NDArray[np.int64], start_ns: int, end_ns: int) -> None:
    """If the events are bunched, scale each time bin to the trend of their rate."""
    counts = np.empty(SLICES)
    if _are_bunched(t, start_ns, end_ns, counts):
        to_rates, to_trend = _tables(len(voxel))
        rates = to_rates @ counts
        voxel *= np.clip(to_trend @ rates / (rates + 1e-6), *GAINS).astype(np.float32)[:, None, None]


@kernel
def _are_bunched(t: NDArray[np.int64], start_ns: int, end_ns: int, counts: NDArray[np.float64]) -> bool:
    """Fills in each slice's count."""
    first, mean, steps = np.searchsorted(t, start_ns), len(t) / SLICES, 0.0
    for k in range(SLICES):
        last = np.searchsorted(t, start_ns + (k + 1) * (end_ns + 1 - start_ns) // SLICES)
        counts[k], first = last - first, last
        steps += (counts[k] - counts[max(k - 1, 0)]) ** 2
    return steps / (2 * (SLICES - 1)) - mean > BUNCHED * mean**2


@lru_cache
def _tables(bins: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """From the slices' counts to each bin's rate, and from those to the straight line through all but the two ends."""
    shares = np.maximum(1 - np.abs((np.arange(SLICES) + 0.5) / SLICES * (bins - 1) - np.arange(bins)[:, None]), 0)
    line = np.vander(np.arange(bins), 2).astype(float)
    return shares / shares.sum(axis=1, keepdims=True), line @ np.pad(np.linalg.pinv(line[1:-1]), ((0, 0), (1, 1)))
