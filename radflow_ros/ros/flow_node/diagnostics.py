"""The node's status on /diagnostics, and its closing summary."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.topics import Topics

REPORT_SECONDS = 1.0
_FACTS = ("topic", "type", "encoding", "size", "model", "device", "precision")
_ROUTINE_DROPS = ("hot_pixel_events", "thinned_windows")


class Diagnostics:
    def __init__(self, node: Node, health: Health) -> None:
        self._node, self._health = node, health
        self._topic = Topics(node).add("/diagnostics", DiagnosticArray, depth=10)
        self._drops: Counter[str] = Counter()

    @contextmanager
    def meanwhile(self, state: str) -> Iterator[None]:
        """Keeps the status coming while the node's own thread is too busy to spin."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(REPORT_SECONDS):
                self.publish({"state": state, **dict.fromkeys(_FACTS, "")}, self._drops)

        (thread := threading.Thread(target=report, name="diagnostics")).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def publish(self, facts: dict[str, str], drops: Counter[str]) -> None:
        """`drops` are totals since the start, by cause."""
        for cause, number in (drops - self._drops).items():
            report = self._health.remark if cause in _ROUTINE_DROPS else self._health.incident
            report(f"drop {cause}", f"{cause}: {number} more, {drops[cause]} since the start")
        self._drops = drops
        period = self._health.close_period()

        values = dict(facts)
        for name in ("packets", "events", "estimates"):
            values[f"{name}_per_second"] = f"{period.counts[name] / period.seconds:.1f}"
        values.update({f"{name}_ms": f"{1000 * seconds:.3f}" for name, seconds in period.mean_seconds.items()})
        values.update({f"drops.{cause}": str(number) for cause, number in sorted(drops.items())})

        problems = sorted(period.problems, key=lambda problem: not problem.is_error)
        status = DiagnosticStatus(
            level=DiagnosticStatus.OK,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: flow",
            message="; ".join(problem.text for problem in problems) or facts["state"],
            hardware_id=facts["topic"] or "none",
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        if problems:
            status.level = DiagnosticStatus.ERROR if problems[0].is_error else DiagnosticStatus.WARN
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._topic.publish(message)


def summary(totals: Counter[str], drops: Counter[str]) -> str:
    """The whole run in one line, from the totals of `Health`."""
    text = (
        f"summary: {totals['events']:,} events in {totals['packets']:,} packets gave {totals['estimates']:,} estimates"
    )
    if not totals["estimates"]:
        text += " (none is made while no output has a subscriber)"
    causes = ", ".join(f"{number:,} {cause}" for cause, number in sorted(drops.items()))
    return f"{text}; left out: {causes or 'nothing'}"
