"""Choosing a part of a recording by event time."""

import math

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.io.limits import MAX_TIME_NS

_QUORUM = 32  # events that must agree on where the recording begins, or that the selection has ended
_STRAY_NS = 20_000_000


class Selection:
    """Keeps start <= t < start + duration, in seconds from the first event. A stray timestamp moves neither end."""

    def __init__(self, start: float | None = None, duration: float | None = None) -> None:
        if start is not None and not 0 <= start < math.inf:
            raise RadflowError(f"--start must be 0 or more seconds from the first event, not {start}")
        if duration is not None and not duration > 0:
            raise RadflowError(f"--duration must be more than 0 seconds, not {duration}")
        self._start_ns = round(min((start or 0) * NS_PER_S, MAX_TIME_NS))
        self._duration_ns = None if duration is None else max(1, round(min(duration * NS_PER_S, MAX_TIME_NS)))
        self.rewind()

    def rewind(self) -> None:
        self.progress = 0.0  # towards the end of the duration, if there is one
        self.is_open = not self._start_ns  # whether reading has reached the selection, and not left it
        self.first_ns: int | None = None  # the start on the events' clock, once known: a reader may seek to it
        self._head = Events.empty()
        self._taken = self._batches_past = self._events_past = self._reached_ns = 0

    @property
    def is_over(self) -> bool:
        return self._batches_past >= 2 and self._events_past >= _QUORUM

    def take(self, events: Events) -> Events:
        """The selected part of the next batch. The first few events are held back until they settle the origin."""
        if (not self._start_ns and self._duration_ns is None) or not len(events):
            return events
        if self.first_ns is None:
            self._head = Events.joined([self._head, events])
            return self._release_head() if len(self._head) >= _QUORUM else Events.empty()
        since = events.t - min(self.first_ns, 2 * MAX_TIME_NS - 1)
        early = since < (0 if self._start_ns else -2 * MAX_TIME_NS)
        late = since >= (self._duration_ns or 2 * MAX_TIME_NS - 1)
        past = bool(late.all())
        self._batches_past = self._batches_past + 1 if past else 0
        self._events_past = self._events_past + len(events) if past else 0
        self._reached_ns = int(np.median(since[-3:])) + self._start_ns
        if self._duration_ns is not None:
            self.progress = self._reached_ns / (self._start_ns + self._duration_ns)
        selected = events[~(early | late)]
        self._taken += len(selected)
        self.is_open = len(selected) > 0 and not late[-3:].all()
        return selected

    def finish(self) -> Events:
        """What was still held back when the recording ended."""
        rest = self._release_head() if len(self._head) else Events.empty()
        if self.first_ns is not None and not self._taken:
            reach = "" if self.progress >= 1 else f" (the recording lasts {self._reached_ns / NS_PER_S:.3f} s)"
            raise RadflowError(f"--start and --duration select no events{reach}: they count from the first event")
        return rest

    def _release_head(self) -> Events:
        head, self._head = self._head, Events.empty()
        times = sorted(head.t[:_QUORUM].tolist())
        lower, middle, upper = (times[(len(times) - 1) * quarter // 4] for quarter in (1, 2, 3))
        earliest = middle - max(_STRAY_NS, 20 * (upper - lower)) if len(times) > 4 else times[0]
        self.first_ns = next(t for t in times if t >= earliest) + self._start_ns
        return self.take(head)
