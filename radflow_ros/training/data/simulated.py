"""Training windows from simulated clips, and their labels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.tuning import TUNING
from radflow_ros.io.readers.frames import Frame
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.scene import Array
from radflow_ros.training.data.augmentation import as_readout_sweep, randomly_erased, randomly_rate_limited
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow, label_positions, prepared

SWEEP_CHANCE = 0.04  # that a labelled window is turned into a sweep of the readout
MIN_CONTRAST = 0.1  # A layer with less contrast makes no events of its own.
EDGE_CELLS = 3  # about as far as an object's edge moves in a window, in cells of the labels


def simulated_window(
    clip: Clip, rng: Generator | None = None, labelled: bool = True, with_frames: bool = False
) -> TrainingWindow:
    """The whole clip as one window. With `rng`, it is augmented at random."""
    events, end_ns = clip.events(), round(clip.seconds * NS_PER_S)
    if rng is not None:
        events = randomly_rate_limited(randomly_erased(events, clip.size, rng), clip.size, end_ns, rng)
    window = prepared(events, clip.size, 0, end_ns)
    if labelled and rng is not None and rng.random() < SWEEP_CHANCE and (sweep := as_readout_sweep(window, rng)):
        return sweep
    frames = tuple(_frame(clip, share) for share in (0.5, 1) if with_frames)
    if not labelled:
        return replace(window, frames=frames)
    positions = _event_positions(window)
    return replace(window, truth=_truth(clip, positions), frames=frames, positions=positions.astype(np.float32))


def _event_positions(window: TrainingWindow) -> Array:
    """Puts each cell's label on one of its recent events, if it has any, since that is where users read the flow."""
    positions, events = label_positions(window.size), window.recent
    events = events[np.random.default_rng(0).permutation(len(events))]
    pixels = np.column_stack([events.x, events.y])
    column, row = ((pixels + 0.5) * LABEL_SHAPE[::-1] / window.size).astype(int).T
    positions[row, column] = pixels
    return positions


def _frame(clip: Clip, share: float) -> Frame:
    grey = 128 + 127 * np.tanh(clip.scene.render(share * clip.seconds) / 2)
    return Frame(round(share * clip.seconds * NS_PER_S), grey.astype(np.uint8))


def _truth(clip: Clip, positions: Array) -> Floats:
    """`motion` and then `flow`, as in `Estimate`.

    They differ where an object's edge has just passed. The events there are the edge's, so `motion` is the object's.
    `flow` is that of the background that it uncovered, unless that is still or blank.
    """
    tau, end, earlier = np.linspace(-1, 0, 7), clip.seconds, (1 - TUNING.recent) * clip.seconds
    path = clip.scene.track(positions, end, list((1 + tau) * end), earlier)
    moves = np.abs(flow := clip.scene.flow(end, positions) * end).max(axis=-1, keepdims=True) > 1e-3
    moves &= len(clip.scene.layers) == 1 or clip.scene.layers[0].contrast >= MIN_CONTRAST
    flow = np.where(moves, flow, clip.scene.flow(end, positions, earlier) * end)
    tau = tau[:, None, None, None]
    # `motion` is a straight line fitted to the path. Faster moments make more events, so they get more weight.
    weight = np.linalg.norm(np.diff(path, axis=0), axis=-1, keepdims=True) + 1e-6
    path, tau = (path[1:] + path[:-1]) / 2, (tau[1:] + tau[:-1]) / 2
    tau = tau - (weight * tau).sum(axis=0) / weight.sum(axis=0)
    motion = (weight * tau * (path - path[-1])).sum(axis=0) / (weight * tau * tau).sum(axis=0)
    truth = np.concatenate([(field / clip.size).transpose(2, 0, 1) for field in (motion, flow)]).astype(np.float32)
    return _dilated(truth)


def _dilated(truth: Floats) -> Floats:
    """Extends each object's label into a still background, whose only events come from the object's edge."""
    rows, columns = truth.shape[1:]
    for _ in range(EDGE_CELLS):
        padded = np.pad(truth, ((0, 0), (1, 1), (1, 1)))
        for down, across in np.ndindex(3, 3):
            is_still = np.abs(truth).max(axis=0) < 1e-6
            truth = np.where(is_still, padded[:, down : down + rows, across : across + columns], truth)
    return truth
