"""Events in, flow out. The node, the command line and the tests all use this one class.

It buffers events and decides when an estimate is due. `search.py` chooses the window, and `pipeline.py` finds its flow.
"""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np

from radflow_ros.events.batch import NS_PER_S, Events, Size, checked_size
from radflow_ros.events.buffer import RingBuffer
from radflow_ros.events.timestamp_filter import Segment, TimestampFilter
from radflow_ros.flow.deferred import Deferred
from radflow_ros.flow.model.backend import load_model
from radflow_ros.flow.model.iteration import Model
from radflow_ros.flow.pipeline import Pipeline
from radflow_ros.flow.result import FlowResult
from radflow_ros.flow.temporal import TemporalFilter
from radflow_ros.flow.two_speeds import TwoSpeeds
from radflow_ros.flow.window import Windows
from radflow_ros.settings import Settings

BUFFER_EVENTS = 4_000_000  # 52 MB


class FlowEstimator:
    """Offline, call `push` and then `flush`. Live, call `add` on one thread and, when `due`, `estimate` on another."""

    def __init__(self, size: Size, settings: Settings | None = None, model: Model | None = None) -> None:
        """`size` is (width, height). Pass `model` to share one that is already loaded."""
        self.size = checked_size(size)
        self.settings = settings or Settings()
        self._model = model or load_model(self.settings)
        self.device, self.precision = self._model.device, self._model.precision
        self.due = False  # An estimate has come due since the last call of `estimate`.
        self.due_ns: int | None = None  # when the next estimate is due, on the events' clock
        self._timestamps = TimestampFilter(self.size)
        self._drops = self._timestamps.drops
        self._arrived: deque[Segment] = deque()  # Events wait here while an estimate reads the buffer.
        self._pushed: Deferred[FlowResult] = Deferred()  # the estimates of the last push
        self._busy = threading.Lock()  # guards the attributes below
        self._buffer = RingBuffer(BUFFER_EVENTS)
        self._windows = Windows(self.size, self._buffer, self.settings.max_window_events)
        self._pipeline = Pipeline(self.size, self._model)
        self._restart()
        self._restarted = False

    @property
    def drops(self) -> Counter[str]:
        """How much was left out, by cause."""
        return self._drops.copy()

    def push(self, events: Events) -> Iterator[FlowResult]:
        """Each estimate that has come due: one for every 1 / rate seconds that hold an event.

        They are the same however the events are cut into batches. Each is computed when it is asked for, or else by
        the next call of any method, so the events count even if the iterator is ignored.
        """
        self._pushed.finish()
        copy = Events.joined([events])  # The caller may reuse its arrays before we have read them.
        return self._pushed.start(self._replay(self._timestamps.admit(copy)))

    def flush(self) -> FlowResult | None:
        """An estimate that ends at the newest event, or None if there are no events since the last estimate."""
        self._pushed.finish()
        self._arrived.extend(self._timestamps.flush())
        return self.estimate()

    def estimate_at(self, t_ns: int) -> FlowResult:
        """An estimate that ends exactly at `t_ns`. Push all events up to that time first, and no later one."""
        self._pushed.finish()
        self._arrived.extend(self._timestamps.flush())
        with self._busy:
            self._take_arrivals()
            return self._estimate(t_ns)

    def add(self, events: Events) -> None:
        """Only buffers, and never waits for an estimate."""
        self._pushed.finish()
        for segment in self._timestamps.admit(events):
            self._arrived.append(segment)
            if segment.restart or self.due_ns is None:
                self.due_ns = int(segment.events.t[0]) + self._period_ns
            if (newest_ns := int(segment.events.t[-1])) >= self.due_ns:
                self.due_ns = self._first_tick(self.due_ns, newest_ns + 1)
                self.due = True
            self.due_ns = min(self.due_ns, newest_ns + self._period_ns)  # The rate may have been raised.
        if self._busy.acquire(blocking=False):
            try:
                self._take_arrivals()
            finally:
                self._busy.release()

    def estimate(self) -> FlowResult | None:
        """One estimate of the newest window, however many have come due. None if there are no new events."""
        self._pushed.finish()
        with self._busy:
            self.due = False
            self._take_arrivals()
            return self._estimate(self._buffer.newest_ns) if self._has_new_events else None

    def reset(self) -> None:
        """Forget all events. Call it on the thread that adds them."""
        self._pushed.finish()
        with self._busy:
            self._timestamps = TimestampFilter(self.size)
            self._timestamps.drops = self._drops
            self._arrived.clear()
            self.due_ns, self.due = None, False
            self._restart()

    def warm_up(self) -> None:
        """Compile the kernels now, so that the first estimate is not late."""
        rng, count, side = np.random.default_rng(0), 2000, 32
        spare = FlowEstimator((side, side), Settings(max_window_events=1000), self._model)
        x, y = rng.integers(0, side, (2, count))
        x[::4] = y[::4] = 0  # a hot pixel
        spare.add(Events.of(np.arange(count) * 1000, x, y, np.ones(count)))
        spare._pipeline.fit(spare._windows.cut(count * 1000, count * 1000), None, 1)

    @property
    def _period_ns(self) -> int:
        return round(NS_PER_S / self.settings.rate)

    def _first_tick(self, tick_ns: int, earliest_ns: int) -> int:
        """The first time from `earliest_ns` on that is a whole number of periods from `tick_ns`."""
        return tick_ns - (tick_ns - earliest_ns) // self._period_ns * self._period_ns

    def _replay(self, segments: list[Segment]) -> Iterator[FlowResult]:
        for segment in segments:
            events = segment.events
            if segment.restart:
                if self._has_new_events:
                    yield self._estimate(self._buffer.newest_ns)
                self._restart()
            if segment.restart or self.due_ns is None:
                self.due_ns = int(events.t[0]) + self._period_ns
            while (before := int(events.t.searchsorted(self.due_ns, "right"))) < len(events):
                self._store(events[:before])
                if self._has_new_events:
                    yield self._estimate(self.due_ns)
                events = events[before:]
                self.due_ns = self._first_tick(self.due_ns, int(events.t[0]))
            self._store(events)

    def _take_arrivals(self) -> None:
        for _ in range(len(self._arrived)):
            segment = self._arrived.popleft()
            if segment.restart:
                self._restart()
            self._store(segment.events)

    def _store(self, events: Events) -> None:
        self._buffer.append(events)
        self._has_new_events |= len(events) > 0

    def _restart(self) -> None:
        self._buffer.clear()
        self._search, self._filter = TwoSpeeds(self._windows, self._pipeline), TemporalFilter()
        self._has_new_events, self._restarted = False, True

    def _estimate(self, end_ns: int) -> FlowResult:
        limit = self._windows.max_events = self.settings.max_window_events
        self._pipeline.start_clock()
        window, fit, second = self._search.best(end_ns)
        fits = [each for each in (self._filter(fit), second) if each]
        self._pipeline.lap("measure")
        if window.count > limit:
            self._drops["thinned_windows"] += 1
        if window.hot_pixel_events:
            self._drops["hot_pixel_events"] += window.hot_pixel_events
        result = FlowResult(window, fits, self.settings.dense, self._restarted, dict(self._pipeline.stage_seconds))
        self._has_new_events = self._restarted = False
        return result
