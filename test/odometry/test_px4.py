from itertools import pairwise

import numpy as np
import pytest
from exact_flow import FISHEYE, ExactResult

from radflow_ros.odometry.px4 import HOVER_QUALITY, FlowIntegrator

MS = 10**6
TIMES = [t * MS for t in (1000, 1016, 1033, 1090, 1095, 1200)]


def optical(forward, right, down):
    """A camera that looks down with the top of its image forward."""
    return right, -forward, down


@pytest.mark.parametrize(
    ("turn", "flight", "expected"),
    [
        ((0, 0, 0), (1, 0, 0), (0, 0.5)),
        ((0, 0, 0), (0, 1, 0), (-0.5, 0)),
        ((0.3, 0, 0), (0, 0, 0), (0.3, 0)),
        ((0, 0.3, 0), (0, 0, 0), (0, 0.3)),
        ((0, 0, 1), (0, 0, 0.5), (0, 0)),
    ],
)
def test_signs_and_sums_follow_px4s_axes(turn, flight, expected):
    integrator = FlowIntegrator(FISHEYE)
    first, *steps = (integrator.update(ExactResult(FISHEYE, optical(*turn), optical(*flight), t_ns=t)) for t in TIMES)
    assert first is None
    assert [(step.t_ns - step.span_ns, step.t_ns) for step in steps] == list(pairwise(TIMES))
    assert np.sum([(step.x, step.y) for step in steps], axis=0) / 0.2 == pytest.approx(expected, abs=0.005)
    assert all(200 < step.quality <= 255 for step in steps)


@pytest.mark.parametrize(("speed", "events", "quality"), [(0.1, 50, HOVER_QUALITY), (0.1, 50_000, 0), (3, 50, 0)])
def test_a_hover_goes_on_but_flicker_and_sudden_darkness_are_invalid(speed, events, quality):
    integrator = FlowIntegrator(FISHEYE)
    integrator.update(ExactResult(FISHEYE, velocity=(speed, 0, 0), t_ns=TIMES[0]))
    for t in TIMES[1:]:
        blind = ExactResult(FISHEYE, t_ns=t, count=events)
        blind.valid = False
        step = integrator.update(blind)
        assert step.quality == quality
    assert (step.x, step.y) == (0, 0)


def test_a_hover_needs_texture_to_have_been_seen():
    integrator = FlowIntegrator(FISHEYE)
    integrator.update(ExactResult(FISHEYE, t_ns=TIMES[0], count=5))
    assert integrator.update(ExactResult(FISHEYE, t_ns=TIMES[1], count=5)).quality == 0
    assert integrator.idle(TIMES[2]).quality == 0


def test_silence_is_covered_once_and_nothing_is_summed_across_a_jump():
    integrator = FlowIntegrator(FISHEYE)
    integrator.update(ExactResult(FISHEYE, t_ns=1000 * MS))
    assert integrator.idle(1100 * MS).span_ns == 100 * MS
    assert integrator.update(ExactResult(FISHEYE, t_ns=1090 * MS)) is None
    assert integrator.update(ExactResult(FISHEYE, t_ns=1110 * MS)).span_ns == 10 * MS
    looped = ExactResult(FISHEYE, t_ns=5 * MS)
    looped.restarted = True
    assert integrator.update(looped) is None
    assert integrator.update(ExactResult(FISHEYE, t_ns=25 * MS)).span_ns == 20 * MS
