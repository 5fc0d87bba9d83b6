"""Images are serialised by us, so rclpy's own reader checks them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from radflow_ros.io.codecs.encode import image_start


@pytest.mark.parametrize(("encoding", "pixel_bytes"), [("32FC2", 8), ("32FC1", 4), ("bgr8", 3)])
@given(
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.integers(0, 2 * 10**18),
    st.text(st.characters(exclude_characters="\0", codec="utf-8"), max_size=9),
)
def test_ros_reads_what_we_wrote(encoding, pixel_bytes, size, stamp_ns, frame_id):
    step = size[0] * pixel_bytes
    pixels = np.random.default_rng(0).bytes(step * size[1])
    image = deserialize_message(image_start(size, stamp_ns, frame_id, encoding, step) + pixels, Image)
    assert (image.header.stamp.sec * 10**9 + image.header.stamp.nanosec, image.header.frame_id) == (stamp_ns, frame_id)
    assert (image.width, image.height, image.encoding, image.is_bigendian, image.step) == (*size, encoding, 0, step)
    assert bytes(image.data) == pixels
