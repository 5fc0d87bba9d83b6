"""Odometry on made-up tracks and a simulated IMU. No events are rendered, so a flight takes a moment."""

from dataclasses import dataclass, field

import gtsam
import numpy as np

from radflow_ros.odometry.calibration import ImuCalibration
from radflow_ros.odometry.vio.estimator import Odometry
from radflow_ros.odometry.vio.frame import Frame
from radflow_ros.simulation.inertial.imu import T_CAM_IMU, ImuModel, imu_pose, imu_samples
from radflow_ros.simulation.inertial.sequences import sequence
from radflow_ros.simulation.rigid import rotation_matrix

S = 10**9
MOUNT = ImuCalibration(T_CAM_IMU, 0.0)
PIXEL = 1 / 225
TRACKS = 60


def path_of(kind, seed=0):
    return sequence(kind, (32, 32), 12, seed).path


def steady(turn=(0, 0, 0), velocity=(0, 0, 0)):
    return lambda time: (np.multiply(turn, time, dtype=float), np.multiply(velocity, time, dtype=float))


def frames(path, seconds, depths=(2, 6), drifting=0.0, spread=0.55, seed=0):
    """At 15 Hz. Tracks live for about two seconds, and drift. The share `drifting` of them moves on its own."""
    rng = np.random.default_rng(seed)
    ids, landmarks, errors = np.arange(TRACKS), np.full((TRACKS, 3), np.nan), np.zeros((TRACKS, 2))
    is_moving = np.arange(TRACKS) < drifting * TRACKS
    found = []
    for time in np.arange(0.2, seconds, 1 / 15):
        turn, position = path(time)
        rotation = rotation_matrix(turn)
        landmarks[is_moving] += np.array([0.4, 0.1, 0]) / 15
        seen = (landmarks - position) @ rotation
        ended = ~(np.abs(seen[:, :2]) < 0.7 * seen[:, 2:]).all(axis=1) | (rng.random(TRACKS) < 1 / 30)
        rays = np.column_stack([rng.uniform(-spread, spread, (ended.sum(), 2)), np.ones(ended.sum())])
        seen[ended] = rays * rng.uniform(*depths, (len(rays), 1))
        landmarks[ended], ids = seen[ended] @ rotation.T + position, ids + TRACKS * ended
        errors = 0.9 * errors + rng.normal(0, 0.2 * PIXEL, errors.shape)
        found.append(Frame.of(round(time * S), ids, seen[:, :2] / seen[:, 2:] + errors))
    return found


def samples(path, seconds, **model):
    return imu_samples(path, seconds, ImuModel(**model), seed=1)


@dataclass
class Flight:
    odometry: Odometry = None
    estimates: list = field(default_factory=list)  # at every tenth sample
    smoothed: list = field(default_factory=list)
    warnings: list = field(default_factory=list)

    @property
    def seconds(self):
        return np.array([estimate.t_ns / S for estimate in self.estimates])

    def errors(self, path):
        """Each position's error in metres, and in standard deviations. The first pose fixes the frame."""
        truths = [gtsam.Pose3(imu_pose(path, time)) for time in self.seconds]
        x, y, z, w = self.estimates[0].orientation
        turn = gtsam.Rot3.Yaw(gtsam.Rot3.Quaternion(w, x, y, z).compose(truths[0].rotation().inverse()).yaw())
        expected = np.array([turn.rotate(truth.translation() - truths[0].translation()) for truth in truths])
        positions = np.array([estimate.position for estimate in self.estimates])
        metres = np.linalg.norm(positions - positions[0] - expected, axis=1)
        return metres, metres / [np.trace(estimate.pose_covariance[:3, :3]) ** 0.5 for estimate in self.estimates]


def fly(imu, tracks, mount=MOUNT, flight=None, offline=False):
    """Tracks come 30 ms late, as from the flow node. A `flight` is carried on."""
    if flight is None:
        flight = Flight()
        smoothed = (lambda *pose: flight.smoothed.append(pose)) if offline else None
        flight.odometry = Odometry(mount, smoothed, flight.warnings.append)
    waiting = list(reversed(tracks))
    for number, sample in enumerate(imu):
        flight.odometry.add_imu(sample)
        while waiting and waiting[-1].t_ns + (mount.time_shift + 0.03) * S < sample.t_ns:
            flight.odometry.add_tracks(*waiting.pop()[:3])
        if number % 10 == 0 and (estimate := flight.odometry.estimate()):
            flight.estimates.append(estimate)
    return flight


def outside(items, start, end):
    return [item for item in items if not start * S <= item.t_ns < end * S]
