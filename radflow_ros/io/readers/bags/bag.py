"""The messages of a ROS 1 or ROS 2 bag, whatever its storage."""

from __future__ import annotations

import shutil
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.packet_header import header_stamp
from radflow_ros.io.codecs.standard_messages import deserialise, to_cdr
from radflow_ros.io.limits import MAX_MESSAGE_BYTES
from radflow_ros.io.readers.bags.folder import storage_files
from radflow_ros.io.readers.bags.ros1 import Ros1Bag
from radflow_ros.io.readers.bags.ros2 import McapBag, SqliteBag
from radflow_ros.io.readers.bags.storage import Message, Storage
from radflow_ros.io.readers.signatures import ZSTD_MAGIC, kind_by_content, kind_by_suffix
from radflow_ros.io.recording import TRUNCATED, Companion, warning_once

TF = "tf2_msgs/msg/TFMessage"
_STORAGES: dict[str | None, tuple[Callable[..., Storage], str]] = {
    "ros1": (Ros1Bag, "ROS 1 bag"),
    "sqlite": (SqliteBag, "ROS 2 bag (sqlite3)"),
    "mcap": (McapBag, "ROS 2 bag (MCAP)"),
}


class Bag:
    """A context manager over a bag's file or folder. `warn(cause, text)` is told of damage; by default it logs."""

    def __init__(self, path: Path, warn: Callable[[str, str], None] | None = None) -> None:
        self.topics: dict[str, str] = {}  # name to type, as ROS 2 spells it
        self.share_read = 0.0
        self._warn = warn or warning_once(str(path))
        self._storages: list[Storage] = []
        files = storage_files(path, self._warn)
        with ExitStack() as self._resources:
            for file in files:
                try:
                    self._open(file)
                except RadflowError as error:
                    if not self._storages or file != files[-1]:
                        raise
                    # A recorder that is killed just after a split leaves a last file with nothing in it.
                    self._warn("last file", f"leaving out the last file: {error}")
            self._resources = self._resources.pop_all()
        self.is_ros1 = isinstance(self._storages[0], Ros1Bag)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def messages(self, topics: Collection[str]) -> Iterator[Companion]:
        """In recorded order, as CDR. The topics' types must be TF, or standard ones that begin with a header."""
        return filter(None, map(self.as_cdr, self.stored_messages(topics)))

    def stored_messages(self, topics: Collection[str]) -> Iterator[Message]:
        """In recorded order, and in the bag's own serialisation."""
        for index, storage in enumerate(self._storages if topics else ()):
            for message in storage.messages(topics):
                self.share_read = (index + storage.share_read) / len(self._storages)
                if self.is_ros1 or not message.data.startswith(ZSTD_MAGIC):  # CDR begins with a zero.
                    yield message
                    continue
                try:
                    yield message._replace(data=_decompressed(message.data))
                except zstandard.ZstdError:
                    self._on_damage()

    def as_cdr(self, message: Message) -> Companion | None:
        """None, with a warning, if the message is damaged."""
        type_name = self.topics[message.topic]
        try:
            data = to_cdr(message.data, type_name) if self.is_ros1 else message.data
            if type_name != TF:
                stamp_ns = header_stamp(data)
            else:  # It has no header of its own. That of its first transform follows their count.
                stamp_ns = header_stamp(data[4:]) if any(data[4:8]) else message.recorded_ns
        except (RadflowError, struct.error):
            self._warn(message.topic, f"leaving out a damaged message on {message.topic}")
            return None
        return Companion(message.topic, type_name, data, stamp_ns)

    def _open(self, file: Path) -> None:
        if kind_by_content(file) == "zstd":
            file = self._unpacked(file)
        if (kind := kind_by_content(file) or kind_by_suffix(file)) not in _STORAGES:
            raise RadflowError(f"{file.name} is not a ROS bag: if it is a compressed recording, unpack it first")
        storage_type, self.format_name = _STORAGES[kind]
        storage = self._resources.enter_context(closing(storage_type(file, self._on_damage)))
        self._storages.append(storage)
        # ROS 1's first TF package has the same message under another name.
        self.topics.update({name: TF if kind == "tf/msg/tfMessage" else kind for name, kind in storage.topics.items()})

    def _unpacked(self, file: Path) -> Path:
        """rosbag2 can compress whole files. Their readers need to seek, so they get a temporary copy."""
        plain = Path(self._resources.enter_context(TemporaryDirectory(prefix="radflow-")), file.stem)
        with zstandard.open(file, "rb") as source, plain.open("wb") as target:
            try:
                shutil.copyfileobj(source, target)
            except zstandard.ZstdError:
                self._on_damage()
        return plain

    def _on_damage(self) -> None:
        self._warn("truncated", TRUNCATED)


def deserialised(message: Companion) -> Any:
    """An object with the fields of the ROS 2 message. It needs no ROS."""
    return deserialise(message.data, message.type_name)


def _decompressed(data: bytes) -> bytes:
    """For a bag that compresses each message. It stops just past the size limit, which the decoder then reports."""
    unpacked = bytearray()
    for piece in zstandard.ZstdDecompressor().read_to_iter(data):
        unpacked += piece
        if len(unpacked) > MAX_MESSAGE_BYTES:
            break
    return bytes(unpacked)
