"""What must not come out as confident flow, and how soon true flow is back."""

import numpy as np
import pytest
from filming import MS, SIZE, estimates, estimator, moving_share, relative_error, sliding

from radflow_ros import Events, open_events


@pytest.mark.parametrize("noise_rate", [0.05, 1.0])
@pytest.mark.parametrize("speed", [30, 200, 3000])
def test_stopped_motion_is_not_reported_again(speed, noise_rate):
    stop = 12 / speed
    moving = sliding(lambda t: speed * min(t, stop), stop, speed, noise_rate=noise_rate)
    still = sliding(lambda t: 0, 0.3, 50, noise_rate=noise_rate)
    assert relative_error(estimates(moving)[-1], (speed, 0)) < 0.1
    results = estimates(Events.joined([moving, Events.of(still.t + moving.t[-1], still.x, still.y, still.p)]))
    after = [result for result in results if result.t_ns > 1e9 * (stop + 1.5 / speed)]
    assert len(after) > 10
    assert max(moving_share(result, speed / 4) for result in after) < 0.002


def test_a_reversal_is_followed_within_a_window():
    results = estimates(sliding(lambda t: -100 * abs(t - 0.2), 0.35, 100))
    assert all(relative_error(result, (-100, 0)) < 0.15 for result in results if result.t_ns > 260 * MS)
    assert all(np.mean(result.flow[..., 0] > 30) < 0.01 for result in results if result.t_ns > 215 * MS)


def test_a_sudden_start_is_followed_at_once():
    results = estimates(sliding(lambda t: 400 * max(t - 0.2, 0), 0.3, 400, noise_rate=1))
    assert all(relative_error(result, (400, 0)) < 0.1 for result in results if result.t_ns > 230 * MS)


def lamp():
    y, x = np.indices(SIZE[::-1])
    return np.exp(-((x - 150) ** 2 + (y - 70) ** 2) / 40**2).astype(np.float32)


STILL_CAMERAS = {
    "noise": {"noise_rate": 5},
    "uneven noise": {"noise_rate": 2, "noisy_pixels": 2000, "noise_on": 0.9},
    "hot pixels": {"hot_pixels": 40, "hot_rate": 3000},
    "mains light": {"flicker": 0.4, "lag": 0.001},
    "mains light, read row by row": {"flicker": 0.3, "flicker_rate": 120, "scan_period": 0.003},
    "a lamp": {"flicker": 0.8, "lag": 0.001, "jitter": 2e-4, "lit": lamp()},
    "motion capture": {"flicker": 0.5, "flicker_rate": 360, "lit": lamp()},
}


@pytest.mark.parametrize("camera", STILL_CAMERAS)
def test_a_still_camera_gives_no_motion(camera):
    results = estimates(sliding(lambda t: 0, 0.25, 50, **STILL_CAMERAS[camera]))
    assert len(results) >= 15
    assert max(moving_share(result, 10) for result in results) < 0.005


def test_real_noise_gives_no_motion(data):
    with open_events(data / "bags/test_data_libcaer_rollover", duration=0.7) as recording:
        results = estimates(Events.joined(list(recording)), recording.size, rate=20)
    assert max(moving_share(result, 10) for result in results) < 0.005


def test_the_readout_of_a_busy_sensor_is_not_motion(data):
    with open_events(data / "prophesee/evt3_sample.raw", size=(1280, 720)) as recording:
        results = estimates(Events.joined(list(recording)), recording.size, rate=500)
    assert moving_share(results[-1], 100) > 0.05
    assert max(moving_share(result, 5000) for result in results) == 0


def test_motion_shows_through_flicker_and_hot_pixels():
    results = estimates(sliding(lambda t: 150 * t, 0.15, 150, flicker=0.1, hot_pixels=20, hot_rate=5000))
    assert relative_error(results[-1], (150, 0)) < 0.12


@pytest.mark.parametrize("count", [1, 2, 5000])
def test_events_of_one_instant_give_invalid_flow(count):
    x, y = np.random.default_rng(0).integers(0, 180, (2, count))
    events = Events.of(np.full(count, 77), x, y, x % 2)
    (result,) = estimates(events)
    assert result.t_ns == 77
    assert np.isnan(result.flow).all()
    assert np.isnan(result.sigma).all()
    (dense,) = estimates(events, dense=True)
    assert not dense.flow.any()
    assert (dense.sigma > 1000).all()


def test_no_events_give_no_estimate():
    flow = estimator()
    assert not list(flow.push(Events.empty()))
    assert flow.flush() is None
    assert np.isnan(flow.estimate_at(5).flow).all()
