"""Measure the real flow node, over DDS, on a recording played at its own speed."""

from __future__ import annotations

import argparse
import json
import math

from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.errors import RadflowError
from radflow_ros.settings import Settings

_SHORTEST_SECONDS = 2.0  # Diagnostics come once a second.
_SHORTEST_SOAK_MINUTES = 0.2  # One burst, and the time to recover from it.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser, optional_input=True)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=10.0, help="how long to measure, looping (default: 10)")
    length.add_argument("--soak", type=float, metavar="MINUTES", help="add gaps, lost packets and 50 Mev/s bursts")
    parser.add_argument("--rate", type=float, default=Settings.rate, metavar="HZ", help="default: %(default)g")
    parser.add_argument("--model", default=Settings.model, metavar="FILE", help="default: the shipped one")
    parser.add_argument("--device", default=Settings.device, metavar="D", help="auto, cpu, cuda or tensorrt")
    parser.epilog = "Without INPUT it plays a simulated drive, of --size or 346x260."


def run(args: argparse.Namespace) -> None:
    parameters = {"rate": args.rate, "model": args.model, "device": args.device}
    Settings(**parameters)
    if not _SHORTEST_SECONDS <= args.seconds < math.inf:
        raise RadflowError(f"--seconds must be {_SHORTEST_SECONDS:g} or more")
    if args.soak is not None and not _SHORTEST_SOAK_MINUTES <= args.soak < math.inf:
        raise RadflowError(f"--soak must be {_SHORTEST_SOAK_MINUTES:g} minutes or more")
    # Imported here, so that --help needs no ROS.
    from radflow_ros.nodes.benchmark import measure
    from radflow_ros.nodes.benchmark_report import report
    from radflow_ros.nodes.tape import SimulatedDrive, plain_tape, soak_tape

    with open_recording(args) if args.input else SimulatedDrive(args.size or (346, 260)) as recording:
        tape = plain_tape(recording, args.seconds) if args.soak is None else soak_tape(recording)
    node_arguments = ["--ros-args"]
    for name, value in parameters.items():
        node_arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]  # ROS reads each as YAML.
    seconds = args.seconds if args.soak is None else 60 * args.soak
    for name, value in report(measure(tape, seconds, [*node_arguments, *args.ros_args])).items():
        print(f"{name:<18}{value}")
