"""What the benchmark sends: packets encoded beforehand, so that sending them costs little. Free of rclpy."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radflow_ros.evaluation.timing import Stream, packets
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.io.codecs.encode import PACKET_NS, event_packet
from radflow_ros.ros.player.playlist import JUMP_NS

BURST_RATE = 50_000_000  # events a second
BURST_SECONDS = 0.5
_SILENCE_NS = 800_000_000  # Long enough to be a gap for the node, and short enough to be waited for.
_LOST_EVERY = 20


class SentPacket(NamedTuple):
    t_ns: int  # of the packet's last event; it rises along the sequence
    data: bytes
    burst_events: int  # 0 outside a burst


def plain_sequence(stream: Stream) -> list[SentPacket]:
    """To be looped. A short stream is repeated with later times, so that each stamp in flight names one packet."""
    sequence = _Sequence(stream, stream.seconds)
    sequence.play(1.0)
    return sequence.sent


def soak_sequence(stream: Stream) -> list[SentPacket]:
    """Plain play, a silence, lost packets, a burst, and plain play again: to be looped."""
    sequence = _Sequence(stream, 3.0)
    sequence.play(3.0)
    sequence.end_ns += _SILENCE_NS
    sequence.play(1.0, lossy=True)
    sequence.burst()
    sequence.play(3.0)
    return sequence.sent


class _Sequence:
    def __init__(self, stream: Stream, seconds: float) -> None:
        events, self._size = stream.events, stream.size
        self._packets = list(packets(events[events.t <= events.t[0] + round(seconds * NS_PER_S)]))
        self._seq = 0
        self.sent: list[SentPacket] = []
        self.end_ns = NS_PER_S

    def play(self, seconds: float, lossy: bool = False) -> None:
        """Whole passes, for at least this long. Between them time jumps, so that the node restarts as at a loop."""
        first_ns, last_ns = self._packets[0].t.item(0), self._packets[-1].t.item(-1)
        for repeat in range(int(np.ceil(seconds * NS_PER_S / (last_ns - first_ns + PACKET_NS)))):
            shift_ns = self.end_ns + (2 * JUMP_NS if repeat else 1) - first_ns
            for packet in self._packets:
                self._add(replace(packet, t=packet.t + shift_ns), lost=lossy and self._seq % _LOST_EVERY == 0)

    def burst(self) -> None:
        rng, count = np.random.default_rng(0), BURST_RATE * PACKET_NS // NS_PER_S
        steps = 1 + np.arange(count) * PACKET_NS // count
        for _ in range(round(BURST_SECONDS * NS_PER_S / PACKET_NS)):
            x, y, p = (rng.integers(0, high, count, np.int16) for high in (*self._size, 2))
            self._add(Events.of(self.end_ns + steps, x, y, p), in_burst=True)

    def _add(self, events: Events, lost: bool = False, in_burst: bool = False) -> None:
        self.end_ns = events.t.item(-1)
        if not lost:
            data = event_packet(events, self._size, self._seq, "camera")
            self.sent.append(SentPacket(self.end_ns, data, len(events) * in_burst))
        self._seq += 1
