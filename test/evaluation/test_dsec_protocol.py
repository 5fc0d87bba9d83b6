import io
import math
import shutil
import zipfile

import av
import numpy as np
import pytest
from benchmark_files import T_OFFSET, evaluate, refusal, write_dsec_events, write_dsec_flow

from radflow_ros.datasets.dsec import flow_png, training_sequences
from radflow_ros.datasets.rectification import Rectification
from radflow_ros.evaluation.protocols.dsec import pixel_sums
from radflow_ros.simulation.clips import steady

SIZE, SHIFT = (200, 150), (120, -50)
CENTRE = (np.array(SIZE) - 1) / 2
PIXELS = np.dstack(np.meshgrid(np.arange(SIZE[0]), np.arange(SIZE[1]))).astype(float)
TURN = 1.3 * np.array(
    [[math.cos(0.4), -math.sin(0.4)], [math.sin(0.4), math.cos(0.4)]]
)  # so that raw flow scores badly
MOVED = TURN @ SHIFT / 10  # in 100 ms, on rectified pixels
TRAINING, TEST = "zurich_city_01_a", "thun_01_a"


def decoded(png):
    """RGB, by FFmpeg."""
    with av.open(io.BytesIO(png)) as file:
        return next(file.decode()).to_ndarray(format="rgb48le").astype(int)


@pytest.fixture(scope="module")
def dsec(tmp_path_factory):
    """The second interval's ground truth is 2.5 px off, on a third as many pixels."""
    root, events = tmp_path_factory.mktemp("dsec"), steady(SIZE, 0.31, shift=SHIFT).events()
    for name in (TRAINING, TEST):
        write_dsec_events(root / "events" / name / "events/left", events, (PIXELS - CENTRE) @ TURN.T + CENTRE)
    many, few = np.zeros((2, *SIZE[::-1]), bool)
    many[45:105, 60:150], few[45:105, 60:90] = True, True
    intervals = [
        (100_000, 200_000, np.where(many[..., None], MOVED, 99), many),
        (200_000, 300_000, np.where(few[..., None], MOVED + np.array([0, 2.5]), 99), few),
    ]
    flow = root / "flow" / TRAINING / "flow"
    write_dsec_flow(flow / "forward", flow / "forward_timestamps.txt", intervals)
    (root / "lists").mkdir()
    rows = [f"{T_OFFSET + start}, {T_OFFSET + start + 100_000}, {n}" for start, n in ((100_000, 820), (200_000, 830))]
    (root / "lists" / f"{TEST}.csv").write_text("\n".join(["# from_timestamp_us, to_timestamp_us, file_index", *rows]))
    return root


def test_training_sequences_are_scored_on_rectified_pixels(dsec, tmp_path, capsys):
    found = evaluate(
        capsys, "dsec", dsec / "events", dsec / "flow", "--baseline", "dis", "--report", tmp_path / "r.html"
    )
    first, second = math.hypot(*MOVED), math.hypot(MOVED[0], MOVED[1] + 2.5)
    assert found["zero_flow_epe"] == pytest.approx(0.75 * first + 0.25 * second, abs=0.01)
    angle = math.degrees(0.75 * math.atan(first) + 0.25 * math.atan(second))
    assert found["zero_flow_ae"] == pytest.approx(angle, abs=0.01)
    assert max(found["epe"], found["dis_epe"]) < 0.25 * 2.5 + 0.1 * first
    assert (found["intervals"], list(found["sequences"])) == (2, [TRAINING])
    assert "Published, not measured here" in (tmp_path / "r.html").read_text()


def test_the_figures_of_three_pixels():
    found, truth = np.array([[1, 0], [0, 0], [7, 2.5]], "f4"), np.array([[-1, 0], [0, 1], [7, 2.5]], "f4")
    assert pixel_sums(found, truth) == pytest.approx([3, 3, 90 + 45, 100, 0, 0])


def test_the_submission_has_the_servers_layout(dsec, tmp_path, capsys):
    found = evaluate(capsys, "dsec", dsec / "events", dsec / "lists", "--submission", tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert archive.namelist() == [f"{TEST}/000820.png", f"{TEST}/000830.png"]
        rgb = decoded(archive.read(f"{TEST}/000830.png"))
    assert found["files"] == {TEST: 2} and rgb.shape == (150, 200, 3) and rgb[..., 2].max() <= 1
    assert np.linalg.norm((rgb[..., :2] - 32768) / 128 - MOVED, axis=-1).mean() < 0.1 * math.hypot(*MOVED)


def test_a_png_rounds_and_clips():
    rgb = decoded(flow_png(np.array([[[1.5, -0.006], [300, -300]]], np.float32)))
    assert rgb.tolist() == [[[32960, 32767, 1], [65535, 0, 1]]]


def test_rectified_flow_is_that_of_the_points_through_a_lens():
    def lens(raw):
        return CENTRE + (raw - CENTRE) * (1 + 1.2e-5 * np.square(raw - CENTRE).sum(-1, keepdims=True)) + (3, -2)

    def velocity(raw):
        return (raw - CENTRE)[..., ::-1] * (1, -1) + (40, 10)

    rectification = Rectification(lens(PIXELS))
    raw = rectification.raw.astype(float)
    assert np.abs(lens(raw) - PIXELS).max() < 0.05
    expected = (lens(raw + 1e-5 * velocity(raw)) - lens(raw)) / 1e-5
    assert np.abs(rectification.flow(velocity(PIXELS).astype(np.float32)) - expected).max() < 0.1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_sequences_own_downloads_are_found(dsec, tmp_path, encoding):
    folder, flow = tmp_path / "seq [1]", dsec / "flow" / TRAINING / "flow"
    shutil.copytree(dsec / "events" / TRAINING / "events/left", folder / f"{TRAINING}_events_left")
    shutil.copytree(flow / "forward", folder / f"{TRAINING}_optical_flow_forward_event")
    text = (flow / "forward_timestamps.txt").read_text().replace("\n", "\r\n")
    (folder / f"{TRAINING}_optical_flow_forward_timestamps.txt").write_bytes(text.encode(encoding))
    (sequence,) = training_sequences(folder)
    first, second = sequence.intervals(SIZE)
    assert (first.start_ns, second.end_ns) == ((T_OFFSET + 100_000) * 1000, (T_OFFSET + 300_000) * 1000)
    assert first.valid.sum() == 5400 and np.abs(first.displacement[first.valid] - MOVED).max() < 1 / 255
    assert not first.displacement[~first.valid].any()


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        (f"flow/{TRAINING}/flow/forward/000008.png", None, "2 intervals beside 1"),
        (f"flow/{TRAINING}/flow/forward/000008.png", b"", "16-bit RGB"),
        (f"flow/{TRAINING}/flow/forward_timestamps.txt", None, "train_optical_flow"),
        (f"flow/{TRAINING}/flow/forward_timestamps.txt", b"1, 2\n3, x", "whole microseconds"),
        (f"flow/{TRAINING}/flow/forward_timestamps.txt", b"2, 1\n3, 4", "from, to"),
        (f"flow/{TRAINING}/flow/forward_timestamps.txt", b"1, 2\n3, 4", "does not cover"),
        (f"events/{TRAINING}/events/left/rectify_map.h5", None, "missing"),
    ],
)
def test_a_damaged_set_is_refused(dsec, tmp_path, capsys, path, content, cause):
    root = shutil.copytree(dsec, tmp_path / "set")
    (root / path).unlink() if content is None else (root / path).write_bytes(content)
    assert cause in refusal(capsys, "dsec", root / "events", root / "flow")


def test_an_incomplete_submission_is_refused_and_the_old_one_kept(dsec, tmp_path, capsys):
    (tmp_path / "old.zip").write_text("old")
    words = "dsec", dsec / "events", tmp_path, "--submission", tmp_path / "old.zip"
    (tmp_path / f"{TEST}.csv").write_text(f"{T_OFFSET + 900_000}, {T_OFFSET + 1_000_000}, 10")
    assert "does not cover" in refusal(capsys, *words)
    (tmp_path / "interlaken_00_b.csv").write_text("1, 2, 3")
    assert "no events of interlaken_00_b" in refusal(capsys, *words)
    assert (tmp_path / "old.zip").read_text() == "old" and len(list(tmp_path.iterdir())) == 3
