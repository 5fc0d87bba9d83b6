"""The estimator's time by stage, beside DIS's and beside plain copies of the same bytes. One thread, and no ROS."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter

import numpy as np

from radflow_ros.evaluation.dis import dis_flow
from radflow_ros.evaluation.reports.results import Cell
from radflow_ros.evaluation.timing import STAGES, Stream, timed_estimates
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.grid import r_max
from radflow_ros.flow.model.backend import load_model
from radflow_ros.flow.tuning import TUNING
from radflow_ros.settings import Settings

HEAD = ("stream", "model", *STAGES, "total", "DIS", "total/DIS", "estimates/s", "copy events", "copy flow")
DIS_PX = 10  # of motion in DIS's window
DIS_RUNS = 15
MIN_ESTIMATES = 60  # A stream that gives fewer is run again.


def estimator_row(stream: Stream, settings: Settings) -> list[Cell]:
    """A row under HEAD: milliseconds, as means over the estimates. Cold starts count too."""
    model, events, dis_seconds = load_model(settings), stream.events, []
    laps: list[dict[str, float]] = []
    FlowEstimator(stream.size, settings, model).warm_up()
    stride = max(round(max(stream.seconds * settings.rate, MIN_ESTIMATES) / DIS_RUNS), 1)
    while len(laps) < MIN_ESTIMATES:
        for result, stages in timed_estimates(FlowEstimator(stream.size, settings, model), events):
            laps.append(stages)
            if len(laps) % stride == 0:
                window_ns = round(result.window_ns * min(DIS_PX / (TUNING.travel[0] * r_max(stream.size)), 1))
                dis_seconds.append(_seconds(dis_flow, events, stream.size, result.t_ns, window_ns))
    means = [float(np.mean([stages[name] for stages in laps])) for name in STAGES]
    total, dis = sum(means), float(np.median(dis_seconds))
    between = events[: round(len(events) / max(stream.seconds * settings.rate, 1))]
    copies = sum(copy_seconds(getattr(between, name)) for name in "txyp"), copy_seconds(result.flow)
    milliseconds = [f"{1000 * seconds:.2f}" for seconds in (*means, total, dis, *copies)]
    ratios: list[Cell] = [f"{total / dis:.2f}", round(1 / total)]
    return [stream.title, model.network, *milliseconds[:-2], *ratios, *milliseconds[-2:]]


def copy_seconds(array: np.ndarray) -> float:
    target = np.empty_like(array)
    return float(np.median([_seconds(np.copyto, target, array) for _ in range(9)]))


def _seconds(job: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    job(*arguments)
    return perf_counter() - start
