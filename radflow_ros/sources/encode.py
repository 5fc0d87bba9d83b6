"""Events to a serialised event_camera_msgs/EventPacket."""

import struct

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events, Size

MAX_SPAN_NS = (1 << 32) - 1

_MONO = np.dtype([("dt", "<u4"), ("x", "<u2"), ("y_and_polarity", "<u2")])


def event_packet(events: Events, size: Size, seq: int, frame_id: str) -> bytes:
    """CDR bytes, stamped with the newest event. The events may span up to MAX_SPAN_NS, 4.29 s.

    The encoding is "mono": of those that event_camera_codecs reads, it alone keeps nanoseconds and any sensor size.
    """
    oldest, newest = (int(events.t.min()), int(events.t.max())) if len(events) else (0, 0)
    if newest - oldest > MAX_SPAN_NS:
        raise RadflowError(f"one packet cannot span {(newest - oldest) / NS_PER_S:.1f} s: cut the events finer")
    records = np.empty(len(events), _MONO)
    records["dt"] = events.t - oldest
    records["x"] = events.x
    records["y_and_polarity"] = events.y.view(np.uint16) & 0x7FFF | events.p.astype(np.uint16) << 15

    seconds, nanoseconds = divmod(min(max(newest, 0), (NS_PER_S << 31) - 1), NS_PER_S)
    name = frame_id.encode() + b"\0"
    fields = struct.pack("<iII", seconds, nanoseconds, len(name)) + name + bytes(-len(name) % 4)
    fields += struct.pack("<II", size[1], size[0])
    fields += bytes(-len(fields) % 8) + struct.pack("<QqI5s?2xI", seq, oldest, 5, b"mono", False, records.nbytes)
    return b"".join((b"\0\1\0\0", fields, records.tobytes()))
