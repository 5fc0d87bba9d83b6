"""`radflow film`: the running flow node's preview, as a video."""

from __future__ import annotations

import argparse
from pathlib import Path

_SIGNAL_CHECK_SECONDS = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="FLOW.mp4", type=Path, help="written when Ctrl-C ends the command")


def run(args: argparse.Namespace) -> None:
    # Imported here, so that --help needs no ROS.
    from radflow_ros.ros.film import Film
    from radflow_ros.ros.process import ending_quietly, ros_node, spin_until_signalled

    with ending_quietly(), ros_node("radflow_film", args.ros_args) as node:
        with Film(node, args.output) as film:
            node.create_timer(_SIGNAL_CHECK_SECONDS, lambda: None)
            spin_until_signalled(node)
        if film.previews:
            node.get_logger().info(f"watch the flow in {args.output.absolute()}")
        else:
            node.get_logger().info("no preview came, so there is no video")
