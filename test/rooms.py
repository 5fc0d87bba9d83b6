"""A small simulated room as a bag, made once for each test process."""

import tempfile
from functools import cache
from pathlib import Path

from radflow_ros.cli.main import main
from radflow_ros.simulation.inertial.bag import calibration_beside

SECONDS = 3.5


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="radflow-room-")


@cache
def room():
    """The paths of the bag and of its calibration."""
    bag = Path(_folder().name, "room.bag")
    main(["simulate", "-o", str(bag), "--size", "200x150", "--seconds", str(SECONDS), "--seed", "1"])
    return bag, calibration_beside(bag)
