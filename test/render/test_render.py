from itertools import product

import cv2
import numpy as np
import pytest

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.flow.fields import Fields
from radflow_ros.flow.pipeline import Fit
from radflow_ros.flow.result import FlowResult
from radflow_ros.flow.validity import Validity
from radflow_ros.flow.window import Window
from radflow_ros.render.preview import Preview, picture_size, video_view
from radflow_ros.render.video import VideoWriter

SIZE, MS = (346, 260), 1_000_000


def result(vector, size=SIZE, t_ns=0, valid_columns=80):
    """Even flow in px/s on the left `valid_columns` of 80, and the events of an upright edge that is now at x = 60."""
    ages, y = np.meshgrid(np.linspace(0.1, 0, 20, endpoint=False), np.arange(size[1]), indexing="ij")
    x = np.clip(60 - vector[0] * ages, 0, size[0] - 1)
    events = Events.of(t_ns - np.rint(1e9 * ages.ravel()).astype(int), x.ravel(), y.ravel(), y.ravel() % 2)
    window, ones = Window(size, t_ns, 100 * MS, len(events), events), np.ones((1, 64, 80), np.float32)
    flow, valid = (
        ones * np.float32(0.1 * np.divide(vector, size))[:, None, None],
        ones[0] * np.arange(80) < valid_columns,
    )
    fit = Fit(window, Fields(flow, flow, ones / 1000, ones), 0 * ones[0], Validity(valid, valid, ones[0], 1, [0, 0]))
    return FlowResult(window, [fit], False, False, {})


def column(image, x):
    """Its usual colour in the view, whatever arrows cross it."""
    return np.median(image[: SIZE[1], x], axis=0)


@pytest.mark.parametrize(("vector", "channel"), [((100, 0), 2), ((-70, 70), 1), ((-70, -70), 0)])
def test_hue_tells_the_direction_and_events_stand_out(vector, channel):
    image = Preview().draw(result(vector), SIZE)
    assert column(image, 60).argmax() == channel
    assert column(image, 60).max() > 2 * column(image, 200).max()


def test_events_are_moved_to_where_their_edge_is_now():
    image = Preview().draw(result((100, 0)), SIZE)
    assert (column(image, 56) == column(image, 200)).all()


def test_events_without_flow_are_grey_and_get_no_arrows():
    image = Preview().draw(result((0, 50), valid_columns=0), SIZE)
    assert np.ptp(column(image, 60)) < 5 < column(image, 60)[0] - column(image, 200)[0]
    assert (image[: SIZE[1], 70:] == column(image, 200)).all()


def test_the_mask_fades_out_over_several_pixels():
    image = Preview().draw(result((100, 0), valid_columns=40), SIZE)
    reds = np.array([column(image, x)[2] for x in range(150, 200)])
    assert np.ptp(reds) > 40 and np.abs(np.diff(reds)).max() < np.ptp(reds) / 4


@pytest.mark.parametrize("vector", [(100, 0), (0, -100), (-70, 70)])
def test_arrows_point_along_the_flow(vector):
    white = (Preview().draw(result(vector), (1384, 1040))[:1040, 400:1300].min(axis=2) > 200).astype(np.uint8)
    _, _, boxes, centres = cv2.connectedComponentsWithStats(white)
    heads = np.median((centres - boxes[:, :2] - (boxes[:, 2:4] - 1) / 2)[1:], axis=0)  # An arrow's head has more ink.
    assert heads @ vector > 0.9 * np.linalg.norm(heads) * np.linalg.norm(vector) > 0


def test_flow_lies_over_the_frame():
    frame = np.tile(np.where(np.arange(173) < 120, 200, 30).astype(np.uint8), (130, 1))
    image = Preview().draw(result((100, 0)), SIZE, frame)
    assert column(image, 200).argmax() == 2 and column(image, 200)[2] > 2 * column(image, 300)[2]


def test_the_legend_is_below_the_view_and_tells_the_time():
    preview = Preview()
    first, later, looped = (preview.draw(result((100, 0), t_ns=ms * MS), SIZE) for ms in (5000, 6000, 0))
    assert (first[: SIZE[1]] == later[: SIZE[1]]).all() and (first[SIZE[1] :] != later[SIZE[1] :]).any()
    assert (first == looped).all()


def test_the_scale_is_steady_yet_follows_a_real_change():
    preview, scales = Preview(), []
    for number, speed in enumerate([100, 80, 130, 300, 90, 110, *[10] * 60, *[2000] * 60]):
        preview.draw(result((0, speed), (32, 32), number * 16 * MS), (32, 32))
        scales.append(preview.full_colour_speed)
    assert scales[:66] == [100] * 66
    assert 1400 < scales[-1] <= 3000


@pytest.mark.parametrize("size", [(1, 1), (4096, 3), (96, 96), (97, 500), (1280, 720)])
def test_any_sensor_size(size):
    empty = FlowResult(Window(size, 0, MS, 0, Events.empty()), [], False, False, {})
    for shown, view in product((result((3e6, 0), size), empty), (size, video_view(size))):
        image = Preview().draw(shown, view)
        assert (image.shape, image.dtype) == ((*picture_size(view)[::-1], 3), np.uint8)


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
