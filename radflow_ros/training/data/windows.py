"""A window of events, with any ground truth and grey frames that belong to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size
from radflow_ros.events.buffer import RingBuffer
from radflow_ros.events.hot_pixels import HotPixelFilter
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.tuning import TUNING
from radflow_ros.io.readers.frames import Frame
from radflow_ros.settings import Settings

LABEL_SHAPE = (64, 80)  # rows and columns of the ground truth
SMALLEST_CROP = 0.7  # a fraction of each side


@dataclass(frozen=True)
class TrainingWindow:
    """Its clock runs from 0 to `span_ns`. The events are thinned and without hot pixels, as the estimator's are."""

    events: Events
    size: Size
    span_ns: int
    truth: Floats | None = None  # (4, *LABEL_SHAPE): `Estimate`'s motion, then its flow; NaN where unknown
    frames: tuple[Frame, ...] = ()  # none or two
    noisy: NDArray[np.bool_] | None = None  # (height, width): pixels that the losses ignore
    positions: Floats | None = None  # (*LABEL_SHAPE, 2): the truth's pixel coordinates; by default `label_positions`
    is_exact: bool = True  # False if a model made the truth

    def since(self, t_ns: float) -> Events:
        return self.events[int(self.events.t.searchsorted(t_ns)) :]

    @property
    def recent(self) -> Events:
        """The events at which flow is read, as in the estimator's `Window`."""
        return self.since((1 - TUNING.recent) * self.span_ns)

    def cropped(self, rng: Generator) -> TrainingWindow:
        """A random crop. It has one of only a few sizes, since each size needs its own voxeliser and warp."""
        share = rng.choice(np.linspace(SMALLEST_CROP, 1, 3, endpoint=False))
        width, height = (max(round(share * side), 1) for side in self.size)
        left, top = (
            int(rng.integers(whole - part + 1)) for whole, part in zip(self.size, (width, height), strict=True)
        )
        events = Events.of(self.events.t, self.events.x - left, self.events.y - top, self.events.p)
        events = events[(events.x >= 0) & (events.x < width) & (events.y >= 0) & (events.y < height)]
        box = slice(top, top + height), slice(left, left + width)
        frames = tuple(Frame(t_ns, image[box]) for t_ns, image in self.frames)
        truth, noisy = self.truth, None if self.noisy is None else self.noisy[box]
        if truth is not None:
            x, y = np.add(label_positions((width, height)), (left + 0.5, top + 0.5)).transpose(2, 0, 1)
            rows, columns = (
                (y * LABEL_SHAPE[0] / self.size[1]).astype(int),
                (x * LABEL_SHAPE[1] / self.size[0]).astype(int),
            )
            truth = truth[:, rows, columns] * np.tile(np.divide(self.size, (width, height)), 2)[:, None, None]
        return TrainingWindow(events, (width, height), self.span_ns, truth, frames, noisy)

    def shortened(self, share: float) -> TrainingWindow:
        """Keeps the last `share` of the window. The truth is scaled as if the acceleration were constant."""
        start_ns = int((1 - share) * self.span_ns)
        events, truth = self.since(start_ns), self.truth
        if truth is not None:
            motion, flow = truth[:2], truth[2:]
            truth = share * np.vstack([flow + share * (motion - flow), flow])
        frames = tuple(Frame(t_ns - start_ns, image) for t_ns, image in self.frames)
        events = replace(events, t=events.t - start_ns)
        return TrainingWindow(events, self.size, self.span_ns - start_ns, truth, frames, self.noisy)

    def save(self, path: Path) -> None:
        arrays = {**vars(self.events), "size": self.size, "span_ns": self.span_ns}
        arrays |= {"frame_ns": [frame.t_ns for frame in self.frames], "images": [frame.image for frame in self.frames]}
        arrays |= {"truth": self.truth, "noisy": None if self.noisy is None else np.flatnonzero(self.noisy)}
        np.savez(path, **{name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def load(cls, path: Path) -> TrainingWindow:
        with np.load(path) as file:
            frames = tuple(map(Frame, file["frame_ns"].tolist(), file["images"]))
            events = Events(*(file[name] for name in "txyp"))
            width, height = file["size"].tolist()
            noisy = np.zeros((height, width), bool)
            noisy.flat[file.get("noisy", [])] = True
            return cls(events, (width, height), int(file["span_ns"]), file.get("truth"), frames, noisy)


def label_positions(size: Size) -> np.ndarray:
    """(*LABEL_SHAPE, 2): each cell's centre, as x and y in pixels."""
    axes = [(np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(LABEL_SHAPE[::-1], size, strict=True)]
    return np.stack(np.meshgrid(*axes), axis=-1)


def prepared(events: Events, size: Size, start_ns: int, end_ns: int) -> TrainingWindow:
    """Cuts a window from events in time order, and filters it as the estimator does."""
    buffer = RingBuffer(len(events) + 1)
    buffer.append(events)
    events = HotPixelFilter(size)(buffer.window(start_ns, end_ns, Settings.max_window_events))
    return TrainingWindow(replace(events, t=events.t - start_ns), size, end_ns - start_ns)
