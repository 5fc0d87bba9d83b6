from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.linalg import expm

from radflow_ros import Events
from radflow_ros.evaluation.protocols.motion import SIZE, angular_errors, paths, run, track_figures
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking import patches
from radflow_ros.odometry.tracking.sharp_image import CELL, SharpImage, read_patch
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import steady
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.rigid import wander
from radflow_ros.simulation.scene import Layer, Scene
from radflow_ros.simulation.sensor import SensorModel


def pinhole(size):
    return Camera(size, size[0], size[0], size[0] / 2, size[1] / 2)


@pytest.fixture(scope="module")
def wandering():
    shot = wander(SIZE, 10, seed=0)
    return shot, run(shot.camera, shot.clip.batches())


def test_ten_seconds_of_six_degree_motion(wandering):
    figures = track_figures(*wandering)
    assert figures["fewest_live"] >= 80
    assert figures["median_life"] > 1
    assert figures["median_drift"] < 1


def test_tracks_outlast_a_stop_and_a_reversal():
    shot = wander(SIZE, 3.2, seed=5)  # The image all but stops at 2.7 s.
    assert track_figures(shot, run(shot.camera, shot.clip.batches()))["fewest_live"] >= 80


def test_angular_covariance_covers_six_degree_motion(wandering):
    truth, error, deviation = angular_errors(*wandering)
    assert (np.abs(error) < 3 * deviation).mean() > 0.95
    assert np.median(np.linalg.norm(error, axis=1)) < 0.2 * np.median(np.linalg.norm(truth, axis=1))


def test_frames_keep_their_rate_and_ids_never_return(wandering):
    frames = wandering[1].frames
    assert len(frames) == pytest.approx(150, abs=1)
    ended = set()
    for before, frame in pairwise(frames):
        ended |= set(before.ids) - set(frame.ids)
        assert len(set(frame.ids)) == len(frame.ids)
        assert not ended & set(frame.ids)


@pytest.mark.parametrize("size", [(240, 180), (640, 480)])
def test_points_and_velocities_are_normalised_and_a_loop_restarts(size):
    events = steady(size, 0.3, shift=(0.4 * size[0], -0.2 * size[0])).events()
    frames = run(pinhole(size), [events, events]).frames
    (restart,) = [i for i, frame in enumerate(frames) if frame.restarted]
    last = frames[restart - 1]
    assert len(last.ids) > 25
    assert last.points == pytest.approx((last.pixels - np.divide(size, 2)) / size[0], abs=1e-6)
    assert np.median(last.velocities, axis=0) == pytest.approx((0.4, -0.2), abs=0.02)
    assert len(frames[restart].ids) == 0
    assert frames[-1].ids.min() > last.ids.max()


@pytest.mark.parametrize(("silence_ns", "is_jump"), [(400_000_000, False), (2 * 10**9, False), (3600 * 10**9, True)])
def test_tracks_wait_through_a_silent_stop_but_not_a_jump_of_time(silence_ns, is_jump):
    size, speed = (240, 180), 40
    events = steady(size, 1.0, shift=(speed, 0)).events()
    stopped = Events.of(events.t + silence_ns * (events.t > 500_000_000), events.x, events.y, events.p)
    frames = run(pinhole(size), [stopped]).frames
    before, after = [frame for frame in frames if frame.t_ns <= 500_000_000][-1], frames[-1]
    shared, first, second = np.intersect1d(before.ids, after.ids, return_indices=True)
    assert any(frame.restarted for frame in frames) == is_jump
    if is_jump:
        assert not len(shared)
    else:
        travel = speed * (after.t_ns - silence_ns - before.t_ns) / 1e9
        assert len(shared) > len(before.ids) / 2 > 20
        assert np.median(after.pixels[second] - before.pixels[first], axis=0) == pytest.approx((travel, 0), abs=0.7)


def test_tracks_end_where_a_plain_object_hides_them():
    texture, size = textures.paint(np.random.default_rng(0), textures.dead_leaves), (240, 180)
    ground = Layer(texture, lambda time: placement((0, 40 * time), 1, 0))
    curtain = Layer(texture, lambda time: placement((120 * time - 180, 0), 1, 0), 0, 1, np.array([[-1.0, 0, 0]]))
    frames = run(pinhole(size), Clip(Scene(size, [ground, curtain]), 1.5, 120).batches()).frames
    assert np.count_nonzero(frames[7].pixels[:, 0] < 100) > 15
    assert np.count_nonzero(frames[-1].pixels[:, 0] < 100) == 0
    assert np.count_nonzero(frames[-1].pixels[:, 0] > 130) > 15


def test_noise_and_hot_pixels_give_no_tracks():
    clip = replace(steady((240, 180), 0.6), sensor=SensorModel(noise_rate=2, hot_pixels=40))
    found = run(pinhole(clip.size), clip.batches())
    assert found.frames
    assert not any(len(frame.ids) for frame in found.frames)


def test_tracks_follow_the_real_pan(real_clip):
    truth, events = real_clip("evbench_pan_tilt")
    frames = run(pinhole((240, 180)), [events[truth["valid"]]]).frames
    spans = np.array([path[-1] - path[0] for path in paths(frames) if path[-1, 0] - path[0, 0] > 0.5])
    errors = np.linalg.norm(spans[:, 1:] / spans[:, :1] - truth["flow"][0], axis=1)
    assert len(spans) > 20
    assert np.median(errors) < 4  # px/s of 69. The real flow departs from the constant by about 3.


@pytest.mark.parametrize("size", [(2, 2), (13, 9), (600, 3)])
def test_odd_sensors_do_no_harm(size):
    found = run(pinhole(size), steady(size, 0.2, shift=(60, 0)).batches())
    assert not any(len(frame.ids) for frame in found.frames)
    assert all(np.isfinite(twist.covariance).all() for twist in found.twists.values())


def test_a_template_deforms_as_the_flow_does():
    gradient = np.array([[0.5, 0.3], [-0.1, 1.0]])  # as on a road, which stretches most along the image's height
    pixels = np.dstack(np.meshgrid(np.arange(96.0), np.arange(96.0)))
    flow = (pixels[::CELL, ::CELL] @ gradient.T).astype(np.float32)
    ramp = (pixels @ [1, 3]).astype(np.float32)
    templates = np.zeros(1, patches.TEMPLATE)
    templates["warp"] = 1
    for _ in range(30):
        steps = (rate / 30 for rate in SharpImage(ramp, flow, 0.1).warp_rates(np.array([[48.0, 48.0]])))
        patches.deform(templates, np.array([0]), *steps)
    offsets, patch = np.random.default_rng(0).uniform(-9, 9, (2, 169)).astype(np.float32), np.empty(169, np.float32)
    read_patch(ramp, 48 + 48j, templates["warp"][0], templates["shear"][0], offsets, patch)
    np.testing.assert_allclose(patch, [1, 3] @ (48 + expm(gradient) @ offsets), atol=0.5)
