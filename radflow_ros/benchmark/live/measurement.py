"""Runs the real flow node as another process, sends it packets, and measures what comes back. Linux only."""

from __future__ import annotations

import bisect
import itertools
import math
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from radflow_ros.benchmark.live.packet_sequence import SentPacket
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.footprint import memory_bytes
from radflow_ros.io.codecs.packet_header import header_stamp
from radflow_ros.ros.child import python, started
from radflow_ros.ros.player.event_publisher import EventPublisher
from radflow_ros.ros.player.playlist import Pacer
from radflow_ros.ros.probe import probing

_LEAD_SECONDS = 1.0  # Sent before measuring starts, as the node is slow on its first packets.
_DRAIN_SECONDS = 0.6
_IDLE_SECONDS = 2.0


class Arrival(NamedTuple):
    """A flow image. Times here are `time.monotonic()`."""

    sent_at: float  # of the packet that held its last event
    received_at: float


class Burst(NamedTuple):
    began_at: float
    ended_at: float
    events: int


@dataclass
class Measurement:
    began_at: float = 0.0
    ended_at: float = 0.0
    cpu_seconds: float = 0.0
    idle_share: float = 0.0  # of a core, once the events have ceased
    start_seconds: float = 0.0  # from starting the process to its first flow
    peak_bytes: int = 0
    resident_bytes: list[int] = field(default_factory=list)  # once a second
    arrivals: list[Arrival] = field(default_factory=list)
    bursts: list[Burst] = field(default_factory=list)
    reports: list[dict[str, str]] = field(default_factory=list)  # the node's diagnostics


def measure(sequence: list[SentPacket], seconds: float, node_arguments: Sequence[str], stalled: bool) -> Measurement:
    """`node_arguments` are ROS arguments for the node. `stalled` adds a subscriber that takes nothing."""
    namespace = f"/radflow_bench_{os.getpid()}"  # Away from whatever else runs in this domain.
    remaps = ["--ros-args", "-r", f"__ns:={namespace}", "-r", "/diagnostics:=diagnostics"]
    with (
        python("-m", "radflow_ros.ros.probe", *remaps) if stalled else nullcontext(),
        started("flow_node", *remaps, "--log-level", "error", *node_arguments) as flow_node,
    ):
        run = _Run(flow_node, sequence)
        with probing(remaps, run.on_flow, run.on_diagnostics) as camera:
            return run.send(camera, seconds)


class _Run:
    def __init__(self, flow_node: subprocess.Popen[bytes], sequence: list[SentPacket]) -> None:
        self._flow_node, self._sequence = flow_node, sequence
        self._times_ns = [packet.t_ns for packet in sequence]
        self._sent_at = [0.0] * len(sequence)
        self._pacer, self._packets = Pacer(), itertools.cycle(enumerate(sequence))
        self._result = Measurement()
        self._started_at, self._first_flow_at = time.monotonic(), math.inf

    def send(self, camera: EventPublisher, seconds: float) -> Measurement:
        camera.wait_for_subscriber(self._check_alive)
        self._send_for(camera, _LEAD_SECONDS)

        result = self._result = Measurement(began_at=time.monotonic())
        cpu_before = self._cpu_seconds()
        while (left := result.began_at + seconds - time.monotonic()) > 0:
            self._send_for(camera, min(left, 1.0))
            self._check_alive()
            result.resident_bytes.append(memory_bytes(self._flow_node.pid, "VmRSS"))
        result.ended_at = time.monotonic()
        result.cpu_seconds, result.peak_bytes = (
            self._cpu_seconds() - cpu_before,
            memory_bytes(self._flow_node.pid, "VmHWM"),
        )
        reports = list(result.reports)
        time.sleep(_DRAIN_SECONDS)
        cpu_before = self._cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        idle_share = (self._cpu_seconds() - cpu_before) / _IDLE_SECONDS
        return replace(
            result, reports=reports, idle_share=idle_share, start_seconds=self._first_flow_at - self._started_at
        )

    def _send_for(self, camera: EventPublisher, seconds: float) -> None:
        end, bursts = time.monotonic() + seconds, self._result.bursts
        while time.monotonic() < end:
            index, packet = next(self._packets)
            self._pacer.wait_for(packet.t_ns)
            now = self._sent_at[index] = time.monotonic()
            camera.publish(packet.data)
            if packet.burst_events:
                if not (bursts and self._sequence[index - 1].burst_events):
                    bursts.append(Burst(self._sent_at[index - 1], now, 0))
                bursts[-1] = Burst(bursts[-1].began_at, now, bursts[-1].events + packet.burst_events)

    def on_flow(self, raw: bytes) -> None:
        now = time.monotonic()
        self._first_flow_at = min(self._first_flow_at, now)
        sent_at = self._sent_at[bisect.bisect_left(self._times_ns, header_stamp(raw))]
        if sent_at >= self._result.began_at:
            self._result.arrivals.append(Arrival(sent_at, now))

    def on_diagnostics(self, values: dict[str, str]) -> None:
        self._result.reports.append(values)

    def _check_alive(self) -> None:
        if (code := self._flow_node.poll()) is not None:
            raise RadflowError(f"the flow node ended with exit code {code}: its own message is above")

    def _cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self._flow_node.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
