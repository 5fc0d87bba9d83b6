"""Events in a sensor_msgs/PointCloud2, as CARLA publishes them: a point with fields x, y, t (ns) and pol for each."""

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size
from radflow_ros.io.codecs.packet_header import PacketHeader, header_stamp
from radflow_ros.io.codecs.records import Decoded
from radflow_ros.io.codecs.standard_messages import deserialise
from radflow_ros.io.columns import POLARITIES, P, T, X, Y, is_polarity, named_roles
from radflow_ros.io.time_units import is_time

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
_FIELD_TYPES = dict(enumerate(("i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f4", "<f8"), start=1))


def read_point_cloud(raw: bytes, ros1: bool) -> tuple[PacketHeader, np.ndarray]:
    """The message's header, and its points as rows with fields t, x, y and p."""
    cloud = deserialise(raw, POINT_CLOUD, ros1)
    names = [field.name for field in cloud.fields]
    if not (roles := named_roles(names)):
        raise RadflowError(f"the point cloud holds no events: its fields are {str(names)[:80]}, not x, y, t and pol")
    if cloud.is_bigendian:
        raise RadflowError("the point cloud is big-endian: only little-endian ones are read")
    fields = [cloud.fields[roles.index(role)] for role in (T, X, Y, P)]
    try:
        types, offsets = [_FIELD_TYPES[field.datatype] for field in fields], [field.offset for field in fields]
        point = np.dtype({"names": list("txyp"), "formats": types, "offsets": offsets, "itemsize": cloud.point_step})
        points = np.frombuffer(cloud.data, point)
    except (KeyError, ValueError, TypeError, OverflowError):
        raise RadflowError("the point cloud is truncated, or its fields do not fit its points") from None
    # A cloud's width and height count its points, so the sensor's size is left unknown.
    return PacketHeader(header_stamp(raw), cloud.header.frame_id, 0, 0, "point cloud", 0, len(points), 0, 0), points


def decode_points(points: np.ndarray, size: Size) -> Decoded:
    t = points["t"]
    if t.dtype == np.float32:
        raise RadflowError("the point cloud's times are float32, which is too coarse: publish them as float64")
    # CARLA's own ROS 2 interface calls its int64 times float64. Read as floats, they are all tiny.
    if t.dtype == np.float64 and (np.abs(t) < 1e-100).all():
        t = t.view(np.int64)
    if not is_time(t, "ns").all() or (t != np.round(t)).any():
        raise RadflowError("the point cloud's times are not whole nanoseconds, as CARLA's are")
    if not is_polarity(points["p"]).all():
        raise RadflowError(f"the point cloud has a value that is not {POLARITIES}")
    events = Events.of(t.astype(np.int64), points["x"], points["y"], points["p"] == 1)
    inside = events[(events.x.view(np.uint16) < size[0]) & (events.y.view(np.uint16) < size[1])]
    return (inside.t, inside.x, inside.y, inside.p), len(events) - len(inside)
