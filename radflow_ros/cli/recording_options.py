"""The options of every command that reads a recording."""

import argparse
import re
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size, checked_size
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.recording import Recording

READING_OPTIONS = ("size", "topic", "start", "duration", "time_unit", "columns")


def sensor_size(text: str) -> Size:
    """An argparse type for WIDTHxHEIGHT."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 346x260, not {text!r}")
    try:
        return checked_size((int(match[1]), int(match[2])))
    except RadflowError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_recording_options(parser: argparse.ArgumentParser, optional_input: bool = False) -> None:
    parser.add_argument(
        "input",
        metavar="INPUT",
        type=Path,
        nargs="?" if optional_input else None,
        help="a ROS 1 or ROS 2 bag, or an AEDAT, .raw, .dat, .es, HDF5, NumPy, MATLAB, text or CSV file",
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the recording")
    group.add_argument("--size", metavar="WxH", type=sensor_size, help="sensor size, where the file does not state it")
    group.add_argument(
        "--topic",
        metavar="T",
        help="event topic, group of arrays or file in a zip (default: the only one, or the left)",
    )
    group.add_argument("--start", metavar="S", type=float, help="begin this many seconds after the first event")
    group.add_argument("--duration", metavar="S", type=float, help="read this many seconds")
    group.add_argument("--time-unit", metavar="UNIT", help="s, ms, us or ns, where the file does not make it clear")
    group.add_argument("--columns", metavar="NAMES", help="order of the columns, such as x,y,p,t; _ skips one")


def open_recording(args: argparse.Namespace, ros_time: bool = False, need_size: bool = True) -> Recording:
    options = {name: getattr(args, name) for name in READING_OPTIONS}
    return open_events(args.input, **options, ros_time=ros_time, need_size=need_size)
