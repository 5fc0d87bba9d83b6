"""Windows cut from a user's recording."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.replay import segments
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.fields import event_counts
from radflow_ros.flow.result import FlowResult
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.readers.frames import Frame, grey_frames
from radflow_ros.io.recording import Recording
from radflow_ros.settings import Settings
from radflow_ros.training.data.hindsight import Labeller
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.recipe import RecordingFile

FEWEST_EVENTS, FEWEST_WINDOWS = 5000, 10
MIN_SPACING = 0.02  # events a pixel between the ends of two windows, which is about a tenth of a window
KEPT_FRAMES = 32


def recorded_windows(
    file: RecordingFile, most: int, held_out: float, teacher: str | None = None
) -> Iterator[tuple[bool, TrainingWindow]]:
    """Yields whether each window is held out, and the window. The last `held_out` of the events are held out.

    The windows' ends are evenly spread over the events, and the estimator chooses their lengths. With a `teacher`, the
    estimator runs that model, and the windows get labels in hindsight.
    """
    with open_events(**file.model_dump()) as recording, open_events(**file.model_dump()) as again:
        size, counts = recording.size, np.zeros(recording.size[::-1], np.int64)
        for events, _ in segments(recording, size):
            counts += event_counts(events, size, counts.shape)
        if (total := int(counts.sum())) < FEWEST_EVENTS:
            raise RadflowError(f"{file.path} has {total:,} events: training needs at least {FEWEST_EVENTS:,}")
        count = int(np.clip(total / (MIN_SPACING * counts.size), FEWEST_WINDOWS, max(most, FEWEST_WINDOWS)))
        ends, first_held = [total * (i + 1) // count for i in range(count)], count - math.ceil(held_out * count)
        estimator, noisy = FlowEstimator(size, Settings(model=teacher or "", device="cpu")), noisy_pixels(counts)
        labeller = Labeller()
        with closing(grey_frames(again)) as frames:
            recent, is_held = _RecentFrames(frames), first_held == 0
            for number, result in _estimates(ends, recording, estimator, labeller.due_ns):
                start_ns, events, window = result.t_ns - result.window_ns, result.window_events, None
                if number is not None and len(events):
                    events, pair = replace(events, t=events.t - start_ns), recent.pair(start_ns, result.t_ns)
                    window = TrainingWindow(events, size, result.window_ns, None, pair, noisy)
                yield from ((is_held, done) for done in labeller.add(result if teacher else None, window))
                if number in (first_held - 1, count - 1):
                    # Neither part's windows, nor their labels, may reach into the other part's events.
                    estimator.reset()
                    yield from ((is_held, done) for done in labeller.add())
                    is_held = True


def noisy_pixels(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Pixels that fire far more than their neighbours over a whole recording. One window may not reveal them."""
    usual = cv2.medianBlur(counts.astype(np.float32), 5)
    return np.asarray(counts > 2 * usual + 5 * np.sqrt(usual + 1))


def _estimates(
    ends: list[int], recording: Recording, estimator: FlowEstimator, due_ns: Callable[[], int | None]
) -> Iterator[tuple[int | None, FlowResult]]:
    """An estimate when the event count reaches each of `ends`, with its index; and one with None at each `due_ns()`."""
    done, number = 0, 0
    for events, _ in segments(recording, recording.size):
        while len(events) and number < len(ends):
            to_end = ends[number] - done
            to_due = to_end if (due := due_ns()) is None else int(events.t.searchsorted(due)) + 1
            part, events = events[: min(to_end, to_due)], events[min(to_end, to_due) :]
            estimator.add(part)
            done += len(part)
            if len(part) in (to_end, to_due):
                yield number if len(part) == to_end else None, estimator.estimate_at(int(part.t[-1]))
                number += len(part) == to_end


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
