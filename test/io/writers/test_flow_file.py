import h5py
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from radflow_ros.io.writers.flow_file import writing_flow


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 40))
def test_hdf5s_own_filters_read_back_every_bit(tmp_path_factory, width, height):
    path = tmp_path_factory.mktemp("flow") / "flow.h5"
    images = np.random.default_rng(0).normal(size=(3, height, width, 3)).astype(np.float32)
    images[images > 1] = np.nan
    with writing_flow(path, (width, height)) as file:
        for number, image in enumerate(images):
            file.append(flow=image[..., :2], sigma=image[..., 2], t_ns=number, window_ns=1)
    with h5py.File(path) as file:
        assert file["flow"].compression == "gzip"
        assert file["flow"][()].tobytes() == images[..., :2].tobytes()
        assert file["sigma"][()].tobytes() == images[..., 2].tobytes()
