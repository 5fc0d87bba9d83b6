"""What a bag holds beside its events: the camera's calibration, and which topic is its IMU."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.messages import choose_topic
from radflow_ros.io.readers.bags.bag import Bag, deserialised
from radflow_ros.io.recording import Recording
from radflow_ros.odometry.calibration import camera_from_info
from radflow_ros.odometry.camera import Camera

IMU = "sensor_msgs/msg/Imu"


def recorded_camera(recording: Recording) -> Camera | None:
    """From the first `camera_info` beside the events. None if there is none, or if the driver had no calibration."""
    topic = _folder(recording.topic or "") + "camera_info"
    if recording.topics.get(topic) != "sensor_msgs/msg/CameraInfo":
        return None
    with Bag(Path(recording.name), recording.warn) as bag:
        message = next(bag.messages([topic]), None)
    if message is None:
        return None
    info = deserialised(message)
    try:
        camera = camera_from_info((info.width, info.height), info.k, info.distortion_model, info.d)
        if camera:
            camera.check_size(recording.size)
    except RadflowError as error:
        raise RadflowError(f"{recording.name}, {topic}: {error}") from error
    return camera


def choose_imu(topics: Iterable[str], events_topic: str, option: str) -> str:
    """The IMU beside the events; or else the only one, or the left of a pair. Errors name `option` as the way out."""
    names = sorted(topics)
    folder = _folder(events_topic)
    beside = [name for name in names if _folder(name) == folder]
    # The launch file plays events under playback/, and the IMU under its recorded name.
    beside = beside or [name for name in names if _folder(name).strip("/") and folder.endswith(_folder(name))]
    try:
        return choose_topic(beside or names)
    except RadflowError:
        raise RadflowError(f"there are several IMUs ({', '.join(names)}): choose one with {option}") from None


def _folder(topic: str) -> str:
    return topic[: topic.rfind("/") + 1]
