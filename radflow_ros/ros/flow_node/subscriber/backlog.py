"""The packets that wait to be decoded. Free of rclpy."""

from __future__ import annotations

import threading
from collections import deque
from typing import NamedTuple

_MAX_BYTES = 32 << 20  # About 0.1 s of decoding.


class Received(NamedTuple):
    data: bytes
    ros_time_ns: int


class Backlog:
    """A queue between two threads. When it is full the oldest packets go, so that a burst leaves no lag."""

    def __init__(self) -> None:
        self._packets: deque[Received] = deque()
        self._bytes = 0
        self._is_closed = False
        self._changed = threading.Condition()

    def put(self, packet: Received) -> int:
        """Returns the number of older packets that were shed to make room."""
        with self._changed:
            self._packets.append(packet)
            self._bytes += len(packet.data)
            before = len(self._packets)
            while self._bytes > _MAX_BYTES and len(self._packets) > 1:
                self._bytes -= len(self._packets.popleft().data)
            self._changed.notify()
            return before - len(self._packets)

    def take_all(self) -> deque[Received]:
        """Waits for at least one packet. The result is empty only after `close`."""
        with self._changed:
            self._changed.wait_for(lambda: self._packets or self._is_closed)
            packets, self._packets, self._bytes = self._packets, deque(), 0
            return packets

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
