"""A ROS 1 or ROS 2 bag as a recording."""

import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, Size
from radflow_ros.io.codecs.messages import MessageDecoder, UnknownSize, choose_topic, is_event_type
from radflow_ros.io.codecs.packet_header import STRUCTS, camera_info_size, header_stamp
from radflow_ros.io.limits import MAX_MESSAGE_BYTES
from radflow_ros.io.readers.bags.ros1 import Ros1Bag
from radflow_ros.io.readers.bags.ros2 import McapBag, SqliteBag
from radflow_ros.io.readers.bags.storage import Message, Storage
from radflow_ros.io.recording import ANY_SIZE, Companion, Recording

_STORAGES: dict[str, tuple[Callable[..., Storage], str]] = {
    ".bag": (Ros1Bag, "ROS 1 bag"),
    ".active": (Ros1Bag, "ROS 1 bag"),
    ".db3": (SqliteBag, "ROS 2 bag (sqlite3)"),
    ".mcap": (McapBag, "ROS 2 bag (MCAP)"),
}
_IMU, _CAMERA_INFO = "sensor_msgs/msg/Imu", "sensor_msgs/msg/CameraInfo"
_COMPANION_TYPES = (_IMU, _CAMERA_INFO, "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MESSAGES_TO_TRY = 100  # before a topic is given up as unreadable


class BagRecording(Recording):
    """With `ros_time`, evt3 events are mapped to the clock of the bag's other messages, as the node maps them."""

    def __init__(self, path: Path, topic: str | None, ros_time: bool) -> None:
        files = _storage_files(path)
        storage_type, format_name = _STORAGES[_suffix(files[0])]
        super().__init__(str(path), format_name)
        self._ros1 = storage_type is Ros1Bag
        self._stamp = "sensor" if ros_time else "raw"
        self._storages: list[Storage] = []
        self._stated_size: Size | None = None
        try:
            self._open(files)
            self.topic = self._event_topic = self._choose(topic)
            self.companions = _companions(self.topics, self.topic)
            self._read_first_packet()
        except BaseException:
            self.close()
            raise

    def _open(self, files: list[Path]) -> None:
        for file in files:
            try:
                storage = _STORAGES[_suffix(file)][0](self._unpacked(file), self.warn_truncated)
            except RadflowError as error:
                if not self._storages or file != files[-1]:
                    raise
                self.warn("last file", f"leaving out the last file: {error}")  # The recorder had only just begun it.
            else:
                self._storages.append(self._resources.enter_context(closing(storage)))
                self.topics.update(storage.topics)

    def _unpacked(self, file: Path) -> Path:
        """rosbag2 can compress whole files, which must be unpacked to be searched."""
        if file.suffix.lower() != ".zstd":
            return file
        plain = Path(self._resources.enter_context(TemporaryDirectory(prefix="radflow-")), file.stem)
        with zstandard.open(file, "rb") as source, plain.open("wb") as target:
            try:
                shutil.copyfileobj(source, target)
            except zstandard.ZstdError:
                self.warn_truncated()
        return plain

    def _choose(self, wanted: str | None) -> str:
        choices = [name for name, type_name in self.topics.items() if is_event_type(type_name)]
        if not choices:
            found = ", ".join(f"{name} ({type_name})" for name, type_name in sorted(self.topics.items()))
            raise RadflowError(f"{self.name} has no event topic: it holds {found or 'no whole message'}")
        if not wanted:
            return choose_topic(choices)
        for name in choices:
            if name.strip("/") == wanted.strip("/"):
                return name
        raise RadflowError(f"{self.name} has no event topic {wanted}: give --topic one of {', '.join(sorted(choices))}")

    def _read_first_packet(self) -> None:
        """Learn the size, the frame and the encoding."""
        decoder = MessageDecoder(self.topics[self._event_topic], self._ros1, stamp="raw")
        fault = "it has no message"
        for _, message in zip(range(_MESSAGES_TO_TRY), self._messages([self._event_topic]), strict=False):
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
            for message in self._messages([topic]):
                if companion := self._companion(message):
                    return camera_info_size(companion.data)
        return None

    def _messages(self, topics: Collection[str]) -> Iterator[Message]:
        for index, storage in enumerate(self._storages):
            for message in storage.messages(topics):
                self._share_read = (index + storage.share_read) / len(self._storages)
                if self._ros1 or not message.data.startswith(_ZSTD_MAGIC):  # CDR begins with a zero.
                    yield message
                    continue
                try:
                    yield message._replace(data=_decompressed(message.data))
                except zstandard.ZstdError:
                    self.warn_truncated()

    def _read(self, companions: bool) -> Iterator[Events | Companion]:
        # Where the messages state no size, a wrong one from the user is for the base class to notice.
        decoder = MessageDecoder(self.topics[self._event_topic], self._ros1, self._stated_size or ANY_SIZE, self._stamp)
        decoder.drops = self.drops
        for message in self._messages([self._event_topic, *(self.companions if companions else ())]):
            if message.topic != self._event_topic:
                if companion := self._companion(message):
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

    def _companion(self, message: Message) -> Companion | None:
        type_name = self.topics[message.topic]
        try:
            data = bytes(_typestore().ros1_to_cdr(message.data, type_name)) if self._ros1 else message.data
            return Companion(message.topic, type_name, data, header_stamp(data))
        except Exception:  # rosbags' generated code has no one error for bad bytes.
            self.warn(message.topic, f"leaving out a damaged message on {message.topic}")
            return None


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".zstd")).suffix


def _storage_files(path: Path) -> list[Path]:
    """The file itself, or the parts of a ROS 2 bag's folder in the order of their numbers."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        files = [path] if _suffix(path) in _STORAGES else []
    else:
        files = [file for file in path.iterdir() if _suffix(file) in (".db3", ".mcap") and file.name[0] != "."]
        files = [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
    if not files:
        raise RadflowError(f"{path} is not a ROS 2 bag, which holds .db3 or .mcap files: name the recording itself")
    if len({re.sub(r"_\d+$", "", file.name.removesuffix(".zstd").rpartition(".")[0]) for file in files}) > 1:
        raise RadflowError(f"{path} holds several bags: name one of them, such as {min(files)}")
    return sorted(files, key=lambda file: [int(number) for number in re.findall(r"\d+", file.name)])


def _companions(topics: dict[str, str], event_topic: str) -> dict[str, str]:
    """Those in the camera's namespace; and the rig's IMU, where the camera has none of its own."""
    namespace = event_topic[: event_topic.rfind("/") + 1]
    chosen = {name: kind for name, kind in topics.items() if kind in _COMPANION_TYPES and name.startswith(namespace)}
    if _IMU not in chosen.values():
        chosen.update({name: kind for name, kind in topics.items() if kind == _IMU})
    return chosen


def _decompressed(data: bytes) -> bytes:
    """Of a bag that compresses each message. Stops just past the limit, so that the decoder refuses it."""
    unpacked = bytearray()
    for piece in zstandard.ZstdDecompressor().read_to_iter(data):
        unpacked += piece
        if len(unpacked) > MAX_MESSAGE_BYTES:
            break
    return bytes(unpacked)


@cache
def _typestore() -> Any:
    from rosbags.typesys import Stores, get_typestore  # slow to load, and only ROS 1 companions need it

    return get_typestore(Stores.ROS2_HUMBLE)
