"""Motion that events do not show must not come out as confident flow, and slow motion must not be left out."""

from functools import cache
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pytest
from filming import MS, SIZE, estimates, sliding

from radflow_ros import Events, FlowEstimator, Settings, open_events
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import steady
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.scene import Layer, Scene
from radflow_ros.simulation.sensor import SensorModel


def wrong_share(results, truth):
    """Of all pixels, those off by over 3 sigma and a quarter of the speed. `truth` maps seconds to px/s."""
    shares = []
    for result in results:
        true = np.broadcast_to(truth(result.t_ns / 1e9), result.flow.shape)
        error, speed = np.linalg.norm(result.flow - true, axis=-1), np.linalg.norm(true, axis=-1).max()
        shares.append(np.mean((error > 3 * result.sigma) & (error > speed / 4)))
    return np.mean(shares)


def bars(period, angle, velocity, outline=()):
    line = np.sin(2 * np.pi * np.arange(textures.SIDE) * round(textures.SIDE / period) / textures.SIDE).clip(-0.5, 0.5)
    texture = np.tile(line, (textures.SIDE, 1)).astype(np.float32)
    return Layer(
        texture, lambda t: placement(np.multiply(velocity, t), 1, angle), 1.5, outline=np.reshape(outline, (-1, 3))
    )


@pytest.mark.parametrize("seed", range(6))
def test_lines_give_the_normal_flow_and_a_sigma_that_covers_the_rest(seed):
    rng = np.random.default_rng(seed)
    period, angle, slant, speed = rng.uniform([10, 0, -1.2, 80], [60, np.pi, 1.2, 600])
    velocity = speed * np.array([np.cos(angle + slant), np.sin(angle + slant)])
    events = Clip(Scene(SIZE, [bars(period, angle, velocity)]), 50 / speed, 1.5 * speed).events()
    flow = FlowEstimator(SIZE, Settings(rate=speed / 3, model=("small", "tiny")[seed % 2], device="cpu"))
    results = list(flow.push(events))
    assert wrong_share(results, lambda t: velocity) < 0.02
    normal = speed * np.cos(slant) * np.array([np.cos(angle), np.sin(angle)])
    assert np.nanmedian(results[-1].flow, axis=(0, 1)) == pytest.approx(normal, abs=0.1 * speed)


def test_lines_beside_a_texture_with_another_motion_are_doubted_and_the_texture_is_not():
    wall = Layer(
        textures.paint(np.random.default_rng(1), textures.dead_leaves), lambda t: placement((0, -150 * t), 1, 0)
    )
    scene = Scene(SIZE, [wall, bars(24, 0, (100, 150), outline=(1, 0, 70))])
    last = estimates(Clip(scene, 0.2, 250).events())[-1]
    assert np.nanmedian(last.sigma[:, 190:]) > 50
    assert np.nanmedian(last.sigma[:, :40]) < 20


@pytest.mark.parametrize(("hz", "amplitude"), [(30, 0.5), (55, 0.3), (40, 1.5)])
def test_sigma_covers_vibration_that_the_bins_average_away(hz, amplitude):
    turn = 2 * np.pi * hz
    results = estimates(sliding(lambda t: 100 * t + amplitude * np.sin(turn * t), 0.25, 20 * hz))
    assert wrong_share(results, lambda t: (100 + amplitude * turn * np.cos(turn * t), 0)) < 0.02


def test_an_objects_motion_does_not_spread_over_a_still_background():
    skin, square = (
        textures.paint(np.random.default_rng(1), textures.dead_leaves),
        np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]),
    )
    panel = Layer(skin, lambda t: placement((150 * (t - 0.2), 0), 1, 0), outline=np.c_[square, [40.0] * 4])
    last = estimates(Clip(Scene(SIZE, [panel]), 0.2, 200, SensorModel(noise_rate=0.5)).events())[-1]
    moves = last.flow[..., 0] > 40
    assert moves[55:125, 85:155].mean() > 0.75  # Its blank patches have no flow.
    moves[35:145, 65:175] = False
    assert moves.mean() < 0.02


def test_the_focus_of_expansion_has_flow_near_zero():
    last = estimates(steady(SIZE, 0.2, zoom=1).events())[-1]
    assert np.linalg.norm(last.flow[80:100, 110:130], axis=-1).max() < 20
    assert last.sigma[80:100, 110:130].max() < 10


def test_a_real_board_keeps_its_flow_while_it_turns_slowly(data):
    with open_events(data / "bags/test_events_2") as recording:
        results = estimates(events := Events.joined(list(recording)), recording.size)
    shares = [one.sample(one.events.x, one.events.y)[2].mean() for one in results if one.t_ns > events.t[0] + 100 * MS]
    assert np.mean(shares) > 0.9
    assert np.quantile(shares, 0.1) > 0.7


@pytest.fixture(scope="module")
def streamed(data):
    """Runs a scene of the second simulator, which lies beside the real recordings."""
    spec = spec_from_file_location("hard_scenes", data.parent / "hard_scenes.py")
    spec.loader.exec_module(module := module_from_spec(spec))

    @cache
    def run(name, **options):
        scene = module.SCENES[name](seconds=0.4, **options)
        events = Events.of(np.rint(scene.t * 1e9).astype(int), scene.x, scene.y, scene.p)
        return estimates(events, scene.size)[6:], scene.flow

    return run


@pytest.mark.parametrize("name", ["stripes", "fence", "siding", "lone_edge"])
def test_another_simulators_lines_give_no_confident_wrong_flow(streamed, name):
    assert wrong_share(*streamed(name)) < 0.02


def test_another_simulators_faint_grain_has_flow_that_does_not_drift(streamed):
    results, truth = streamed("siding", grain=0.4)
    errors = np.array([np.linalg.norm(result.flow - truth(result.t_ns / 1e9), axis=-1) for result in results])
    assert np.isfinite(errors).mean() > 0.9
    assert np.nanmean(errors) < 20
