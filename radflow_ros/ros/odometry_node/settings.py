"""The odometry node's parameters."""

from __future__ import annotations

from dataclasses import dataclass

from radflow_ros.errors import RadflowError
from radflow_ros.settings import CheckedSettings, setting


@dataclass(frozen=True)
class OdometrySettings(CheckedSettings):
    calibration: str = setting("", "Path of a calibration file with T_cam_imu, such as Kalibr's camchain-imucam.yaml")
    odom_frame: str = setting("odom", "The fixed frame of the poses")
    # A frame has one parent in TF, and a robot's description already gives the IMU's own frame one.
    child_frame: str = setting("event_camera_imu", "The name under which the IMU's frame is published")
    # A pose for each sample of a DAVIS's 1 kHz IMU takes more than two slow cores have left beside the flow node.
    max_rate: float = setting(250.0, "Most poses a second. All IMU samples are used", limits=(1.0, 1e4), live=True)
    publish_tf: bool = setting(True, "Also publish the pose on /tf", live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.odom_frame or not self.child_frame or self.odom_frame == self.child_frame:
            raise RadflowError("odom_frame and child_frame must be two different names")
