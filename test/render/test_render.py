import cv2
import numpy as np
import pytest

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.render.preview import Preview
from radflow_ros.render.video import VideoWriter


def scene(size, vector):
    """Even flow, with events on the top row."""
    x = np.arange(size[0])
    return np.full((*size[::-1], 2), vector, np.float32), Events.of(x, x, 0 * x, x % 2)


@pytest.mark.parametrize(("vector", "channel"), [((100, 0), 2), ((-70, 70), 1), ((-70, -70), 0)])
def test_hue_tells_the_direction_and_events_stand_out(vector, channel):
    image = Preview().draw(*scene((346, 260), vector)).astype(int)
    assert image[0, 5].argmax() == channel
    assert image[0, 5].max() > 2 * image[50, 5].max()


def test_events_without_flow_are_grey_and_the_flow_is_left_alone():
    flow, events = scene((346, 260), np.nan)
    image = Preview().draw(flow, events)
    assert np.ptp(image[0, 5]) < 5 < image[0, 5, 0] - image[50, 5, 0]
    assert np.isnan(flow).all()


def test_the_scale_is_steady_yet_follows_a_real_change():
    preview, scales = Preview(), []
    for speed in [100, 80, 130, 300, 90, 110, *[2000] * 60]:
        preview.draw(*scene((32, 32), (speed, 0)))
        scales.append(preview.full_colour_speed)
    assert scales[:6] == [100] * 6
    assert 1400 < scales[-1] <= 3000


@pytest.mark.parametrize("size", [(1, 1), (4096, 3), (96, 96), (97, 500), (1280, 720)])
def test_any_sensor_size(size):
    flow, events = scene(size, (3e6, 0))
    for shown in (events, Events.empty()):
        image = Preview().draw(flow, shown)
        assert (image.shape, image.dtype) == ((*size[::-1], 3), np.uint8)


@pytest.mark.parametrize(("size", "stored"), [((346, 260), (346, 260)), ((101, 75), (102, 76))])
def test_opencv_reads_the_video_back(tmp_path, size, stored):
    path = tmp_path / "a b:c.mp4"
    with VideoWriter(path, size, 25.0) as video:
        for shade in range(5):
            video.write(np.full((*size[::-1], 3), (200, 40 * shade, 30), np.uint8))
    reader = cv2.VideoCapture(str(path))
    frames = [frame for more, frame in (reader.read() for _ in range(9)) if more]
    assert (len(frames), frames[0].shape[1::-1], reader.get(cv2.CAP_PROP_FPS)) == (5, stored, 25)
    assert frames[4][10, 10].astype(int) == pytest.approx((200, 160, 30), abs=6)
    assert b"avc1" in path.read_bytes()[:2000]


def test_a_failed_or_empty_video_leaves_the_earlier_one(tmp_path):
    path = tmp_path / "flow.mp4"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), VideoWriter(path, (32, 32), 60) as video:
        video.write(np.zeros((32, 32, 3), np.uint8))
        raise KeyboardInterrupt
    with pytest.raises(RadflowError, match="no frame"), VideoWriter(path, (32, 32), 60):
        pass
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
