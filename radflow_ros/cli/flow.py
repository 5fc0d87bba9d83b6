"""`radflow flow`: a recording to HDF5, a ROS 2 bag or video."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path

from radflow_ros.cli.flow_outputs import is_bag, writing_outputs
from radflow_ros.cli.progress import showing_progress
from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.errors import RadflowError
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.model.backend import model_path
from radflow_ros.flow.result import FlowResult
from radflow_ros.io.readers.frames import grey_frames
from radflow_ros.io.recording import Frame, Recording
from radflow_ros.io.writers.atomic import refuse_overwriting
from radflow_ros.odometry.calibration import calibration_path, load_calibration
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.recorded import recorded_camera
from radflow_ros.render.backgrounds import RecordedBackgrounds
from radflow_ros.settings import Settings

log = logging.getLogger(__name__)

_METAVARS = {"rate": "HZ", "model": "NAME", "max_window_events": "N"}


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
    to_bag = is_bag(args.output)
    with open_recording(args, ros_time=to_bag) as recording, ExitStack() as stack:
        write = stack.enter_context(writing_outputs(args, recording, _camera(args, recording)))
        frames = RecordedBackgrounds(_frames(args, recording, to_bag, stack) if to_bag or args.video else iter(()))
        estimator, count = FlowEstimator(recording.size, settings), 0
        tick = stack.enter_context(showing_progress(recording))
        for result in _estimates(recording, estimator, tick):
            write(result, frames.background(result))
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
