"""What the player sends, and when. Companions are a bag's other messages, such as its IMU's. Free of rclpy."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.events.timestamp_filter import Segment, TimestampFilter
from radflow_ros.io.codecs.encode import PACKET_NS
from radflow_ros.io.recording import Companion

_MAX_PACKET_EVENTS = 1 << 17
JUMP_NS = NS_PER_S  # A longer gap is skipped. A companion stamped further from the events is on another clock.
_LOOK_AHEAD_NS = 250_000_000  # A bag may hold a companion this long before the events of the same time.
_MAX_HELD = 500
_MAX_LAG_SECONDS = 0.1


class Cue(NamedTuple):
    t_ns: int  # when it is due, on the events' clock: a packet at its last event, a companion at its stamp
    item: Events | Companion


class Playlist:
    """One pass over a recording. It cuts the events into packets, and orders the companions among them by stamp."""

    def __init__(self, size: Size, packet_ns: int = PACKET_NS) -> None:
        self.timestamps = TimestampFilter(size)
        self._packet_ns = packet_ns
        self._unsent = Events.empty()
        self._held: deque[Companion] = deque()
        self._now_ns: int | None = None

    def cues(self, items: Iterable[Events | Companion]) -> Iterator[Cue]:
        for item in items:
            if isinstance(item, Companion):
                self._held.append(item)
                if self._has_held_too_long():  # The events have paused, and the companions go on.
                    yield from self._packets(whole=True)
                while self._has_held_too_long():
                    yield self._release()
            else:
                yield from self._cut(self.timestamps.admit(item))
        yield from self._cut(self.timestamps.flush())
        yield from self._packets(whole=True)
        while self._held:
            yield self._release()

    def _has_held_too_long(self) -> bool:
        held = self._held
        return len(held) > _MAX_HELD or (bool(held) and held[-1].stamp_ns - held[0].stamp_ns > _LOOK_AHEAD_NS)

    def _cut(self, segments: list[Segment]) -> Iterator[Cue]:
        for segment in segments:
            if segment.restart:
                yield from self._packets(whole=True)
            self._unsent = Events.joined([self._unsent, segment.events])
            yield from self._packets(whole=False)

    def _packets(self, whole: bool) -> Iterator[Cue]:
        """Unless `whole`, a last packet that could still grow stays unsent."""
        while len(events := self._unsent):
            end = min(int(events.t.searchsorted(events.t[0] + self._packet_ns)), _MAX_PACKET_EVENTS)
            if end == len(events) and not whole:
                return
            self._unsent, t_ns = events[end:], int(events.t[end - 1])
            if self._now_ns is None:
                self._now_ns = int(events.t[0])
            while self._held and not t_ns < self._held[0].stamp_ns < t_ns + JUMP_NS:
                yield self._release()
            self._now_ns = t_ns
            yield Cue(t_ns, events[:end])

    def _release(self) -> Cue:
        companion = self._held.popleft()
        if self._now_ns is None or 0 < companion.stamp_ns - self._now_ns < JUMP_NS:
            self._now_ns = companion.stamp_ns
        return Cue(self._now_ns, companion)


class Pacer:
    """Keeps a recording's time to the wall clock. It skips jumps, and never rushes to make up a long delay."""

    def __init__(self, speed: float = 1.0) -> None:
        self._speed = speed
        self._t_ns: int | None = None
        self._due_at = 0.0

    def wait_for(self, t_ns: int) -> None:
        now = time.monotonic()
        if self._t_ns is not None and 0 <= t_ns - self._t_ns <= JUMP_NS:
            self._due_at = max(self._due_at + (t_ns - self._t_ns) / NS_PER_S / self._speed, now - _MAX_LAG_SECONDS)
        else:
            self._due_at = now
        self._t_ns = t_ns
        if self._due_at > now:
            time.sleep(self._due_at - now)
