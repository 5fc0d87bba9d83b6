"""Whether the camera is at rest. It then sends next to no events, but so does one that moves before a blank wall.

The event rate is the scene's texture times the speed. While there is flow, that gives the texture. Once there is none,
the texture and the event rate give a limit to the speed.
"""

from __future__ import annotations

import math

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.samples import CELLS, FEWEST, Samples

_GRID = 7  # cells along each side. Rates are the median cell's, so that a passing object does not change them.
_SPAN_NS = 30_000_000  # Events are counted over this time.
_NEWEST_NS = 8_000_000  # They are also counted over this shorter time, so that the limit keeps up with a sudden start.
_LEAST_RATE = NS_PER_S / _SPAN_NS  # of a cell without events
_MOST_EVENTS = 4000  # A sample of this many is enough.
_MEMORY = 0.03  # rad. The texture is averaged over this much of the latest motion.
_UNKNOWN_SPEED = 1.0  # rad/s, for a camera of which nothing is known
_FOREIGN_FLOW = 4.0  # After a rest, flow that is this many times faster than the limit belongs to a passing object.
_NOISE_RATE = 1.0  # events a pixel and second, which noise seldom exceeds
_ONE_POLARITY = 0.85  # Events above the noise with this share of one polarity mean that the light has changed.


class RestDetector:
    """Give it each estimate, in order. Speeds are those of the image, in rad/s."""

    def __init__(self, camera: Camera) -> None:
        self._size = camera.size
        self._t_ns: int | None = None
        self.last_speed = 0.0  # of the camera's last flow
        self._sums = np.zeros(3)  # over the latest motion: a cell's events, seconds and radians
        self._noise = math.inf  # a cell's lowest event rate since the last flow

    def update(self, result: FlowResult, samples: Samples) -> float | None:
        """A limit to the camera's speed, given the estimate and its samples.

        There is none if the flow is the camera's own, or if the camera has not yet been seen to move.
        """
        step_ns, self._t_ns = 0 if self._t_ns is None else result.t_ns - self._t_ns, result.t_ns
        if step_ns <= 0:
            self._sums, self._noise = np.zeros(3), math.inf
        rate, on_share = self._event_rate(result, _SPAN_NS)
        is_textured = len(samples) > CELLS / 2  # Otherwise the median cell has only noise.
        may_rest = math.isfinite(self._noise) and not is_textured
        if len(samples) >= FEWEST and not (may_rest and samples.speed > _FOREIGN_FLOW * self._limit(rate)):
            seconds = min(step_ns or _SPAN_NS, _SPAN_NS) / NS_PER_S
            self._sums *= math.exp(-samples.speed * seconds / _MEMORY)
            self._sums += seconds * np.array([rate * is_textured, 1, samples.speed])
            self.last_speed, self._noise = samples.speed, math.inf
            return None
        is_busy = rate - _LEAST_RATE > _NOISE_RATE * math.prod(self._size) / _GRID**2
        if is_busy and max(on_share, 1 - on_share) > _ONE_POLARITY:
            self._sums[0] = 0  # The texture may now be too dark to see.
        self._noise = min(self._noise, rate)
        return self._without_flow(max(rate, self._event_rate(result, _NEWEST_NS)[0]))

    def idle(self) -> float | None:
        """The limit for a camera that is known to run, but has sent no event since the last estimate."""
        self._noise = min(self._noise, _LEAST_RATE)
        return self._without_flow(_LEAST_RATE)

    def _without_flow(self, rate: float) -> float | None:
        return min(self._limit(rate), math.hypot(self.last_speed, _UNKNOWN_SPEED)) if self._sums.any() else None

    def _limit(self, rate: float) -> float:
        events, seconds, radians = self._sums
        signal = events - self._noise * seconds
        return rate * radians / signal if signal > 0 else math.inf

    def _event_rate(self, result: FlowResult, span_ns: int) -> tuple[float, float]:
        """Of the newest events: the median cell's events a second, and the share of all that are ON."""
        span_ns, events, (width, height) = min(span_ns, result.window_ns), result.window_events, self._size
        first = int(events.t.searchsorted(result.t_ns - span_ns, "right"))
        step = 1 + (len(events) - first) // _MOST_EVENTS
        x, y, p = (column[first::step].astype(int) for column in (events.x, events.y, events.p))
        counts = np.bincount(y * _GRID // height * _GRID + x * _GRID // width, minlength=_GRID**2)
        count = step * np.sort(counts)[_GRID**2 // 2] + 1  # A count of 0 only shows that the rate is low.
        return float(count * max(result.thinning, 1) * NS_PER_S / span_ns), float(p.sum() / max(len(p), 1))
