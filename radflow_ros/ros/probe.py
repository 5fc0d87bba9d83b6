"""The live benchmark's side of DDS: it stands in for a camera, and listens to the flow node.

Run as a program, it is a stalled subscriber: one that never takes a message.
"""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image

from radflow_ros.ros.player.event_publisher import EventPublisher
from radflow_ros.ros.process import ending_quietly, ros_node

_FLOW = "radflow/flow"


@contextmanager
def probing(
    ros_args: Sequence[str], on_flow: Callable[[bytes], None], on_diagnostics: Callable[[dict[str, str]], None]
) -> Iterator[EventPublisher]:
    """Inside the block, another thread calls back with each serialised flow image and each status's values."""

    def on_status(message: DiagnosticArray) -> None:
        on_diagnostics({entry.key: entry.value for entry in message.status[0].values})

    with ros_node("bench", ros_args) as node:
        camera = EventPublisher(node, "events")
        node.create_subscription(Image, _FLOW, on_flow, 10, raw=True)
        node.create_subscription(DiagnosticArray, "diagnostics", on_status, 10)
        executor, done = SingleThreadedExecutor(), threading.Event()
        executor.add_node(node)

        def receive() -> None:
            while not done.is_set():
                executor.spin_once(0.1)

        (receiver := threading.Thread(target=receive)).start()
        try:
            yield camera
        finally:
            done.set()
            receiver.join()


if __name__ == "__main__":
    with ending_quietly(), ros_node("stalled", sys.argv[1:]) as stalled:
        stalled.create_subscription(Image, _FLOW, lambda _: None, 10)
        signal.pause()
