"""Measures of the estimator's default output, over all the estimates of a stream."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radflow_ros.datasets.displacement import lengths
from radflow_ros.datasets.hard_scenes.camera import SIZE, Film
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.flow.result import FlowResult
from radflow_ros.io.readers.formats import open_events
from radflow_ros.simulation.clip import Clip

Values = NDArray[np.float64]
SETTLING = 0.1  # seconds at a stream's start that are not scored


def estimates(evaluated: EvaluatedModel, events: Events, size: Size, after: float = SETTLING) -> Iterator[FlowResult]:
    results = evaluated.estimator(size, dense=False).push(events)
    return (result for result in results if result.t_ns - events.t[0] > after * NS_PER_S)


def wrong_pixels(evaluated: EvaluatedModel, film: Film) -> float:
    """The fraction of all pixels that are off by over 3 sigma and a quarter of the speed."""
    fractions = [
        (error > np.maximum(3 * result.sigma, np.maximum(speed, speed.mean()) / 4)).mean()
        for result, error, speed in _error_images(evaluated, film)
    ]
    return float(np.mean(fractions))


def pixels_with_flow(evaluated: EvaluatedModel, film: Film) -> float:
    return float(np.mean([np.isfinite(result.sigma).mean() for result in estimates(evaluated, film.events, SIZE)]))


def error_at_events(evaluated: EvaluatedModel, film: Film) -> float:
    """The mean error in px/s, at the recent events that have flow."""
    errors = [error[result.events.y, result.events.x] for result, error, _ in _error_images(evaluated, film)]
    return float(np.nanmean(np.concatenate(errors)))


def relative_error(evaluated: EvaluatedModel, film: Film, slowest: float = 1, fastest: float = np.inf) -> float:
    """At the recent events in this range of speeds. Each event's error is capped at 1, and is 1 without flow."""
    means = []
    for result, *images in _error_images(evaluated, film):
        error, speed = (image[result.events.y, result.events.x] for image in images)
        if (chosen := (speed > slowest) & (speed < fastest)).any():
            means.append(np.fmin(error[chosen] / speed[chosen], 1).mean())
    return float(np.mean(means))


def error_over_sigma(evaluated: EvaluatedModel, film: Film) -> float:
    pairs = [(error, result.sigma) for result, error, _ in _error_images(evaluated, film)]
    return float(np.divide(*np.nanmean(pairs, axis=(0, 2, 3))))


def valid_fractions(evaluated: EvaluatedModel, path: Path) -> list[float]:
    """For each estimate of a short recording, the fraction of its recent events that have flow."""
    with open_events(path) as recording:
        results = estimates(evaluated, Events.joined(list(recording)), recording.size)
        return [one.sample(one.events.x, one.events.y)[2].mean() for one in results if len(one.events)]


def dense_errors(evaluated: EvaluatedModel, clip: Clip, after: float) -> Iterator[tuple[Values, Values, NDArray]]:
    """For each estimate: the dense flow's error, the true speed and the validity, at a fifth of its recent events."""
    for result in estimates(evaluated, clip.events(), clip.size, after):
        x, y = result.events.x[::5], result.events.y[::5]
        if len(x):
            (flow, _, valid), truth = result.sample(x, y), clip.scene.flow(result.t_ns / NS_PER_S, np.c_[x, y] * 1.0)
            yield lengths(flow - truth), lengths(truth), valid


def _error_images(evaluated: EvaluatedModel, film: Film) -> Iterator[tuple[FlowResult, Values, Values]]:
    """Each estimate, with images of its error and of the true speed."""
    for result in estimates(evaluated, film.events, SIZE):
        time = result.t_ns / NS_PER_S
        error = lengths(result.flow - (truth := film.flow(time)))
        for mask, other in film.alternatives(time):
            error = np.where(mask, np.minimum(error, lengths(result.flow - other)), error)
        yield result, error, lengths(truth)
