"""`radflow flow`: a recording to HDF5, a ROS 2 bag or video."""

from __future__ import annotations

import argparse
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.errors import RadflowError
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.model.backend import model_path
from radflow_ros.flow.result import FlowResult
from radflow_ros.io.readers.frames import grey_frames
from radflow_ros.io.recording import Frame, Recording
from radflow_ros.io.writers.atomic import refuse_overwriting
from radflow_ros.io.writers.flow_file import FlowFile, writing_flow
from radflow_ros.odometry.calibration import calibration_path, load_calibration
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.recorded import recorded_camera
from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
from radflow_ros.odometry.twist.estimator import Twist, TwistEstimator
from radflow_ros.render.backgrounds import RecordedBackgrounds
from radflow_ros.render.preview import Preview, picture_size, video_view
from radflow_ros.render.video import VideoWriter
from radflow_ros.ros.flow_bag import writing_bag
from radflow_ros.ros.images import Images
from radflow_ros.settings import Settings, default_frame_id

log = logging.getLogger(__name__)

_METAVARS = {"rate": "HZ", "model": "NAME", "max_window_events": "N"}
_TRAIL = 12  # estimates


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="FLOW.h5 for HDF5, or FLOW.mcap for a ROS 2 bag"
    )
    parser.add_argument("--video", metavar="FLOW.mp4", type=Path, help="write a video of the flow")
    parser.add_argument("--calibration", metavar="FILE", help="for angular velocity and tracks (default: a bag's own)")
    group = parser.add_argument_group("estimating flow")
    for setting in fields(Settings):
        option, about, default = f"--{setting.name.replace('_', '-')}", setting.metadata["about"], setting.default
        if isinstance(default, bool):
            group.add_argument(option, action="store_true", help=about.description)
        else:
            text = f"{about.description} (default: {default})" if default else about.description
            metavar = _METAVARS.get(setting.name)
            group.add_argument(
                option, type=type(default), default=default, choices=about.choices, metavar=metavar, help=text
            )


def run(args: argparse.Namespace) -> None:
    settings = Settings(**{setting.name: getattr(args, setting.name) for setting in fields(Settings)})
    outputs = _checked_outputs(args)
    is_bag = bool(args.output) and args.output.suffix.lower() == ".mcap"
    with open_recording(args, ros_time=is_bag) as recording, ExitStack() as stack:
        size, camera = recording.size, _camera(args, recording)
        view, frame_id = video_view(size), recording.frame_id or default_frame_id()
        motion = camera and _Motion(camera)
        bag = stack.enter_context(writing_bag(args.output)) if is_bag else None
        file = stack.enter_context(writing_flow(args.output, size, bool(motion))) if args.output and not bag else None
        video = stack.enter_context(VideoWriter(args.video, picture_size(view), settings.rate)) if args.video else None
        frames = RecordedBackgrounds(_frames(args, recording, is_bag, stack) if bag or video else iter(()))
        estimator, video_preview, bag_preview, count = FlowEstimator(size, settings), Preview(), Preview(), 0
        stack.enter_context(logging_redirect_tqdm())
        bar = stack.enter_context(_progress_bar())
        for result in _estimates(recording, estimator, lambda: bar.update(recording.progress - bar.n)):
            twist, tracks = motion.update(result) if motion else (None, None)
            frame = frames.background(result)
            if file:
                file.append(flow=result.flow, sigma=result.sigma, t_ns=result.t_ns, window_ns=result.window_ns)
            if file and motion:
                _append_motion(file, count, twist, tracks)
            if bag:
                bag.append(Images(result, frame_id, 1.0, camera, partial(bag_preview.draw, frame=frame)), twist, tracks)
            if video:
                trails = motion.trails() if motion and args.calibration else None
                video.write(video_preview.draw(result, view, frame, trails))
            count += 1
        if not count:
            raise RadflowError(f"{args.input} gave no events: check --topic, --start and --duration")
    log.info("Wrote %d estimate%s to %s", count, "s" * (count > 1), " and ".join(map(str, outputs)))
    if drops := recording.drops + estimator.drops:
        log.info("Left out: %s", ", ".join(f"{number} {cause}" for cause, number in sorted(drops.items())))


def _checked_outputs(args: argparse.Namespace) -> list[Path]:
    outputs = [path for path in (args.output, args.video) if path]
    if not outputs:
        raise RadflowError("there is nothing to write: give -o FLOW.h5, -o FLOW.mcap or --video FLOW.mp4")
    if args.output and args.output.suffix.lower() in (".mp4", ".bag", ".db3", ".aedat4", ".raw"):
        raise RadflowError(f"-o cannot write {args.output}: end it in .h5 or .mcap, or use --video")
    others = [args.input, model_path(args.model), calibration_path(args.calibration or "")[0]]
    others = [path for path in others if path is args.input or path.is_file()]
    for i, output in enumerate(outputs):
        refuse_overwriting(output, others + outputs[:i])
    return outputs


def _progress_bar() -> tqdm:
    """Shown only on a terminal, and gone at the end, so that an error is the one line left."""
    return tqdm(total=1.0, disable=None, leave=False, bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}")


def _estimates(recording: Recording, estimator: FlowEstimator, tick: Callable[[], object]) -> Iterator[FlowResult]:
    for events in recording:
        yield from estimator.push(events)
        tick()
    if last := estimator.flush():
        yield last


def _camera(args: argparse.Namespace, recording: Recording) -> Camera | None:
    if args.calibration is not None:
        return load_calibration(args.calibration, recording.size, recording.topic or str(args.input))
    try:
        return recorded_camera(recording) if args.output else None
    except RadflowError as error:  # The flow needs no calibration, so it is still worth writing.
        log.warning("%s; leaving out angular velocity and tracks", error)
        return None


def _frames(args: argparse.Namespace, recording: Recording, ros_time: bool, stack: ExitStack) -> Iterator[Frame]:
    """A recording can only be read once at a time, so its frames come from a second copy."""
    if next(recording.frames(), None) is None:
        return iter(())
    copy = stack.enter_context(open_recording(args, ros_time))
    copy.warn = recording.warn
    return stack.enter_context(closing(grey_frames(copy)))


def _append_motion(file: FlowFile, index: int, twist: Twist | None, tracks: Tracks | None) -> None:
    if twist:
        file.append(omega=twist.angular, omega_covariance=twist.angular_covariance)
    else:
        file.append(omega=np.full(3, np.nan), omega_covariance=np.full((3, 3), np.nan))
    if tracks:
        file.append(tracks=np.column_stack([np.full(len(tracks.ids), index), tracks.ids, tracks.pixels]))


class _Motion:
    """Angular velocity for every estimate, and tracks at their own rate."""

    def __init__(self, camera: Camera) -> None:
        self._twists, self._tracker = TwistEstimator(camera), Tracker(camera)
        self._trails: dict[int, deque[np.ndarray]] = {}

    def update(self, result: FlowResult) -> tuple[Twist | None, Tracks | None]:
        return self._twists.estimate(result), self._tracker.update(result)

    def trails(self) -> list[np.ndarray]:
        """Call it once for each estimate."""
        ids, pixels = self._tracker.current
        self._trails = {number: self._trails.get(number, deque(maxlen=_TRAIL)) for number in ids.tolist()}
        for trail, pixel in zip(self._trails.values(), pixels, strict=True):
            trail.append(pixel)
        return [np.array(trail) for trail in self._trails.values()]
