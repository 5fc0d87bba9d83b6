"""What the labels of a simulated window say at a motion boundary, and under a slow readout."""

import numpy as np

from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import steady
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.scene import Layer, Scene
from radflow_ros.training.data import simulated

SIZE = (160, 128)


def test_where_an_edge_has_just_passed_the_motion_is_its_own_and_the_flow_the_backgrounds():
    texture = textures.paint(np.random.default_rng(0), textures.dead_leaves)
    ground = Layer(texture, lambda t: placement((0, 50 * t), 1, 0))
    curtain = Layer(texture, lambda t: placement((200 * (t - 0.1), 0), 1, 0), 1, 1, np.array([[1.0, 0, 0]]))
    window = simulated.simulated_window(Clip(Scene(SIZE, [ground, curtain]), 0.1, 200))
    x, pixels = window.positions[..., 0] - 79.5, window.truth.transpose(1, 2, 0) * (SIZE * 2)
    # In the newest 30% of the window, the edge went from x = -6 to 0.
    for inside, expected in ((x < -7, (0, 5, 0, 5)), ((x > -5) & (x < 0), (20, 0, 0, 5)), (x > 0, (20, 0, 20, 0))):
        assert inside.sum() > 50
        assert np.abs(pixels[inside] - expected).max() < 0.01
    newest = window.since(0.7 * window.span_ns)
    on_events = {tuple(place) for place in window.positions.reshape(-1, 2).tolist() if place[0] % 1 == 0}
    assert len(on_events) > 500
    assert on_events <= set(zip(newest.x.tolist(), newest.y.tolist(), strict=True))


def test_a_slow_readout_is_labelled_as_still(monkeypatch):
    monkeypatch.setattr(simulated, "SWEEP_CHANCE", 1)
    clip = steady(SIZE, 0.1, shift=(60, 20))
    windows = [simulated.simulated_window(clip, np.random.default_rng(seed)) for seed in range(6)]
    swept = [window for window in windows if not window.truth.any()]
    assert len(swept) >= 4
    for window in swept:
        events = window.events
        assert (np.diff(events.t) >= 0).all()
        assert 0 <= events.t[0] <= events.t[-1] <= window.span_ns
        assert min(np.count_nonzero(np.diff(line) < 0) for line in (events.x, events.y)) <= 2
