"""Scenes that mislead a twist or an autopilot, from a simulator that shares no code with ours."""

from functools import cache
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pytest

from radflow_ros import Events, FlowEstimator
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.px4 import HOVER_QUALITY, FlowIntegrator
from radflow_ros.odometry.twist.estimator import TwistEstimator


@pytest.fixture(scope="module")
def scenes(data):
    spec = spec_from_file_location("shared_hard_scenes", data.parent / "hard_scenes.py")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def outputs(scenes):
    return cache(lambda name, *arguments: Outputs(getattr(scenes, name)(*arguments)))


class Outputs:
    """Arrays with a row for each twist, or for each message to PX4."""

    def __init__(self, scene):
        camera, twists, flows = Camera(scene.size, *scene.intrinsics), [], []
        estimator, integrator = TwistEstimator(camera), FlowIntegrator(camera)
        events = Events.of(np.rint(scene.t * 1e9).astype(np.int64), scene.x, scene.y, scene.p)
        for result in FlowEstimator(scene.size).push(events):
            seconds = result.t_ns / 1e9
            if twist := estimator.estimate(result):
                deviation = np.sqrt(np.diag(twist.angular_covariance))
                error = np.abs(twist.angular - scene.omega(seconds))
                twists.append([seconds, error.max(), deviation.max(), (error / deviation).max()])
            if flow := integrator.update(result):
                wx, wy, _ = scene.omega(seconds - flow.span_ns / 2e9)
                flows.append(
                    [seconds, flow.quality, np.hypot(*np.divide((flow.x, flow.y), flow.span_ns / 1e9) - (-wy, wx))]
                )
        self.times, self.errors, self.deviations, self.sigmas_off = np.reshape(twists, (-1, 4)).T
        self.px4_times, self.qualities, self.px4_errors = np.array(flows).T


def slowing(time):
    """Pixels travelled: 100 px/s, and from 0.2 s an even slowing to rest at 0.5 s."""
    braked = np.clip(time - 0.2, 0, 0.3)
    return 100 * (min(time, 0.2) + braked - braked**2 / 0.6)


@pytest.mark.parametrize(
    "scene",
    [
        ("lone_edge",),
        ("stripes",),
        ("fan",),
        ("vibration",),
        ("moving_object",),
        ("snow",),
        ("vibration", 12, 3, 150, 0.5),
    ],
    ids=str,
)
def test_the_covariance_covers_false_rotation(outputs, scene):
    """The last scene loses its flow at each turn, in windows that are thinned."""
    assert len(outputs(*scene).times) > 25
    assert np.mean(outputs(*scene).sigmas_off > 3) <= 0.05


@pytest.mark.parametrize(("name", "best"), [("moving_object", 0), ("fan", 0), ("stripes", 0), ("snow", 95)])
def test_px4_is_not_told_to_trust_what_passes_a_still_camera_or_runs_along_lines(outputs, name, best):
    assert outputs(name).qualities.max() <= best
    assert np.median(outputs(name).qualities) <= 2 / 3 * best


@pytest.mark.parametrize("scene", [("sparse", 1, 200), ("sparse", 0, 300), ("roi",)], ids=["dot", "blank", "roi"])
def test_px4_gets_the_measured_flow_or_quality_0_where_little_is_seen(outputs, scene):
    found = outputs(*scene)
    assert len(found.qualities) > 40
    assert (found.px4_errors[found.qualities > 0] < 0.25).all()
    assert np.median([0, *found.px4_errors[found.qualities > 0]]) < 0.1


def test_a_stop_is_a_rest_and_a_hover_while_something_passes_but_not_in_the_dark(scenes):
    skin = scenes.texture(seed=2)[:120, :120]

    def overlay(image, time):
        right = int(np.clip(400 * (time - 0.7), 0, 120))
        image[70:190, :right] = skin[:, 120 - right :]
        return image * (1 if time < 1.1 else 1e-4)

    found = Outputs(scenes.film(scenes.texture(), lambda t: slowing(t) + 250 * max(t - 1.25, 0), 1.45, overlay=overlay))
    assert np.diff(found.times).max() < 0.02
    assert np.mean(found.sigmas_off > 3) <= 0.05
    resting = (found.times > 0.6) & (found.times < 1.1)
    assert found.errors[resting].max() == 0
    assert found.deviations[resting].max() < 0.05
    assert set(found.qualities[(found.px4_times > 0.6) & (found.px4_times < 1.1)]) == {HOVER_QUALITY}
    assert found.deviations[found.times > 1.15].min() >= 1
    assert not found.qualities[found.px4_times > 1.15].any()


def test_moving_on_to_a_blank_wall_is_no_rest(scenes):
    wall = scenes.texture()
    wall[:, :600] = 0.5
    found = Outputs(scenes.film(wall, scenes.steady(300), 1.0, direction=(1, 0)))
    assert found.times[-1] > 0.95
    assert found.errors[-1] > 1
    assert found.sigmas_off.max() < 3
    assert found.px4_errors[found.qualities > 0].max(initial=0) < 0.1
