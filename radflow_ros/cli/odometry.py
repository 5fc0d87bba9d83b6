"""`radflow odometry`: a bag to the IMU's poses in TUM's format, and their plot."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from radflow_ros.cli.progress import showing_progress
from radflow_ros.cli.recording_options import add_reading_options, open_recording
from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.model.backend import model_path
from radflow_ros.io.readers.bags.bag import deserialised
from radflow_ros.io.readers.poses import COLUMNS
from radflow_ros.io.recording import Recording
from radflow_ros.io.writers.atomic import refuse_overwriting, replacing
from radflow_ros.odometry.calibration import CalibrationFile, calibration_path
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.recorded import IMU, choose_imu
from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
from radflow_ros.odometry.vio.estimator import Odometry
from radflow_ros.odometry.vio.imu import ImuSample, sample_of
from radflow_ros.render.trajectory import PLOT_SUFFIXES, plot_trajectory
from radflow_ros.settings import Settings

log = logging.getLogger(__name__)

_PLOT_STEP_NS = 20_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="BAG", type=Path, help="a ROS 1 or ROS 2 bag with events and an IMU")
    parser.add_argument("--calibration", metavar="FILE", help="Kalibr's camchain-imucam.yaml, with T_cam_imu")
    parser.add_argument("-o", "--output", metavar="POSES.txt", type=Path, required=True, help=f"lines of `{COLUMNS}`")
    parser.add_argument("--plot", metavar="FILE.png", type=Path, help="default: the output's name, ending in .png")
    parser.add_argument("--imu", metavar="T", help="the IMU's topic (default: the one beside the events)")
    parser.add_argument("--live", action="store_true", help="write the poses as the node gives them, with no hindsight")
    parser.add_argument("--model", metavar="NAME", default="", help="tiny, small, large or a model.onnx")
    parser.add_argument("--device", metavar="D", default="auto", help="auto (default), cpu, cuda or tensorrt")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    if not args.calibration:
        raise RadflowError("odometry must know where the IMU is: give --calibration a camchain with `T_cam_imu`")
    settings, calibration = Settings(model=args.model, device=args.device), CalibrationFile(args.calibration)
    plot = _checked_plot(args)
    with open_recording(args, ros_time=True) as recording, replacing(args.output) as text, replacing(plot) as picture:
        recording.companions = {_imu_topic(recording, args.imu): IMU}
        source = recording.topic or ""
        camera, mount = calibration.camera(recording.size, source), calibration.imu(recording.size, source)
        with text.open("w") as file:
            poses = _PoseWriter(file)
            odometry = Odometry(mount, smoothed=None if args.live else poses.add)
            for item in _measurements(recording, camera, settings):
                if isinstance(item, Tracks):
                    odometry.add_tracks(item.t_ns, item.ids, item.points)
                elif odometry.add_imu(item) and args.live and (estimate := odometry.estimate()):
                    poses.add(estimate.t_ns, estimate.position, estimate.orientation)
            odometry.finish()
        if not poses.count:
            raise RadflowError(f"{args.input} gave no pose: {odometry.obstacle}")
        times, positions = zip(*poses.plotted, strict=True)
        plot_trajectory(picture, args.input.name, np.array(times) / NS_PER_S, np.array(positions))
    restarts = f", with {odometry.restarts} restart{'s' * (odometry.restarts > 1)}" if odometry.restarts else ""
    log.info("Wrote %d poses to %s and %s%s", poses.count, args.output, plot, restarts)


def _checked_plot(args: argparse.Namespace) -> Path:
    plot: Path = args.plot or args.output.parent / f"{args.output.stem}.png"
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise RadflowError(f"the plot's name must end in one of {', '.join(PLOT_SUFFIXES)}, unlike {plot}")
    if args.output.suffix.lower() in (*PLOT_SUFFIXES, ".bag", ".mcap", ".db3", ".h5", ".yaml"):
        raise RadflowError(f"-o writes text, which {args.output} would not be taken for: end it in .txt")
    for output in (args.output, plot):
        refuse_overwriting(output, [args.input, model_path(args.model), calibration_path(args.calibration)[0]])
    return plot


def _imu_topic(recording: Recording, wanted: str | None) -> str:
    topics = [name for name, type_name in recording.topics.items() if type_name == IMU]
    if not topics:
        raise RadflowError(f"{recording.name} has no IMU: odometry needs a bag with a topic of {IMU}")
    if not wanted:
        return choose_imu(topics, recording.topic or "", "--imu")
    for name in topics:
        if name.strip("/") == wanted.strip("/"):
            return name
    raise RadflowError(f"{recording.name} has no IMU on {wanted}: give --imu one of {', '.join(sorted(topics))}")


def _measurements(recording: Recording, camera: Camera, settings: Settings) -> Iterator[ImuSample | Tracks]:
    flow, tracker = FlowEstimator(camera.size, settings), Tracker(camera)
    with showing_progress(recording) as tick:
        for item in recording.with_companions():
            if isinstance(item, Events):
                yield from filter(None, map(tracker.update, flow.push(item)))
                tick()
            else:
                yield sample_of(deserialised(item))


class _PoseWriter:
    """Writes each pose, and keeps enough of them for the plot."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.count = file, 0
        self.plotted: list[tuple[int, Array]] = []

    def add(self, t_ns: int, position: Array, orientation: Array) -> None:
        seconds, nanoseconds = divmod(t_ns, NS_PER_S)
        print(f"{seconds}.{nanoseconds:09d}", *(f"{value:.6f}" for value in (*position, *orientation)), file=self._file)
        self.count += 1
        if not self.plotted or abs(t_ns - self.plotted[-1][0]) >= _PLOT_STEP_NS:
            self.plotted.append((t_ns, position))
