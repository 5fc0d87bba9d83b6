"""Simulated events for the estimator's tests, and what it makes of them."""

from functools import cache

import numpy as np

from radflow_ros import FlowEstimator, Settings
from radflow_ros.flow.model.backend import load_model
from radflow_ros.simulation import textures
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.scene import Layer, Scene
from radflow_ros.simulation.sensor import SensorModel

SIZE = (240, 180)
MS = 1_000_000


@cache
def shipped_model():
    return load_model(Settings(device="cpu"))


def estimator(size=SIZE, **settings):
    return FlowEstimator(size, Settings(**settings), shipped_model())


def estimates(events, size=SIZE, **settings):
    flow = estimator(size, **settings)
    return [result for result in (*flow.push(events), flow.flush()) if result]


def sliding(offset, seconds, top_speed, lit=1.0, **sensor):
    """Events of a texture whose x is `offset(time)`, in pixels."""
    texture = textures.paint(np.random.default_rng(3), textures.dead_leaves)
    scene = Scene(SIZE, [Layer(texture, lambda time: placement((offset(time), 0), 1, 0.3))])
    return Clip(scene, seconds, top_speed, SensorModel(**sensor), lit=lit).events()


def relative_error(result, truth):
    """At the newest events, with NaN as zero flow. `truth` is one vector, or an image of them, in px/s."""
    at = result.events.y, result.events.x
    truth = np.broadcast_to(truth, result.flow.shape)[at]
    return np.linalg.norm(np.nan_to_num(result.flow[at]) - truth, axis=1).mean() / np.linalg.norm(truth, axis=1).mean()


def moving_share(result, speed):
    """Of all pixels, those reported as faster than `speed`."""
    return (np.linalg.norm(np.nan_to_num(result.flow), axis=-1) > speed).mean()
