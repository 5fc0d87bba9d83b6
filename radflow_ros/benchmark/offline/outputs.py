"""What each output adds to an estimate, beside a plain copy of the flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import TypeVar

import numpy as np

from radflow_ros.benchmark.offline.estimator import copy_seconds
from radflow_ros.evaluation.reports.results import Cell, Table
from radflow_ros.evaluation.timing import Stream
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.io.writers.flow_file import writing_flow
from radflow_ros.odometry.camera import Camera
from radflow_ros.odometry.tracking.tracker import Tracker
from radflow_ros.odometry.twist.estimator import TwistEstimator
from radflow_ros.odometry.warm_up import warm_up as warm_up_odometry
from radflow_ros.render.preview import Preview, picture_size
from radflow_ros.render.preview import warm_up as warm_up_preview
from radflow_ros.render.video import VideoWriter
from radflow_ros.ros import cdr
from radflow_ros.settings import Settings

MOST_ESTIMATES = 120
Result = TypeVar("Result")


def outputs_table(stream: Stream, settings: Settings) -> Table:
    warm_up_odometry()
    warm_up_preview()
    (width, height), seconds = stream.size, defaultdict(list)
    camera = Camera(stream.size, 0.7 * width, 0.7 * width, width / 2, height / 2)
    twists, tracker, preview = TwistEstimator(camera), Tracker(camera), Preview()

    def timed(name: str, job: Callable[..., Result], *arguments: object, **options: object) -> Result:
        start = perf_counter()
        result = job(*arguments, **options)
        seconds[name].append(perf_counter() - start)
        return result

    estimator = FlowEstimator(stream.size, settings)
    with (
        TemporaryDirectory() as folder,
        writing_flow(Path(folder, "flow.h5"), stream.size) as file,
        VideoWriter(Path(folder, "flow.mp4"), picture_size(stream.size), settings.rate) as video,
    ):
        for result in list(islice(estimator.push(stream.events), MOST_ESTIMATES)) or filter(None, [estimator.flush()]):
            flow = timed("flow image", result.flow_at, stream.size)
            sigma = timed("sigma image", result.sigma_at, stream.size)
            timed("flow as a message", cdr.image, flow, "32FC2", result.t_ns, "")
            timed("both into flow.h5", file.append, flow=flow, sigma=sigma)
            timed("twist", twists.estimate, result)
            timed("tracks", tracker.update, result)
            picture = timed("preview", preview.draw, result, stream.size)
            timed("preview as JPEG", cdr.compressed_image, picture, result.t_ns, "")
            timed("preview into a video", video.write, picture)
    seconds["a copy of the flow"] = [copy_seconds(flow)]
    rows: list[list[Cell]] = [[name, f"{1000 * np.mean(laps):.2f}"] for name, laps in seconds.items()]
    return Table(f"Outputs, in ms an estimate: {stream.title}", ["output", "mean"], rows)
