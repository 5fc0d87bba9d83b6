"""Our executables as real processes, and a node that talks to them over DDS, in a namespace of the test's own."""

import itertools
import signal
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pytest

from radflow_ros.events.batch import Events
from radflow_ros.simulation.clips import steady

pytest.importorskip("rclpy", reason="ROS 2 is not on the path: run `make test`, or `dev/ros pytest`")

from cv_bridge import CvBridge
from diagnostic_msgs.msg import DiagnosticArray
from event_camera_msgs.msg import EventPacket
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image

MS = 1_000_000
EPOCH_NS = 1_700_000_000 * 10**9
SIZE = (160, 120)
SHIFT = (150, -80)  # px/s
PATIENCE_SECONDS = 150  # Only a failing test waits this long, or one whose kernels are not compiled yet.

_namespaces = itertools.count()


@cache
def moving(size=SIZE, shift=SHIFT, seconds=0.3):
    """A steadily shifting texture, on whole microseconds from EPOCH_NS."""
    events = steady(size, seconds, shift, seed=2).events()
    return Events.of(events.t // 1000 * 1000 + EPOCH_NS, events.x, events.y, events.p)


def later(events, ns):
    return Events.of(events.t + ns, events.x, events.y, events.p)


def cut(events, ns=20 * MS):
    """By default longer than the node's period, so that each part makes an estimate due."""
    edges = np.searchsorted(events.t, np.arange(events.t[0], events.t[-1] + ns, ns)).tolist()
    parts = [events[start:end] for start, end in itertools.pairwise([*edges[:-1], len(events)])]
    return [part for part in parts if len(part)]


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def pixels(image):
    return CvBridge().imgmsg_to_cv2(image, "passthrough")


def shows(image, shift=SHIFT):
    """Whether most of a flow image is known, and its median is within 15% of `shift`."""
    flow = pixels(image).reshape(-1, 2)
    known = flow[np.isfinite(flow).all(axis=1)]
    return len(known) > len(flow) / 2 and np.hypot(*(np.median(known, axis=0) - shift)) < 0.15 * np.hypot(*shift)


def mono(events, seq=0, size=SIZE, **fields):
    """An EventPacket, serialised by ROS itself and not by our encoder."""
    base = int(events.t.min()) if len(events) else 0
    t, x, y, p = (column.astype(np.uint64) for column in (events.t - base, events.x, events.y, events.p))
    words = t | x << np.uint64(32) | y << np.uint64(48) | p << np.uint64(63)
    fields = {"encoding": "mono", "time_base": base, "events": words.tobytes(), **fields}
    packet = EventPacket(width=size[0], height=size[1], seq=seq, **fields)
    packet.header.frame_id = "camera"
    return packet


class Process:
    def __init__(self, command, log_path, **options):
        self._log_path = log_path
        with log_path.open("w") as log:
            self.popen = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, **options)

    @property
    def log(self):
        return self._log_path.read_text()

    def stop(self, number=signal.SIGINT):
        self.popen.send_signal(number)
        return self.popen.wait(PATIENCE_SECONDS)


class Rig:
    def __init__(self, folder):
        self.folder, self._processes = folder, []
        self.namespace = f"/rig{next(_namespaces)}"
        self.node = Node("rig", namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.popen.send_signal(signal.SIGCONT)
            process.stop()
            print(process.log)  # pytest shows it if the test failed.
        self._executor.shutdown()
        self.node.destroy_node()

    def run(self, command, **options):
        self._processes.append(Process(command, self.folder / f"{len(self._processes)}.log", **options))
        return self._processes[-1]

    def start(self, executable, *arguments, ros_args=(), prelude=""):
        """`prelude` is Python that runs in the process first."""
        program = f"{prelude}\nfrom radflow_ros.cli.main import {executable}; {executable}()"
        ros_args = ["--ros-args", "-r", f"__ns:={self.namespace}", *ros_args]
        return self.run([sys.executable, "-c", program, *map(str, [*arguments, *ros_args])])

    def flow_node(self, *ros_args, prelude="", **parameters):
        given = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        return self.start("flow_node", ros_args=[*ros_args, *given], prelude=prelude)

    def listen(self, message_type, topic):
        """A list that fills while the rig waits."""
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, 1000)
        return messages

    def outputs(self, name="flow", message_type=Image):
        """Like `listen`, once the flow node publishes it."""
        messages = self.listen(message_type, f"radflow/{name}")
        self.until(lambda: self.node.count_publishers(f"{self.namespace}/radflow/{name}"))
        return messages

    def camera(self, topic="events", message_type=EventPacket, reliable=False):
        """A publisher with a driver's QoS."""
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=1000, reliability=reliability)
        return self.node.create_publisher(message_type, topic, qos)

    def connected(self, camera):
        """Once the flow node's diagnostics show that it listens there."""
        self.until(camera.get_subscription_count)
        self.status(lambda status, values: values["topic"] == camera.topic_name)
        return camera

    def stream(self, camera, flows, events, pack=mono):
        """Send each part once the flow of the one before has come, so that a slow machine gives the same results."""
        before = len(flows)
        for part in cut(events)[:-1]:
            count = len(flows)
            camera.publish(pack(part))
            self.until(lambda count=count: len(flows) > count)
        return flows[before:]

    def status(self, wanted=lambda status, values: True):
        """The flow node's next status of the wanted kind, and its values by key."""
        self._diagnostics.clear()

        def found():
            for status in (status for message in self._diagnostics for status in message.status):
                values = {entry.key: entry.value for entry in status.values}
                if status.name == f"{self.namespace[1:]}/radflow: flow" and wanted(status, values):
                    return status, values
            return None

        return self.until(found)

    def drops(self, **expected):
        """Wait until diagnostics count exactly these."""
        counts = {f"drops.{cause}": str(number) for cause, number in expected.items()}
        return self.status(lambda status, values: counts.items() <= values.items())

    def call(self, service_type, name, **request):
        client = self.node.create_client(service_type, name)
        self.until(client.service_is_ready)
        future = client.call_async(service_type.Request(**request))
        self.until(future.done)
        return future.result()

    def ended(self, process):
        self.until(lambda: process.popen.poll() is not None)
        return process.popen.returncode

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting; the last diagnostics: {self._diagnostics[-1:]}"
            self._executor.spin_once(0.02)
        return result
