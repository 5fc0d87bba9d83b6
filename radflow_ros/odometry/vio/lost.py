"""Why the odometry cannot start, or cannot go on."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

NO_SCALE = "the camera moves at a steady velocity, which shows no scale: speed up, slow down or stop"
NO_TRACKS = "there are too few tracks, and the camera is not at rest"
MISFIT = "the tracks and the IMU disagree: check T_cam_imu, the time shift, and that the IMU is in rad/s and m/s^2"


class LostError(Exception):
    """The run cannot go on. The message says why."""


@contextmanager
def lost_if_singular() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, np.linalg.LinAlgError) as error:  # GTSAM raises the first, and numpy the second.
        raise LostError(MISFIT) from error
