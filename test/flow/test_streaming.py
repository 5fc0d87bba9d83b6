"""When estimates come, and what the stream's faults do to them."""

import threading
import tracemalloc
from itertools import chain, pairwise

import numpy as np
import pytest
from filming import MS, estimates, estimator, relative_error, sliding
from hypothesis import given, settings
from hypothesis import strategies as st

from radflow_ros import Events

SPEED = (200, 0)


@pytest.fixture(scope="module")
def events():
    return sliding(lambda t: 200 * t, 0.11, 200)


@pytest.fixture(scope="module")
def expected(events):
    return estimates(events)


def later(events, ns):
    return Events.of(events.t + ns, events.x, events.y, events.p)


def assert_same(results, expected):
    assert [(r.t_ns, r.window_ns) for r in results] == [(r.t_ns, r.window_ns) for r in expected]
    np.testing.assert_array_equal([r.flow for r in results], [r.flow for r in expected])


def test_estimates_come_at_the_rate_and_then_at_the_last_event(events):
    stamps = [result.t_ns for result in estimates(events, rate=50)]
    assert stamps == [*(events.t[0] + 20 * MS * np.arange(1, 6)), events.t[-1]]


@settings(max_examples=8)
@given(st.lists(st.floats(0, 1), max_size=30))
def test_batching_changes_nothing(events, expected, cuts):
    flow, edges = estimator(), [0, *sorted(int(cut * len(events)) for cut in cuts), len(events)]
    results = [result for a, b in pairwise(edges) for result in flow.push(events[a:b])]
    assert_same([*results, flow.flush()], expected)
    assert flow.flush() is None


def test_an_estimate_sees_no_later_event(events, expected):
    assert_same(estimates(events[: len(events) * 2 // 3])[:3], expected[:3])


def test_polarity_may_be_signed(events, expected):
    assert_same(estimates(Events.of(events.t, events.x, events.y, 2 * events.p - 1)), expected)


@pytest.mark.parametrize("stray", [{"t": -(10**12)}, {"t": 10**18}, {"x": 240}, {"y": -1}])
def test_a_stray_event_changes_nothing(events, expected, stray):
    middle = len(events) // 2
    extra = {name: getattr(events, name)[middle] for name in "txyp"} | stray
    faulty = Events.of(*(np.insert(getattr(events, name), middle, extra[name]) for name in "txyp"))
    flow = estimator()
    assert_same([*flow.push(faulty), flow.flush()], expected)
    assert flow.drops.total() == 1


@pytest.mark.parametrize("jump_ns", [0, 86_400 * 10**9])
def test_a_loop_or_a_days_gap_starts_afresh(events, expected, jump_ns):
    results = estimates(Events.joined([events, later(events, jump_ns)]))
    assert [result.restarted for result in results] == [False] * 7 + [True] + [False] * 6
    assert [result.t_ns - jump_ns for result in results[7:]] == [result.t_ns for result in expected]
    np.testing.assert_array_equal(results[-1].flow, expected[-1].flow)


def test_a_short_silence_gives_no_estimates_and_spoils_none(events):
    results = estimates(Events.joined([events, later(events, 400 * MS)]))
    assert not [result for result in results if 130 * MS < result.t_ns < 400 * MS]
    assert all(relative_error(result, SPEED) < 0.1 for result in results if result.t_ns > 430 * MS)


def test_a_burst_is_thinned_without_bias_and_reported(events):
    flow = estimator()
    list(flow.push(events[np.repeat(np.arange(len(events)), 60)]))
    last = flow.flush()
    assert len(last.window_events) <= flow.settings.max_window_events
    assert flow.drops["thinned_windows"] >= 6
    assert np.nanmedian(last.flow[..., 0]) == pytest.approx(200, rel=0.04)


def test_flow_is_nan_away_from_events_unless_dense(events):
    left = events[events.x < 100]
    sparse, dense = (estimates(left, dense=dense)[-1] for dense in (False, True))
    assert np.isnan(sparse.flow[:, 115:]).all()
    np.testing.assert_array_equal(np.isnan(sparse.sigma), np.isnan(sparse.flow[..., 0]))
    assert np.isfinite(dense.flow).all()
    assert dense.sigma[:, 140:].mean() > dense.sigma[:, :90].mean() > 0
    known = np.isfinite(sparse.flow)
    np.testing.assert_allclose(sparse.flow[known], dense.flow[known], atol=1e-3)


def test_samples_agree_with_the_images(events):
    result = estimates(events[events.x < 100])[-1]
    y, x = np.indices(result.sigma.shape).reshape(2, -1)
    flow, sigma, valid = result.sample(x, y)
    assert (valid == np.isfinite(result.sigma).ravel()).mean() > 0.999
    np.testing.assert_allclose(flow[valid], result.flow[y[valid], x[valid]], atol=1e-2)
    np.testing.assert_allclose(sigma[valid], result.sigma[y[valid], x[valid]], atol=1e-2)


def test_a_smaller_image_is_in_its_own_pixels(expected):
    last = expected[-1]
    flow, sigma = last.flow_at((120, 90)), last.sigma_at((120, 90))
    assert flow.shape == (90, 120, 2)
    assert np.nanmedian(flow[..., 0]) == pytest.approx(100, rel=0.05)
    assert np.nanmedian(sigma) == pytest.approx(np.nanmedian(last.sigma) / 2, rel=0.05)


def test_estimate_at_ends_exactly_there(events):
    flow = estimator()
    list(flow.push(events[events.t <= 77 * MS + 1]))
    result = flow.estimate_at(77 * MS + 1)
    assert result.t_ns == 77 * MS + 1
    assert relative_error(result, SPEED) < 0.1


def test_live_use_takes_the_newest_window_once(events):
    flow = estimator()
    flow.add(events[events.t < 10 * MS])
    assert not flow.due
    flow.add(events[events.t >= 10 * MS])
    assert flow.due
    result = flow.estimate()
    assert result.t_ns == events.t[-1]
    assert relative_error(result, SPEED) < 0.1
    assert not flow.due
    assert flow.estimate() is None


def test_adding_and_estimating_on_two_threads(events):
    flow, results = estimator(), []
    batches = [events[start : start + 50] for start in range(0, len(events), 50)]
    adder = threading.Thread(target=lambda: [flow.add(batch) for batch in batches * 10])
    adder.start()
    while adder.is_alive():
        results.append(flow.estimate())
    last = [result for result in (*results, flow.flush()) if result][-1]
    assert last.t_ns == events.t[-1]
    assert relative_error(last, SPEED) < 0.1


def test_reset_forgets_the_events(events, expected):
    flow = estimator()
    flow.add(events)
    flow.reset()
    assert flow.estimate() is None
    assert_same([*flow.push(events), flow.flush()], expected)


def test_push_computes_an_estimate_only_when_it_is_asked_for(events):
    flow = estimator(rate=1000)
    next(flow.push(events))
    assert flow.due_ns <= events.t[0] + 2 * MS


def test_events_count_even_if_the_estimates_are_ignored(events, expected):
    flow, half = estimator(), len(events) // 2
    first = Events.joined([events[:half]])
    flow.push(first)
    first.x[:] = 0  # as by a reader that reuses its arrays
    next(flow.push(events[half:]))
    assert_same([flow.flush()], expected[-1:])


def test_estimates_may_be_read_after_later_calls(events, expected):
    flow, half = estimator(), len(events) // 2
    assert_same(list(chain(flow.push(events[:half]), flow.push(events[half:]), [flow.flush()])), expected)


@pytest.mark.parametrize("read", [list, id])
def test_memory_does_not_grow_with_the_rate(events, read):
    def peak(rate):
        flow = estimator(rate=rate)
        tracemalloc.start()
        read(result.t_ns for result in flow.push(events))
        flow.flush()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(400) < 1.5 * peak(50)
