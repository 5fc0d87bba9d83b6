"""`radflow bench`: the estimator, decoders, readers, outputs and live node, on a recording or simulated streams."""

from __future__ import annotations

import argparse
import json
import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

from radflow_ros.benchmark.offline import estimator as speed
from radflow_ros.benchmark.offline.decoders import decoding_table
from radflow_ros.benchmark.offline.outputs import outputs_table
from radflow_ros.benchmark.offline.readers import reading_table
from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.reports.results import Cell, Table
from radflow_ros.evaluation.timing import MOST_EVENTS, SIZES, Stream, recorded_stream, simulated_stream
from radflow_ros.events.batch import Size
from radflow_ros.resources import MODEL_NAMES
from radflow_ros.settings import NodeSettings

log = logging.getLogger(__name__)

PARTS = ("estimator", "decoding", "reading", "outputs", "live")
_SHORTEST_SECONDS = 2.0  # Diagnostics come once a second.
_SHORTEST_SOAK_MINUTES = 0.2  # One burst, and the time to recover from it.
_MOST_MILLIONS = 200  # of events that may be asked for
_PARAMETERS = ("rate", "output_scale", "model", "device")


class _Case(NamedTuple):
    size: Size
    event_rate: float  # Mev/s
    parts: tuple[str, ...] = ("estimator", "live")
    changes: tuple[tuple[str, float], ...] = ()  # to the node's parameters
    stalled: bool = False


_SMALL, _VGA, _HD = SIZES
_SUITE = (
    _Case(_SMALL, 0.5, ("estimator", "outputs", "live")),
    _Case(_SMALL, 0.5, ("live",), stalled=True),
    _Case(_SMALL, 0.5, ("live",), (("rate", 150.0),)),
    _Case(_SMALL, 5),
    _Case(_VGA, 5),
    _Case(_HD, 5),
    _Case(_HD, 20, PARTS),
    _Case(_HD, 20, ("live",), (("output_scale", 0.25),)),
    _Case(_HD, 50),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_options(parser, optional_input=True)
    parser.add_argument("--event-rate", type=float, metavar="MEV", help="of one simulated stream, in Mev/s")
    parser.add_argument(
        "--events",
        type=float,
        metavar="MILLIONS",
        help="to simulate and loop; a million take 50 MB (default: up to 20)",
    )
    parser.add_argument("--only", choices=PARTS, help="measure this part alone; only `live` needs ROS 2")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=10.0, help="of each live run, looping (default: 10)")
    length.add_argument("--soak", type=float, metavar="MINUTES", help="live, with gaps, losses and 50 Mev/s bursts")
    parser.add_argument("--stalled", action="store_true", help="add a subscriber that never takes a message")
    parser.add_argument("--rate", type=float, default=NodeSettings.rate, metavar="HZ", help="default: %(default)g")
    parser.add_argument("--output-scale", type=float, default=1.0, metavar="X", help="of the live node's images")
    parser.add_argument("--model", default="", metavar="NAME", help="tiny, small, large or a model.onnx")
    parser.add_argument("--device", default="auto", metavar="D", help="auto, cpu, cuda or tensorrt")
    parser.epilog = "Without INPUT, --size, --event-rate or --soak, it runs simulated streams of all sizes and rates."


def run(args: argparse.Namespace) -> None:
    settings = NodeSettings(**{name: getattr(args, name) for name in _PARAMETERS})
    parts = _checked_parts(args)
    estimator_rows: list[list[Cell]] = []
    for case, stream in _streams(args, parts):
        if "estimator" in case.parts:
            # Without --model, the first stream gets a row for each shipped model.
            models = [settings.model] if settings.model or estimator_rows else MODEL_NAMES
            estimator_rows += [speed.estimator_row(stream, replace(settings, model=model)) for model in models]
        if "decoding" in case.parts:
            print(decoding_table(stream).markdown(), flush=True)
        if "reading" in case.parts:
            print(reading_table(stream).markdown(), flush=True)
        if "outputs" in case.parts:
            print(outputs_table(stream, settings).markdown(), flush=True)
        if "live" in case.parts:
            print(_live(args, case, stream, replace(settings, **dict(case.changes))).markdown(), flush=True)  # type: ignore[arg-type]
    if estimator_rows:
        print(Table("Events in to full-size flow out, in ms", speed.HEAD, estimator_rows).markdown())


def _checked_parts(args: argparse.Namespace) -> tuple[str, ...]:
    if not _SHORTEST_SECONDS <= args.seconds < math.inf:
        raise RadflowError(f"--seconds must be {_SHORTEST_SECONDS:g} or more")
    if args.soak is not None and not (_SHORTEST_SOAK_MINUTES <= args.soak < math.inf and args.only in (None, "live")):
        raise RadflowError(f"--soak must be {_SHORTEST_SOAK_MINUTES:g} minutes or more, of the live node")
    if args.event_rate is not None and (args.input or not 0.01 <= args.event_rate <= 100):
        raise RadflowError("--event-rate must be between 0.01 and 100 Mev/s, and is for simulation: give no INPUT")
    if args.events is not None and (args.input or not 0.1 <= args.events <= _MOST_MILLIONS):
        raise RadflowError(
            f"--events must be between 0.1 and {_MOST_MILLIONS} million, and is for simulation: give no INPUT"
        )
    if args.only or args.soak:
        return (args.only or "live",)
    if find_spec("rclpy"):
        return PARTS
    log.warning("leaving out the live node, which needs ROS 2: source its setup.bash, or use `dev/ros`")
    return PARTS[:-1]


def _streams(args: argparse.Namespace, parts: tuple[str, ...]) -> Iterator[tuple[_Case, Stream]]:
    if args.input:
        with open_recording(args) as recording:
            stream = recorded_stream(recording, args.seconds)
        yield _Case(stream.size, 0, parts), stream
        return
    is_one = args.size or args.event_rate or args.soak
    for case in [_Case(args.size or _SMALL, args.event_rate or 0.5, parts)] if is_one else _SUITE:
        if wanted := tuple(part for part in case.parts if part in parts):
            usual = case.size[0] * case.size[1] * 6 * args.seconds  # So one simulation serves all rates of a size.
            count = round(1e6 * args.events if args.events else min(usual, MOST_EVENTS))
            yield case._replace(parts=wanted), simulated_stream(case.size, 1e6 * case.event_rate, count)


def _live(args: argparse.Namespace, case: _Case, stream: Stream, settings: NodeSettings) -> Table:
    # Imported here, so that the other parts need no ROS.
    from radflow_ros.benchmark.live.measurement import measure
    from radflow_ros.benchmark.live.packet_sequence import plain_sequence, soak_sequence
    from radflow_ros.benchmark.live.report import report

    arguments, stalled = ["--ros-args"], args.stalled or case.stalled
    for name in _PARAMETERS:  # ROS reads each value as YAML, which JSON is.
        arguments += ["-p", f"{name}:={json.dumps(getattr(settings, name), ensure_ascii=False)}"]
    sequence, seconds = (soak_sequence(stream), 60 * args.soak) if args.soak else (plain_sequence(stream), args.seconds)
    rows = report(measure(sequence, seconds, [*arguments, *args.ros_args], stalled))
    title = f"The live node: {stream.title}, rate {settings.rate:g}, output scale {settings.output_scale:g}"
    return Table(title + ", beside a stalled subscriber" * stalled, ["", "measured"], list(rows.items()))
