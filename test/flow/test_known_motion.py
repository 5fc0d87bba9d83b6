"""Sign, unit and stamp. The true flow is written out here, not taken from the simulator."""

import numpy as np
import pytest
from filming import MS, estimates, estimator, relative_error, sliding

from radflow_ros import Events
from radflow_ros.simulation.clips import steady

EPOCH = 1_700_000_000_123_456_789


def true_flow(size, shift=(0, 0), zoom=0, turn=0):
    x, y = np.meshgrid(*(np.arange(side) - (side - 1) / 2 for side in size))
    return np.stack([shift[0] + zoom * x - turn * y, shift[1] + zoom * y + turn * x], axis=-1)


def check(size, seconds, limit, scored=1, **motion):
    events = steady(size, seconds, **motion).events()
    events = Events.of(events.t + EPOCH, events.x, events.y, events.p)
    results = estimates(events, size, rate=20)[-scored:]
    last = results[-1]
    assert last.flow.shape == (size[1], size[0], 2)
    assert last.sigma.shape == (size[1], size[0])
    assert last.flow.dtype == last.sigma.dtype == np.float32
    assert last.t_ns == events.t[-1]
    assert np.mean([relative_error(result, true_flow(size, **motion)) for result in results]) < limit


@pytest.mark.parametrize("size", [(240, 180), (346, 260), (640, 480), (1280, 720)])
@pytest.mark.parametrize("shift", [(30, 0), (0, 3000)])
def test_right_and_down_at_any_speed_and_size(size, shift):
    check(size, min(0.5, size[0] / 25 / max(shift)), 0.08, shift=shift)


def test_ten_pixels_a_second_on_the_largest_sensor():
    """One estimate's error scatters by 0.012 with the order of simultaneous events, which depends on the processor."""
    check((1280, 720), 1, 0.075, scored=10, shift=(8, -6))


@pytest.mark.parametrize(
    "motion", [{"shift": (-3000, 0)}, {"shift": (0, -30)}, {"zoom": 1}, {"zoom": -20}, {"turn": 0.3}, {"turn": -20}]
)
def test_left_up_zoom_and_turn(motion):
    speed = np.linalg.norm(true_flow((346, 260), **motion), axis=-1).mean()
    check((346, 260), 14 / speed, 0.08, **motion)


@pytest.mark.parametrize("size", [(128, 128), (97, 211)])
def test_small_and_odd_sensors(size):
    check(size, 0.05, 0.12, shift=(150, -100))


def test_a_bare_bar_that_owes_nothing_to_the_simulator():
    """A bright 12×80 px bar moves right at 200 px/s: ON events at its front, OFF at its back."""
    column, row, on = (axis.ravel() for axis in np.meshgrid(np.arange(60, 180), np.arange(50, 130), [0, 1]))
    t = (column - 12 * on) * 5 * MS + np.random.default_rng(0).integers(0, 2 * MS, len(column))
    order = np.argsort(t)
    events = Events.of(t, column, row, on)[order[(t[order] > 320 * MS) & (t[order] < 600 * MS)]]
    assert relative_error(estimates(events)[-1], (200, 0)) < 0.12


def test_the_flow_is_that_of_the_stamp_while_speeding_up():
    for result in estimates(sliding(lambda t: 40 * t + 200 * t * t, 0.4, 200))[8:]:
        assert relative_error(result, (40 + 400 * result.t_ns / 1e9, 0)) < 0.12


def test_the_window_follows_the_speed():
    for speed in (50, 2000):
        last = estimates(sliding(lambda t, speed=speed: speed * t, 25 / speed, speed))[-1]
        assert last.window_ns / 1e9 * speed == pytest.approx(0.055 * 150, rel=0.3)


@pytest.mark.parametrize("name", ["ecd_boxes_rotation", "ecd_shapes_rotation", "mvsec_indoor_flying1"])
def test_real_recordings(data, name):
    clip = np.load(data / name / "truth.npz")
    events = Events.of(np.rint(clip["t"] * 1e9).astype(np.int64), clip["x"], clip["y"], clip["p"])
    last = estimates(events, tuple(clip["size"]))[-1]
    newest = slice(-len(events) // 8, None)
    truth = clip["flow_instant" if "flow_instant" in clip else "flow"][newest]
    error = np.linalg.norm(np.nan_to_num(last.flow[events.y[newest], events.x[newest]]) - truth, axis=1)
    assert error.mean() / np.linalg.norm(truth, axis=1).mean() < 0.15


def test_sigma_knows_from_earlier_windows_whether_the_motion_is_steady():
    even, cold = sliding(lambda t: 150 * t, 0.25, 260), estimator()
    shaken = sliding(lambda t: 150 * t + 1.5 * np.sin(2 * np.pi * 8 * t), 0.25, 260)
    cold.add(even)
    assert np.nanmedian(estimates(even)[-1].sigma) < 0.9 * np.nanmedian(cold.flush().sigma)
    results = estimates(shaken)
    sigma = np.nanmean([result.sigma for result in results])
    misses = [result.flow - (150 + 24 * np.pi * np.cos(16e-9 * np.pi * result.t_ns), 0) for result in results]
    assert np.nanmean(np.linalg.norm(misses, axis=-1)) == pytest.approx(sigma, rel=0.3)


def test_flow_knows_from_earlier_windows_how_the_speed_changes():
    events = sliding(lambda t: 150 * t + 15 * np.sin(5 * t), 0.75, 230)
    errors = []
    for streamed in estimates(events)[15::5]:
        cold, truth = estimator(), (150 + 75 * np.cos(5e-9 * streamed.t_ns), 0)
        cold.add(events[events.t <= streamed.t_ns])
        errors.append([relative_error(result, truth) for result in (streamed, cold.flush())])
    with_history, without = np.mean(errors, axis=0)
    assert with_history < 0.85 * without
