"""Labelled windows from MVSEC and DSEC. Each is one of the data set's own intervals, on raw pixels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from radflow_ros.datasets.displacement import Interval, pixel_grid, sampled
from radflow_ros.datasets.dsec import training_sequences
from radflow_ros.datasets.mvsec.presets import Preset
from radflow_ros.datasets.mvsec.sequence import MvsecSequence
from radflow_ros.evaluation.replay import segments
from radflow_ros.events.batch import Events, Size
from radflow_ros.flow.grid import Floats
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.recording import Recording
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow, prepared
from radflow_ros.training.recipe import DsecFolders, MvsecFiles

WHOLE_SENSOR = Preset("training", hood_row=193)  # Outdoors, the car's hood is still left out.
Item = TypeVar("Item")


def mvsec_windows(files: MvsecFiles, intervals: Sequence[int], most: int) -> Iterator[TrainingWindow]:
    """`intervals` are in grey frames."""
    for dt in intervals:
        with MvsecSequence(Path(files.data), Path(files.truth), dt, WHOLE_SENSOR, whole=True) as sequence:
            sequence.spans = _evenly_picked(sequence.spans, max(most // len(intervals), 1))
            yield from _labelled(sequence.recording, sequence.intervals(), pixel_grid(sequence.size))


def dsec_windows(folders: DsecFolders, intervals: Sequence[int], most: int) -> Iterator[TrainingWindow]:
    """`intervals` are in quarters of the ground truth's 100 ms, which is about MVSEC's four frames."""
    for sequence in training_sequences(Path(folders.events), Path(folders.flow) if folders.flow else None):
        rectification = sequence.rectification()
        sequence = replace(sequence, spans=_evenly_picked(sequence.spans, max(most // len(intervals), 1)))
        with open_events(sequence.events, size=rectification.size) as recording:
            for window in _labelled(recording, sequence.intervals(recording.size), rectification.raw):
                yield from (window.shortened(min(quarters / 4, 1)) for quarters in intervals)


def _evenly_picked(items: list[Item], most: int) -> list[Item]:
    return items if len(items) <= most else [items[i * len(items) // most] for i in range(most)]


def _labelled(recording: Recording, intervals: Iterable[Interval], raw: Floats) -> Iterator[TrainingWindow]:
    """`raw` is where each pixel of the ground truth lies on the sensor."""
    size, ahead = recording.size, list[Events]()
    batches = (events for events, _ in segments(recording, size))
    for interval in intervals:
        while not (ahead and ahead[-1].t[-1] >= interval.end_ns) and (batch := next(batches, None)) is not None:
            ahead = [part for part in (*ahead, batch) if part.t[-1] >= interval.start_ns]
        events = Events.joined(ahead)
        window = prepared(events[events.t.argsort(kind="stable")], size, interval.start_ns, interval.end_ns)
        truth = _truth_at_end(interval, raw, size)
        if len(window.events) and np.isfinite(truth).any():
            yield replace(window, truth=truth)


def _truth_at_end(interval: Interval, raw: Floats, size: Size) -> Floats:
    """The data sets store a displacement at its starting pixel, and a network gives it at the pixel where it ends."""
    arrival = pixel_grid(size) + interval.displacement
    corner = np.subtract(size, 1)
    seen = ((arrival >= 0) & (arrival <= corner) & (raw > 0) & (raw < corner)).all(axis=2) & interval.valid
    end = sampled(raw, arrival.astype(np.float32))[seen]
    column, row = ((end + 0.5) / size * LABEL_SHAPE[::-1]).astype(int).T
    cell, cells = row * LABEL_SHAPE[1] + column, LABEL_SHAPE[0] * LABEL_SHAPE[1]
    counts = np.bincount(cell, minlength=cells)
    motion = [
        np.bincount(cell, part, cells) / np.where(counts, counts, np.nan) for part in ((end - raw[seen]) / size).T
    ]
    return np.array(2 * motion, np.float32).reshape(4, *LABEL_SHAPE)
