"""The order and pace of what the player sends."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros import Events
from radflow_ros.io.recording import Companion
from radflow_ros.ros.player import playlist
from radflow_ros.ros.player.playlist import Pacer, Playlist

MS = 1_000_000
START_NS = 50_000 * MS


def steady_events(milliseconds, start_ns=START_NS):
    t = start_ns + np.arange(10 * milliseconds) * 100_000
    return Events.of(t, t % 7, t % 5, t % 2)


def imu(stamp_ns):
    return Companion("/imu", "sensor_msgs/msg/Imu", b"", stamp_ns)


@given(st.lists(st.integers(0, 1000), max_size=30))
def test_packets_do_not_depend_on_how_the_events_came(cuts):
    events = steady_events(100)
    edges = [0, *sorted(cuts), len(events)]
    cues = list(Playlist((8, 8)).cues(events[start:end] for start, end in pairwise(edges)))
    assert [len(cue.item) for cue in cues] == [40] * 25
    assert np.array_equal(Events.joined([cue.item for cue in cues]).t, events.t)
    assert all(cue.t_ns == cue.item.t[-1] for cue in cues)


def test_companions_recorded_ahead_of_their_events_go_out_at_their_stamps():
    recorded = []
    for start_ns in range(START_NS, START_NS + 99 * MS, 33 * MS):
        recorded += [*(imu(start_ns + step * MS) for step in range(1, 33, 5)), steady_events(33, start_ns)]
    cues = list(Playlist((8, 8)).cues(recorded))
    assert [cue.t_ns for cue in cues] == sorted(cue.t_ns for cue in cues)
    assert [cue.t_ns for cue in cues if isinstance(cue.item, Companion)] == [
        item.stamp_ns for item in recorded if isinstance(item, Companion)
    ]


@pytest.mark.parametrize("stamp_ns", [0, 10**18])
def test_companions_on_another_clock_neither_wait_nor_set_the_pace(stamp_ns):
    cues = list(Playlist((8, 8)).cues([steady_events(20), imu(stamp_ns), steady_events(20, START_NS + 20 * MS)]))
    assert all(START_NS <= cue.t_ns <= START_NS + 40 * MS for cue in cues)
    assert [isinstance(cue.item, Companion) for cue in cues].index(True) == 4


def test_companions_keep_their_pace_where_events_cease():
    stamps = range(START_NS + 25 * MS, START_NS + 5000 * MS, 5 * MS)
    cues = list(Playlist((8, 8)).cues([steady_events(20), *map(imu, stamps), steady_events(20, START_NS + 5000 * MS)]))
    assert [cue.t_ns for cue in cues if isinstance(cue.item, Companion)] == list(stamps)
    assert [cue.t_ns for cue in cues] == sorted(cue.t_ns for cue in cues)


class StoppedClock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_the_pace_skips_jumps_and_does_not_rush_after_a_pause(monkeypatch):
    clock = StoppedClock()
    monkeypatch.setattr(playlist, "time", clock)
    pacer = Pacer(speed=0.5)

    def waits(*milliseconds):
        before = clock.now
        for each in milliseconds:
            pacer.wait_for(each * MS)
        return clock.now - before

    assert waits(1000, 1100, 1200) == pytest.approx(0.4)
    assert waits(86_400_000, 0) == 0
    clock.now += 60
    assert waits(*range(10, 1001, 10)) == pytest.approx(2, abs=0.15)
