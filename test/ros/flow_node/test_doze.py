import numpy as np
import pytest

from radflow_ros.ros.flow_node.doze import Doze

PERIOD_NS, PACKET_NS = 16_666_667, 1_000_000


def played(times_ns, speed):
    """For each estimate, how late the packet that made it due was taken; and how often the intake woke."""
    doze, lateness, wakes, taken_at, due_ns = Doze(), [], 0, 0.0, PERIOD_NS
    for i, t_ns in enumerate(times_ns):
        arrival = 100 + i * PACKET_NS / 1e9 / speed
        if arrival > taken_at:
            taken_at, wakes = max(arrival, doze.until), wakes + 1
        if due_ns != (due_ns := (t_ns // PERIOD_NS + 1) * PERIOD_NS):
            lateness.append(taken_at - arrival)
        doze.follow(taken_at, t_ns, due_ns)
    return np.array(lateness), wakes


@pytest.mark.parametrize("speed", [0.25, 1, 3, 10])
def test_no_estimate_waits_at_any_speed_nor_after_a_jump_back(speed):
    lateness, _ = played([*range(10**9, 2 * 10**9, PACKET_NS)] * 2, speed)
    assert len(lateness) > 115
    assert np.count_nonzero(lateness[2:]) <= 1  # The jump itself cannot be foreseen.
    assert lateness.max() < PERIOD_NS / 1e9


@pytest.mark.parametrize("speed", [1, 3])
def test_most_packets_wake_nobody(speed):
    _, wakes = played(range(10**9, 2 * 10**9, PACKET_NS), speed)
    assert wakes < 0.35 * 1000
