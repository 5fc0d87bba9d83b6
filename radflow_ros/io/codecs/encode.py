"""Serialised messages: events as event_camera_msgs/EventPacket, and the start of a sensor_msgs/Image."""

import struct

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events, Size

PACKET_NS = 4_000_000  # As a Prophesee driver cuts them.
MAX_SPAN_NS = (1 << 32) - 1

_CDR = b"\0\1\0\0"  # little-endian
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

    return serialised_packet("mono", records.tobytes(), size, seq, oldest, newest, frame_id)


def serialised_packet(
    encoding: str, data: bytes, size: Size, seq: int, base_ns: int, stamp_ns: int, frame_id: str = ""
) -> bytes:
    start = message_start(size, stamp_ns, frame_id)
    padding = bytes(-(len(start) - len(_CDR)) % 8)
    return b"".join((start, padding, struct.pack("<Qq", seq, base_ns), _string(encoding, b"\0"), _length(data), data))


def image_start(size: Size, stamp_ns: int, frame_id: str, encoding: str, step: int) -> bytes:
    """All but the pixels, which are `step` bytes a row and little-endian."""
    return message_start(size, stamp_ns, frame_id) + _string(encoding, b"\0") + struct.pack("<II", step, step * size[1])


def message_start(size: Size, stamp_ns: int, frame_id: str = "") -> bytes:
    """The header, height and width, with which images and both families of event messages begin."""
    stamp = divmod(min(max(stamp_ns, 0), (NS_PER_S << 31) - 1), NS_PER_S)
    return _CDR + struct.pack("<iI", *stamp) + _string(frame_id) + struct.pack("<II", size[1], size[0])


def _string(text: str, next_byte: bytes = b"") -> bytes:
    """Padded to four bytes. An `is_bigendian` may come before the padding."""
    content = text.encode() + b"\0"
    return _length(content) + content + next_byte + bytes(-len(content + next_byte) % 4)


def _length(data: bytes) -> bytes:
    return struct.pack("<I", len(data))
