"""Noticing timestamps that are coarse, as when a simulator gives every event of a frame the frame's time."""

import numpy as np
from numpy.typing import NDArray

_COARSE_NS = 500_000
_LEAST_STEPS = 3
_LEAST_EVENTS_A_STEP = 4  # With fewer, the stream is only sparse.


class CoarseTimes:
    """Call `add` with each batch's times. Once time has made one fine step, further calls cost nothing."""

    def __init__(self) -> None:
        self._least_step_ns = 1 << 62
        self._steps = self._events = 0
        self._last = np.empty(0, np.int64)

    @property
    def step_ns(self) -> int:
        """The smallest step of the times if they are coarse, and otherwise 0."""
        is_known = self._steps >= _LEAST_STEPS and self._events >= _LEAST_EVENTS_A_STEP * self._steps
        return self._least_step_ns if is_known and self._least_step_ns >= _COARSE_NS else 0

    def add(self, t: NDArray[np.int64]) -> None:
        if self._least_step_ns >= _COARSE_NS and len(t):
            steps = np.diff(t, prepend=self._last)
            steps = steps[steps > 0]
            self._least_step_ns = int(steps.min(initial=self._least_step_ns))
            self._steps, self._events, self._last = self._steps + len(steps), self._events + len(t), t[-1:].copy()
