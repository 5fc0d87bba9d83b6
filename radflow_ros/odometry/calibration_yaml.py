"""Calibrations in YAML: those of ROS, Kalibr, DSEC, VINS and Ultimate SLAM. Each is first put into Kalibr's keys."""

from __future__ import annotations

import logging
import math
import re
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import yaml

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.odometry.camera import Array, Camera, whole_size

log = logging.getLogger(__name__)

Entry = dict[str, Any]
FORMS = "give a camera YAML of ROS, Kalibr, DSEC, VINS or Ultimate SLAM, or a calib.txt"
_FARTHEST_IMU = 10.0  # m from the camera


class _Loader(yaml.BaseLoader):
    """Puts keys in lower case. Values stay text: YAML 1.1 neither reads 1e-05 as a number nor knows OpenCV's tags."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()}


class YamlCalibration:
    def __init__(self, text: str, name: str) -> None:
        """`name` chooses one camera of several, and may be empty."""
        try:
            content = yaml.load(re.sub(r"\A\s*%YAML:.*", "", text).expandtabs(2), _Loader)
        except (yaml.YAMLError, RecursionError) as error:
            raise RadflowError(f"this is not valid YAML: {' '.join(str(error).split())[:200]}") from error
        self._cameras = _cameras(content if isinstance(content, dict) else {})
        if name:
            if name.lower() not in self._cameras:
                raise RadflowError(f"there is no camera {name}: it has {', '.join(self._cameras)}")
            self._cameras = {name: self._cameras[name.lower()]}

    def camera(self, size: Size, source: str) -> Camera:
        entry = self._cameras[_choose(self._cameras, size, source)]
        if _word(entry, "camera_model", "pinhole").lower() != "pinhole":
            raise RadflowError(f"the camera model {entry['camera_model']!r} is not supported: calibrate as pinhole")
        intrinsics = _numbers(entry, "camera_matrix" if "camera_matrix" in entry else "intrinsics")
        lens, distortion = _word(entry, "distortion_model", ""), _numbers(entry, "distortion_coeffs")
        return Camera.of(whole_size(_numbers(entry, "resolution")), intrinsics, lens, distortion)

    def imu(self, size: Size | None, source: str) -> tuple[Array, float] | None:
        """Kalibr's T_cam_imu and time shift. None if the file has no IMU."""
        entry = self._cameras[_choose(self._cameras, size, source)]
        shift = _numbers(entry, "timeshift_cam_imu") if "timeshift_cam_imu" in entry else [0.0]
        if len(shift) != 1 or not math.isfinite(shift[0]):
            raise RadflowError("the time shift between camera and IMU must be one number, in seconds")
        if "t_cam_imu" in entry:
            return _transform(_numbers(entry, "T_cam_imu"), "T_cam_imu"), shift[0]
        # The other two tools give the inverse: the camera's pose in the IMU's frame.
        if "t_b_c" in entry:
            return _inverse(_transform(_numbers(entry, "T_B_C"), "T_B_C")), shift[0]
        if "extrinsicrotation" in entry and entry.get("estimate_extrinsic") != "2":  # 2 means unknown.
            rotation, position = _numbers(entry, "extrinsicRotation"), _numbers(entry, "extrinsicTranslation")
            rows = [value for i, along in enumerate(position) for value in (*rotation[3 * i : 3 * i + 3], along)]
            return _inverse(_transform(rows, "extrinsicRotation with extrinsicTranslation")), shift[0]
        return None


def _cameras(content: Entry) -> dict[str, Entry]:
    group = content["intrinsics"] if isinstance(content.get("intrinsics"), dict) else content  # DSEC nests them.
    if named := {
        key: entry for key, entry in group.items() if re.fullmatch(r"cam\d+", key) and isinstance(entry, dict)
    }:
        return named
    if isinstance(rig := content.get("cameras"), list) and rig:
        return {f"cam{number}": _from_ultimate_slam(entry) for number, entry in enumerate(rig)}
    if "projection_parameters" in content:
        return {"cam0": _from_vins(content)}
    if "camera_matrix" in content:
        return {"cam0": _from_ros(content)}
    raise RadflowError(f"it has no `camera_matrix`, `cam0`, `cameras` or `projection_parameters`: {FORMS}")


def _from_ros(content: Entry) -> Entry:
    return {
        "resolution": _named_numbers(content, "image_width image_height"),
        "camera_matrix": content["camera_matrix"],
        "distortion_model": content.get("distortion_model", "plumb_bob"),  # ROS's own default
        "distortion_coeffs": _numbers(content, "distortion_coefficients"),
    }


def _from_vins(content: Entry) -> Entry:
    model, projection = _word(content, "model_type", "PINHOLE"), _section(content, "projection_parameters")
    if model.upper() == "KANNALA_BRANDT":
        lens, intrinsics = "equidistant", _named_numbers(projection, "mu mv u0 v0")
        distortion = _named_numbers(projection, "k2 k3 k4 k5")
    elif model.upper() == "PINHOLE":
        lens, intrinsics = "plumb_bob", _named_numbers(projection, "fx fy cx cy")
        distortion = _named_numbers(_section(content, "distortion_parameters"), "k1 k2 p1 p2")
    else:
        raise RadflowError(f"the camera model {model!r} is not supported: calibrate as PINHOLE or KANNALA_BRANDT")
    return content | {
        "resolution": _named_numbers(content, "image_width image_height"),
        "intrinsics": intrinsics,
        "distortion_model": lens,
        "distortion_coeffs": distortion,
        "timeshift_cam_imu": content.get("td", 0),
    }


def _from_ultimate_slam(entry: Any) -> Entry:
    camera = _section(entry, "camera")
    distortion = _section(camera, "distortion") if "distortion" in camera else {}
    return entry | {
        "resolution": _named_numbers(camera, "image_width image_height"),
        "camera_type": "event" if _word(camera, "label", "").lower() == "dvs" else "frame",
        "camera_model": camera.get("type", "pinhole"),
        "intrinsics": _numbers(camera, "intrinsics"),
        "distortion_model": distortion.get("type", "none"),
        "distortion_coeffs": distortion.get("parameters", []),
    }


def _choose(cameras: dict[str, Entry], size: Size | None, source: str) -> str:
    """Narrows them down to event cameras, to those of the right size, and to the one nearest to `source`."""
    names = [name for name, entry in cameras.items() if _word(entry, "camera_type", "event").lower() == "event"]
    names = names or list(cameras)
    fitting = [name for name in names if size is None or _numbers(cameras[name], "resolution") == list(size)]
    if len(fitting) < 2:
        return (fitting or names)[0]
    labels = {name: _word(cameras[name], "rostopic", _word(cameras[name], "camera_location", "")) for name in fitting}
    folder = PurePosixPath(source).parent
    beside = [name for name in fitting if folder.name and PurePosixPath(labels[name]).parent == folder]
    same_side = [name for name in fitting if _side(labels[name]) == _side(source) != ""]
    candidates = beside if len(beside) == 1 else same_side or fitting
    if len({tuple(_numbers(cameras[name], "resolution")) for name in candidates}) > 1:
        raise RadflowError(
            f"{', '.join(candidates)} differ in size: name the event camera after the path, as in FILE:cam1"
        )
    if _side(source) == "right" and not beside + same_side:
        raise RadflowError(f"{' and '.join(fitting)} all fit: name the right camera after the path, as in FILE:cam1")
    log.info("Using %s of the calibration's %s; FILE:NAME chooses another", candidates[0], ", ".join(fitting))
    return candidates[0]


def _side(label: str) -> str:
    return ["", *re.findall(r"(?<![a-z])(left|right)(?![a-z])", label.lower())][-1]


def _transform(values: list[float], name: str) -> Array:
    if len(values) not in (12, 16) or values[12:] not in ([], [0, 0, 0, 1]) or not all(abs(x) < 1e9 for x in values):
        raise RadflowError(f"`{name}` must be a 4x4 matrix of finite numbers, row by row, that ends in 0, 0, 0, 1")
    transform = np.reshape([*values[:12], 0.0, 0.0, 0.0, 1.0], (4, 4))
    left, scales, right = np.linalg.svd(transform[:3, :3])
    if np.abs(scales - 1).max() > 0.01 or np.linalg.det(transform[:3, :3]) < 0:
        raise RadflowError(f"`{name}` does not hold a rotation: check its numbers and their signs")
    if (distance := np.linalg.norm(transform[:3, 3])) > _FARTHEST_IMU:
        raise RadflowError(f"`{name}` puts the IMU {distance:.0f} m from the camera: give the translation in metres")
    transform[:3, :3] = left @ right  # The file's digits are rounded.
    return transform


def _inverse(transform: Array) -> Array:
    return np.asarray(np.linalg.inv(transform), float)


def _section(entry: Any, key: str) -> Entry:
    if not isinstance(entry, dict) or not isinstance(section := entry.get(key), dict):
        raise RadflowError(f"the section `{key}` is missing: {FORMS}")
    return section


def _word(entry: Entry, key: str, default: str) -> str:
    word = entry.get(key, default)
    if not isinstance(word, str):
        raise RadflowError(f"`{key}` must be one word")
    return word


def _named_numbers(entry: Entry, keys: str) -> list[float]:
    return [number for key in keys.split() for number in _numbers(entry, key)]


def _numbers(entry: Entry, key: str) -> list[float]:
    """From a number, a list, a list of rows, or a matrix with `data`."""
    if (value := entry.get(key.lower())) is None:
        raise RadflowError(f"`{key}` is missing: {FORMS}")
    value = value.get("data") if isinstance(value, dict) else value
    rows: list[Any] = value if isinstance(value, list) else [value]
    try:
        return [float(item) for row in rows[:20] for item in (row[:20] if isinstance(row, list) else [row])]
    except (TypeError, ValueError) as error:
        raise RadflowError(f"`{key}` must hold numbers, with a decimal point and commas between them") from error
