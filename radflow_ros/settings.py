"""The one typed class behind the ROS parameters, the command-line options and config/flow.yaml."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from radflow_ros.errors import RadflowError


@dataclass(frozen=True)
class About:
    """What users are told of a setting, and what it accepts."""

    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    live: bool = False  # It applies while running; the others are read-only.


def setting(default: Any, description: str, **about: Any) -> Any:
    return field(default=default, metadata={"about": About(description, **about)})


@dataclass(frozen=True)
class CheckedSettings:
    """The base of classes whose fields are made by `setting`. It refuses a wrong type or value."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = _plain(getattr(self, each.name))
            _check(each.name, value, type(each.default), each.metadata["about"])
            object.__setattr__(self, each.name, value)


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """How flow is estimated."""

    rate: float = setting(60.0, "Estimates per second of sensor time", limits=(0.1, 1000.0), live=True)
    dense: bool = setting(False, "Give flow at every pixel, also where there is no evidence for it", live=True)
    model: str = setting("", "tiny, small, large or the path of a model.onnx; empty for small, or on a GPU large")
    device: str = setting("auto", "Where the network runs", choices=("auto", "cpu", "cuda", "tensorrt"))
    max_window_events: int = setting(
        200_000, "A window with more events is thinned to this many", limits=(1_000, 4_000_000), live=True
    )


@dataclass(frozen=True)
class NodeSettings(Settings):
    """The parameters of the flow node: those of the estimator, how messages are read, and the outputs."""

    width: int = setting(0, "Sensor width, for a driver that sends none; 0 takes the messages' own", limits=(0, 4096))
    height: int = setting(0, "Sensor height, likewise", limits=(0, 4096))
    stamp: str = setting(
        "sensor", "Clock of the outputs: the events' own, or that of the header stamps", choices=("sensor", "host")
    )
    frame_id: str = setting("", "Frame of the outputs; empty for the events' own, or else event_camera_optical_frame")
    output_scale: float = setting(1.0, "Size of the images, against the sensor's", limits=(0.05, 1.0), live=True)
    calibration: str = setting("", "Path of a calibration file; empty for the driver's camera_info")
    tracks_layout: str = setting(
        "vins-fusion", "Whose channels the tracks have", choices=("vins-fusion", "vins-mono", "esvio")
    )
    tracks_rate: float = setting(15.0, "Frames of tracks per second of sensor time", limits=(1.0, 1000.0), live=True)
    time_offset: float = setting(
        0.0, "Seconds added to the tracks' stamps, to match an outside IMU", limits=(-4e9, 4e9), live=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.width) != bool(self.height):
            raise RadflowError("width and height belong together: set both, or neither")


def default_frame_id(namespace: str = "") -> str:
    """For events that name no frame. robot_localization would take an empty one for base_link."""
    return f"{namespace}/event_camera_optical_frame".lstrip("/")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _check(name: str, value: Any, kind: type, about: About) -> None:
    if type(value) not in ((float, int) if kind is float else (kind,)):
        raise RadflowError(f"{name} must be of type {kind.__name__}, not {value!r}")
    if about.limits and not about.limits[0] <= value <= about.limits[1]:
        raise RadflowError(f"{name} must be between {about.limits[0]:g} and {about.limits[1]:g}, not {value}")
    if about.choices and value not in about.choices:
        raise RadflowError(f"{name} must be one of {', '.join(about.choices)}, not {value!r}")
