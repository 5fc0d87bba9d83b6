"""Simulated clips as windows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.tuning import TUNING
from radflow_ros.io.readers.frames import Frame
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.draw import log_uniform
from radflow_ros.simulation.scene import Array
from radflow_ros.training.data.windows import LABELS, Window, label_places, prepared

SWEPT = 0.04  # of the windows
RATIONED = 0.015  # of the windows, for each of five kinds
BLANK = 0.1  # A layer with less contrast makes no events of its own.
EDGE_CELLS = 3  # of the labels: about as far as an outline moves in a window


def simulated_window(
    clip: Clip, erasing: Generator | None = None, labelled: bool = True, with_frames: bool = False
) -> Window:
    """The whole clip. With `erasing`, events are sometimes missing, or come through a slow readout."""
    events = clip.events() if erasing is None else _rationed(_erased(clip.events(), clip.size, erasing), clip, erasing)
    window = prepared(events, clip.size, 0, round(clip.seconds * NS_PER_S))
    if labelled and erasing is not None and erasing.random() < SWEPT and (swept := _swept(window, erasing)):
        return swept
    frames = tuple(_frame(clip, share) for share in (0.5, 1) if with_frames)
    if not labelled:
        return replace(window, frames=frames)
    places = _event_places(window)
    return replace(window, truth=_truth(clip, places), frames=frames, places=places.astype(np.float32))


def _event_places(window: Window) -> Array:
    """In each cell of the labels, one of its newest events if it has any. Flow is used there, on a boundary too."""
    places, events = label_places(window.size), window.since((1 - TUNING.recent) * window.span_ns)
    events = events[np.random.default_rng(0).permutation(len(events))]
    pixels = np.column_stack([events.x, events.y])
    column, row = ((pixels + 0.5) * LABELS[::-1] / window.size).astype(int).T
    places[row, column] = pixels
    return places


def _frame(clip: Clip, share: float) -> Frame:
    grey = 128 + 127 * np.tanh(clip.scene.render(share * clip.seconds) / 2)
    return Frame(round(share * clip.seconds * NS_PER_S), grey.astype(np.uint8))


def _truth(clip: Clip, places: Array) -> Floats:
    """Where an outline has just passed, the events line up with its motion, but the flow is that of what it bared."""
    tau, end, lately = np.linspace(-1, 0, 7), clip.seconds, (1 - TUNING.recent) * clip.seconds
    path = clip.scene.track(places, end, list((1 + tau) * end), lately)
    moves = np.abs(flow := clip.scene.flow(end, places) * end).max(axis=-1, keepdims=True) > 1e-3
    moves &= len(clip.scene.layers) == 1 or clip.scene.layers[0].contrast >= BLANK  # or only outlines fire
    flow = np.where(moves, flow, clip.scene.flow(end, places, lately) * end)
    tau = tau[:, None, None, None]
    # Events come in proportion to speed, so the straight path that lines them up leans to the fast moments.
    weight = np.linalg.norm(np.diff(path, axis=0), axis=-1, keepdims=True) + 1e-6
    path, tau = (path[1:] + path[:-1]) / 2, (tau[1:] + tau[:-1]) / 2
    tau = tau - (weight * tau).sum(axis=0) / weight.sum(axis=0)
    slope = (weight * tau * (path - path[-1])).sum(axis=0) / (weight * tau * tau).sum(axis=0)
    truth = np.concatenate([(field / clip.size).transpose(2, 0, 1) for field in (slope, flow)]).astype(np.float32)
    return _with_edges(truth)


def _with_edges(truth: Floats) -> Floats:
    """A still background fires only where an outline crosses it, so beside an object it takes the object's motion."""
    rows, columns = truth.shape[1:]
    for _ in range(EDGE_CELLS):
        padded = np.pad(truth, ((0, 0), (1, 1), (1, 1)))
        for down, across in np.ndindex(3, 3):
            is_still = np.abs(truth).max(axis=0) < 1e-6
            truth = np.where(is_still, padded[:, down : down + rows, across : across + columns], truth)
    return truth


def _swept(window: Window, rng: Generator) -> Window | None:
    """A far shorter window, in which the rows or columns are read out about once or less. Nothing has time to move."""
    events, axis = window.events, int(rng.random() < 0.75)
    sweeps = log_uniform(rng, 0.03, 1.5)
    phase = ((events.y if axis else events.x) / window.size[axis] - rng.uniform(0, 1)) % 1 / sweeps
    phase += rng.integers(0, 2, len(events)) / sweeps * (sweeps > 1)
    order = np.argsort(phase, kind="stable")[: np.count_nonzero(phase <= 1)]
    events = replace(events[order], t=(phase[order] * window.span_ns).astype(np.int64))
    along = (events.x if axis else events.y) / window.size[1 - axis]
    if len(along) < 100 or np.subtract(*np.percentile(along, [75, 25])) < 0.25:
        return None  # A sweep over one small thing looks just like a small thing that moves.
    return replace(window, events=events, truth=np.zeros((4, *LABELS), np.float32))


def _rationed(events: Events, clip: Clip, rng: Generator) -> Events:
    """Now and then as a rate controller, coarse timestamps or a region of interest leave them."""
    size, end_ns = np.array(clip.size), round(clip.seconds * NS_PER_S)
    period_ns = round(end_ns * log_uniform(rng, 0.01, 0.2))
    match int(rng.random() / RATIONED):
        case 0:
            return events[events.y % rng.integers(2, 5) == 0]
        case 1:
            return events[(events.t / period_ns + rng.random()) % 1 < rng.uniform(0.2, 0.7)]
        case 2:
            return events[events.y < size[1] * rng.uniform(0, 1.2, end_ns // period_ns + 1)[events.t // period_ns]]
        case 3:
            return replace(events, t=end_ns - (end_ns - events.t) // period_ns * period_ns)
        case 4:
            centre, half = rng.uniform(0.1, 0.9, 2) * size, rng.uniform(0.08, 0.3, 2) * size
            return events[(np.abs(events.x - centre[0]) < half[0]) & (np.abs(events.y - centre[1]) < half[1])]
    return events


def _erased(events: Events, size: Size, rng: Generator) -> Events:
    """Random erasing: a box sees nothing. Some boxes span the image, like the dead margins of a cropped recording."""
    if rng.random() > 0.25:
        return events
    centre, half = rng.uniform(0, 1, 2) * size, rng.uniform(0.03, 0.15, 2) * size
    if rng.random() < 0.4:
        axis = rng.integers(2)
        centre[axis], half[1 - axis] = rng.integers(2) * size[axis], max(size)
    return events[(np.abs(events.x - centre[0]) > half[0]) | (np.abs(events.y - centre[1]) > half[1])]
