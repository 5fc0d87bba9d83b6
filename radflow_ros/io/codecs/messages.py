"""Serialised ROS event messages to events, and the choice of a topic."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events, Size, checked_size
from radflow_ros.io.clock import HostClock
from radflow_ros.io.codecs.evt2 import Evt2Decoder, Evt21Decoder
from radflow_ros.io.codecs.evt3 import EVT3_WRAP_NS, Evt3Decoder
from radflow_ros.io.codecs.libcaer_cmp import LibcaerCmpDecoder
from radflow_ros.io.codecs.packet_header import PacketHeader, read_packet_header
from radflow_ros.io.codecs.point_cloud import POINT_CLOUD, decode_points, read_point_cloud
from radflow_ros.io.codecs.records import (
    CDR_STRIDE,
    ROS1_STRIDE,
    Decoded,
    decode_libcaer,
    decode_mono,
    decode_structs,
)

# The package tells the two families apart, because EventPacket was once called EventArray too.
_STRUCT_TYPES = {f"{package}_msgs/EventArray" for package in ("dvs", "prophesee_event", "dv_ros", "dv_ros2")}
_PACKET_TYPES = {"event_camera_msgs/EventPacket", "event_array_msgs/EventArray"}
_WORD_TYPES: dict[str, np.dtype] = {
    "evt3": np.dtype("<u2"),
    "evt21": np.dtype("<u8"),
    "evt2": np.dtype("<u4"),
    "libcaer_cmp": np.dtype("<u2"),
    "libcaer": np.dtype("<i8"),
    "mono": np.dtype("<i8"),
}
_ON_SENSOR_CLOCK = ("evt3", "evt21", "evt2")  # Prophesee's, whose time has an arbitrary origin


def _standalone_decoders() -> dict[str, Callable[..., Decoded]]:
    """For the encodings in which no packet depends on an earlier one."""
    return {"libcaer_cmp": LibcaerCmpDecoder().decode, "libcaer": decode_libcaer, "mono": decode_mono}


def is_event_type(type_name: str) -> bool:
    """Whether the type always holds events. Takes ROS 1's `package/Type` and ROS 2's `package/msg/Type`."""
    return type_name.replace("/msg/", "/") in _STRUCT_TYPES | _PACKET_TYPES


def can_hold_events(type_name: str) -> bool:
    """Also true of a point cloud, which is usually a lidar's. It serves for a topic that the user has named."""
    return is_event_type(type_name) or type_name.replace("/msg/", "/") == POINT_CLOUD.replace("/msg/", "/")


def event_topics(types: Mapping[str, str]) -> list[str]:
    """Of topics with their types, those of an event type. Failing any, point clouds named as CARLA's cameras are."""
    clouds = [topic for topic, kind in types.items() if can_hold_events(kind) and re.search("event|dvs", topic.lower())]
    return [topic for topic, kind in types.items() if is_event_type(kind)] or clouds


def choose_topic(topics: Iterable[str], option: str = "--topic") -> str:
    """The only one of these event topics, or the left of a stereo pair. Errors name `option` as the way to choose."""
    names = sorted(set(topics))
    if not names:
        raise RadflowError("there is no event topic")
    if len(names) == 1:
        return names[0]
    if len(names) == 2 and _mirrored(names[0]) == names[1]:
        return names[0]
    raise RadflowError(f"there are several event topics ({', '.join(names)}): choose one with {option}")


def _mirrored(topic: str) -> str:
    return re.sub("left|Left|LEFT", lambda side: {"left": "right", "Left": "Right"}.get(side[0], "RIGHT"), topic)


class UnknownSize(RadflowError):
    """A message states no sensor size, and none was given."""


@dataclass(slots=True)
class Packet:
    events: Events  # all inside `size`
    size: Size
    frame_id: str
    stamp_ns: int  # the header's stamp, not mapped


class MessageDecoder:
    """Decodes one topic's messages, in the order that they came.

    `size` serves messages that state none, and may be assigned later. `stamp` is the clock of the events:
    "sensor" keeps the driver's, but maps Prophesee's, whose origin is arbitrary, to the header stamps; "host" maps
    every encoding; "raw" maps none. `drops` counts by cause, and `restarts` the times that the stream began anew.
    """

    def __init__(self, type_name: str, ros1: bool = False, size: Size | None = None, stamp: str = "sensor") -> None:
        if not can_hold_events(type_name):
            known = ", ".join(sorted(_STRUCT_TYPES | _PACKET_TYPES))
            raise RadflowError(f"{type_name} is not an event message: use a topic of type {known}")
        if stamp not in ("sensor", "host", "raw"):
            raise RadflowError(f"stamp must be 'sensor' or 'host', not {stamp!r}")
        self.size = None if size is None else checked_size(size)
        self.drops: Counter[str] = Counter()
        self.restarts = 0
        self.encoding = ""  # of the last message
        self._structs = type_name.replace("/msg/", "/") in _STRUCT_TYPES
        self._is_cloud = not is_event_type(type_name)
        self._ros1, self._standalone = ros1, _standalone_decoders()
        self._stamp = stamp
        self._stated_size = (1, 1)  # Kept so that an unchanged size is not checked again.
        self._begin()

    def _begin(self) -> None:
        self._previous: PacketHeader | None = None
        self._evt3, self._evt2 = Evt3Decoder(), {"evt21": Evt21Decoder(), "evt2": Evt2Decoder()}
        self._evt3_lag: int | None = None  # Header stamp minus sensor time. It reveals wraps during a loss.
        self._after_loss = False
        self._clock = HostClock()
        self._trusts_header: bool | None = None

    def decode(self, raw: bytes, arrival_ns: int | None = None) -> Packet:
        """`arrival_ns` is the ROS time of receipt. The clock mapping uses it if the header's stamp is unusable."""
        try:
            if self._is_cloud:
                header, points = read_point_cloud(raw, self._ros1)
            else:
                header = read_packet_header(raw, self._ros1, self._structs)
            size = self._size_of(header)
            self._follow(header)
            columns, outside = decode_points(points, size) if self._is_cloud else self._events(raw, header, size)
        except RadflowError:
            self.drops["rejected_packets"] += 1
            self._lose_words()
            raise
        if outside:
            self.drops["outside_sensor"] += outside
        self.encoding, stamp_ns = header.encoding, header.stamp_ns
        if (self._stamp == "host" or (self._stamp == "sensor" and self.encoding in _ON_SENSOR_CLOCK)) and len(
            columns[0]
        ):
            self._to_host_clock(columns[0], stamp_ns, arrival_ns)
        return Packet(Events(*columns), size, header.frame_id, stamp_ns)

    def _size_of(self, header: PacketHeader) -> Size:
        if header.width and header.height:
            if (header.width, header.height) != self._stated_size:
                self._stated_size = checked_size((header.width, header.height))
            return self._stated_size
        if self.size is None:
            raise UnknownSize("the messages state no sensor size: set the parameters width and height")
        return self.size

    def _follow(self, header: PacketHeader) -> None:
        """Notice lost packets, a looping bag and a restarted driver. Some sources leave seq at 0."""
        previous = self._previous
        if previous is not None and (step := header.seq - previous.seq) != 1:
            if step < 0 or (not self._structs and 0 < header.stamp_ns < previous.stamp_ns):
                self.restarts += 1
                self._begin()
            elif step:
                self.drops["lost_packets"] += step - 1
                self._lose_words()
        self._previous = header

    def _lose_words(self) -> None:
        self._evt3.resynchronise()
        for decoder in self._evt2.values():
            decoder.resynchronise()
        self._after_loss = True

    def _events(self, raw: bytes, header: PacketHeader, size: Size) -> Decoded:
        encoding = header.encoding
        if self._structs:
            data = np.frombuffer(raw, np.uint8, offset=header.start)
            return decode_structs(data, header.length, ROS1_STRIDE if self._ros1 else CDR_STRIDE, *size)
        if encoding == "trigger":  # holds no pixel events
            return decode_mono(np.frombuffer(b"", np.int64), 0, *size)
        if encoding not in _WORD_TYPES:
            raise RadflowError(f"unknown encoding {encoding[:40]!r}: set the driver to {', '.join(_WORD_TYPES)}")
        word_type = _WORD_TYPES[encoding]
        count, rest = divmod(header.length, word_type.itemsize)
        if rest:
            raise RadflowError(f"the packet is truncated: {header.length} bytes are no whole {encoding} words")
        words = np.frombuffer(raw, word_type, count, header.start)
        if encoding in self._evt2:
            return self._evt2[encoding].decode(words, size)
        if encoding != "evt3":
            return self._standalone[encoding](words, header.time_base, *size)
        decoded = self._evt3.decode(words, size)
        t = decoded[0][0]
        if len(t) and header.stamp_ns:
            if self._after_loss:
                self._restore_wraps(t, header.stamp_ns)
            self._evt3_lag = header.stamp_ns - t.item(0)
        return decoded

    def _restore_wraps(self, t: NDArray[np.int64], stamp_ns: int) -> None:
        if self._evt3_lag is not None:
            wraps = round((stamp_ns - t.item(0) - self._evt3_lag) / EVT3_WRAP_NS)
            if t.item(0) + wraps * EVT3_WRAP_NS >= 0:
                self._evt3.add_wraps(wraps)
                t += wraps * EVT3_WRAP_NS
        self._after_loss = False

    def _to_host_clock(self, t: NDArray[np.int64], stamp_ns: int, arrival_ns: int | None) -> None:
        if self._trusts_header is None and stamp_ns > 0:
            self._trusts_header = self._stamp != "host" or arrival_ns is None or not _copied_from(t, stamp_ns)
            self._clock = HostClock()
        host_ns = stamp_ns if self._trusts_header else arrival_ns or 0
        # metavision_driver stamps a packet when its first data arrive; other drivers, after its last event.
        self._clock.map(t, host_ns, marks_first=bool(self._trusts_header) and self.encoding in _ON_SENSOR_CLOCK)


def _copied_from(t: NDArray[np.int64], stamp_ns: int) -> bool:
    """Some drivers copy an event's time into the header, or write its seconds as ns. That is not host time."""
    return bool((t == stamp_ns).any()) or abs(stamp_ns - t.item(-1) // NS_PER_S) <= 1


def warm_up() -> None:
    """Compile the decoders, or load them from the cache, so that the first packet is not held up."""
    decode_structs(np.frombuffer(b"", np.uint8), 0, CDR_STRIDE, 1, 1)
    for encoding, decode in _standalone_decoders().items():
        decode(np.frombuffer(b"", _WORD_TYPES[encoding]), 0, 1, 1)
    Evt21Decoder().decode(np.frombuffer(bytes(16), _WORD_TYPES["evt21"]), (1, 1))
    Evt2Decoder().decode(np.frombuffer(b"", _WORD_TYPES["evt2"]), (1, 1))
    HostClock().map(np.zeros(1, np.int64), 0, marks_first=True)
