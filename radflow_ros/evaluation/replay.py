"""Streams a recording through the estimator, and stops it at given times. It never sees a later event."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Iterable, Iterator

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.events.timestamp_filter import Segment, TimestampFilter
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.result import FlowResult

log = logging.getLogger(__name__)

LEAD_IN_NS = NS_PER_S  # The estimator runs at least this long before an interval: two of its longest windows.


def segments(batches: Iterable[Events], size: Size) -> Iterator[Segment]:
    """The events in time order, with a new segment wherever time jumps."""
    timestamps = TimestampFilter(size)
    for events in batches:
        yield from timestamps.admit(events)
    yield from timestamps.flush()


def feed(estimator: FlowEstimator, events: Events) -> FlowResult | None:
    """Let the estimator make every estimate that comes due, as it does when deployed. Returns the last."""
    last = deque(estimator.push(events), maxlen=1)
    return last.pop() if last else None


class Replay:
    def __init__(self, batches: Iterable[Events], estimator: FlowEstimator) -> None:
        self._estimator = estimator
        self._batches = _forwards(segments(batches, estimator.size))
        self._ahead = Events.empty()  # read, but not yet given to the estimator
        self._recent: list[Events] = []  # given to it, and not older than the last interval's start
        self._first_ns: int | None = None
        self._last_ns = 0

    def over(self, start_ns: int, end_ns: int) -> tuple[FlowResult, Events]:
        """The estimate that ends at `end_ns`, and the events from `start_ns` to just before then.

        Intervals may overlap, but neither end may lie before that of the last.
        """
        for _ in self._until(start_ns - LEAD_IN_NS):
            self._estimator.reset()
        for events in self._until(end_ns):
            feed(self._estimator, events)
            self._recent = [part for part in (*self._recent, events) if part.t[-1] >= start_ns]
        recent = Events.joined(self._recent)
        return self._estimator.estimate_at(end_ns), recent[slice(*recent.t.searchsorted([start_ns, end_ns]))]

    def reaches(self, start_ns: int, end_ns: int) -> bool:
        """Whether the recording overlaps an interval that has been replayed."""
        return self._first_ns is not None and self._first_ns <= end_ns and self._last_ns >= start_ns

    def _until(self, t_ns: int) -> Iterator[Events]:
        while True:
            cut = int(self._ahead.t.searchsorted(t_ns, "right"))
            due, self._ahead = self._ahead[:cut], self._ahead[cut:]
            if len(due):
                yield due
            if len(self._ahead) or (batch := next(self._batches, None)) is None:
                return
            self._ahead, self._last_ns = batch, int(batch.t[-1])
            if self._first_ns is None:
                self._first_ns = int(batch.t[0])


def _forwards(source: Iterator[Segment]) -> Iterator[Events]:
    """Ground truth has one clock, so after a jump back nothing counts until time has caught up."""
    newest_ns = None
    for events, restart in source:
        if newest_ns is not None and events.t[0] < newest_ns:
            if restart:
                log.warning("time jumps back by %.3f s; leaving out what repeats", (newest_ns - events.t[0]) / NS_PER_S)
            events = events[int(events.t.searchsorted(newest_ns)) :]
        if len(events):
            newest_ns = int(events.t[-1])
            yield events
