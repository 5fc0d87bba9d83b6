"""Scores any recording by FWL and RSAT, on consecutive windows of a fixed number of events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.metrics.sharpness import fwl, rsat
from radflow_ros.evaluation.replay import feed, segments
from radflow_ros.evaluation.reports.pictures import without_truth
from radflow_ros.evaluation.reports.results import Results, Trace, flattened, method_table, progress
from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.events.hot_pixels import HotPixelFilter
from radflow_ros.events.timestamp_filter import Segment
from radflow_ros.io.recording import Recording

EVENTS_PER_PIXEL = 15_000 / (240 * 180)  # the usual window on the Event Camera Dataset
WINDOW_EVENTS = (100, 10_000_000)


def evaluate_recording(evaluated: EvaluatedModel, recording: Recording, window_events: int | None = None) -> Results:
    size, (least, most) = recording.size, WINDOW_EVENTS
    count = max(round(EVENTS_PER_PIXEL * size[0] * size[1]), least) if window_events is None else window_events
    if not least <= count <= most:
        raise RadflowError(f"--window-events must be between {least} and {most}, not {count}")
    estimator, without_hot_pixels = evaluated.estimator(size), HotPixelFilter(size)
    sharpness = Trace("FWL: higher is better", "FWL", "s scored", 4 * evaluated.pictures)
    alignment = Trace("RSAT: lower is better", "RSAT", "s scored", 0)
    seconds = 0.0
    for window, restart in progress(_windows(recording, size, count), "window"):
        if restart:
            estimator.reset()
        feed(estimator, window)
        flows = evaluated.flows(estimator.estimate_at(int(window.t[-1])))
        seconds += int(window.t[-1] - window.t[0]) / NS_PER_S
        events = without_hot_pixels(window)
        if not len(events):
            continue
        scores = [{method: metric(events, flow) for method, flow in flows.items()} for metric in (fwl, rsat)]
        if np.isfinite([list(score.values()) for score in scores]).all():
            for trace, score in zip((sharpness, alignment), scores, strict=True):
                trace.add(seconds, score, partial(without_truth, flows, events))
    if not (windows := len(sharpness.times)):
        raise RadflowError(f"{recording.name} has too few events to score, or all have one time: give a longer part")
    means = {
        method: {"fwl": float(np.mean(sharpness.values[method])), "rsat": float(np.mean(alignment.values[method]))}
        for method in evaluated.methods
    }
    protocol = {
        "window_events": count,
        "windows": "consecutive, then without hot pixels; a shorter one counts only where there is no full one",
        "warp": "each event to its window's end, by the flow at its own pixel, rounded to a pixel",
        **evaluated.protocol(),
    }
    table = method_table(f"Mean of {windows} windows", means, {"fwl": "FWL", "rsat": "RSAT"})
    return Results(recording.name, {**flattened(means), "windows": windows}, protocol, [table], [sharpness, alignment])


def _windows(batches: Iterable[Events], size: Size, count: int) -> Iterator[Segment]:
    """Windows of `count` events, which never span a time jump. A shorter one counts only if there is no full one."""
    parts: list[Events] = []
    held, is_first = 0, True
    for events, restart in segments(batches, size):
        if restart:
            if is_first and held >= WINDOW_EVENTS[0]:
                yield Segment(Events.joined(parts), True)
            parts, held, is_first = [], 0, True
        while held + len(events) >= count:
            yield Segment(Events.joined([*parts, events[: count - held]]), is_first)
            events, parts, held, is_first = events[count - held :], [], 0, False
        parts.append(events)
        held += len(events)
    if is_first and held >= WINDOW_EVENTS[0]:
        yield Segment(Events.joined(parts), True)
