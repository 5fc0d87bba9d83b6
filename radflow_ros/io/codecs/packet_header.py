"""The fields before the events in a serialised message.

General deserialisers make an object of each event in an EventArray, which is a hundred times too slow.
"""

import struct
from dataclasses import dataclass

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Size, checked_size
from radflow_ros.io.codecs.records import CDR_STRIDE, ROS1_STRIDE
from radflow_ros.io.limits import MAX_MESSAGE_BYTES, MAX_TIME_NS

STRUCTS = "structs"  # Our name for the encoding of an array of dvs_msgs/Event.

_HEADER = struct.Struct("<2s2xiII")  # CDR's encapsulation (ROS 1: seq), seconds, nanoseconds, length of frame_id
_ARRAY = struct.Struct("<III")  # height, width, count
_SIZE = struct.Struct("<II")
_PACKET = struct.Struct("<QqI")  # seq, time_base, length of encoding
_COUNT = struct.Struct("<I")
_LITTLE_ENDIAN_CDR = b"\0\1"
_MAX_NAME_BYTES = 4096


@dataclass(slots=True)
class PacketHeader:
    stamp_ns: int
    frame_id: str
    width: int
    height: int
    encoding: str
    start: int  # offset of the events in the message
    length: int  # in events for STRUCTS, otherwise in bytes
    seq: int
    time_base: int


def header_stamp(raw: bytes) -> int:
    """The stamp, in ns, of any ROS 1 or little-endian CDR message that begins with a header."""
    _, seconds, nanoseconds, _ = _HEADER.unpack_from(raw)
    return seconds * NS_PER_S + nanoseconds


def camera_info_size(cdr: bytes) -> Size | None:
    """The size that a sensor_msgs/CameraInfo states, if it states a usable one."""
    try:
        at = _HEADER.size + _HEADER.unpack_from(cdr)[3]
        height, width = _SIZE.unpack_from(cdr, at + -at % 4)
        return checked_size((width, height))
    except (struct.error, RadflowError):
        return None


def read_packet_header(raw: bytes, ros1: bool, structs: bool) -> PacketHeader:
    """Read a dvs_msgs-style EventArray if `structs`, or else an EventPacket. A truncated message is refused."""
    if len(raw) > MAX_MESSAGE_BYTES:
        raise RadflowError(f"a message of {len(raw):,} bytes is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    try:
        encapsulation, seconds, nanoseconds, length = _HEADER.unpack_from(raw)
        if not ros1 and encapsulation != _LITTLE_ENDIAN_CDR:
            raise RadflowError("the message is big-endian or not plain CDR: only little-endian CDR is read")
        stamp_ns = seconds * NS_PER_S + nanoseconds
        frame_id = _name(raw, _HEADER.size, length)
        at = _HEADER.size + length
        if not ros1:
            at += -at % 4
        if structs:
            height, width, count = _ARRAY.unpack_from(raw, at)
            at += _ARRAY.size
            # The last event has no padding after it.
            _require(raw, at + (count and (count - 1) * (ROS1_STRIDE if ros1 else CDR_STRIDE) + ROS1_STRIDE))
            return PacketHeader(stamp_ns, frame_id, width, height, STRUCTS, at, count, 0, 0)

        height, width = _SIZE.unpack_from(raw, at)
        at += _SIZE.size
        if not ros1:
            at += (4 - at) % 8  # CDR aligns from the end of its encapsulation.
        seq, time_base, length = _PACKET.unpack_from(raw, at)
        encoding = _name(raw, at + _PACKET.size, length)
        at += _PACKET.size + length
        big_endian = raw[at]
        at += 1 if ros1 else 4 - at % 4
        (length,) = _COUNT.unpack_from(raw, at)
    except (struct.error, IndexError):
        raise RadflowError(f"the message is truncated: its {len(raw)} bytes end before the events begin") from None
    at += _COUNT.size
    _require(raw, at + length)
    if big_endian:
        raise RadflowError("the packet's events are big-endian: only little-endian ones are read")
    if abs(time_base) >= MAX_TIME_NS:
        raise RadflowError(f"the packet's time_base, {time_base} ns, is no real time")
    return PacketHeader(stamp_ns, frame_id, width, height, encoding, at, length, seq, time_base)


def _name(raw: bytes, at: int, length: int) -> str:
    if length > _MAX_NAME_BYTES:
        raise RadflowError(f"the message is damaged or of another type: it claims a name of {length:,} bytes")
    return raw[at : at + length].partition(b"\0")[0].decode(errors="replace")


def _require(raw: bytes, length: int) -> None:
    if length > len(raw):
        raise RadflowError(f"the message is truncated: it has {len(raw):,} bytes, but its count needs {length:,}")
