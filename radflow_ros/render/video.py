"""H.264 video, which browsers and ordinary players open."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.io.writers.atomic import replacing

_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}


class VideoWriter:
    """A context manager. The file appears, or replaces an earlier one, only when the block ends well.

    H.264 needs even sides, so an odd one gets its last row or column twice.
    """

    def __init__(self, path: Path | str, size: Size, rate: float) -> None:
        self._path, self._size, self._rate = Path(path), size, Fraction(rate).limit_denominator(1001)
        if self._path.suffix.lower() not in _CONTAINERS:
            raise RadflowError(f"cannot write video as {path}: end its name with one of {', '.join(_CONTAINERS)}")
        self.frames = 0

    def __enter__(self) -> VideoWriter:
        with ExitStack() as stack:
            scratch = stack.enter_context(replacing(self._path))
            stack.enter_context(self._encoding(scratch))
            self._open = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def write(self, bgr: NDArray[np.uint8]) -> None:
        width, height = self._size
        if bgr.shape != (height, width, 3):
            raise ValueError(f"a frame of shape {bgr.shape} does not fit a video of {width}x{height}")
        if width % 2 or height % 2:
            bgr = np.pad(bgr, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(bgr), format="bgr24")
        frame.pts = self.frames
        self._container.mux(self._stream.encode(frame))
        self.frames += 1

    @contextmanager
    def _encoding(self, scratch: Path) -> Iterator[None]:
        kind = _CONTAINERS[self._path.suffix.lower()]
        # An absolute path, since FFmpeg takes a leading `name:` for a protocol.
        with av.open(str(scratch.absolute()), "w", kind, container_options={"movflags": "faststart"}) as container:
            stream = container.add_stream("libx264", self._rate, {"preset": "veryfast", "crf": "21"})
            codec = stream.codec_context
            codec.width, codec.height = (side + side % 2 for side in self._size)
            codec.pix_fmt, codec.thread_count = "yuv420p", 1
            self._container, self._stream = container, stream
            yield
            if not self.frames:
                raise RadflowError(f"there is no frame to write to {self._path}: the input gave no flow")
            container.mux(stream.encode(None))
