import numpy as np
import pytest

from radflow_ros.events.batch import Events


@pytest.fixture
def real_clip(data):
    """A real clip's name to its truth and its events."""

    def read(name):
        truth = np.load(data / name / "truth.npz")
        return truth, Events.of(np.rint(truth["t"] * 1e9).astype(np.int64), truth["x"], truth["y"], truth["p"])

    return read
