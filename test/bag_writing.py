"""Writes ROS 1 bags for tests, with rosbags as the independent writer."""

import struct

import numpy as np
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

EVENT = "uint16 x\nuint16 y\n{time} ts\nbool polarity"
EVENT_ARRAY = "std_msgs/Header header\nuint32 height\nuint32 width\ndvs_msgs/Event[] events"
MVSEC_PERIOD_NS = 33_333_333
IMU_PERIOD_NS = 5_000_000

ROS1 = get_typestore(Stores.ROS1_NOETIC)
ROS1.register(get_types_from_msg(EVENT.format(time="time"), "dvs_msgs/msg/Event"))
ROS1.register(get_types_from_msg(EVENT_ARRAY, "dvs_msgs/msg/EventArray"))


def ros1_event_array(events, size, stamp_ns, frame_id="davis"):
    """A serialised dvs_msgs/EventArray."""
    records = np.empty(len(events), [("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("p", "i1")])
    records["x"], records["y"], records["p"] = events.x, events.y, events.p
    records["s"], records["ns"] = np.divmod(events.t, 10**9)
    header = struct.pack("<4I", 0, *divmod(stamp_ns, 10**9), len(frame_id)) + frame_id.encode()
    return header + struct.pack("<3I", size[1], size[0], len(events)) + records.tobytes()


def _make(type_name, *fields):
    return ROS1.types[type_name.replace("/", "/msg/")](*fields)


def _header(stamp_ns, frame_id):
    return _make("std_msgs/Header", 0, _make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame_id)


def _imu(header):
    spin, gravity = _make("geometry_msgs/Vector3", 0.1, 0.2, 0.3), _make("geometry_msgs/Vector3", 0.0, -9.81, 0.0)
    level, unknown = _make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0), np.zeros(9)
    return _make("sensor_msgs/Imu", header, level, unknown, spin, unknown, gravity, unknown)


def _image(header, width, height):
    return _make("sensor_msgs/Image", header, height, width, "mono8", 0, width, np.full(width * height, 128, np.uint8))


def _camera_info(header, width, height):
    k = np.array([[226.0, 0, width / 2], [0, 226.0, height / 2], [0, 0, 1]])
    lens = ("equidistant", np.array([-0.048, 0.011, -0.055, 0.022]))
    matrices = (k.ravel(), np.eye(3).ravel(), np.column_stack([k, np.zeros(3)]).ravel())
    region = _make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return _make("sensor_msgs/CameraInfo", header, height, width, *lens, *matrices, 0, 0, region)


def _camera_messages(side, events, size):
    """(time, topic, type, bytes) of one camera."""
    first, last, frame_id = int(events.t[0]), int(events.t[-1]), f"davis_{side}"

    def recorded(stamp_ns, name, message):
        return stamp_ns, f"/davis/{side}/{name}", message.__msgtype__, ROS1.serialize_ros1(message, message.__msgtype__)

    for start in range(first, last + 1, MVSEC_PERIOD_NS):
        yield recorded(start, "camera_info", _camera_info(_header(start, frame_id), *size))
        yield recorded(start, "image_raw", _image(_header(start, frame_id), *size))
        end = min(start + MVSEC_PERIOD_NS, last + 1)
        part = events[slice(*np.searchsorted(events.t, [start, end]))]
        yield end, f"/davis/{side}/events", "dvs_msgs/msg/EventArray", ros1_event_array(part, size, end, frame_id)
    for stamp_ns in range(first, last + 1, IMU_PERIOD_NS):
        yield recorded(stamp_ns, "imu", _imu(_header(stamp_ns, frame_id)))


def write_ros1_bag(path, messages, compression=None, chunk_bytes=768 << 10):
    """Write (time, topic, type, bytes) in the order given. `compression` is None, "bz2" or "lz4"."""
    writer = Writer(path)
    writer.chunk_threshold = chunk_bytes
    if compression:
        writer.set_compression(Writer.CompressionFormat[compression.upper()])
    connections = {}
    with writer:
        for recorded_ns, topic, type_name, data in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=ROS1)
            writer.write(connections[topic], recorded_ns, data)
    return path


def mvsec_messages(left, size=(346, 260), right=None):
    """By default the right camera sees the left's mirror image, so that reading the wrong one reverses the flow."""
    if right is None:
        right = type(left).of(left.t, size[0] - 1 - left.x, left.y, left.p)
    messages = [*_camera_messages("right", right, size), *_camera_messages("left", left, size)]
    return sorted(messages, key=lambda message: message[0])


def write_mvsec_bag(path, left, size=(346, 260), right=None, compression=None):
    """/davis/{left,right}/{events,image_raw,camera_info} at 30 Hz and imu at 200 Hz, from time-ordered Events."""
    return write_ros1_bag(path, mvsec_messages(left, size, right), compression)
