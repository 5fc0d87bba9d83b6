"""ROS 1 bags, format 2.0.

rosbags refuses a bag that was not closed, and rescuing one takes all of this file but `_read_index`. rosbags also keeps
156 bytes of index for each message, which is 1.1 GB for an hour of events and IMU at 1 kHz each.
"""

import bz2
import heapq
import io
import struct
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.io.limits import MAX_CHUNK_BYTES
from radflow_ros.io.readers.bags.storage import FileStorage, Message

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\2", b"\5", b"\7"
_MAX_HEADER_BYTES = 1 << 20
_DAMAGE = (EOFError, KeyError, ValueError, struct.error)

Fields = dict[bytes, bytes]


class _Chunk(NamedTuple):
    position: int
    connections: tuple[int, ...]


class Ros1Bag(FileStorage):
    def __init__(self, path: Path, on_damage: Callable[[], None]) -> None:
        self._chunks: list[_Chunk] = []
        super().__init__(path, on_damage)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        # Converters often write one topic after another, so read each topic separately and merge them by time.
        unpacked = lru_cache(maxsize=len(topics))(self._chunk_messages)

        def follow(topic: str) -> Iterator[Message]:
            for chunk in self._chunks:
                if any(self._topic_of.get(connection) == topic for connection in chunk.connections):
                    for connection, recorded_ns, data in unpacked(chunk.position):
                        if self._topic_of.get(connection) == topic:
                            yield Message(recorded_ns, topic, data)
                    self.share_read = chunk.position / self._length

        return heapq.merge(*map(follow, topics), key=lambda message: message.recorded_ns)

    def _find_topics(self) -> None:
        if self._file.read(len(_MAGIC)) != _MAGIC:
            raise RadflowError(f"{self._path} is not a ROS 1 bag of format 2.0: check that it was downloaded whole")
        try:
            header, length = _record(self._file)
        except _DAMAGE:
            raise RadflowError(f"{self._path} is truncated or damaged before its first message") from None
        if header.get(b"encryptor", b"rosbag/NoEncryptor") != b"rosbag/NoEncryptor":
            raise RadflowError(f"{self._path} is encrypted: run `rosbag decrypt` on it first")
        first_chunk = self._file.tell() + length
        try:
            self._read_index(header)
        except _DAMAGE:
            self._on_damage()
            self._scan(first_chunk)

    def _read_index(self, header: Fields) -> None:
        position = _number(header[b"index_pos"])
        if not 0 < position <= self._length:
            raise EOFError
        self._file.seek(position)
        for _ in range(_number(header[b"conn_count"]) + _number(header[b"chunk_count"])):
            fields, length = _record(self._file)
            data = _exactly(self._file, length, _MAX_HEADER_BYTES)
            if fields[b"op"] == _CONNECTION:
                self._connect(fields, data)
            else:
                connections = tuple(connection for connection, _ in struct.iter_unpack("<II", data))
                self._chunks.append(_Chunk(min(_number(fields[b"chunk_pos"]), self._length), connections))
        self._chunks.sort()

    def _scan(self, position: int) -> None:
        """Rebuild the index from the chunks themselves."""
        self._chunks.clear()
        while position < self._length:
            self._file.seek(position)
            try:
                fields, length = _record(self._file)
            except _DAMAGE:
                return
            following = self._file.tell() + length
            if fields.get(b"op") == _CHUNK:
                connections = {connection for connection, _, _ in self._chunk_messages(position)}
                self._chunks.append(_Chunk(position, tuple(connections)))
            position = following

    def _connect(self, fields: Fields, data: bytes) -> None:
        topic = fields[b"topic"].decode(errors="replace")
        self.topics[topic] = _fields(data)[b"type"].decode(errors="replace").replace("/", "/msg/")
        self._topic_of[_number(fields[b"conn"])] = topic

    def _chunk_messages(self, position: int) -> list[tuple[int, int, bytes]]:
        """Connection, time of recording and bytes of each whole message in a chunk."""
        messages = []
        try:
            content, stated_length = self._unpack(position)
            records = io.BytesIO(content)
            while records.tell() < max(len(content), stated_length):
                fields, length = _record(records)
                data = _exactly(records, length, len(content))
                if fields[b"op"] == _MESSAGE:
                    seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                    messages.append((_number(fields[b"conn"]), seconds * NS_PER_S + nanoseconds, data))
                elif fields[b"op"] == _CONNECTION:
                    self._connect(fields, data)
        except _DAMAGE:
            self._on_damage()
        return messages

    def _unpack(self, position: int) -> tuple[bytes, int]:
        self._file.seek(position)
        fields, length = _record(self._file)
        stated_length, compression = _number(fields[b"size"]), fields[b"compression"]
        if max(length, stated_length) > MAX_CHUNK_BYTES:
            raise RadflowError(f"{self._path} has a chunk over the limit of {MAX_CHUNK_BYTES >> 20} MiB")
        # A recorder that was killed leaves its last chunk with both lengths still 0.
        packed = self._file.read(min(length or MAX_CHUNK_BYTES, self._length - self._file.tell()))
        if compression == b"none":
            return packed, stated_length
        if compression not in (b"bz2", b"lz4"):
            raise RadflowError(f"{self._path} has the unknown compression {compression[:20]!r}: use bz2 or lz4")
        decompressor = bz2.BZ2Decompressor() if compression == b"bz2" else lz4.frame.LZ4FrameDecompressor()
        try:
            return decompressor.decompress(packed, stated_length or MAX_CHUNK_BYTES), stated_length
        except (OSError, RuntimeError) as error:
            raise ValueError from error


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _exactly(file: BinaryIO, length: int, limit: int) -> bytes:
    if length > limit or len(data := file.read(length)) < length:
        raise EOFError
    return data


def _record(file: BinaryIO) -> tuple[Fields, int]:
    """Read a record's header, and the length of the data that follow."""
    header = _exactly(file, _number(_exactly(file, 4, 4)), _MAX_HEADER_BYTES)
    if not header:  # A crash can leave gigabytes of zeros.
        raise EOFError
    return _fields(header), _number(_exactly(file, 4, 4))


def _fields(header: bytes) -> Fields:
    fields, at = {}, 0
    while at < len(header):
        end = at + 4 + _number(header[at : at + 4])
        name, value = header[at + 4 : end].split(b"=", 1)
        fields[name], at = value, end
    return fields
