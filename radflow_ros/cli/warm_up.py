"""`radflow warm-up`: compiles every kernel, by using each on a little made-up input."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from radflow_ros.datasets.hard_scenes.camera import film
from radflow_ros.errors import RadflowError
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.io.codecs.messages import warm_up as warm_up_decoders
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.summary import Summary
from radflow_ros.kernels.cache import cache_folder
from radflow_ros.kernels.jit import unsaved
from radflow_ros.odometry.warm_up import warm_up as warm_up_odometry
from radflow_ros.render.preview import warm_up as warm_up_preview
from radflow_ros.settings import Settings
from radflow_ros.simulation.clips import steady

log = logging.getLogger(__name__)

_SIZE = (32, 32)
_FILES = {
    "events.txt": b"0.000001 1 2 1\n0.000002 3 4 0\n",
    "evt2.raw": b"% evt 2.0\n% end\n" + bytes(8),
    "evt3.raw": b"% evt 3.0\n% end\n" + bytes(8),
    "events.dat": b"% Version 2\n\x0c\x08" + bytes(8),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it as the user who will run the node, on the same kind of processor."


def run(args: argparse.Namespace) -> None:
    if (folder := cache_folder()) is None:
        raise RadflowError("there is nowhere to keep the kernels: set NUMBA_CACHE_DIR to a folder that can be written")
    FlowEstimator(_SIZE, Settings(device="cpu")).warm_up()
    for warm_up in (warm_up_decoders, warm_up_preview, warm_up_odometry, _warm_up_files, _warm_up_hard_scenes):
        warm_up()
    if unsaved:
        raise RadflowError(f"the kernels could not be saved in {folder}: free some space, or set NUMBA_CACHE_DIR")
    log.info("The kernels are ready, in %s", folder)


def _warm_up_files() -> None:
    with TemporaryDirectory() as folder:
        for name, content in _FILES.items():
            Path(folder, name).write_bytes(content)
            with open_events(Path(folder, name), size=_SIZE) as recording:
                list(recording)
    summary = Summary(_SIZE)
    summary.add(steady(_SIZE, 0.1, shift=(50, 0)).events())
    summary.finish()


def _warm_up_hard_scenes() -> None:
    film(np.ones(_SIZE, np.float32), lambda _: 0.0, seconds=0.001, step=0.001)
