"""Times the estimator on streams that are held in memory, so that reading them costs nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from time import perf_counter
from typing import NamedTuple

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.replay import segments
from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.result import FlowResult
from radflow_ros.io.codecs.encode import PACKET_NS
from radflow_ros.io.recording import Recording
from radflow_ros.simulation.clips import passing

STAGES = ("buffer", "voxel", "measure", "network", "resample")
SIZES = ((346, 260), (640, 480), (1280, 720))
MOST_EVENTS = 20_000_000


class Stream(NamedTuple):
    name: str
    size: Size
    events: Events  # in time order

    @property
    def seconds(self) -> float:
        return max(int(self.events.t[-1] - self.events.t[0]), 1) / NS_PER_S

    @property
    def title(self) -> str:
        return f"{self.name}, {self.size[0]}x{self.size[1]}, {len(self.events) / self.seconds / 1e6:.1f} Mev/s"


def simulated_stream(size: Size, event_rate: float, count: int) -> Stream:
    """About `count` events of one scene, which moves as fast as it must to give `event_rate` a second."""
    events = _passing(size, count)
    t = (events.t * (len(events) / event_rate * NS_PER_S / events.t[-1])).astype(np.int64) // 1000 * 1000
    return Stream("simulated", size, replace(events, t=t))


def recorded_stream(recording: Recording, seconds: float) -> Stream:
    """The recording's beginning: up to `seconds`, MOST_EVENTS, or a jump in time."""

    def unbroken() -> Iterator[Events]:
        end_ns = None
        for events, restart in segments(recording, recording.size):
            if end_ns is not None and (restart or events.t[0] > end_ns):
                return
            end_ns = end_ns or int(events.t[0] + seconds * NS_PER_S)
            yield events

    if not len(events := _first(unbroken(), MOST_EVENTS)):
        raise RadflowError(f"{recording.name} has no events: check it with `radflow info`")
    return Stream(recording.name.rstrip("/").rpartition("/")[2], recording.size, events)


def packets(events: Events, packet_ns: int = PACKET_NS) -> Iterator[Events]:
    while len(events):
        end = int(events.t.searchsorted(events.t[0] + packet_ns))
        yield events[:end]
        events = events[end:]


def timed_estimates(estimator: FlowEstimator, events: Events) -> Iterator[tuple[FlowResult, dict[str, float]]]:
    """Runs the estimator as the node does. Yields each estimate with the seconds that it spent in each of STAGES."""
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


@lru_cache(maxsize=1)
def _passing(size: Size, count: int) -> Events:
    return _first(passing(size, 3600).batches(), count)


def _first(batches: Iterable[Events], count: int) -> Events:
    taken, total = [], 0
    for events in batches:
        taken.append(events)
        if (total := total + len(events)) >= count:
            break
    return Events.joined(taken)[:count]
