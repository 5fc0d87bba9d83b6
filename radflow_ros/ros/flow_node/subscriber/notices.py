"""Habits of a driver that cost the user something. Each is logged once. Free of rclpy."""

from __future__ import annotations

from collections import Counter

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.events.coarse_times import CoarseTimes
from radflow_ros.io.codecs.messages import Packet
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.settings import NodeSettings

_PACKETS_IN_A_ROW = 3  # A single packet may be odd by chance.
_LONG_PACKET_PERIODS = 1.25  # From here on, a fifth of the estimates are lost.
_FAR_SECONDS = 1.0  # No driver stamps a packet this long after its events.


class Notices:
    """Of one source of events."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._streaks: Counter[str] = Counter()
        self._clock_warning = ""
        self._coarse_times = CoarseTimes()

    def check(self, packet: Packet, settings: NodeSettings) -> None:
        if len(packet.events):
            first_ns, last_ns = packet.events.t.item(0), packet.events.t.item(-1)
            self._check_length((last_ns - first_ns) / NS_PER_S, settings.rate)
            self._check_steps(packet)
            if settings.stamp == "sensor":
                self._check_clock(last_ns, packet.stamp_ns)

    def close(self) -> None:
        self._health.end("clock")

    def _check_length(self, seconds: float, rate: float) -> None:
        if self._persists("length", seconds * rate > _LONG_PACKET_PERIODS):
            self._health.notice(
                "length",
                f"the driver's packets are {1000 * seconds:.0f} ms long, which limits the flow to about "
                f"{1 / seconds:.0f} Hz although rate is {rate:g}: make the driver send shorter ones",
            )

    def _check_steps(self, packet: Packet) -> None:
        self._coarse_times.add(packet.events.t)
        if step_ns := self._coarse_times.step_ns:
            self._health.notice(
                "steps",
                f"the timestamps are coarse, in steps of {step_ns / 1e6:.3g} ms, so fast motion will be missed: "
                "give each event its own time, or run the simulator at a higher frame rate",
            )

    def _check_clock(self, event_ns: int, header_ns: int) -> None:
        """This one also stays in the diagnostics, for as long as the clocks are apart."""
        # Some drivers send no stamp, and dv-ros2 sends its seconds as nanoseconds.
        is_stamped = header_ns > 0 and abs(header_ns - event_ns // NS_PER_S) > 1
        behind = (header_ns - event_ns) / NS_PER_S if is_stamped else 0
        if self._persists("clock", abs(behind) > _FAR_SECONDS):
            self._clock_warning = self._clock_warning or (
                f"the events' clock is {abs(behind):.0f} s {'behind' if behind > 0 else 'ahead of'} the header stamps. "
                "The outputs keep the events' clock, like the driver's IMU; for the headers' clock, set `stamp: host`"
            )
            self._health.begin("clock", self._clock_warning)
        elif self._clock_warning and abs(behind) < _FAR_SECONDS / 2:
            self._clock_warning = ""
            self._health.end("clock")

    def _persists(self, habit: str, is_seen: bool) -> bool:
        self._streaks[habit] = self._streaks[habit] + 1 if is_seen else 0
        return self._streaks[habit] >= _PACKETS_IN_A_ROW
