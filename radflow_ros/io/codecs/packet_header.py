"""The fields around the events in a serialised message, read with no ROS and no object per event."""

import struct
from dataclasses import dataclass
from operator import itemgetter

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Size, checked_size
from radflow_ros.io.codecs.records import CDR_STRIDE, ROS1_STRIDE
from radflow_ros.io.limits import MAX_MESSAGE_BYTES, MAX_TIME_NS

STRUCTS = "structs"  # stands for the encoding of an array of dvs_msgs/Event, which names none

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
    """Of a dvs_msgs-style EventArray if `structs`, else of an EventPacket. The events are checked to be all there."""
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


class PacketHeaderReader:
    """`read_envelope` for one topic. A packet whose names and size are the last one's takes a third of the time."""

    def __init__(self, ros1: bool, structs: bool) -> None:
        self._ros1, self._structs = ros1, structs
        self._layout: struct.Struct | None = None
        self._lasting: tuple[bytes, ...] = ()  # the bytes around the stamp, seq and time_base
        self._fields = "", 0, 0, "", 0  # what those bytes say

    def __call__(self, raw: bytes) -> PacketHeader:
        if self._layout and self._layout.size <= len(raw) <= MAX_MESSAGE_BYTES:
            kind, seconds, nanoseconds, head, seq, time_base, tail, length = self._layout.unpack_from(raw)
            if (kind, head, tail) == self._lasting and abs(time_base) < MAX_TIME_NS:
                name, width, height, encoding, start = self._fields
                if start + length <= len(raw):
                    stamp_ns = seconds * NS_PER_S + nanoseconds
                    return PacketHeader(stamp_ns, name, width, height, encoding, start, length, seq, time_base)
        packet_header = read_packet_header(raw, self._ros1, self._structs)
        if not (self._structs or self._ros1):
            head = _HEADER.unpack_from(raw)[3] + _COUNT.size  # from the stamp to seq: the frame's name and the size
            head += -head % 4 + _SIZE.size
            head += -head % 8
            self._layout = struct.Struct(f"<2s2xiI{head}sQq{packet_header.start - head - 32}sI")
            self._lasting = itemgetter(0, 3, 6)(self._layout.unpack_from(raw))
            self._fields = (
                packet_header.frame_id,
                packet_header.width,
                packet_header.height,
                packet_header.encoding,
                packet_header.start,
            )
        return packet_header


def _name(raw: bytes, at: int, length: int) -> str:
    if length > _MAX_NAME_BYTES:
        raise RadflowError(f"the message is damaged or of another type: it claims a name of {length:,} bytes")
    return raw[at : at + length].partition(b"\0")[0].decode(errors="replace")


def _require(raw: bytes, length: int) -> None:
    if length > len(raw):
        raise RadflowError(f"the message is truncated: it has {len(raw):,} bytes, but its count needs {length:,}")
