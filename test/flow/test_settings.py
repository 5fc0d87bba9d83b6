from pathlib import Path

import numpy as np
import pytest

from radflow_ros import RadflowError, Settings


def test_numpy_values_and_paths_count_as_the_plain_ones():
    given = Settings(np.float32(30), np.bool_(True), Path("a/model.onnx"), np.str_("cpu"), np.int64(5000))
    assert repr(given) == repr(Settings(30.0, True, "a/model.onnx", "cpu", 5000))


@pytest.mark.parametrize(
    "wrong", [{"rate": np.bool_(True)}, {"rate": np.float64("nan")}, {"max_window_events": np.float64(5000.5)}]
)
def test_they_are_checked_like_the_plain_ones(wrong):
    with pytest.raises(RadflowError, match=f"{next(iter(wrong))} must be"):
        Settings(**wrong)
