"""Keeps damaged parts of an .aedat4 file from dv-processing, which refuses a cut file and hangs on a bad packet.

The file is a header, packets, and a table of the packets. Each is a FlatBuffer after its length; the last two kinds
are compressed.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import lz4.frame
import zstandard

from radflow_ros.errors import RadflowError
from radflow_ros.io.limits import MAX_MESSAGE_BYTES

_MAGIC = b"#!AER-DAT4.0\r\n"
_MAX_HEADER_BYTES = 1 << 20
_PREFIX = struct.Struct("<iI")  # a packet's stream and length
_EVENT_BYTES = 16
_LZ4, _ZSTD = (1, 2), (3, 4)


class Aedat4Guard:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            start = file.read(_MAX_HEADER_BYTES)
            if not start.startswith(_MAGIC):
                raise RadflowError(f"{path} is not an AEDAT 4 file: convert older versions with iniVation's DV")
            try:
                self._header = start[: len(_MAGIC) + 4 + _number(start, len(_MAGIC))]
                compression, self._table_field, text = (_field(self._header, len(_MAGIC), index) for index in range(3))
                self._compression = compression and _number(self._header, compression)
                self._table = self._table_field and _number(self._header, self._table_field, "<q")
                self.description = _vector(self._header, text, 1).decode(errors="replace")  # XML
            except struct.error:
                raise RadflowError(f"{path} is truncated or damaged before its first packet") from None
            self._has_table = len(self._header) <= self._table < path.stat().st_size
            if self._has_table:
                file.seek(self._table)
                self._has_table = self._count_events(file.read(MAX_MESSAGE_BYTES)) is not None

    def checks(self) -> Iterator[bool]:
        """Each step checks one more packet of every event stream, and says whether all is sound so far."""
        if not self._has_table:
            yield False
        streams, steps = self.description.count(">EVTS<"), 0
        checked: Counter[int] = Counter()
        for stream, _, count in self._packets():
            if count is None:
                yield False
            elif count:
                checked[stream] += 1
                if len(checked) >= streams and min(checked.values()) > steps:
                    steps += 1
                    yield True

    def copy_what_is_sound(self, target: Path) -> None:
        """The copy is marked as having no table, like a recording that was not closed."""
        header = bytearray(self._header)
        if self._table_field:
            struct.pack_into("<q", header, self._table_field, -1)
        with target.open("wb") as file:
            file.write(header)
            for stream, packet, count in self._packets():
                if count is not None:
                    file.write(_PREFIX.pack(stream, len(packet)) + packet)

    def _packets(self) -> Iterator[tuple[int, bytes, int | None]]:
        """The stream, the bytes and `_count_events` of each."""
        with self._path.open("rb") as file:
            file.seek(len(self._header))
            while file.tell() != self._table and len(prefix := file.read(_PREFIX.size)) == _PREFIX.size:
                stream, length = _PREFIX.unpack(prefix)
                if not 0 < length <= MAX_MESSAGE_BYTES or f'<node name="{stream}"' not in self.description:
                    yield stream, b"", None
                    return
                packet = file.read(length)
                yield stream, packet, self._count_events(packet)

    def _count_events(self, packed: bytes) -> int | None:
        """None if the bytes are damaged, and 0 if they hold something else."""
        try:
            if self._compression in _LZ4:
                decompressor = lz4.frame.LZ4FrameDecompressor()
                plain = decompressor.decompress(packed, MAX_MESSAGE_BYTES)
                if not decompressor.eof:
                    return None
            elif self._compression in _ZSTD:
                plain = zstandard.ZstdDecompressor().decompress(packed, MAX_MESSAGE_BYTES)
            else:
                plain = packed
            if _number(plain, 0) != len(plain) - 4:
                return None
            elements = _field(plain, 0, 0)
            return len(_vector(plain, elements, _EVENT_BYTES)) // _EVENT_BYTES if plain[8:12] == b"EVTS" else 0
        except (struct.error, RuntimeError, MemoryError, zstandard.ZstdError):
            return None


def _number(data: bytes, at: int, code: str = "<I") -> int:
    if at < 0:
        raise struct.error
    return struct.unpack_from(code, data, at)[0]


def _field(data: bytes, start: int, index: int) -> int:
    """Where a field of the FlatBuffer at `start` lies, or 0 if it is absent."""
    table = start + 4 + _number(data, start + 4)
    offsets, entry = table - _number(data, table, "<i"), 4 + 2 * index
    offset = _number(data, offsets + entry, "<H") if entry < _number(data, offsets, "<H") else 0
    return offset and table + offset


def _vector(data: bytes, field: int, item_bytes: int) -> bytes:
    if not field:
        return b""
    start = field + _number(data, field) + 4
    end = start + _number(data, start - 4) * item_bytes
    if end > len(data):
        raise struct.error
    return data[start:end]
