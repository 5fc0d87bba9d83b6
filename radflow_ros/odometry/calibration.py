"""A camera's calibration: from a file, or from the fields of a driver's CameraInfo."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.odometry.calibration_text import TextCalibration
from radflow_ros.odometry.calibration_yaml import FORMS, YamlCalibration
from radflow_ros.odometry.camera import Array, Camera

MAX_BYTES = 1 << 18
_YAML_KEY = re.compile(r"""\b(camera_matrix|intrinsics|distortion_model|projection_parameters)["']?\s*:""", re.I)


@dataclass(frozen=True)
class ImuCalibration:
    """Where the IMU is, and its clock, in Kalibr's conventions."""

    T_cam_imu: Array  # (4, 4). It takes a point from the IMU's frame to the camera's optical frame, in metres.
    time_shift: float  # seconds: t_imu = t_cam + time_shift


def load_calibration(file: str | Path, size: Size, source: str = "") -> Camera:
    """The camera in `file` for a sensor of `size`. `FILE:cam1` names one camera of several.

    Without a name, `source` chooses: it is the events' topic or path. The default is the first camera that fits.
    """
    return CalibrationFile(file).camera(size, source)


def camera_from_info(size: Size, k: Sequence[float], distortion_model: str, d: Sequence[float]) -> Camera | None:
    """From the fields of a CameraInfo. None if the driver has no calibration."""
    if not k[0]:
        return None
    # dv-ros2 then makes one up: both focal lengths equal the width, and the lens is centred and perfect.
    if k[0] == k[4] == size[0] and math.dist((k[2], k[5]), (size[0] / 2, size[1] / 2)) < 1 and not any(d):
        return None
    return Camera.of(size, k, distortion_model, d)


class CalibrationFile:
    """Parses the file at once, so that a node refuses a bad one at its start, before it knows the sensor."""

    def __init__(self, file: str | Path) -> None:
        self._path, name = calibration_path(file)
        with self._named_in_errors():
            text = _read(self._path)
            is_yaml = self._path.suffix.lower() in (".yaml", ".yml", ".json") or _YAML_KEY.search(text)
            self._content = YamlCalibration(text, name) if is_yaml else TextCalibration(text)

    def camera(self, size: Size, source: str = "") -> Camera:
        with self._named_in_errors():
            camera = self._content.camera(size, source)
            camera.check_size(size)
        return camera

    def imu(self, size: Size | None = None, source: str = "") -> ImuCalibration:
        """For the camera that `size` and `source` choose. `source` may also be the topic of that camera's IMU."""
        with self._named_in_errors():
            found = self._content.imu(size, source) if isinstance(self._content, YamlCalibration) else None
            if found is None:
                raise RadflowError(
                    "it does not say where the IMU is: give Kalibr's camchain-imucam.yaml, which has `T_cam_imu`"
                )
        return ImuCalibration(*found)

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except RadflowError as error:
            raise RadflowError(f"{self._path}: {error}") from error


def calibration_path(file: str | Path) -> tuple[Path, str]:
    """The file, and the camera that a trailing `:name` chooses in it."""
    whole = Path(file).expanduser()
    named = re.fullmatch(r"(.+):(\w+)", str(whole))
    return (Path(named[1]), named[2]) if named and not whole.exists() else (whole, "")


def _read(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise RadflowError(f"{error.strerror}: check the calibration's path") from error
    if len(content) > MAX_BYTES:
        raise RadflowError(f"over {MAX_BYTES // 1024} KiB is too large for a calibration: {FORMS}")
    if b"\0" in content:
        raise RadflowError(f"this is not UTF-8 text: save it as such, or {FORMS}")
    # Numbers copied from a paper or a web page come with these two characters.
    return content.decode("utf-8-sig", "replace").replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
