"""A ROS 1 or ROS 2 bag as a recording."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size
from radflow_ros.io.codecs.messages import MessageDecoder, UnknownSize, can_hold_events, choose_topic, event_topics
from radflow_ros.io.codecs.packet_header import STRUCTS, camera_info_size
from radflow_ros.io.readers.bags.bag import Bag
from radflow_ros.io.readers.frames import FRAME_TOPICS, IMAGE, grey_frame
from radflow_ros.io.recording import ANY_SIZE, Companion, Frame, Recording

_IMU, _CAMERA_INFO = "sensor_msgs/msg/Imu", "sensor_msgs/msg/CameraInfo"
_COMPANION_TYPES = (_IMU, _CAMERA_INFO, IMAGE, "sensor_msgs/msg/CompressedImage")
_MESSAGES_TO_TRY = 100  # A topic whose first messages are all bad is refused.


class BagRecording(Recording):
    """With `ros_time`, Prophesee's events are mapped to the clock of the bag's other messages, as in the node."""

    def __init__(self, path: Path, topic: str | None, ros_time: bool) -> None:
        super().__init__(str(path), "bag")
        self._bag = self._resources.enter_context(Bag(path, self.warn))
        self.format_name, self.topics = self._bag.format_name, self._bag.topics
        self._stamp = "sensor" if ros_time else "raw"
        self._stated_size: Size | None = None
        try:
            self.topic = self._event_topic = self._choose(topic)
            self.companions = _companions(self.topics, self.topic)
            self._read_first_packet()
        except BaseException:
            self.close()
            raise

    def frames(self) -> Iterator[Frame]:
        topics = [name for name, kind in self.companions.items() if kind == IMAGE and name.endswith(FRAME_TOPICS)]
        for item in self.with_companions() if topics else ():
            if isinstance(item, Companion) and item.topic == topics[0]:
                if frame := grey_frame(item.data):
                    yield frame
                else:
                    self.warn("frames", f"leaving out frames on {item.topic} that are damaged or not of 8 bits")

    def _choose(self, wanted: str | None) -> str:
        for name, type_name in self.topics.items():
            if wanted and name.strip("/") == wanted.strip("/") and can_hold_events(type_name):
                return name
        choices = event_topics(self.topics)
        if not choices:
            found = ", ".join(f"{name} ({type_name})" for name, type_name in sorted(self.topics.items()))
            raise RadflowError(f"{self.name} has no event topic: it holds {found or 'no whole message'}")
        if not wanted:
            return choose_topic(choices)
        raise RadflowError(f"{self.name} has no event topic {wanted}: give --topic one of {', '.join(sorted(choices))}")

    def _read_first_packet(self) -> None:
        """Learn the size, the frame and the encoding."""
        decoder = MessageDecoder(self.topics[self._event_topic], self._bag.is_ros1, stamp="raw")
        fault = "it has no message"
        for message in islice(self._bag.stored_messages([self._event_topic]), _MESSAGES_TO_TRY):
            try:
                try:
                    packet = decoder.decode(message.data)
                    self.known_size = self._stated_size = packet.size
                except UnknownSize:
                    decoder.size = ANY_SIZE
                    packet = decoder.decode(message.data)
                    self.known_size = self._camera_info_size()
            except RadflowError as error:
                fault, decoder.size = str(error), None
            else:
                self.frame_id = packet.frame_id
                self.format_name += "" if decoder.encoding == STRUCTS else f", {decoder.encoding}"
                return
        raise RadflowError(f"{self.name}: cannot read {self._event_topic}: {fault}")

    def _camera_info_size(self) -> Size | None:
        topic = f"{self._event_topic.rpartition('/')[0]}/camera_info"
        if self.topics.get(topic) == _CAMERA_INFO:
            for message in self._bag.messages([topic]):
                return camera_info_size(message.data)
        return None

    def _read(self, companions: bool) -> Iterator[Events | Companion]:
        # If the messages state no size, keep every event, so that the base class can notice a wrong --size.
        decoder = MessageDecoder(
            self.topics[self._event_topic], self._bag.is_ros1, self._stated_size or ANY_SIZE, self._stamp
        )
        decoder.drops = self.drops
        for message in self._bag.stored_messages([self._event_topic, *(self.companions if companions else ())]):
            self._share_read = self._bag.share_read
            if message.topic != self._event_topic:
                if companion := self._bag.as_cdr(message):
                    yield companion
                continue
            try:
                packet = decoder.decode(message.data, message.recorded_ns)
            except RadflowError as error:
                self.warn("rejected", f"leaving out a packet: {error}")
                continue
            if packet.size in (decoder.size, self.known_size):
                yield packet.events
            else:
                self.drops["packets_of_another_size"] += 1
                width, height = packet.size
                self.warn("resized", f"the sensor's size changes: leaving out the packets of {width}x{height}")
            if self.drops["lost_packets"]:
                self.warn("lost", "packets were lost during the recording")


def _companions(topics: dict[str, str], event_topic: str) -> dict[str, str]:
    """The topics in the camera's namespace. If it has no IMU of its own, the bag's other IMUs too."""
    namespace = event_topic[: event_topic.rfind("/") + 1]
    chosen = {name: kind for name, kind in topics.items() if kind in _COMPANION_TYPES and name.startswith(namespace)}
    if _IMU not in chosen.values():
        chosen.update({name: kind for name, kind in topics.items() if kind == _IMU})
    return chosen
