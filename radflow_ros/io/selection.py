"""Choosing a part of a recording by event time."""

import math

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.io.limits import MAX_TIME_NS

_QUORUM = 32  # events that must agree on where the recording begins, that its clock jumped, or that the selection ended
_STRAY_NS = 20_000_000
# Cameras often begin with a few events that were left in a buffer, from before their clock was set. An opening that is
# this short is taken for such, if time then jumps back, or this far forward.
_STALE_NS = 20_000_000
_STALE_JUMP_NS = 10 * NS_PER_S
_MAX_STALE_EVENTS = 1 << 20


class Selection:
    """Keeps start <= t < start + duration, in seconds from the first event.

    A stray timestamp moves neither end. When the clock jumps back, the count of seconds goes on from where it was.
    """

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
        self._opening: list[Events] = []  # held until it is clear where the recording begins
        self._undecided = Events.empty()  # from a possible jump on, until enough events follow it
        self._recent = np.empty(0, np.int64)  # the last times since the last jump
        self._taken = self._batches_past = self._events_past = self._reached_ns = 0

    @property
    def is_over(self) -> bool:
        return self._batches_past >= 2 and self._events_past >= _QUORUM

    def take(self, events: Events, is_last: bool = False) -> Events:
        """The selected part of the next batch. A few events may be held back until a later call."""
        if not self._start_ns and self._duration_ns is None:
            return events
        events = Events.joined([self._undecided, events]) if len(self._undecided) else events
        self._undecided, selected, done = Events.empty(), [], 0
        steps = np.diff(events.t, prepend=self._recent[-1:] if len(self._recent) else events.t[:1])
        for at in np.flatnonzero((steps < -GAP_NS) | (steps > _STALE_JUMP_NS)).tolist():
            selected.append(self._advance(events[done:at]))
            done = at
            if len(events) - at < _QUORUM and not is_last:
                self._undecided, done = events[at:], len(events)
                break
            self._follow_jump(events.t[at : at + _QUORUM])
        selected.append(self._advance(events[done:], is_last))
        return selected[0] if len(selected) == 1 else Events.joined(selected)

    def finish(self) -> Events:
        """What was still held back when the recording ended."""
        rest = self.take(Events.empty(), is_last=True)
        if self.first_ns is not None and not self._taken:
            reach = "" if self.progress >= 1 else f" (the recording lasts {self._reached_ns / NS_PER_S:.3f} s)"
            raise RadflowError(f"--start and --duration select no events{reach}: they count from the first event")
        return rest

    def _follow_jump(self, following: NDArray[np.int64]) -> None:
        """`following[0]` is far from the time before it. The medians on both sides tell a jump from a stray."""
        if len(following) < _QUORUM or len(self._recent) < _QUORUM // 2:
            return
        before, after, first = _median(self._recent), _median(following), int(following[0])
        if -GAP_NS <= after - before <= _STALE_JUMP_NS or abs(first - after) > GAP_NS:
            return
        if self.first_ns is None:
            self._opening = []
        elif after < before:
            last = int(self._recent[self._recent <= before + GAP_NS].max())
            self.first_ns = max(self.first_ns + first - last, -MAX_TIME_NS)
        self._recent = self._recent[:0]

    def _advance(self, events: Events, is_last: bool = False) -> Events:
        """Takes events between which the clock does not jump."""
        self._recent = np.concatenate([self._recent, events.t[-_QUORUM:]])[-_QUORUM:]
        if self.first_ns is None:
            self._opening += [events] if len(events) else []
            count = sum(map(len, self._opening))
            if not count or (count < _QUORUM and not is_last):
                return Events.empty()
            origin_ns = _origin_ns(np.concatenate([batch.t[:_QUORUM] for batch in self._opening[:_QUORUM]]))
            if _median(self._recent) - origin_ns < _STALE_NS and count < _MAX_STALE_EVENTS and not is_last:
                return Events.empty()
            events, self._opening, self.first_ns = Events.joined(self._opening), [], origin_ns + self._start_ns
        return self._between_the_ends(events, self.first_ns) if len(events) else events

    def _between_the_ends(self, events: Events, first_ns: int) -> Events:
        since = events.t - min(first_ns, 2 * MAX_TIME_NS - 1)
        early = since < (0 if self._start_ns else -2 * MAX_TIME_NS)
        late = since >= (self._duration_ns or 2 * MAX_TIME_NS - 1)
        past = bool(late.all())
        self._batches_past = self._batches_past + 1 if past else 0
        self._events_past = self._events_past + len(events) if past else 0
        self._reached_ns = _median(since[-3:]) + self._start_ns
        if self._duration_ns is not None:
            self.progress = self._reached_ns / (self._start_ns + self._duration_ns)
        selected = events[~(early | late)]
        self._taken += len(selected)
        self.is_open = len(selected) > 0 and not late[-3:].all()
        return selected


def _median(times: NDArray[np.int64]) -> int:
    return int(np.sort(times)[len(times) // 2])


def _origin_ns(first_times: NDArray[np.int64]) -> int:
    """The earliest of the first times that is not a stray."""
    times = sorted(first_times[:_QUORUM].tolist())
    lower, middle, upper = (times[(len(times) - 1) * quarter // 4] for quarter in (1, 2, 3))
    earliest = middle - max(_STRAY_NS, 20 * (upper - lower)) if len(times) > 4 else times[0]
    return next(t for t in times if t >= earliest)
