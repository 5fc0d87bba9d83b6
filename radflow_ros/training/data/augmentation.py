"""Augments simulated events with what real cameras do to them: dead areas, rate control and slow readout."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import Events, Size
from radflow_ros.simulation.draw import log_uniform
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow

ERASING_CHANCE = 0.25
RATE_LIMIT_CHANCE = 0.015  # for each of its five kinds


def randomly_erased(events: Events, size: Size, rng: Generator) -> Events:
    """Sometimes removes the events in a box. Some boxes span the image, like the margins of a cropped recording."""
    if rng.random() > ERASING_CHANCE:
        return events
    centre, half = rng.uniform(0, 1, 2) * size, rng.uniform(0.03, 0.15, 2) * size
    if rng.random() < 0.4:
        axis = rng.integers(2)
        centre[axis], half[1 - axis] = rng.integers(2) * size[axis], max(size)
    return events[(np.abs(events.x - centre[0]) > half[0]) | (np.abs(events.y - centre[1]) > half[1])]


def randomly_rate_limited(events: Events, size: Size, end_ns: int, rng: Generator) -> Events:
    """Sometimes applies one of the ways in which a camera limits its data rate."""
    period_ns = round(end_ns * log_uniform(rng, 0.01, 0.2))
    match int(rng.random() / RATE_LIMIT_CHANCE):
        case 0:  # Rows are skipped.
            return events[events.y % rng.integers(2, 5) == 0]
        case 1:  # A part of each period is dropped.
            return events[(events.t / period_ns + rng.random()) % 1 < rng.uniform(0.2, 0.7)]
        case 2:  # Each period's readout stops at some row.
            return events[events.y < size[1] * rng.uniform(0, 1.2, end_ns // period_ns + 1)[events.t // period_ns]]
        case 3:  # Timestamps are coarse.
            return replace(events, t=end_ns - (end_ns - events.t) // period_ns * period_ns)
        case 4:  # Only a region of interest is read.
            centre, half = rng.uniform(0.1, 0.9, 2) * size, rng.uniform(0.08, 0.3, 2) * size
            return events[(np.abs(events.x - centre[0]) < half[0]) & (np.abs(events.y - centre[1]) < half[1])]
    return events


def as_readout_sweep(window: TrainingWindow, rng: Generator) -> TrainingWindow | None:
    """Restamps the events as if the window were only about one sweep of the readout over the rows or columns.

    That looks like a fast edge, but nothing has time to move, so the label is zero flow.
    """
    events, axis = window.events, int(rng.random() < 0.75)
    sweeps = log_uniform(rng, 0.03, 1.5)
    phase = ((events.y if axis else events.x) / window.size[axis] - rng.uniform(0, 1)) % 1 / sweeps
    phase += rng.integers(0, 2, len(events)) / sweeps * (sweeps > 1)
    order = np.argsort(phase, kind="stable")[: np.count_nonzero(phase <= 1)]
    events = replace(events[order], t=(phase[order] * window.span_ns).astype(np.int64))
    along = (events.x if axis else events.y) / window.size[1 - axis]
    if len(along) < 100 or np.subtract(*np.percentile(along, [75, 25])) < 0.25:
        return None  # A sweep over one small object cannot be told from that object moving.
    return replace(window, events=events, truth=np.zeros((4, *LABEL_SHAPE), np.float32))
