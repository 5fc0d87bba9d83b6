"""We serialise the outputs without ROS, so rclpy's own reader checks them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig import pixels, stamp_ns

# isort: split
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from radflow_ros.odometry.camera import Camera
from radflow_ros.ros import cdr

SIZES = st.tuples(st.integers(1, 9), st.integers(1, 9))
STAMPS = st.integers(0, 2 * 10**18)
NAMES = st.text(st.characters(exclude_characters="\0", codec="utf-8"), max_size=9)


@pytest.mark.parametrize(
    ("encoding", "kind", "channels"), [("32FC2", "<f4", (2,)), ("32FC1", "<f4", ()), ("bgr8", "u1", (3,))]
)
@given(SIZES, STAMPS, NAMES)
def test_ros_reads_our_images(encoding, kind, channels, size, t_ns, frame_id):
    sent = np.random.default_rng(0).uniform(0, 255, (*size[::-1], *channels)).astype(kind)[::-1]
    image = deserialize_message(cdr.image(sent, encoding, t_ns, frame_id), Image)
    assert (stamp_ns(image), image.header.frame_id) == (t_ns, frame_id)
    assert (image.width, image.height, image.encoding, image.is_bigendian) == (*size, encoding, 0)
    assert image.step == sent[0].nbytes
    assert bytes(image.data) == sent.tobytes()
    assert np.array_equal(pixels(image), sent)


@given(SIZES, STAMPS, NAMES)
def test_ros_reads_our_compressed_images(size, t_ns, frame_id):
    sent = np.full((*size[::-1], 3), (200, 100, 20), np.uint8)
    image = deserialize_message(cdr.compressed_image(sent, t_ns, frame_id), CompressedImage)
    assert (stamp_ns(image), image.header.frame_id, image.format) == (t_ns, frame_id, "jpeg")
    assert cv2.imdecode(np.array(image.data), cv2.IMREAD_COLOR).astype(int) == pytest.approx(sent, abs=3)


@given(STAMPS, NAMES)
def test_ros_reads_our_camera_info(t_ns, frame_id):
    k, distortion = [80, 0, 48, 0, 81, 36, 0, 0, 1], [-0.2, 0.05, 0.001, -0.002, 0]
    camera = Camera.of((96, 72), k, "plumb_bob", distortion)
    known, unknown = (
        deserialize_message(cdr.camera_info(each, (96, 72), t_ns, frame_id), CameraInfo) for each in (camera, None)
    )
    assert (stamp_ns(known), known.header.frame_id, known.width, known.height) == (t_ns, frame_id, 96, 72)
    assert (known.k.tolist(), known.distortion_model, known.d.tolist()) == (k, "plumb_bob", distortion)
    assert known.p.tolist() == [80, 0, 48, 0, 0, 81, 36, 0, 0, 0, 1, 0]
    assert unknown == CameraInfo(header=known.header, width=96, height=72)
