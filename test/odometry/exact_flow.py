"""Estimates whose flow is known exactly, for testing geometry apart from the network."""

import numpy as np

from radflow_ros.events.batch import Events
from radflow_ros.odometry.camera import Camera

FISHEYE = Camera((346, 260), 226.0, 224.0, 170.0, 134.0, "equidistant", (-0.05, 0.01, -0.05, 0.02))
BARREL = Camera((240, 180), 199.0, 198.0, 132.0, 110.0, "plumb_bob", (-0.37, 0.15, -0.0003, -0.0008, 0.0))


def level(points):
    return np.full(len(points), 2.0)


def slanted(points):
    return 2 / (1 + 0.3 * points[:, 0] - 0.4 * points[:, 1])


def shelves(points):
    """No plane: depths of 2 m, as on the axis, and 4 m lie side by side."""
    return np.where(np.cos(6 * points[:, 0]) * np.cos(5 * points[:, 1]) > 0.3, 2.0, 4.0)


def cluttered(points):
    return 3 + 1.5 * np.sin(9 * points[:, 0]) * np.cos(7 * points[:, 1])


class ExactResult:
    """Moves points in space and projects them, so it shares no flow formula with the product."""

    def __init__(self, camera, omega=(0, 0, 0), velocity=(0, 0, 0), depth=level, t_ns=10**9, count=3000, region=1.0):
        self.size, self.t_ns, self.window_ns, self.restarted = camera.size, t_ns, 50_000_000, False
        self.thinning = 1
        x, y = (np.random.default_rng(0).uniform(0, region, (count, 2)) * np.subtract(camera.size, 1)).T
        self.events = self.window_events = Events.of(np.full(count, t_ns), x, y, np.ones(count))
        self.camera, self.omega, self.velocity, self.depth, self.valid = camera, omega, velocity, depth, True

    def sample(self, x, y):
        pixels, step = np.column_stack([x, y]), 1e-6
        points = self.camera.normalised(pixels)
        places = np.column_stack([points, np.ones(len(points))]) * self.depth(points)[:, None]
        later = places - step * (np.cross(self.omega, places) + self.velocity)
        flow = (self.camera.pixels(later[:, :2] / later[:, 2:]) - self.camera.pixels(points)) / step
        flow += np.random.default_rng(1).normal(0, 0.3, flow.shape)
        return flow.astype(np.float32), np.ones(len(flow), np.float32), np.full(len(flow), self.valid)
