"""The node's calibration: the file that the parameters name, or else the driver's CameraInfo."""

from __future__ import annotations

from collections.abc import Sequence

from sensor_msgs.msg import CameraInfo

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.odometry.calibration import CalibrationFile, ImuCalibration, camera_from_info
from radflow_ros.odometry.camera import Camera
from radflow_ros.ros.flow_node.health import Health


class Calibration:
    """The executor's thread calls `follow` and `hear`, and the thread that publishes calls `camera`."""

    def __init__(self, file: str, health: Health) -> None:
        self._file, self._health = CalibrationFile(file) if file else None, health
        self.events_topic = self.info_topic = ""
        self.size: Size | None = None  # of the sensor, once it has been asked for a camera
        self._heard: tuple | None = None  # the arguments of `camera_from_info`
        self._settled: tuple | None = None  # the inputs from which `_camera` and `_refusal` were worked out
        self._camera: Camera | None = None
        self._refusal = ""

    def follow(self, events_topic: str, info_topic: str) -> None:
        self.events_topic, self.info_topic, self._heard = events_topic, info_topic, None

    def hear(self, info: CameraInfo) -> None:
        heard = (info.width, info.height), tuple(info.k), info.distortion_model, tuple(info.d)
        self._heard = heard if info.k[0] else None

    def camera(self, size: Size, needed_by: Sequence[str]) -> Camera | None:
        """`needed_by` are the subscribed topics that stay silent without one."""
        self.size = size
        if (known := (size, self.events_topic, self._heard)) != self._settled:
            self._settled, self._camera, self._refusal = known, None, ""
            try:
                self._camera = self._fitting(*known)
            except RadflowError as error:
                self._refusal = str(error)
        if self._refusal and (self._file or needed_by):
            self._health.begin("calibration", self._refusal, is_error=True)
        elif needed_by and not self._camera:
            way_out = f"set the parameter calibration to a file, or publish one on {self.info_topic}"
            way_out += " in place of the driver's made-up one" if self._heard else ""
            self._health.begin("calibration", f"{' and '.join(needed_by)} cannot work without a calibration: {way_out}")
        else:
            self._health.end("calibration")
        return self._camera

    def imu(self) -> ImuCalibration:
        if self._file is None:
            raise RadflowError(
                "a camera_info does not say where the IMU is: set calibration to Kalibr's camchain-imucam.yaml"
            )
        return self._file.imu(self.size, self.events_topic)

    def _fitting(self, size: Size, topic: str, heard: tuple | None) -> Camera | None:
        if self._file:
            return self._file.camera(size, topic)
        if heard is None:
            return None
        try:
            if camera := camera_from_info(*heard):
                camera.check_size(size)
        except RadflowError as error:
            raise RadflowError(f"{self.info_topic}: {error}") from error
        return camera
