"""Dense optical flow from event cameras."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radflow_ros.errors import RadflowError
    from radflow_ros.events.batch import Events
    from radflow_ros.flow.estimator import FlowEstimator
    from radflow_ros.flow.result import FlowResult
    from radflow_ros.io.readers.formats import open_events
    from radflow_ros.odometry.calibration import load_calibration
    from radflow_ros.odometry.camera import Camera
    from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
    from radflow_ros.odometry.twist.estimator import Twist, TwistEstimator
    from radflow_ros.settings import Settings

__all__ = [
    "Camera",
    "Events",
    "FlowEstimator",
    "FlowResult",
    "RadflowError",
    "Settings",
    "Tracker",
    "Tracks",
    "Twist",
    "TwistEstimator",
    "load_calibration",
    "open_events",
]

# Imported on first use, so that an executable can start, and name a missing requirement, without them.
_HOMES = {
    "Camera": "odometry.camera",
    "Events": "events.batch",
    "FlowEstimator": "flow.estimator",
    "FlowResult": "flow.result",
    "RadflowError": "errors",
    "Settings": "settings",
    "Tracker": "odometry.tracking.tracker",
    "Tracks": "odometry.tracking.tracker",
    "Twist": "odometry.twist.estimator",
    "TwistEstimator": "odometry.twist.estimator",
    "load_calibration": "odometry.calibration",
    "open_events": "io.readers.formats",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
