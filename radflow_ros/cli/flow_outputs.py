"""What `radflow flow` writes for each estimate."""

from __future__ import annotations

import argparse
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from radflow_ros.flow.result import FlowResult
from radflow_ros.io.recording import Recording
from radflow_ros.io.writers.flow_file import FlowFile, writing_flow
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
from radflow_ros.odometry.twist.estimator import Twist, TwistEstimator
from radflow_ros.render.preview import Picture, Preview, picture_size, video_view
from radflow_ros.render.video import VideoWriter
from radflow_ros.ros.flow_bag import writing_bag
from radflow_ros.ros.images import Images
from radflow_ros.settings import default_frame_id

_TRAIL = 12  # estimates
_BACKLOG = 8  # Estimates come in bursts, between reads of the recording. This many may wait to be written.

Write = Callable[[FlowResult, Picture | None], None]


def is_bag(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".mcap"


@contextmanager
def writing_outputs(args: argparse.Namespace, recording: Recording, camera: Camera | None) -> Iterator[Write]:
    """Yields a function that takes each estimate and its grey frame. It writes beside the next estimate."""
    with ExitStack() as files, ThreadPoolExecutor(1, "outputs") as thread:
        outputs, pending = _Outputs(args, recording, camera, files), deque[Future[None]]()

        def write(result: FlowResult, frame: Picture | None) -> None:
            pending.append(thread.submit(outputs.write, result, frame))
            if len(pending) > _BACKLOG:
                pending.popleft().result()

        try:
            yield write
            while pending:
                pending.popleft().result()
        finally:
            thread.shutdown(cancel_futures=True)


class _Outputs:
    def __init__(self, args: argparse.Namespace, recording: Recording, camera: Camera | None, files: ExitStack) -> None:
        self._camera, self._motion = camera, camera and _Motion(camera, with_twist=args.output is not None)
        self._frame_id, self._view = recording.frame_id or default_frame_id(), video_view(recording.size)
        self._shows_tracks = args.calibration is not None
        self._bag_preview, self._video_preview, self._count = Preview(), Preview(), 0
        self._bag = self._file = self._video = None
        if is_bag(args.output):
            self._bag = files.enter_context(writing_bag(args.output))
        elif args.output:
            self._file = files.enter_context(writing_flow(args.output, recording.size, camera is not None))
        if args.video:
            self._video = files.enter_context(VideoWriter(args.video, picture_size(self._view), args.rate))

    def write(self, result: FlowResult, frame: Picture | None) -> None:
        twist, tracks = self._motion.update(result) if self._motion else (None, None)
        if self._file:
            self._file.append(flow=result.flow, sigma=result.sigma, t_ns=result.t_ns, window_ns=result.window_ns)
        if self._file and self._motion:
            _append_motion(self._file, self._count, twist, tracks)
        if self._bag:
            draw = partial(self._bag_preview.draw, frame=frame)
            self._bag.append(Images(result, self._frame_id, 1.0, self._camera, draw), twist, tracks)
        if self._video:
            trails = self._motion.trails() if self._motion and self._shows_tracks else None
            self._video.write(self._video_preview.draw(result, self._view, frame, trails))
        self._count += 1


def _append_motion(file: FlowFile, index: int, twist: Twist | None, tracks: Tracks | None) -> None:
    if twist:
        file.append(omega=twist.angular, omega_covariance=twist.angular_covariance)
    else:
        file.append(omega=np.full(3, np.nan), omega_covariance=np.full((3, 3), np.nan))
    if tracks:
        file.append(tracks=np.column_stack([np.full(len(tracks.ids), index), tracks.ids, tracks.pixels]))


class _Motion:
    """Angular velocity for every estimate, and tracks at their own rate."""

    def __init__(self, camera: Camera, with_twist: bool) -> None:
        self._twists, self._tracker = TwistEstimator(camera) if with_twist else None, Tracker(camera)
        self._trails: dict[int, deque[np.ndarray]] = {}

    def update(self, result: FlowResult) -> tuple[Twist | None, Tracks | None]:
        return self._twists.estimate(result) if self._twists else None, self._tracker.update(result)

    def trails(self) -> list[np.ndarray]:
        """Call it once for each estimate."""
        ids, pixels = self._tracker.current
        self._trails = {number: self._trails.get(number, deque(maxlen=_TRAIL)) for number in ids.tolist()}
        for trail, pixel in zip(self._trails.values(), pixels, strict=True):
            trail.append(pixel)
        return [np.array(trail) for trail in self._trails.values()]
