"""What the benchmark sends: packets encoded beforehand, so that sending them costs little. Free of rclpy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.nodes.playlist import JUMP_NS, PACKET_NS, Playlist
from radflow_ros.simulation.clips import drive
from radflow_ros.sources.encode import event_packet
from radflow_ros.sources.recording import Recording

BURST_RATE = 50_000_000  # events a second
BURST_SECONDS = 0.5
_SILENCE_NS = 800_000_000  # Long enough to be a gap for the node, and short enough to be waited for.
_DRIVE_SECONDS = 3.0
_LOST_EVERY = 20
_MAX_EVENTS = 20_000_000  # of the recording; the rest is left out


class Track(NamedTuple):
    t_ns: int  # of the packet's last event; it rises along a tape
    data: bytes
    burst_events: int  # 0 outside a burst


class SimulatedDrive(Recording):
    """For a benchmark that was given no recording."""

    def __init__(self, size: Size) -> None:
        super().__init__("the simulated drive", "simulation")
        self.size = size

    def _read(self, companions: bool) -> Iterator[Events]:
        return drive(self.size, _DRIVE_SECONDS).batches()


def plain_tape(recording: Recording, seconds: float) -> list[Track]:
    """The recording's first `seconds`, to be looped. A short one is repeated, so that no stamp recurs too soon."""
    tape = _Tape(recording, seconds)
    tape.play(2.0)
    return tape.tracks


def soak_tape(recording: Recording) -> list[Track]:
    """Plain play, a silence, lost packets, a burst, and plain play again: to be looped."""
    tape = _Tape(recording, 3.0)
    tape.play(3.0)
    tape.end_ns += _SILENCE_NS
    tape.play(1.0, lossy=True)
    tape.burst()
    tape.play(3.0)
    return tape.tracks


class _Tape:
    def __init__(self, recording: Recording, seconds: float) -> None:
        self._size: Size = recording.size
        self._packets = _first_packets(recording, seconds)
        self._seq = 0
        self.tracks: list[Track] = []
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
            self.tracks.append(Track(self.end_ns, data, len(events) * in_burst))
        self._seq += 1


def _first_packets(recording: Recording, seconds: float) -> list[Events]:
    """Up to the first jump back in time."""
    packets: list[Events] = []
    count = 0
    for t_ns, events in Playlist(recording.size).cues(recording):
        assert isinstance(events, Events)
        if packets and not packets[-1].t[-1] <= t_ns <= packets[0].t[0] + seconds * NS_PER_S:
            break
        packets.append(events)
        if (count := count + len(events)) >= _MAX_EVENTS:
            break
    if not packets:
        raise RadflowError(f"{recording.name} has no events: check it with `radflow info`")
    return packets
