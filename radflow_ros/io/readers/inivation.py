"""iniVation's .aedat4 files and USB cameras, through the maker's dv-processing."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dv_processing as dv

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, checked_size
from radflow_ros.io.readers.aedat4_guard import Aedat4Guard
from radflow_ros.io.recording import Recording

_DV_ERRORS = (RuntimeError, ValueError, IndexError, MemoryError)  # what its C++ exceptions become
_POLL_SECONDS = 0.0005


class Aedat4Recording(Recording):
    """`camera` chooses by name among those of a stereo file. The first is the left, as dv-processing writes them."""

    def __init__(self, path: Path, camera: str | None) -> None:
        super().__init__(str(path), "AEDAT 4")
        self._guard = Aedat4Guard(path)
        self._is_mended = False
        self.topics = dict.fromkeys(re.findall(r'"source" type="string">([^<]+)<', self._guard.description), "camera")
        if camera and camera not in self.topics:
            raise RadflowError(f"{path} has no camera {camera}: give --topic one of {', '.join(self.topics)}")
        self.topic = camera or (next(iter(self.topics)) if len(self.topics) > 1 else None)
        try:
            if next(self._guard.checks(), True):
                self._reader = dv.io.MonoCameraRecording(str(path), self.topic or "")
            else:
                self._open_mended_copy()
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

    def _open_mended_copy(self) -> None:
        self.warn_truncated()
        copy = Path(self._resources.enter_context(TemporaryDirectory(prefix="radflow-")), "mended.aedat4")
        self._guard.copy_what_is_sound(copy)
        self._reader, self._is_mended = dv.io.MonoCameraRecording(str(copy), self.topic or ""), True

    def _read(self, companions: bool) -> Iterator[Events]:
        checks, batches_read = self._guard.checks(), 0
        try:
            self._reader.resetSequentialRead()
            first, last = self._reader.getTimeRange()
            while True:
                if not self._is_mended and not next(checks, True):
                    self._open_mended_copy()
                    for _ in range(batches_read):
                        self._reader.getNextEventBatch(self._stream)
                if (batch := self._reader.getNextEventBatch(self._stream)) is None:
                    return
                batches_read += 1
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
