"""Which of the camera's grey frames an estimate is drawn on."""

from __future__ import annotations

from collections.abc import Iterator

from radflow_ros.flow.result import FlowResult
from radflow_ros.io.recording import Frame
from radflow_ros.render.preview import Picture

_OLDEST_NS = 200_000_000  # An older frame no longer lines up with the events.


def suits(frame_ns: int, estimate_ns: int) -> bool:
    return 0 <= estimate_ns - frame_ns <= _OLDEST_NS


class RecordedBackgrounds:
    """Reads a recording's frames in step with its estimates."""

    def __init__(self, frames: Iterator[Frame]) -> None:
        self._frames = frames
        self._current: Frame | None = None
        self._next = next(frames, None)

    def background(self, result: FlowResult) -> Picture | None:
        while self._next and self._next.t_ns <= result.t_ns:
            self._current, self._next = self._next, next(self._frames, None)
        return self._current.image if self._current and suits(self._current.t_ns, result.t_ns) else None
