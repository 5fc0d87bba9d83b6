"""Windows cut from a user's recording, without labels."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.replay import segments
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.fields import event_counts
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.readers.frames import Frame, grey_frames
from radflow_ros.io.recording import Recording
from radflow_ros.settings import Settings
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.recipe import RecordingFile

FEWEST_EVENTS, FEWEST_WINDOWS = 5000, 10
MIN_SPACING = 0.02  # events a pixel between the ends of two windows, which is about a tenth of a window
KEPT_FRAMES = 32


def recorded_windows(file: RecordingFile, most: int, held_out: float) -> Iterator[tuple[bool, TrainingWindow]]:
    """Yields whether each window is held out, and the window. The last `held_out` of the events are held out.

    The windows' ends are evenly spread over the events, and the shipped estimator chooses their lengths.
    """
    with open_events(**file.model_dump()) as recording, open_events(**file.model_dump()) as again:
        size, counts = recording.size, np.zeros(recording.size[::-1], np.int64)
        for events, _ in segments(recording, size):
            counts += event_counts(events, size, counts.shape)
        if (total := int(counts.sum())) < FEWEST_EVENTS:
            raise RadflowError(f"{file.path} has {total:,} events: training needs at least {FEWEST_EVENTS:,}")
        count = int(np.clip(total / (MIN_SPACING * counts.size), FEWEST_WINDOWS, max(most, FEWEST_WINDOWS)))
        ends, first_held = [total * (i + 1) // count for i in range(count)], count - math.ceil(held_out * count)
        estimator, noisy = FlowEstimator(size, Settings(device="cpu")), noisy_pixels(counts)
        with closing(grey_frames(again)) as frames:
            recent = _RecentFrames(frames)
            for number, end_ns in enumerate(_fed_until(ends, recording, estimator)):
                result = estimator.estimate_at(end_ns)
                start_ns, events = end_ns - result.window_ns, result.window_events
                if len(events):
                    events, pair = replace(events, t=events.t - start_ns), recent.pair(start_ns, end_ns)
                    yield number >= first_held, TrainingWindow(events, size, result.window_ns, None, pair, noisy)
                if number + 1 == first_held:
                    estimator.reset()  # No held-out window may reach back into the training events.


def noisy_pixels(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Pixels that fire far more than their neighbours over a whole recording. One window may not reveal them."""
    usual = cv2.medianBlur(counts.astype(np.float32), 5)
    return np.asarray(counts > 2 * usual + 5 * np.sqrt(usual + 1))


def _fed_until(ends: list[int], recording: Recording, estimator: FlowEstimator) -> Iterator[int]:
    """Feeds the estimator. Each time the event count reaches one of `ends`, yields the last event's time."""
    done = 0
    for events, _ in segments(recording, recording.size):
        start = 0
        for end in ends[bisect_right(ends, done) : bisect_right(ends, done + len(events))]:
            estimator.add(events[start : end - done])
            start = end - done
            yield int(events.t[start - 1])
        estimator.add(events[start:])
        done += len(events)


class _RecentFrames:
    def __init__(self, frames: Iterator[Frame]) -> None:
        self._frames, self._kept = frames, deque[Frame](maxlen=KEPT_FRAMES)

    def pair(self, start_ns: int, end_ns: int) -> tuple[Frame, ...]:
        """The frames nearest to the window's middle and its end, on its clock. Calls must be in time order."""
        while not (self._kept and self._kept[-1].t_ns >= end_ns) and (frame := next(self._frames, None)):
            self._kept.append(frame)
        span_ns = end_ns - start_ns
        near = [Frame(t_ns - start_ns, image) for t_ns, image in self._kept if abs(t_ns - end_ns) < 1.5 * span_ns]
        if len(near) < 2:
            return ()
        late = near.pop(int(np.argmin([abs(frame.t_ns - span_ns) for frame in near])))
        return min(near, key=lambda frame: abs(frame.t_ns - span_ns / 2)), late
