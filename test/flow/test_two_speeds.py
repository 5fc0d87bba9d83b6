"""A fast object before a slow scene, which no one window suits."""

import numpy as np
import pytest
from filming import SIZE, estimates

from radflow_ros import Events, open_events
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.scene import Layer, Scene

HALF, ENTERS = 25, 0.25  # the object's half side in px, and when it comes into view, in seconds


@pytest.mark.parametrize(("slow", "fast"), [(25, 250), (30, 600)])
def test_both_get_their_own_flow(slow, fast):
    rng = np.random.default_rng(2)
    wall, panel = (textures.paint(rng, textures.dead_leaves) for _ in range(2))
    square = np.array([[*normal, HALF] for normal in ((1, 0), (-1, 0), (0, 1), (0, -1))])
    layers = [
        Layer(wall, lambda t: placement((0, slow * t), 1, 0.3)),
        Layer(panel, lambda t: placement((fast * (t - ENTERS) - SIZE[0] / 2 - HALF, 0), 1, 0), 1.2, 0.4, square),
    ]
    last = estimates(Clip(Scene(SIZE, layers), ENTERS + 200 / fast, fast).events())[-1]
    on_object, on_wall = last.flow[75:105, 160:190].reshape(-1, 2), last.flow[:45].reshape(-1, 2)
    for flow, truth in ((on_object, (fast, 0)), (on_wall, (0, slow))):
        errors = np.linalg.norm(flow - truth, axis=1) / max(truth)
        assert np.mean(errors < 0.25) > 0.6
        assert np.mean(errors > 0.6) < 0.02


def test_the_real_spot_has_its_speed(data):
    with open_events(data / "prophesee/evt2_sample.raw", size=(640, 480)) as recording:
        results = estimates(Events.joined(list(recording)), recording.size, rate=200)
    speeds = [
        np.median(np.linalg.norm(np.nan_to_num(each.flow[each.events.y, each.events.x]), axis=1)) for each in results
    ]
    assert speeds == pytest.approx([13_000] * len(results), rel=0.12)
