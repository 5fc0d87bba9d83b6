"""The flow node's topics as a ROS 2 bag in one MCAP file. Free of rclpy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcap.writer import CompressionType, Writer

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.codecs.standard_messages import typestore
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.odometry.tracking.tracker import Tracks
from radflow_ros.odometry.twist.estimator import Twist
from radflow_ros.ros import cdr
from radflow_ros.ros.images import DATA_TOPICS, PREVIEW_TOPICS, Images
from radflow_ros.settings import NodeSettings


class FlowBag:
    """Get one from `writing_bag`."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._log_ns = -1  # The time at which a player sends the last estimate.
        self._shift_ns = 0  # of that time against the stamps

    def append(self, images: Images, twist: Twist | None, tracks: Tracks | None) -> None:
        """Write what the node would publish for one estimate."""
        t_ns, frame_id = images.header
        if not 0 <= t_ns <= cdr.LAST_STAMP_NS:
            raise RadflowError(f"a ROS stamp cannot hold the time {t_ns / NS_PER_S:.3f} s: write an .h5 file instead")
        # Players sort a bag by time, so what follows a jump back is shifted. The stamps stay as they are.
        self._shift_ns = max(self._shift_ns, self._log_ns + 1 - t_ns)
        self._log_ns = t_ns + self._shift_ns

        for topic in (*DATA_TOPICS, *PREVIEW_TOPICS):
            self._write(topic.name, topic.type_name, topic.message(images))
        if twist:
            self._write("twist", "geometry_msgs/msg/TwistWithCovarianceStamped", cdr.twist(twist, t_ns, frame_id))
        if tracks:
            if tracks.restarted and "tracks" in self._channels:
                self._write("restart", "std_msgs/msg/Bool", cdr.restart())
            message = cdr.tracks(tracks, NodeSettings.tracks_layout, tracks.t_ns, frame_id)
            self._write("tracks", "sensor_msgs/msg/PointCloud", message)

    def _write(self, name: str, type_name: str, data: bytes) -> None:
        if type_name not in self._schemas:
            definition, _ = typestore().generate_msgdef(type_name, ros_version=2)
            self._schemas[type_name] = self._writer.register_schema(type_name, "ros2msg", definition.encode())
        if name not in self._channels:
            default_qos = {"offered_qos_profiles": ""}
            schema = self._schemas[type_name]
            self._channels[name] = self._writer.register_channel(f"/radflow/{name}", "cdr", schema, default_qos)
        self._writer.add_message(self._channels[name], self._log_ns, data, self._log_ns)


@contextmanager
def writing_bag(path: Path) -> Iterator[FlowBag]:
    """The file appears, or replaces an earlier one, only when the block ends well."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        writer = Writer(file, compression=CompressionType.LZ4)  # With zstd, the whole job takes a third longer.
        writer.start(profile="ros2", library="radflow_ros")
        yield FlowBag(writer)
        writer.finish()
