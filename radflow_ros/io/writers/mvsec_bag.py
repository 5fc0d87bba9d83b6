"""A ROS 1 bag with the topics and types of MVSEC's left camera."""

from __future__ import annotations

import heapq
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from radflow_ros.events.batch import NS_PER_S, Events, Size

Array = NDArray[np.float64]
Record = tuple[int, str, bytes]  # the time of recording, the topic's last name, and the message

FOLDER = "/davis/left"
_TYPES = {
    "events": "dvs_msgs/msg/EventArray",
    "imu": "sensor_msgs/msg/Imu",
    "camera_info": "sensor_msgs/msg/CameraInfo",
    "pose": "geometry_msgs/msg/PoseStamped",
}
_DVS_MSGS = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\ntime ts\nbool polarity",
    "dvs_msgs/msg/EventArray": "std_msgs/Header header\nuint32 height\nuint32 width\ndvs_msgs/Event[] events",
}
_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("seconds", "<u4"), ("ns", "<u4"), ("polarity", "u1")])
_PACKET_NS = NS_PER_S // 30


class MvsecBag:
    """Each method gives one topic's records, which `write` merges. `origin_ns` is added to every time."""

    def __init__(self, size: Size, origin_ns: int) -> None:
        self._size, self._origin_ns = size, origin_ns
        self._store = get_typestore(Stores.ROS1_NOETIC)
        for name, definition in _DVS_MSGS.items():
            self._store.register(get_types_from_msg(definition, name))

    def write(self, path: Path, *topics: Iterable[Record]) -> None:
        with Writer(path) as writer:
            connections = {
                name: writer.add_connection(f"{FOLDER}/{name}", type_name, typestore=self._store)
                for name, type_name in _TYPES.items()
            }
            for t_ns, name, data in heapq.merge(*topics, key=lambda record: record[0]):
                writer.write(connections[name], self._origin_ns + t_ns, data)

    def events(self, batches: Iterable[Events]) -> Iterator[Record]:
        """The batches must be in order of time."""
        unsent = Events.empty()
        for batch in batches:
            unsent = Events.joined([unsent, batch])
            while len(unsent) and (end := int(unsent.t.searchsorted(unsent.t[0] + _PACKET_NS))) < len(unsent):
                yield self._packet(unsent[:end])
                unsent = unsent[end:]
        if len(unsent):
            yield self._packet(unsent)

    def imu(self, samples: Iterable[tuple[int, Array, Array]]) -> Iterator[Record]:
        """Each is a time, a turn rate and a specific force."""
        for t_ns, gyro, accel in samples:
            no_orientation = self._geometry("Quaternion", (0, 0, 0, 1)), np.array([-1.0] + [0] * 8)
            turn, force = (self._geometry("Vector3", each) for each in (gyro, accel))
            yield self._record(t_ns, "imu", "davis_imu", *no_orientation, turn, np.zeros(9), force, np.zeros(9))

    def camera_info(self, matrix: Array, lens: str, distortion: Sequence[float], seconds: float) -> Iterator[Record]:
        """Once a second, so that a late subscriber hears it too."""
        width, height = self._size
        matrices = np.array(distortion), matrix.ravel(), np.eye(3).ravel(), (matrix @ np.eye(3, 4)).ravel()
        whole = self._store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        for t_ns in range(0, round(seconds * NS_PER_S), NS_PER_S):
            yield self._record(t_ns, "camera_info", "davis_optical", height, width, lens, *matrices, 0, 0, whole)

    def poses(self, poses: Iterable[tuple[int, Array, Array]]) -> Iterator[Record]:
        """Each is a time, a position, and a quaternion as x, y, z, w."""
        for t_ns, position, orientation in poses:
            parts = self._geometry("Point", position), self._geometry("Quaternion", orientation)
            yield self._record(t_ns, "pose", "world", self._geometry("Pose", parts))

    def _packet(self, events: Events) -> Record:
        """The events are packed by numpy, since an object for each would take minutes."""
        t_ns = int(events.t[-1])
        header = self._store.serialize_ros1(self._header(t_ns, "davis_optical"), "std_msgs/msg/Header")
        rows = np.empty(len(events), _EVENT)
        rows["x"], rows["y"], rows["polarity"] = events.x, events.y, events.p
        rows["seconds"], rows["ns"] = np.divmod(events.t + self._origin_ns, NS_PER_S)
        return t_ns, "events", bytes(header) + struct.pack("<III", *self._size[::-1], len(rows)) + rows.tobytes()

    def _record(self, t_ns: int, name: str, frame_id: str, *fields: Any) -> Record:
        message = self._store.types[_TYPES[name]](self._header(t_ns, frame_id), *fields)
        return t_ns, name, bytes(self._store.serialize_ros1(message, _TYPES[name]))

    def _header(self, t_ns: int, frame_id: str) -> Any:
        stamp = self._store.types["builtin_interfaces/msg/Time"](*divmod(self._origin_ns + t_ns, NS_PER_S))
        return self._store.types["std_msgs/msg/Header"](0, stamp, frame_id)

    def _geometry(self, name: str, fields: Iterable[Any]) -> Any:
        return self._store.types[f"geometry_msgs/msg/{name}"](*fields)
