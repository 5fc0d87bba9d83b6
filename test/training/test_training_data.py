"""Windows from users' files, and the jobs that learn from them."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from bag_writing import write_mvsec_bag
from evaluation.benchmark_files import UNIX, write_dsec_events, write_dsec_flow, write_mvsec_data, write_mvsec_truth

from radflow_ros.cli.main import main
from radflow_ros.datasets.displacement import pixel_grid
from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.flow.grid import CartesianGrid, Grid
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.readers.frames import Frame, grey_frames
from radflow_ros.io.writers.recording_file import write_recording
from radflow_ros.resources import MODELS
from radflow_ros.simulation.clips import steady
from radflow_ros.training import job
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data import store
from radflow_ros.training.data.ground_truth import dsec_windows, mvsec_windows
from radflow_ros.training.data.hindsight import Measurement, hindsight
from radflow_ros.training.data.mixture import Mixture
from radflow_ros.training.data.recorded import recorded_windows
from radflow_ros.training.data.samples import Labels, flipped, to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow, label_positions
from radflow_ros.training.losses.supervised import supervised_losses
from radflow_ros.training.networks.interface import Estimate
from radflow_ros.training.recipe import DsecFolders, MvsecFiles, RecordingFile, load_recipe

SIZE, SHIFT = (128, 96), (60.0, -30.0)
FRAME_SECONDS = np.arange(16) * 0.025


@pytest.fixture(scope="module")
def events():
    return steady(SIZE, 0.4, SHIFT).events()


@pytest.fixture(scope="module")
def mvsec(tmp_path_factory, events):
    """Truth is missing in the upper half."""
    folder, flow = tmp_path_factory.mktemp("mvsec"), np.zeros((9, 96, 128, 2))
    flow[:, 48:] = np.multiply(SHIFT, 0.05)
    data = write_mvsec_data(folder / "data.hdf5", events, FRAME_SECONDS)
    with h5py.File(data, "a") as file:
        del file["davis/left/image_raw"]
        file["davis/left/image_raw"] = np.arange(16, dtype=np.uint8)[:, None, None] * np.ones((96, 128), np.uint8)
    return MvsecFiles(data=str(data), truth=str(write_mvsec_truth(folder / "gt.npz", np.arange(9) * 0.05, flow)))


@pytest.fixture(scope="module")
def dsec(tmp_path_factory, events):
    """Rectifying magnifies by 1.25 about the centre, and the truth is a zoom on top of a shift."""
    folder, centred = tmp_path_factory.mktemp("dsec") / "thun", pixel_grid(SIZE) - np.subtract(SIZE, 1) / 2
    write_dsec_events(folder / "events" / "left", events, pixel_grid(SIZE) + 0.25 * centred)
    intervals = [(start, start + 100_000, 0.1 * centred + [5, 0], np.ones((96, 128))) for start in (100_000, 200_000)]
    write_dsec_flow(folder / "flow" / "forward", folder / "flow" / "forward_timestamps.txt", intervals)
    return DsecFolders(events=str(folder))


def test_mvsec_gives_labelled_windows_of_one_and_four_frames(mvsec, events):
    windows = list(mvsec_windows(mvsec, [1, 4], most=6))
    assert [window.span_ns for window in windows] == pytest.approx([25e6] * 3 + [100e6] * 3, abs=2000)
    assert np.array_equal(windows[3].events.x, events.x[events.t <= 100e6])
    for window in windows:
        assert np.isnan(window.truth[:, :28]).all()
        assert np.isfinite(window.truth[:, 36:58, 8:70]).all()
        pixels = window.truth[:, 36:58, 8:70].reshape(2, 2, -1).transpose(0, 2, 1) * SIZE
        assert np.allclose(pixels, np.multiply(SHIFT, window.span_ns / 1e9), atol=0.01)


def test_dsec_truth_moves_to_raw_pixels_at_the_windows_end(dsec):
    quarter, whole, *others = dsec_windows(dsec, [1, 4], most=10)
    assert (quarter.span_ns, whole.span_ns, len(others)) == (25e6, 100e6, 2)
    end = label_positions(SIZE) - np.subtract(SIZE, 1) / 2
    expected, found = end - (end - [5 / 1.25, 0]) / 1.1, whole.truth[:2].transpose(1, 2, 0) * SIZE
    assert np.isfinite(found).mean() > 0.5
    assert np.nanmax(np.abs(found - expected)) < 0.1
    assert np.allclose(quarter.truth, whole.truth / 4, equal_nan=True)


def test_places_without_truth_give_no_gradient(mvsec):
    one = to_sample(next(mvsec_windows(mvsec, [4], most=1)), Grid())
    fields = torch.full((1, 6, *LABEL_SHAPE), 0.01, requires_grad=True)
    labels = Labels(*(field[None] for field in one.target))
    sum(supervised_losses(Estimate(*fields.split([2, 2, 1, 1], 1)), labels, torch.ones(1, 2)).values()).backward()
    assert not fields.grad[:, :, :28].any()
    assert fields.grad[:, :, 36:58, 8:70].all()


def test_held_out_windows_share_no_event_with_the_others(tmp_path, events):
    # Each event's number shows in its time, so that it can be found again on a window's own clock.
    numbered = replace(events, t=np.arange(len(events)) * 20_000)
    write_recording(tmp_path / "clip.h5", SIZE, [numbered])
    windows = list(recorded_windows(RecordingFile(path=str(tmp_path / "clip.h5")), 20, held_out=0.2))
    assert [is_held for is_held, _ in windows] == [False] * 16 + [True] * 4
    for number, (is_held, window) in enumerate(windows, 1):
        last = len(events) * number // 20 - 1
        assert (window.events.x[-1], window.events.y[-1]) == (events.x[last], events.y[last])
        assert not is_held or last - window.span_ns // 20_000 >= len(events) * 16 // 20


def test_hindsight_labels_a_recording_with_its_true_flow(tmp_path, events):
    write_recording(tmp_path / "clip.h5", SIZE, [events])
    windows = [window for _, window in recorded_windows(RecordingFile(path=str(tmp_path / "clip.h5")), 20, 0, "tiny")]
    labelled = [window for window in windows if window.truth is not None]
    assert len(windows) == 20
    assert len(labelled) >= 8
    assert windows[-1].truth is None  # Nothing follows it.
    for window in labelled:
        flow = np.nanmedian(window.truth[2:], axis=(1, 2)) * SIZE * 1e9 / window.span_ns
        assert flow == pytest.approx(SHIFT, abs=4)


def test_hindsight_has_no_lag_under_acceleration():
    def measured(end_ns):  # The velocity is 1e-6 sides per ns at 1000 ns, and rises by 1e-9 each ns.
        field = np.ones((3, *LABEL_SHAPE), np.float32)
        field[:2] = 1e-9 * (end_ns - 200)
        return Measurement(end_ns, 400, field)

    truth = hindsight(measured(1000), [measured(end_ns) for end_ns in range(600, 1600, 100)])
    assert np.allclose(truth[:, 32, 40], 400 * np.array([0.8e-6, 0.8e-6, 1e-6, 1e-6]), rtol=2e-3, atol=0)


def test_a_models_labels_teach_neither_sigma_nor_confidence(mvsec):
    window = replace(next(mvsec_windows(mvsec, [4], most=1)), is_exact=False)
    labels = to_sample(window, Grid()).map(lambda field: field[None]).target
    fields = torch.full((1, 6, *LABEL_SHAPE), 0.01, requires_grad=True)
    sum(supervised_losses(Estimate(*fields.split([2, 2, 1, 1], 1)), labels, torch.ones(1, 2)).values()).backward()
    assert fields.grad.any(dim=(0, 2, 3)).tolist() == [True] * 4 + [False] * 2


def test_a_recordings_windows_carry_the_frames_near_them(mvsec):
    *_, (_, window) = recorded_windows(RecordingFile(path=mvsec.data, size=SIZE), 10, held_out=0)
    early, late = window.frames
    assert (late.image == 15).all()
    assert late.t_ns == pytest.approx(window.span_ns - 25e6, abs=1e5)
    assert late.t_ns - early.t_ns == pytest.approx(25e6 * (15 - early.image[0, 0]), abs=2000)


def test_grey_frames_of_a_bag_and_of_a_file_without(tmp_path, events):
    unix = replace(events, t=events.t + int(UNIX) * 10**9)
    with open_events(write_mvsec_bag(tmp_path / "flight.bag", unix, SIZE)) as recording:
        frames = list(grey_frames(recording))
    assert [frame.t_ns for frame in frames] == list(range(unix.t[0], unix.t[-1] + 1, 33_333_333))
    assert np.array_equal(frames[0].image, np.full((96, 128), 128))
    write_recording(tmp_path / "clip.h5", SIZE, [events])
    with open_events(tmp_path / "clip.h5") as recording:
        assert not list(grey_frames(recording))


def test_grey_frames_of_a_real_aedat4_file(data):
    with open_events(data / "aedat4" / "demo-01.aedat4") as recording:
        frames = list(grey_frames(recording))
    assert [frame.image.shape for frame in frames] == [(260, 346)] * 13
    assert all(-5e7 < frame.t_ns - 1643243628737093000 < 5.6e8 and frame.image.std() > 5 for frame in frames)


def test_too_short_a_recording_is_refused(tmp_path, events):
    write_recording(tmp_path / "clip.h5", SIZE, [events[:100]])
    with pytest.raises(RadflowError, match="100 events"):
        next(recorded_windows(RecordingFile(path=str(tmp_path / "clip.h5")), 10, 0.2))


@pytest.mark.parametrize("seed", range(4))
def test_a_crop_keeps_events_frames_and_truth_together(seed):
    x, y = pixel_grid(SIZE).reshape(-1, 2).T
    truth = np.tile((label_positions(SIZE) / SIZE).transpose(2, 0, 1), (2, 1, 1))  # Each place holds its own position.
    frame = Frame(0, x.reshape(96, 128).astype(np.uint8))
    crop = TrainingWindow(Events.of(x.astype(int), x, y, x), SIZE, 1000, truth, (frame, frame)).cropped(
        np.random.default_rng(seed)
    )
    assert len(crop.events) == crop.size[0] * crop.size[1] < len(x)
    assert np.array_equal(crop.frames[0].image[crop.events.y, crop.events.x], crop.events.t)
    assert np.allclose(crop.truth[0] * crop.size[0], label_positions(crop.size)[..., 0] + crop.events.t[0], atol=1)


@pytest.mark.parametrize("grid", [Grid(), CartesianGrid(64, 80)])
@pytest.mark.parametrize(("across", "down"), [(True, False), (False, True), (True, True)])
def test_a_flipped_sample_is_that_of_the_flipped_events(grid, across, down):
    window = simulated_window(steady((64, 48), 0.1, SHIFT))
    x, y = window.events.x, window.events.y
    mirrored = replace(window, events=replace(window.events, x=63 - x if across else x, y=47 - y if down else y))
    found, expected = flipped(to_sample(window, grid), grid, across, down), to_sample(mirrored, grid)
    assert np.allclose(found.voxel, expected.voxel, atol=2e-3)
    assert torch.allclose(found.target.weight, expected.target.weight, atol=1e-4)
    assert found.target.flow[:, 0, 0].sign().tolist() == [-1 if across else 1, 1 if down else -1]


def test_sets_are_mixed_by_their_chances(tmp_path, mvsec, dsec):
    stored = {}
    for name, side in (("mvsec", 10), ("dsec", 20)):
        TrainingWindow(Events.empty(), (side, side), 1000).save(tmp_path / f"{name}.npz")
        stored[name] = [tmp_path / f"{name}.npz"]
    recipe = load_recipe("finetune", mix={"mvsec": 3, "dsec": 1}, mvsec=[mvsec], dsec=[dsec], crop=0)
    sides = [Mixture(recipe, stored, labelled=True).window(number).size[0] for number in range(400)]
    assert 270 < sides.count(10) < 330


@pytest.fixture
def short(tmp_path, monkeypatch):
    """Runs a shipped recipe at a size for tests, without the export, and returns its folder."""
    monkeypatch.setattr(job, "export", lambda *_: None)

    def run(base, *options, keys=""):
        sizes = "steps: 3, batch: 4, pool: 6, windows_per_file: 10, validation_windows: 4"
        (tmp_path / "short.yaml").write_text(f"{{base: {base}, {sizes}, {keys}}}")
        main(["train", "--recipe", str(tmp_path / "short.yaml"), "--out", str(tmp_path / base), *map(str, options)])
        return tmp_path / base

    return run


def test_a_resumed_adaptation_of_format_4_gets_its_labels(tmp_path, mvsec):
    recipe = load_recipe("adapt", recordings=[{"path": mvsec.data, "size": SIZE}], windows_per_file=10, teacher="tiny")
    (tmp_path / store.FOLDER).mkdir()
    (tmp_path / store.FOLDER / "index.json").write_text('{"recordings": 8, "mvsec": 0, "dsec": 0, "held_out": 2}')
    stored = store.stored_windows(recipe, tmp_path, resuming=True)
    assert TrainingWindow.load(stored["hindsight"][0]).truth is not None


def test_stage_two_goes_on_from_stage_one(short, mvsec, dsec):
    first = short("label-free", mvsec.data, "--size", "128x96", "--width", 0.25) / "weights.pt"
    out = short("finetune", "--weights", first, "--mvsec", mvsec.data, mvsec.truth, "--dsec", dsec.events)
    trained = Checkpoint.load(out / "weights.pt")
    assert [run["steps"] for run in trained.history] == [3, 3]
    assert (trained.architecture.width, trained.architecture.heads) == (0.25, 1)
    assert {path.name for path in out.iterdir()} == {"checkpoint.pt", "weights.pt", "curves"}


def test_adapt_hands_back_the_first_weights_when_it_made_things_worse(short, mvsec, capsys):
    out = short("adapt", mvsec.data, "--size", "128x96", keys="learning_rate: 0.02")
    figures, page = json.loads((out / "report.json").read_text()), (out / "report.html").read_text()
    assert "UNCHANGED" in capsys.readouterr().out
    assert "UNCHANGED" in page
    shipped, given = (Checkpoint.load(folder / "weights.pt").weights for folder in (MODELS / "small", out))
    assert shipped.keys() == given.keys()
    assert all(torch.equal(tensor, given[name]) for name, tensor in shipped.items())
    assert page.count("<img") > 5
    assert figures["before"]["fwl"] > 1.1
    assert figures["after"]["camera"] > figures["before"]["camera"]
