"""What the node says once about a driver's habits."""

from types import SimpleNamespace

import numpy as np
import pytest

from radflow_ros import Events
from radflow_ros.io.codecs.messages import Packet
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.flow_node.subscriber.notices import Notices
from radflow_ros.settings import NodeSettings

MS, SECOND = 10**6, 10**9


def heard(packet_ms=4, step_ns=1000, header=lambda t: t + 11 * MS, **settings):
    """The log and the standing problems after 50 packets."""
    log = []
    health = Health(SimpleNamespace(warning=log.append))
    notices = Notices(health)
    times = 1_700_000_000 * SECOND + np.arange(5000) * (packet_ms * MS // 100) // step_ns * step_ns
    for t in times.reshape(50, -1):
        packet = Packet(Events.of(t, *np.zeros((3, 100), int)), (8, 8), "", header(int(t[-1])))
        notices.check(packet, NodeSettings(**settings))
    return log, health.close_period().problems


@pytest.mark.parametrize(
    "stream",
    [
        {},
        {"packet_ms": 33, "rate": 30},
        {"header": lambda t: 0},
        {"header": lambda t: t // SECOND},  # dv-ros2
        {"header": lambda t: t + 3600 * SECOND, "stamp": "host"},
    ],
)
def test_nothing_is_said_of_an_ordinary_driver(stream):
    assert heard(**stream) == ([], [])


@pytest.mark.parametrize(
    ("stream", "words", "is_problem"),
    [
        ({"packet_ms": 33}, "33 ms long, which limits the flow to about 31 Hz although rate is 60", False),
        ({"step_ns": 10 * MS}, "coarse, in steps of 10 ms", False),
        ({"header": lambda t: t + 3600 * SECOND}, "3600 s behind", True),
        ({"header": lambda t: t - 37 * SECOND}, "37 s ahead of", True),
    ],
)
def test_each_habit_is_logged_once(stream, words, is_problem):
    (line,), problems = heard(**stream)
    assert words in line
    assert [problem.text for problem in problems] == [line] * is_problem
