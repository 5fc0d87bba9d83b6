"""Cleans a camera's stream into segments of events that lie inside the sensor and are in time order.

One timestamp cannot show whether the clock jumped or the timestamp is a stray, so the events after it vote. Most events
pass at once. Only the first few, and those much further from the last than is usual, wait for a vote.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.kernels.jit import helper, kernel

GAP_NS = 500_000_000  # A longer silence starts a new segment.
NEAR_NS = 5_000_000  # An event no further than this out of place is unsorted, not a stray.
LATE_NS = 1_000_000  # An event up to this much older than the last one passed on is kept, and given that one's time.
MAX_STRAYS = 8  # Up to this many events in a row can be strays. One vote more decides.

# A step forward needs no vote if it is at most this many mean spacings between events, clamped to these bounds.
_STEP_IN_SPACINGS = 32
_STEP_NS = (50_000, 20_000_000)
# A stream's first and last events have voters on one side only. They are strays if further off than both of these.
_ISOLATED_NS = 10_000_000
_ISOLATED_IN_SPACINGS = 200
_ABSURD_NS = 2**62  # Beyond this, differences overflow.
_MAX_EARLY = 4096

# Indices into the current segment's clock: its newest and first times, its count of events, and their mean spacing in
# ns, times _SMOOTHING.
_NEWEST, _FIRST, _COUNT, _SPACING = range(4)
_SMOOTHING = 64
_NOT_BEGUN = -1  # the count before a segment's first event

_WAIT, _ACCEPT, _STRAY, _UNSORTED, _RESTART = range(5)


class Segment(NamedTuple):
    events: Events
    restart: bool  # Time jumped back, or over a gap, just before these events.


class TimestampFilter:
    """Events never come out older than earlier ones, except at a restart. `drops` counts the rest, by cause."""

    def __init__(self, size: Size) -> None:
        self._size = checked_size(size)
        self.drops: Counter[str] = Counter()
        self._clock = np.array([0, 0, _NOT_BEGUN, 0], np.int64)
        self._waiting: Events | None = None  # events that wait for a vote
        self._early: Events | None = None  # events that came too early, until the stream reaches their time
        self._released_ns = -_ABSURD_NS
        self._restart = False

    def admit(self, events: Events) -> list[Segment]:
        """What can be passed on now. It may share memory with `events`."""
        if not _all_inside(events.x, events.y, *self._size):
            width, height = self._size
            inside = (events.x >= 0) & (events.x < width) & (events.y >= 0) & (events.y < height)
            events = self._only(events, inside, "outside_sensor")
        return self._advance(events, final=False)

    def flush(self) -> list[Segment]:
        """At the end of a recording: decide on what still waits."""
        return self._advance(Events.empty(), final=True)

    def _advance(self, events: Events, final: bool) -> list[Segment]:
        if self._waiting is not None:
            events = Events.joined([self._waiting, events])
        segments = []
        keep = np.empty(len(events), np.bool_)
        while True:
            judged, clean, restart = _scan(events.t, self._clock, final, keep)
            rest = events[judged:] if judged < len(events) else None
            ready = events if rest is None else events[:judged]
            if not clean or self._early is not None:
                ready = self._ordered(self._only(ready, keep[:judged], "stray_time"), ending=restart or final)
            if len(ready):
                segments.append(Segment(ready, self._restart))
                self._released_ns, self._restart = int(ready.t[-1]), False
            if rest is None or not restart:
                self._waiting = None if rest is None else Events.joined([rest])  # A copy.
                return segments
            events, self._released_ns, self._restart = rest, -_ABSURD_NS, True

    def _ordered(self, events: Events, ending: bool) -> Events:
        if self._early is not None:
            events = Events.joined([self._early, events])
        events = self._only(events, events.t >= self._released_ns - LATE_NS, "late")
        events = events[np.argsort(events.t, kind="stable")]
        np.maximum(events.t, self._released_ns, out=events.t)
        due = len(events) if ending else int(events.t.searchsorted(self._clock[_NEWEST], side="right"))
        early = events[due:]
        self._early = self._only(early, np.arange(len(early)) < _MAX_EARLY, "stray_time") if len(early) else None
        return events[:due]

    def _only(self, events: Events, keep: NDArray[np.bool_], cause: str) -> Events:
        dropped = len(events) - int(np.count_nonzero(keep))
        if not dropped:
            return events
        self.drops[cause] += dropped
        return events[keep]


@kernel
def _all_inside(x: NDArray[np.int16], y: NDArray[np.int16], width: int, height: int) -> bool:
    outside: np.bool_ = np.bool_(False)
    for i in range(len(x)):
        outside |= (np.uint16(x[i]) >= np.uint16(width)) | (np.uint16(y[i]) >= np.uint16(height))
    return not outside


@kernel
def _scan(t: NDArray[np.int64], clock: NDArray[np.int64], final: bool, keep: NDArray[np.bool_]) -> tuple:
    """Judge events until one must wait for a vote, or begins a new segment.

    Returns how many were judged, whether all of those were kept and in order, and whether a new segment follows.
    """
    clean, i = True, 0
    while i < len(t):
        newest, spacing, start = clock[_NEWEST], clock[_SPACING], i
        if clock[_COUNT] != _NOT_BEGUN:
            while i < len(t) and newest <= t[i] <= newest + _STEP_NS[0]:  # Nearly all events take this path.
                spacing += t[i] - newest - spacing // _SMOOTHING
                newest = t[i]
                keep[i] = True
                i += 1
            clock[_NEWEST], clock[_SPACING] = newest, spacing
            clock[_COUNT] += i - start
            if i == len(t):
                break
        decision = _judge(t[i:], clock, final)
        if decision == _WAIT:
            break
        if decision == _RESTART:
            # After a gap the vote has confirmed this event. After a jump back, it may itself be a stray.
            clock[_COUNT] = 0 if t[i] > newest else _NOT_BEGUN
            clock[_NEWEST] = clock[_FIRST] = t[i]
            return i, clean, True
        if decision == _ACCEPT:
            _tick(clock, t[i])
        keep[i] = decision != _STRAY
        clean &= decision == _ACCEPT
        i += 1
    return i, clean, False


@helper
def _tick(clock: NDArray[np.int64], now: int) -> None:
    if clock[_COUNT] == _NOT_BEGUN:
        clock[_NEWEST], clock[_FIRST], clock[_COUNT] = now, now, 0
    # One pause may at most double the mean spacing. Otherwise strays after it would pass without a vote.
    step = min(now - clock[_NEWEST], max(clock[_SPACING], _STEP_NS[0]))
    clock[_SPACING] += step - clock[_SPACING] // _SMOOTHING
    clock[_NEWEST] = now
    clock[_COUNT] += 1


@helper
def _judge(t: NDArray[np.int64], clock: NDArray[np.int64], final: bool) -> int:
    """The decision on t[0]."""
    if not -_ABSURD_NS < t[0] < _ABSURD_NS:
        return _STRAY
    if clock[_COUNT] == _NOT_BEGUN:
        return _judge_first(t, final)
    spacing, step = clock[_SPACING] // _SMOOTHING, t[0] - clock[_NEWEST]
    usual = min(max(_STEP_IN_SPACINGS * spacing, _STEP_NS[0]), _STEP_NS[1])
    near = max(usual, NEAR_NS)
    if 0 <= step <= usual:
        return _ACCEPT
    if step < 0:
        replayed = t[0] == clock[_FIRST] and -step > usual  # A looping bag, even a very short one.
        if -step <= near and not replayed:
            return _UNSORTED
        stay_back, go_on = _vote(t, clock[_NEWEST] - min(-step, near) // 2)
        if stay_back > MAX_STRAYS:
            return _RESTART
        return _STRAY if final or go_on > MAX_STRAYS else _WAIT
    come_back, follow = _vote(t, t[0] - usual)
    if max(come_back, follow) <= MAX_STRAYS:
        if not final:
            return _WAIT
        if clock[_COUNT] > MAX_STRAYS and step > max(_ISOLATED_NS, _ISOLATED_IN_SPACINGS * spacing):
            return _STRAY
    if come_back > follow:
        return _UNSORTED if step <= near else _STRAY
    return _RESTART if step > GAP_NS else _ACCEPT


@helper
def _judge_first(t: NDArray[np.int64], final: bool) -> int:
    if len(t) <= 2 * MAX_STRAYS + 1 and not final:
        return _WAIT
    come_back, follow = _vote(t, t[0] - _STEP_NS[0])
    if come_back > follow:
        return _STRAY
    if len(t) <= 2 * MAX_STRAYS + 1:
        return _ACCEPT
    # The median spacing, taken after the first events because those may be strays.
    spacing = 0.0
    for i in range(MAX_STRAYS, 2 * MAX_STRAYS):
        candidate, smaller = abs(float(t[i + 1]) - float(t[i])), 0
        for j in range(MAX_STRAYS, 2 * MAX_STRAYS):
            smaller += abs(float(t[j + 1]) - float(t[j])) < candidate
        if smaller <= MAX_STRAYS // 2:
            spacing = max(spacing, candidate)
    isolated = min(max(_ISOLATED_NS, _ISOLATED_IN_SPACINGS * spacing), _ABSURD_NS // 2)
    close, _ = _vote(t, t[0] + int(isolated))
    return _ACCEPT if close > MAX_STRAYS else _STRAY


@helper
def _vote(t: NDArray[np.int64], border: int) -> tuple[int, int]:
    """Count the events after t[0] that are older than `border`, and those that are not, until one side wins."""
    before = after = 0
    for i in range(1, len(t)):
        before += t[i] < border
        after += t[i] >= border
        if max(before, after) > MAX_STRAYS:
            break
    return before, after
