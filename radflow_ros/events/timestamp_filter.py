"""Turns what cameras really send into stretches of events that lie inside the sensor and in time order.

One timestamp cannot tell a jump of the clock from a stray, so the events after it vote. Only an event that
leaps out of the stream's own pace waits for that vote, as do the first few of all; the rest pass at once.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events, Size, checked_size
from radflow_ros.kernels.jit import helper, kernel

GAP_NS = 500_000_000  # A longer silence restarts.
NEAR_NS = 5_000_000  # An event no further than this out of place is merely unsorted.
LATE_NS = 1_000_000  # An event this much older than what has come out is still kept, with the newest time.
HANDFUL = 8  # Up to this many events in a row can be strays. One vote more decides.

_STEP_NS = (50_000, 20_000_000)  # Bounds of the largest step that passes without a vote,
_STEP_IN_SPACINGS = 32  # which otherwise is this many mean spacings.
_LONELY_NS = 10_000_000  # At the stream's two ends nobody can vote. There, a stray is at least this far off,
_LONELY_IN_SPACINGS = 200  # and this many spacings.
_ABSURD_NS = 2**62  # Beyond this, differences overflow.
_MAX_EARLY = 4096

# The clock of the current stretch: its newest and first time, its events, and their mean spacing in ns/_SMOOTHING.
_NEWEST, _FIRST, _COUNT, _SPACING = range(4)
_SMOOTHING = 64
_NOT_BEGUN = -1  # In place of the count.

_WAIT, _TRUE, _STRAY, _UNSORTED, _RESTART = range(5)


class Segment(NamedTuple):
    events: Events
    restart: bool  # Time jumped back, or over a gap, just before these events.


class TimestampFilter:
    """Events never come out older than earlier ones, except at a restart. `drops` counts the rest, by cause."""

    def __init__(self, size: Size) -> None:
        self._size = checked_size(size)
        self.drops: Counter[str] = Counter()
        self._clock = np.array([0, 0, _NOT_BEGUN, 0], np.int64)
        self._waiting: Events | None = None  # For a vote.
        self._early: Events | None = None  # Unsorted ones, which wait until the stream reaches their time.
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
    """Judge events until one must wait or restarts. Returns (how many, all kept and sorted?, a restart is next?)."""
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
        verdict = _judge(t[i:], clock, final)
        if verdict == _WAIT:
            break
        if verdict == _RESTART:
            # After a gap the vote has vouched for this event. After a jump back, it may itself be a stray.
            clock[_COUNT] = 0 if t[i] > newest else _NOT_BEGUN
            clock[_NEWEST] = clock[_FIRST] = t[i]
            return i, clean, True
        if verdict == _TRUE:
            _tick(clock, t[i])
        keep[i] = verdict != _STRAY
        clean &= verdict == _TRUE
        i += 1
    return i, clean, False


@helper
def _tick(clock: NDArray[np.int64], now: int) -> None:
    if clock[_COUNT] == _NOT_BEGUN:
        clock[_NEWEST], clock[_FIRST], clock[_COUNT] = now, now, 0
    # One pause at most doubles the mean spacing, so that it opens no door to strays.
    step = min(now - clock[_NEWEST], max(clock[_SPACING], _STEP_NS[0]))
    clock[_SPACING] += step - clock[_SPACING] // _SMOOTHING
    clock[_NEWEST] = now
    clock[_COUNT] += 1


@helper
def _judge(t: NDArray[np.int64], clock: NDArray[np.int64], final: bool) -> int:
    """The verdict on t[0]."""
    if not -_ABSURD_NS < t[0] < _ABSURD_NS:
        return _STRAY
    if clock[_COUNT] == _NOT_BEGUN:
        return _judge_first(t, final)
    spacing, step = clock[_SPACING] // _SMOOTHING, t[0] - clock[_NEWEST]
    usual = min(max(_STEP_IN_SPACINGS * spacing, _STEP_NS[0]), _STEP_NS[1])
    near = max(usual, NEAR_NS)
    if 0 <= step <= usual:
        return _TRUE
    if step < 0:
        replayed = t[0] == clock[_FIRST] and -step > usual  # However short the loop is.
        if -step <= near and not replayed:
            return _UNSORTED
        stay_back, go_on = _vote(t, clock[_NEWEST] - min(-step, near) // 2)
        if stay_back > HANDFUL:
            return _RESTART
        return _STRAY if final or go_on > HANDFUL else _WAIT
    come_back, follow = _vote(t, t[0] - usual)
    if max(come_back, follow) <= HANDFUL:
        if not final:
            return _WAIT
        if clock[_COUNT] > HANDFUL and step > max(_LONELY_NS, _LONELY_IN_SPACINGS * spacing):
            return _STRAY
    if come_back > follow:
        return _UNSORTED if step <= near else _STRAY
    return _RESTART if step > GAP_NS else _TRUE


@helper
def _judge_first(t: NDArray[np.int64], final: bool) -> int:
    if len(t) <= 2 * HANDFUL + 1 and not final:
        return _WAIT
    come_back, follow = _vote(t, t[0] - _STEP_NS[0])
    if come_back > follow:
        return _STRAY
    if len(t) <= 2 * HANDFUL + 1:
        return _TRUE
    # Of the spacings after any handful of strays, the middle one.
    spacing = 0.0
    for i in range(HANDFUL, 2 * HANDFUL):
        candidate, smaller = abs(float(t[i + 1]) - float(t[i])), 0
        for j in range(HANDFUL, 2 * HANDFUL):
            smaller += abs(float(t[j + 1]) - float(t[j])) < candidate
        if smaller <= HANDFUL // 2:
            spacing = max(spacing, candidate)
    lonely = min(max(_LONELY_NS, _LONELY_IN_SPACINGS * spacing), _ABSURD_NS // 2)
    close, _ = _vote(t, t[0] + int(lonely))
    return _TRUE if close > HANDFUL else _STRAY


@helper
def _vote(t: NDArray[np.int64], border: int) -> tuple[int, int]:
    """How many events after t[0] lie before the border and how many do not, until either side has won."""
    before = after = 0
    for i in range(1, len(t)):
        before += t[i] < border
        after += t[i] >= border
        if max(before, after) > HANDFUL:
            break
    return before, after
