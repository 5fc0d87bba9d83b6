"""The estimator, and its two threads. One publishes; the other takes the newest window, so lag never builds up."""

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
from radflow_ros.ros.flow_node.doze import Doze
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.flow_node.outputs import Outputs
from radflow_ros.ros.parameters import Parameters

_WARM_UP_SIZE = (128, 96)
_LULL_SECONDS = 0.08  # without an event. Longer than any driver's packets, even from a bag at half speed.
_DELIVERY_SECONDS = 0.04  # Events this recent may still be on their way.
_ALIVE_SECONDS = 0.5  # A camera that has sent no packet for longer may have failed.


class Inference:
    """Its public methods are for the executor's thread, between `start` and `stop`."""

    def __init__(self, parameters: Parameters, outputs: Outputs, health: Health) -> None:
        self._parameters, self._outputs, self._health = parameters, outputs, health
        self.model = load_model(parameters.settings)
        self._estimator: FlowEstimator | None = None
        self._earlier_drops: Counter[str] = Counter()
        self.doze = Doze()
        self._frame_id = ""
        self._received_at = 0.0
        self._newest = 0, 0.0  # the last event's time in ns, and `time.monotonic()` when it was added
        self._due_ns = 0  # the last event's time when work fell due
        self._work = threading.Event()
        self._unflushed = self._flushing = self._stopping = False
        self._thread_drops: Counter[str] = Counter()
        self._is_suspect = False  # The estimator raised, so the next packet gets a new one.
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._publisher = ThreadPoolExecutor(1, "outputs")
        self._publishing = self._publisher.submit(lambda: None)

    def warm_up(self) -> None:
        FlowEstimator(_WARM_UP_SIZE, self._parameters.settings, model=self.model).warm_up()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._work.set()
        self._thread.join()
        self._publisher.shutdown()

    @property
    def size(self) -> Size | None:
        return None if self._estimator is None else self._estimator.size

    @property
    def drops(self) -> Counter[str]:
        """Totals since the start."""
        return self._earlier_drops + self._estimator_drops() + self._thread_drops.copy()

    def add(self, packet: Packet) -> None:
        settings = self._parameters.settings
        if self._estimator is None or self._estimator.size != packet.size or self._is_suspect:
            fresh = FlowEstimator(packet.size, settings, model=self.model)
            self._earlier_drops += self._estimator_drops()
            self._earlier_drops["size_changes"] += self.size not in (None, packet.size)
            self._estimator, self._is_suspect = fresh, False
        if self._estimator.settings is not settings:
            self._estimator.settings = settings
        self._frame_id = settings.frame_id or packet.frame_id
        if len(packet.events):
            self._unflushed, self._newest = True, (packet.events.t.item(-1), time.monotonic())
        self._estimator.add(packet.events)

    def wake(self, received_at: float) -> None:
        """After packets were added, which were received at that `time.monotonic()`."""
        self._received_at = received_at
        if self._estimator is None:
            return
        self.doze.follow(received_at, self._newest[0], self._estimator.due_ns or 0)
        if self._estimator.due and not self._work.is_set() and self._outputs.wanted:
            self._due_ns = self._newest[0]
            self._work.set()

    def flush(self) -> None:
        """The stream has ended: estimate once more, up to its last event."""
        if self._unflushed and self._outputs.wanted:
            self._flushing = True
            self._work.set()
        self._unflushed = False

    def reset(self) -> None:
        if self._estimator is not None:
            self._estimator.reset()

    def _estimator_drops(self) -> Counter[str]:
        return Counter() if self._estimator is None else self._estimator.drops

    def _run(self) -> None:
        while True:
            may_fly = not self._publishing.done() or self._outputs.autopilot.is_flying
            is_due = self._work.wait(_LULL_SECONDS if may_fly else None)
            if is_due:
                self._work.clear()
            if self._stopping:
                return
            self._guarded(self._estimate if is_due else self._cover_lull)

    def _guarded(self, job: Callable[..., None], *arguments: object) -> None:
        try:
            job(*arguments)
        except Exception as error:  # Whatever it was, a robot is better off with the next estimate than with none.
            self._thread_drops["failed_estimates"] += 1
            self._is_suspect = True
            self._health.failed("inference", error)

    def _hand_over(self, job: Callable[..., None], *arguments: object) -> None:
        """To the thread that publishes, once it is free: the next estimate is made meanwhile, and none piles up."""
        self._publishing.result()
        self._publishing = self._publisher.submit(self._guarded, job, *arguments)

    def _cover_lull(self) -> None:
        """A hover gives few events, and so few estimates, but an autopilot wants to hear of it."""
        now, (newest_ns, added_at) = time.monotonic(), self._newest
        if now - added_at >= _LULL_SECONDS and now - self._received_at < _ALIVE_SECONDS:
            until_ns = newest_ns + round((now - added_at - _DELIVERY_SECONDS) * NS_PER_S)
            self._hand_over(self._outputs.autopilot.idle, until_ns)

    def _estimate(self) -> None:
        estimator, received_at, due_ns = self._estimator, self._received_at, self._due_ns
        flushing, self._flushing = self._flushing, False
        if estimator is None or not (flushing or estimator.due):
            return
        result = estimator.estimate()
        if result is None:
            return
        self._hand_over(self._publish, result, self._frame_id, None if flushing else received_at)
        if not (flushing or result.restarted) and 0 < (late_ns := result.t_ns - due_ns) < GAP_NS:
            self._thread_drops["skipped_estimates"] += int(late_ns / NS_PER_S * estimator.settings.rate)

    def _publish(self, result: FlowResult, frame_id: str, received_at: float | None) -> None:
        start = time.monotonic()
        self._outputs.publish(result, frame_id)
        end = time.monotonic()
        self._health.end("inference")
        self._health.count("estimates")
        self._health.took({**result.stage_seconds, "publish": end - start, "window": result.window_ns / NS_PER_S})
        if received_at is not None:
            self._health.took({"latency": end - received_at})
