"""Write a simulated recording."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from radflow_ros.cli.recording_options import sensor_size
from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.io.writers.recording_file import write_recording
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import drive, steady
from radflow_ros.simulation.inertial.bag import calibration_beside, write_sequence
from radflow_ros.simulation.inertial.imu import ImuModel
from radflow_ros.simulation.inertial.sequences import KINDS, sequence

MAX_FRAMES = 1_000_000
MAX_ROOM_SECONDS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="*.h5, or *.bag for a room")
    parser.add_argument("--size", type=sensor_size, default=(346, 260), metavar="WxH", help="default: 346x260")
    parser.add_argument("--seconds", type=float, help="default: 4, or 12 for a bag")
    parser.add_argument("--seed", type=int, default=0)
    room = parser.add_argument_group("a bag in MVSEC's layout, with an IMU and true poses, and a calibration beside it")
    room.add_argument("--room", choices=KINDS, help=f"how the camera moves (default: {KINDS[0]})")
    room.add_argument("--imu-rate", type=float, metavar="HZ", help=f"default: {ImuModel.rate:g}")
    plane = parser.add_argument_group("a plane in steady motion, in place of the drive down a street")
    plane.add_argument("--shift", type=float, nargs=2, default=(0, 0), metavar=("X", "Y"), help="px/s, right and down")
    plane.add_argument("--zoom", type=float, default=0, help="1/s")
    plane.add_argument("--turn", type=float, default=0, help="rad/s, clockwise")


def run(args: argparse.Namespace) -> None:
    motion, suffix = (*args.shift, args.zoom, args.turn), args.output.suffix.lower()
    if not ((args.seconds is None or args.seconds > 0) and args.seed >= 0 and all(map(math.isfinite, motion))):
        raise RadflowError("--seconds must be above 0, --seed must be 0 or more, and the motion must be finite")
    if suffix == ".bag":
        if any(motion):
            raise RadflowError("a plane has no IMU, and is written as HDF5: end the output's name in .h5")
        _write_room(args, args.seconds or 12.0)
    elif args.room or args.imu_rate:
        raise RadflowError(f"a room is written as a ROS 1 bag, so its name must end in .bag, unlike {args.output}")
    elif suffix in (".h5", ".hdf5"):
        _write_clip(args, args.seconds or 4.0, is_plane=any(motion))
    else:
        raise RadflowError(f"the output's name must end in .h5, or in .bag for a room, unlike {args.output}")


def _write_clip(args: argparse.Namespace, seconds: float, is_plane: bool) -> None:
    if is_plane:
        clip = steady(args.size, seconds, args.shift, args.zoom, args.turn, args.seed)
    else:
        clip = drive(args.size, seconds, args.seed)
    if clip.seconds * clip.frame_rate > MAX_FRAMES:
        raise RadflowError(f"that takes over {MAX_FRAMES:,} rendered frames: lower --seconds or the speed")
    count = write_recording(args.output, args.size, _with_progress(clip))
    print(f"wrote {count:,} events to {args.output}")


def _write_room(args: argparse.Namespace, seconds: float) -> None:
    imu = ImuModel() if args.imu_rate is None else ImuModel(rate=args.imu_rate)
    if seconds > MAX_ROOM_SECONDS or not 50 <= imu.rate <= 2000:
        raise RadflowError(f"a room lasts at most {MAX_ROOM_SECONDS} s, and --imu-rate must be from 50 to 2000")
    shot = sequence(args.room or KINDS[0], args.size, seconds, args.seed)
    write_sequence(args.output, shot, _with_progress(shot.clip), imu, args.seed)
    print(f"wrote {args.output} and {calibration_beside(args.output)}")


def _with_progress(clip: Clip) -> Iterator[Events]:
    with tqdm(desc="simulating", total=clip.seconds, bar_format="{l_bar}{bar}| {remaining}", disable=None) as bar:
        for events in clip.batches():
            bar.update(events.t[-1] / NS_PER_S - bar.n)
            yield events
