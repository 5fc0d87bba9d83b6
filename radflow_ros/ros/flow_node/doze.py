"""How long the intake may sleep. Waking costs more than a packet does, and none matters until an estimate is due."""

from __future__ import annotations

from radflow_ros.events.batch import NS_PER_S

_SHARE = 0.8  # of the expected wait. The rest leaves room for uneven delivery.


class Doze:
    def __init__(self) -> None:
        self.until = 0.0  # in `time.monotonic()`
        self._last = 0.0, 0, 0  # the arguments of `follow` when an estimate last fell due

    def follow(self, now: float, newest_ns: int, due_ns: int) -> None:
        """After packets came. The newest event's time and the next estimate's are on the sensor's clock."""
        then, earlier_ns, earlier_due_ns = self._last
        if due_ns != earlier_due_ns:
            passed = (newest_ns - earlier_ns) / NS_PER_S
            pace = min((now - then) / passed, 1) if passed > 0 else 0  # A replay may run fast.
            self.until = now + _SHARE * pace * (due_ns - newest_ns) / NS_PER_S
            self._last = now, newest_ns, due_ns
