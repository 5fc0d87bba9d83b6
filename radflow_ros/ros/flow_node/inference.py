"""The estimator, and two threads: one estimates, and the other publishes meanwhile.

Each estimate takes the newest window. So a slow machine skips estimates, and never falls behind.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.events.timestamp_filter import GAP_NS
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.model.backend import load_model
from radflow_ros.flow.result import FlowResult
from radflow_ros.io.codecs.messages import Packet
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.flow_node.outputs import Outputs
from radflow_ros.ros.parameters import Parameters

_WARM_UP_SIZE = (128, 96)
_IDLE_SECONDS = 0.08  # The camera is idle after this long without events. No driver's packets are as far apart.
_LEAST_STAMP_STEP = 1e-3  # seconds. Some drivers' stamps stand still, or count seconds as ns.
_DELIVERY_SECONDS = 0.04  # Events this recent may still be on their way.


class Inference:
    """Names that end in `_at` are times of `time.monotonic()`. Those in `_ns` are on the events' clock."""

    def __init__(self, parameters: Parameters, outputs: Outputs, health: Health, default_frame_id: str) -> None:
        self._parameters, self._outputs, self._health = parameters, outputs, health
        self.model = load_model(parameters.settings)
        self._frame_id = self._default_frame_id = default_frame_id
        self._reported_at = 0.0  # when the last packet came that showed an idle camera

        self._estimator: FlowEstimator | None = None
        self._adding = threading.Lock()  # Keeps `reset` from running in the middle of `add`.
        self._has_failed = False  # The estimator raised an exception, so the next packet gets a new one.
        self._received_at = 0.0  # of the last packet
        self._newest = 0, 0.0, 0  # the last event's time in ns, when it was added, and its packet's stamp
        self._stamp_ns = 0  # of the last packet
        self._due_ns = 0  # the last event's time when the pending estimate came due
        self._can_flush = self._flushing = self._stopping = False

        self._work = threading.Event()
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._publisher = ThreadPoolExecutor(1, "outputs")
        self._publishing = self._publisher.submit(lambda: None)

    @property
    def size(self) -> Size | None:
        return None if self._estimator is None else self._estimator.size

    @property
    def estimator_drops(self) -> Counter[str]:
        """What the present estimator has left out. Those of earlier ones are in `Health.drops`."""
        return Counter() if self._estimator is None else self._estimator.drops

    def warm_up(self) -> None:
        FlowEstimator(_WARM_UP_SIZE, self._parameters.settings, model=self.model).warm_up()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._work.set()
        self._thread.join()
        self._publisher.shutdown()

    def add(self, packet: Packet) -> None:
        """Buffer a packet's events. Call `wake` after the last packet that is at hand."""
        settings = self._parameters.settings
        with self._adding:
            estimator = self._estimator
            if estimator is None or estimator.size != packet.size or self._has_failed:
                estimator = self._replace_estimator(packet.size)
            estimator.settings = settings
            self._frame_id = settings.frame_id or packet.frame_id or self._default_frame_id
            if len(packet.events):
                self._can_flush, self._newest = True, (packet.events.t.item(-1), time.monotonic(), packet.stamp_ns)
            self._stamp_ns = packet.stamp_ns
            estimator.add(packet.events)

    def wake(self, received_at: float) -> None:
        """Start an estimate if one is due, and anybody wants it."""
        self._received_at = received_at
        if self._estimator and self._estimator.due and not self._work.is_set() and self._outputs.wanted:
            self._due_ns = self._newest[0]
            self._work.set()

    def flush(self) -> None:
        """The stream has ended: estimate once more, up to its last event."""
        if self._can_flush and self._outputs.wanted:
            self._flushing = True
            self._work.set()
        self._can_flush = False

    def reset(self) -> None:
        with self._adding:
            if self._estimator is not None:
                self._estimator.reset()

    def _replace_estimator(self, size: Size) -> FlowEstimator:
        fresh, drops = FlowEstimator(size, self._parameters.settings, model=self.model), self.estimator_drops
        drops["size_changes"] += self.size not in (None, size)
        self._estimator, self._has_failed = fresh, False
        self._health.drops.update(drops)
        return fresh

    def _run(self) -> None:
        while True:
            is_due = self._work.wait(_IDLE_SECONDS)
            if is_due:
                self._work.clear()
            if self._stopping:
                return
            try:
                if is_due:
                    self._estimate()
                else:
                    self._report_idle_camera()
            except Exception as error:  # Whatever it was, a robot is better off with the next estimate than with none.
                self._has_failed = True
                self._health.failed("inference", "failed_estimates", error)

    def _estimate(self) -> None:
        estimator, received_at, due_ns = self._estimator, self._received_at, self._due_ns
        flushing, self._flushing = self._flushing, False
        if estimator is None or not (flushing or estimator.due):
            return
        result = estimator.estimate()
        if result is None:
            return
        self._health.end("inference")
        self._hand_over(self._publish, result, self._frame_id, None if flushing else received_at)
        if not (flushing or result.restarted) and 0 < (late_ns := result.t_ns - due_ns) < GAP_NS:
            self._health.drops["skipped_estimates"] += int(late_ns / NS_PER_S * estimator.settings.rate)

    def _report_idle_camera(self) -> None:
        """A still camera gives no events, and so no estimates. Odometry and PX4 need to hear that it is still."""
        received_at, stamp_ns, (newest_ns, added_at, newest_stamp_ns) = self._received_at, self._stamp_ns, self._newest
        # Only empty packets show that. When packets cease, the driver may have stalled in the middle of a motion.
        is_idle = added_at and received_at - added_at >= _IDLE_SECONDS and received_at != self._reported_at
        if is_idle and self._outputs.wanted_motion_topics:
            self._reported_at = received_at
            seconds, by_stamps = received_at - added_at, (stamp_ns - newest_stamp_ns) / NS_PER_S
            if _LEAST_STAMP_STEP < by_stamps < seconds:  # A bag is played slowly.
                seconds = by_stamps
            until_ns = newest_ns + round((seconds - _DELIVERY_SECONDS) * NS_PER_S)
            self._hand_over(self._outputs.idle, until_ns, self._frame_id)

    def _hand_over(self, job: Callable[..., None], *arguments: object) -> None:
        """Give a job to the publishing thread. It waits for the previous job, so that results never pile up."""

        def guarded() -> None:
            with self._health.guarding("publishing", "failed_outputs"):
                job(*arguments)

        self._publishing.result()
        self._publishing = self._publisher.submit(guarded)

    def _publish(self, result: FlowResult, frame_id: str, received_at: float | None) -> None:
        start = time.monotonic()
        self._outputs.publish(result, frame_id)
        end = time.monotonic()
        self._health.count("estimates")
        self._health.took({**result.stage_seconds, "publish": end - start, "window": result.window_ns / NS_PER_S})
        if received_at is not None:
            self._health.took({"latency": end - received_at})
