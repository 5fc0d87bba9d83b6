"""Where a run begins. After a restart that is the last pose, with a covariance for the time in between."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import gtsam
import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.inertial import Estimate
from radflow_ros.odometry.vio.tuning import TUNING


@dataclass(frozen=True)
class Origin:
    position: Array = field(default_factory=lambda: np.zeros(3))
    yaw: float = 0.0
    position_variance: float = 0.0
    yaw_variance: float = 0.0
    lost_ns: int | None = None  # None for the first run, whose origin defines the frame
    speed: float = 0.0  # when the last run was lost

    @classmethod
    def at(cls, last: Estimate) -> Origin:
        x, y, z, w = last.orientation
        yaw, variances = gtsam.Rot3.Quaternion(w, x, y, z).yaw(), np.diag(last.pose_covariance)
        return cls(last.position, yaw, variances[:3].max(), variances[5], last.t_ns, float(np.linalg.norm(last.linear)))

    @property
    def is_first(self) -> bool:
        return self.lost_ns is None

    def resumed(self, t_ns: int) -> Origin:
        """For a run that begins at `t_ns`. How the camera moved since the last one was lost is unknown."""
        if self.lost_ns is None:
            return self
        seconds = abs(t_ns - self.lost_ns) / NS_PER_S
        travel, turn = (self.speed + TUNING.unseen_speed) * seconds, min(TUNING.unseen_turn * seconds, np.pi)
        return replace(
            self, position_variance=self.position_variance + travel**2, yaw_variance=self.yaw_variance + turn**2
        )

    def widened(self, estimate: Estimate) -> Estimate:
        """With the origin's own error in the pose's covariance."""
        if self.is_first:
            return estimate
        x, y, _ = estimate.position - self.position
        by_yaw = np.array([-y, x, 0, 0, 0, 1])
        own = np.diag([self.position_variance] * 3 + [0] * 3) + self.yaw_variance * np.outer(by_yaw, by_yaw)
        return replace(estimate, pose_covariance=estimate.pose_covariance + own)
