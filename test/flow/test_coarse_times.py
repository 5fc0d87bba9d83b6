"""Timestamps that come in steps of milliseconds."""

import numpy as np
import pytest
from filming import MS, estimates, estimator, relative_error, sliding

from radflow_ros import Events, open_events


@pytest.fixture(scope="module")
def events():
    return sliding(lambda t: 200 * t, 0.2, 200)


def stepped(events, step_ns):
    """Within a step, they come row by row."""
    t = events.t // step_ns * step_ns
    return Events.of(t, events.x, events.y, events.p)[np.lexsort((events.x, events.y, t))]


@pytest.mark.parametrize("step_ns", [MS, 4 * MS, 10 * MS, 12_345_678])
def test_flow_and_sigma_are_right(events, step_ns):
    results = [result for result in estimates(stepped(events, step_ns)) if result.t_ns > 100 * MS]
    assert np.mean([relative_error(result, (200, 0)) for result in results]) < 0.1
    assert max(np.nanmedian(result.sigma) for result in results) < 30
    assert all((np.diff(result.window_events.t) >= 0).all() for result in results)
    assert all(result.window_events.t[-1] <= result.t_ns for result in results)


def test_dithering_is_not_reported_as_a_loss(events):
    flow = estimator()
    list(flow.push(stepped(events, 10 * MS)))
    assert not flow.drops


def test_the_reported_case(data):
    with open_events(data.parent / "cases/stamps_every_10ms.h5", size=(96, 72), time_unit="us") as recording:
        results = estimates(Events.joined(list(recording)), recording.size)
    assert np.mean([relative_error(result, (100, -50)) for result in results[5:]]) < 0.1
