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

MAX_FRAMES = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.h5")
    parser.add_argument("--size", type=sensor_size, default=(346, 260), metavar="WxH", help="default: 346x260")
    parser.add_argument("--seconds", type=float, default=4.0, help="default: 4")
    parser.add_argument("--seed", type=int, default=0)
    plane = parser.add_argument_group("a plane in steady motion, in place of the drive down a street")
    plane.add_argument("--shift", type=float, nargs=2, default=(0, 0), metavar=("X", "Y"), help="px/s, right and down")
    plane.add_argument("--zoom", type=float, default=0, help="1/s")
    plane.add_argument("--turn", type=float, default=0, help="rad/s, clockwise")


def run(args: argparse.Namespace) -> None:
    motion = *args.shift, args.zoom, args.turn
    if args.output.suffix.lower() not in (".h5", ".hdf5"):
        raise RadflowError(f"the output is HDF5, so its name must end in .h5, unlike {args.output}")
    if not (args.seconds > 0 and args.seed >= 0 and all(map(math.isfinite, motion))):
        raise RadflowError("--seconds must be above 0, --seed must be 0 or more, and the motion must be finite")
    if any(motion):
        clip = steady(args.size, args.seconds, args.shift, args.zoom, args.turn, args.seed)
    else:
        clip = drive(args.size, args.seconds, args.seed)
    if clip.seconds * clip.frame_rate > MAX_FRAMES:
        raise RadflowError(f"that takes over {MAX_FRAMES:,} rendered frames: lower --seconds or the speed")
    count = write_recording(args.output, args.size, _with_progress(clip))
    print(f"wrote {count:,} events to {args.output}")


def _with_progress(clip: Clip) -> Iterator[Events]:
    with tqdm(desc="simulating", total=clip.seconds, bar_format="{l_bar}{bar}| {remaining}", disable=None) as bar:
        for events in clip.batches():
            bar.update(events.t[-1] / NS_PER_S - bar.n)
            yield events
