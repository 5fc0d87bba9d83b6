"""The estimator's time by stage, beside DIS's and beside plain copies of the same bytes. One thread, and no ROS."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import perf_counter

import numpy as np

from radflow_ros.evaluation.dis import dis_flow
from radflow_ros.evaluation.outcome import Cell
from radflow_ros.evaluation.streams import Stream, packets
from radflow_ros.events.batch import Events
from radflow_ros.flow.backend import load_model
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.grid import r_max
from radflow_ros.flow.result import FlowResult
from radflow_ros.flow.tuning import TUNING
from radflow_ros.settings import Settings

STAGES = ("buffer", "voxel", "measure", "network", "resample")
HEAD = ("stream", *STAGES, "total", "DIS", "total/DIS", "estimates/s", "copy events", "copy flow")
DIS_PX = 10  # of motion in its window
DIS_RUNS = 15
SHORTEST = 60  # estimates. A stream that gives fewer is run again.


def timed_estimates(estimator: FlowEstimator, events: Events) -> Iterator[tuple[FlowResult, dict[str, float]]]:
    """As the node runs it. All the time from a packet's events to the full-size flow goes to one of STAGES."""
    taking_in = 0.0
    for packet in packets(events):
        start = perf_counter()
        estimator.add(packet)
        result = estimator.estimate() if estimator.due or packet.t[-1] == events.t[-1] else None
        taking_in += (estimated := perf_counter()) - start
        if result:
            _ = result.flow
            stages = dict.fromkeys(STAGES, 0.0) | result.stage_seconds | {"resample": perf_counter() - estimated}
            stages["buffer"] += taking_in - sum(result.stage_seconds.values())
            taking_in = 0.0
            yield result, stages


def estimator_row(stream: Stream, settings: Settings) -> list[Cell]:
    """For HEAD: milliseconds, as means over the estimates. Cold starts count too."""
    model, events, dis_seconds = load_model(settings), stream.events, []
    laps: list[dict[str, float]] = []
    FlowEstimator(stream.size, settings, model).warm_up()
    stride = max(round(max(stream.seconds * settings.rate, SHORTEST) / DIS_RUNS), 1)
    while len(laps) < SHORTEST:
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
    return [stream.title, *milliseconds[:-2], f"{total / dis:.2f}", round(1 / total), *milliseconds[-2:]]


def copy_seconds(array: np.ndarray) -> float:
    target = np.empty_like(array)
    return float(np.median([_seconds(np.copyto, target, array) for _ in range(9)]))


def _seconds(job: Callable[..., object], *arguments: object) -> float:
    start = perf_counter()
    job(*arguments)
    return perf_counter() - start
