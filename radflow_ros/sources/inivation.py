"""iniVation's .aedat4 files and USB cameras, through the maker's dv-processing."""

import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dv_processing as dv

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, checked_size
from radflow_ros.sources.limits import MAX_MESSAGE_BYTES
from radflow_ros.sources.recording import Recording

_MAGIC = b"#!AER-DAT4.0\r\n"
_MAX_HEADER_BYTES = 1 << 20
_PACKET = struct.Struct("<iI")  # stream, length
_DV_ERRORS = (RuntimeError, ValueError, IndexError, MemoryError)  # what its C++ exceptions become
_POLL_SECONDS = 0.0005


class Aedat4Recording(Recording):
    """`camera` chooses by name among those of a stereo file. The first is the left, as dv-processing writes them."""

    def __init__(self, path: Path, camera: str | None) -> None:
        super().__init__(str(path), "AEDAT 4")
        header, table_field = _read_header(path)
        names = re.findall(r'key="source" type="string">([^<]+)<', header.decode(errors="replace"))
        self.topics = dict.fromkeys(names, "camera")
        if camera and camera not in names:
            raise RadflowError(f"{path} has no camera {camera}: give --topic one of {', '.join(self.topics)}")
        self.topic = camera or (names[0] if len(self.topics) > 1 else None)
        try:
            table = int.from_bytes(header[table_field], "little", signed=True)
            if not 0 < table < path.stat().st_size:
                self.warn_truncated()
            try:
                self._reader = dv.io.MonoCameraRecording(str(path), self.topic or "")
            except _DV_ERRORS:
                self.warn_truncated()
                self._reader = dv.io.MonoCameraRecording(str(self._mended(path, header, table_field)), self.topic or "")
            streams = [name for name in self._reader.getStreamNames() if self._reader.isStreamOfEventType(name)]
            if not streams:
                raise RadflowError(f"{path} has no event stream: record the camera's events output")
            self._stream = "events" if "events" in streams else streams[0]
            if resolution := self._reader.getEventResolution(self._stream):
                self.known_size = checked_size(resolution)
        except BaseException as error:
            self.close()
            if isinstance(error, _DV_ERRORS):
                raise RadflowError(f"{path} is damaged ({_cause(error)}): check that it was copied whole") from None
            raise

    def close(self) -> None:
        self._reader = None  # dv-processing closes the file with its reader.
        super().close()

    def _mended(self, path: Path, header: bytes, table_field: slice) -> Path:
        """A copy of the whole packets, marked as having no table: dv-processing refuses a file whose table is lost."""
        mended = Path(self._resources.enter_context(TemporaryDirectory(prefix="radflow-")), "mended.aedat4")
        start = bytearray(header)
        start[table_field] = b"\xff" * len(header[table_field])
        with path.open("rb") as source, mended.open("wb") as target:
            target.write(start)
            source.seek(len(header))
            while len(prefix := source.read(_PACKET.size)) == _PACKET.size:
                length = _PACKET.unpack(prefix)[1]
                if not 0 < length <= MAX_MESSAGE_BYTES or len(packet := source.read(length)) < length:
                    break
                target.write(prefix + packet)
        return mended

    def _read(self, companions: bool) -> Iterator[Events]:
        try:
            self._reader.resetSequentialRead()
            first, last = self._reader.getTimeRange()
            while (batch := self._reader.getNextEventBatch(self._stream)) is not None:
                if len(batch):
                    self._share_read = (batch.getHighestTime() - first) / max(last - first, 1)
                    yield _events(batch)
        except _DV_ERRORS:
            self.warn_truncated()


class CameraRecording(Recording):
    """A camera on USB, live: the one with this serial number, or the first found. Times are Unix time."""

    def __init__(self, serial: str | None) -> None:
        try:
            self._camera = dv.io.camera.open(serial) if serial else dv.io.camera.open()
        except _DV_ERRORS as error:
            raise RadflowError(
                f"cannot open {f'the iniVation camera {serial}' if serial else 'an iniVation camera'} "
                f"({_cause(error)}): check its cable and udev rules, and that no other program has it open"
            ) from None
        super().__init__(self._camera.getCameraName(), "iniVation camera")
        self.frame_id = self.name
        self.known_size = checked_size(self._camera.getEventResolution())

    def close(self) -> None:
        self._camera = None  # dv-processing stops the camera with its handle.
        super().close()

    def _read(self, companions: bool) -> Iterator[Events]:
        while self._camera is not None:
            if not self._camera.isRunning():
                raise RadflowError(f"the camera {self.name} has stopped: check its cable")
            if (batch := self._camera.getNextEventBatch()) is None:
                time.sleep(_POLL_SECONDS)
            elif len(batch):
                yield _events(batch)


def _events(batch: Any) -> Events:
    records = batch.numpy()
    return Events.of(1000 * records["timestamp"], records["x"], records["y"], records["polarity"])


def _cause(error: BaseException) -> str:
    """dv-processing puts a source location before its message, and a stack trace after it."""
    lines = str(error).partition("Stacktrace")[0].strip().splitlines()
    return lines[-1][:200] if lines else type(error).__name__


def _read_header(path: Path) -> tuple[bytes, slice]:
    """The bytes before the first packet, and where among them the position of the packets' table is kept."""
    with path.open("rb") as file:
        start = file.read(_MAX_HEADER_BYTES)
    if not start.startswith(_MAGIC):
        raise RadflowError(f"{path} is not an AEDAT 4 file: convert older AEDAT versions with iniVation's DV")
    try:
        # A length, then a FlatBuffer whose second field is that position. An absent field takes no room.
        length, root = struct.unpack_from("<II", start, len(_MAGIC))
        header = start[: len(_MAGIC) + 4 + length]
        table = len(_MAGIC) + 4 + root
        (offset,) = struct.unpack_from("<H", header, table - struct.unpack_from("<i", header, table)[0] + 6)
    except struct.error:
        raise RadflowError(f"{path} is truncated or damaged before its first packet") from None
    return header, slice(table + offset, table + offset + 8 * bool(offset))
