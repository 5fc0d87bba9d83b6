"""Compiling the kernels takes seconds the first time, which a live node must not spend between two estimates."""

import numpy as np

from radflow_ros.events.batch import Events
from radflow_ros.flow.fields import Fields
from radflow_ros.flow.pipeline import Fit
from radflow_ros.flow.result import FlowResult
from radflow_ros.flow.validity import Validity
from radflow_ros.flow.window import Window
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking.tracker import Tracker
from radflow_ros.odometry.twist.estimator import TwistEstimator


def warm_up() -> None:
    """Run twist and tracks, and so every kernel of this package, on a made-up estimate."""
    side, count, span_ns = 96, 4000, 100_000_000
    rng, camera = np.random.default_rng(0), Camera((side, side), side, side, side / 2, side / 2)
    x, y = rng.integers(0, side, (2, count))
    events = Events.of(np.arange(count) * (span_ns // count), x, y, np.ones(count))
    flow, one = np.full((2, 8, 8), 0.05, np.float32), np.ones((1, 8, 8), np.float32)
    window, everywhere = Window(camera.size, span_ns, span_ns, count, events), one[0] > 0
    validity = Validity(everywhere, everywhere, np.ones((8, 8), int), 1.0, [0.05, 0.05])
    fit = Fit(window, Fields(flow, flow, one * np.float32(0.001), one), 0 * one[0], validity)
    result = FlowResult(window, [fit], False, False, {})
    TwistEstimator(camera).estimate(result, distance=1.0)
    Tracker(camera).update(result)
