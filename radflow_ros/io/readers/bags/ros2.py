"""The two kinds of ROS 2 bag file, through sqlite3 and mcap. Neither needs metadata.yaml or message definitions.

rosbags refuses a truncated file, and misses the messages that a killed recorder leaves in SQLite's write-ahead log.
"""

import sqlite3
import struct
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import zstandard
from mcap import records
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk

from radflow_ros.errors import RadflowError
from radflow_ros.io.limits import MAX_CHUNK_BYTES, MAX_MESSAGE_BYTES
from radflow_ros.io.readers.bags.storage import FileStorage, Message

# What the mcap package and its decompressors raise on damaged bytes.
_MCAP_DAMAGE = (
    McapError,
    struct.error,
    zstandard.ZstdError,
    ValueError,
    KeyError,
    RuntimeError,
    OSError,
    OverflowError,
    MemoryError,
)


class SqliteBag:
    def __init__(self, path: Path, on_damage: Callable[[], None]) -> None:
        self.share_read = 0.0
        self._path, self._on_damage = path, on_damage
        # A recorder that was killed leaves its last messages in a write-ahead log, which "immutable" would ignore.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        try:
            self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
            self._database.execute("PRAGMA writable_schema = ON")  # Lets SQLite open a truncated file.
            rows = self._database.execute("SELECT id, name, type FROM topics").fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise RadflowError(f"{path} is not a readable ROS 2 bag ({error}): check that it is whole") from None
        self._topic_of = {topic_id: str(name) for topic_id, name, _ in rows}
        self.topics = {str(name): str(type_name) for _, name, type_name in rows}

    def close(self) -> None:
        self._database.close()

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        ids = [topic_id for topic_id, name in self._topic_of.items() if name in topics]
        try:
            (last_id,) = self._database.execute("SELECT max(id) FROM messages").fetchone()
            self._database.execute("SELECT count(timestamp) FROM messages WHERE timestamp = 0").fetchone()
            order = "timestamp, id"
        except sqlite3.Error:  # A truncated file has lost its index, but its early rows can still be read.
            self._on_damage()
            last_id, order = None, "id"
        query = (
            f"SELECT id, timestamp, topic_id, CASE WHEN length(data) <= {MAX_MESSAGE_BYTES} THEN data END "
            f"FROM messages WHERE topic_id IN ({', '.join('?' * len(ids))}) ORDER BY {order}"
        )
        try:
            for row_id, recorded_ns, topic_id, data in self._database.execute(query, ids):
                if not isinstance(data, bytes) or not isinstance(recorded_ns, int):
                    limit = MAX_MESSAGE_BYTES >> 20
                    raise RadflowError(f"{self._path} has a message that is damaged or over the limit of {limit} MiB")
                self.share_read = row_id / last_id if last_id else 0.0
                yield Message(recorded_ns, self._topic_of[topic_id], data)
        except sqlite3.Error:
            self._on_damage()


class McapBag(FileStorage):
    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        for record in self._in_file_order() if self._indexed is None else self._in_time_order(self._indexed, topics):
            if isinstance(record, records.Message) and (topic := self._topic_of.get(record.channel_id, "")) in topics:
                self.share_read = self._file.tell() / self._length
                yield Message(record.log_time, topic, record.data)

    def _find_topics(self) -> None:
        self._indexed = self._read_summary()
        if self._indexed is None:
            self._scan()

    def _read_summary(self) -> SeekingReader | None:
        """A reader that uses the index, if the file has one."""
        try:
            reader = SeekingReader(self._file, validate_crcs=True, record_size_limit=self._length)
        except _MCAP_DAMAGE:
            raise RadflowError(f"{self._path} is not an MCAP file: check that it was copied whole") from None
        try:
            summary = reader.get_summary()
        except _MCAP_DAMAGE:
            return None
        if summary is None or not summary.chunk_indexes or not summary.channels:
            return None
        self._check_chunk(max(max(chunk.uncompressed_size, chunk.chunk_length) for chunk in summary.chunk_indexes))
        for channel in summary.channels.values():
            self._connect(channel, summary.schemas)
        return reader

    def _scan(self) -> None:
        schemas = {}
        for record in self._in_file_order():
            if isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel):
                self._connect(record, schemas)

    def _connect(self, channel: records.Channel, schemas: dict[int, records.Schema]) -> None:
        if channel.schema_id in schemas:
            name, encoding = schemas[channel.schema_id].name, channel.message_encoding
            self.topics[channel.topic] = name if encoding == "cdr" else f"{name} as {encoding}"
            self._topic_of[channel.id] = channel.topic

    def _check_chunk(self, length: int) -> None:
        if length > MAX_CHUNK_BYTES:
            raise RadflowError(f"{self._path} has a chunk over the limit of {MAX_CHUNK_BYTES >> 20} MiB")

    def _in_time_order(self, reader: SeekingReader, topics: Collection[str]) -> Iterator[records.McapRecord]:
        try:
            for _, _, message in reader.iter_messages(list(topics)):
                yield message
        except _MCAP_DAMAGE:
            self._on_damage()

    def _in_file_order(self) -> Iterator[records.McapRecord]:
        self._file.seek(0)
        limit = min(self._length, MAX_CHUNK_BYTES)
        try:
            for record in StreamReader(self._file, emit_chunks=True, record_size_limit=limit).records:
                if isinstance(record, records.Chunk):
                    self._check_chunk(record.uncompressed_size)
                    yield from breakup_chunk(record, validate_crc=True)
                else:
                    yield record
        except _MCAP_DAMAGE:
            self._on_damage()
