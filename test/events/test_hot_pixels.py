import numpy as np
import pytest

from radflow_ros.events.batch import Events
from radflow_ros.events.hot_pixels import HotPixelFilter

SIZE = (64, 48)


def events_of(counts):
    y, x = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
    order = np.random.default_rng(0).permutation(len(x))
    return Events.of(np.arange(len(x)), x[order], y[order], order % 2)


def counts_of(events, size=SIZE):
    return np.bincount(events.y.astype(int) * size[0] + events.x, minlength=size[0] * size[1]).reshape(size[::-1])


@pytest.mark.parametrize("background", [0.0, 0.05, 3.0])
def test_single_pixels_pairs_and_clumps_go_and_the_rest_stays(background):
    counts = np.random.default_rng(0).poisson(background, SIZE[::-1])
    hot = np.zeros(counts.shape, bool)
    hot[0, 0] = hot[-1, -1] = hot[10, 10:12] = hot[30:32, 40:42] = True
    filtered = HotPixelFilter(SIZE)(events_of(np.where(hot, 60, counts)))
    assert np.array_equal(counts_of(filtered), np.where(hot, 0, counts))
    assert np.all(np.diff(filtered.t) > 0)


def test_strong_thin_edges_stay_and_windows_are_judged_alone():
    hot_filter, counts = HotPixelFilter(SIZE), np.zeros(SIZE[::-1], int)
    counts[20, 30] = 500
    assert len(hot_filter(events_of(counts))) == 0
    counts[20:22, :] = 40
    counts[30:42, 5:8] = 90
    assert np.array_equal(counts_of(hot_filter(events_of(counts))), counts)


def test_the_pan_clips_hot_pair_goes_and_its_edges_stay(data):
    clip = np.load(data / "evbench_pan_tilt" / "truth.npz")
    t = clip["t"] - clip["t"][0]
    events = Events.of((t * 1e9).astype(np.int64), clip["x"], clip["y"], clip["p"])[(t > 0.4) & (t < 0.58)]
    filtered = HotPixelFilter((240, 180))(events)
    assert counts_of(filtered, (240, 180))[109:111, 27].tolist() == [0, 0]
    assert len(filtered) > 0.99 * len(events)
