"""Flow as an autopilot takes it from a downward sensor: radians since the previous message, rotation left in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.flow.result import FlowResult
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.samples import CELLS, FEWEST, Sampler, robust_fit

HOVER_QUALITY = 50  # Nothing was seen to move, and there is reason to believe that nothing did.
_HOVER_RATE = 0.25  # rad/s. Events that cease from faster motion mean darkness, not a hover.
_HOVER_EVENTS = 1.0  # a pixel and second. More, without flow, mean flicker or a lost estimate.
_HALF_QUALITY_ERROR = 0.15  # rad/s


@dataclass(frozen=True)
class IntegratedFlow:
    """For a camera that looks down with the top of its image forward. Axes are PX4's: forward, right, down."""

    t_ns: int  # the interval's end, on the events' clock
    span_ns: int
    x: float  # rad; negative when flying right. PX4's pixel_flow[0], and mavros's integrated_x
    y: float  # rad; positive when flying forward. PX4's pixel_flow[1], and minus mavros's integrated_y
    quality: int  # 0 (invalid) to 255


class FlowIntegrator:
    """Windows overlap, but its intervals follow one another without gap or overlap. Send every one that it gives."""

    def __init__(self, camera: Camera) -> None:
        self._sampler = Sampler(camera)
        self._hover_events_per_ns = _HOVER_EVENTS * camera.size[0] * camera.size[1] / NS_PER_S
        self.reset()

    def reset(self) -> None:
        self._end_ns: int | None = None
        self._rate: Array | None = None  # rad/s at `_end_ns`
        self._slow = True  # when flow was last measured

    def update(self, result: FlowResult) -> IntegratedFlow | None:
        """The interval up to this estimate. None for the first, and the first after time jumped."""
        if result.restarted:
            self._end_ns = None
        samples = self._sampler(result)
        if len(samples) < FEWEST:
            since = max(result.t_ns - result.window_ns, self._end_ns or 0)
            count = np.count_nonzero(result.window_events.t > since)
            return self._without_flow(result.t_ns, bool(count <= self._hover_events_per_ns * (result.t_ns - since)))
        # Level ground under any motion, read at the optical axis, where PX4 takes the flow to be.
        (wx, wy, _, vx, vy, _), residuals, weights = robust_fit(samples.design, samples.flow, samples.sigma)
        rate = np.array([-wy - vx, wx - vy])
        used = weights > 0
        error = float((np.maximum(residuals, 1) * samples.sigma)[used].mean() * np.sqrt(CELLS / used.sum()))
        self._slow = bool(np.hypot(*rate) < _HOVER_RATE)
        return self._advance(result.t_ns, rate, max(round(255 / (1 + error / _HALF_QUALITY_ERROR)), 1))

    def idle(self, t_ns: int) -> IntegratedFlow | None:
        """For a camera that is known to be running, but has sent no event up to `t_ns`."""
        return self._without_flow(t_ns, few_events=True)

    def _without_flow(self, t_ns: int, few_events: bool) -> IntegratedFlow | None:
        if few_events and self._slow:
            return self._advance(t_ns, np.zeros(2), HOVER_QUALITY)
        return self._advance(t_ns, None, 0)

    def _advance(self, t_ns: int, rate: Array | None, quality: int) -> IntegratedFlow | None:
        start_ns, earlier = self._end_ns, self._rate
        if start_ns is not None and t_ns <= start_ns:
            return None
        self._end_ns, self._rate = t_ns, rate
        if start_ns is None or t_ns - start_ns > GAP_NS:
            return None
        mean = np.zeros(2) if rate is None else rate if earlier is None else (rate + earlier) / 2
        x, y = mean * (t_ns - start_ns) / NS_PER_S
        return IntegratedFlow(t_ns, t_ns - start_ns, float(x), float(y), quality)
