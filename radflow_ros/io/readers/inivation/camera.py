"""iniVation's USB cameras, through the maker's dv-processing."""

import time
from collections.abc import Iterator
from typing import Any

import dv_processing as dv

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events, checked_size
from radflow_ros.io.recording import Recording

_DV_ERRORS = (RuntimeError, ValueError, IndexError, MemoryError)  # what its C++ exceptions become
_POLL_SECONDS = 0.0005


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
