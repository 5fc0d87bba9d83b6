"""Replay a recording, or relay an attached iniVation camera, as ROS 2 topics."""

from __future__ import annotations

import argparse

from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.errors import RadflowError
from radflow_ros.io.readers.formats import open_camera
from radflow_ros.io.recording import Recording

_SPEEDS = (0.001, 100.0)
_FILE_OPTIONS = ("input", "topic", "start", "duration", "time_unit", "columns", "size", "speed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser, optional_input=True)
    parser.add_argument("--loop", action="store_true", help="start again at the end")
    parser.add_argument("--speed", metavar="X", type=float, help="times real time (default: 1)")
    parser.add_argument(
        "--camera", metavar="SERIAL", nargs="?", const="", help="an attached iniVation camera, in place of INPUT"
    )


def run(args: argparse.Namespace) -> None:
    speed = 1.0 if args.speed is None else args.speed
    if not _SPEEDS[0] <= speed <= _SPEEDS[1]:
        raise RadflowError(f"--speed must be between {_SPEEDS[0]:g} and {_SPEEDS[1]:g}, not {speed:g}")
    with _open(args) as recording:
        # Imported here, so that --help and a wrong path need no ROS.
        from radflow_ros.ros.player.node import Player
        from radflow_ros.ros.process import ending_quietly, ros_node

        with ending_quietly(), ros_node("radflow_player", args.ros_args) as node:
            player = Player(node, args.ros_args, recording)
            if args.camera is None:
                player.replay(speed, args.loop)
            else:
                player.relay()


def _open(args: argparse.Namespace) -> Recording:
    if args.camera is None:
        if args.input is None:
            raise RadflowError("there is nothing to play: give a recording, or --camera")
        return open_recording(args, ros_time=True)
    if args.loop or any(getattr(args, name) is not None for name in _FILE_OPTIONS):
        raise RadflowError("--camera is live: leave out the recording and its options")
    return open_camera(args.camera)
