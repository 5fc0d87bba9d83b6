import base64
import importlib.util
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from benchmark_files import evaluate, noise, refusal

from radflow_ros.cli.main import main
from radflow_ros.datasets.suite import KINDS, suite
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.replay import Replay
from radflow_ros.events.batch import Events
from radflow_ros.simulation.clips import steady

SIZE = (128, 96)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def moving():
    return steady(SIZE, 0.2, shift=(100, 50)).events()


def write_text(path, events):
    np.savetxt(path, np.column_stack([events.t / 1e9, events.x, events.y, events.p]), fmt="%.9f %d %d %d")
    return path


def write_clip(folder, events, flow, **more):
    folder.mkdir()
    columns = {"t": events.t / 1e9, "x": events.x, "y": events.y, "p": events.p, "size": SIZE}
    np.savez(folder / "truth.npz", **{**columns, "flow": np.tile(np.float32(flow), (len(events), 1)), **more})


def test_the_simulated_suite(capsys):
    found = evaluate(capsys, "simulated", "--quick")
    assert list(found["kinds"]) == list(KINDS) and found["zero_flow_relative_error"] == pytest.approx(1)
    assert all(kind["relative_error"] < 0.5 for kind in found["kinds"].values()) and found["relative_error"] < 0.15
    assert found["valid_share"] > 0.8 and found["sigma"]["error_cut"] > 0
    fifths = found["sigma"]["by_quantile"]
    assert fifths[0]["sigma"] < fifths[4]["sigma"] and fifths[0]["error"] < fifths[4]["error"]


def test_the_shipped_model_on_the_whole_suite(capsys):
    found = evaluate(capsys, "simulated", "--baseline", "dis")
    objects, sigma = found["kinds"]["objects"], found["sigma"]
    assert objects["relative_error"] < 0.55 * objects["dis_relative_error"]
    assert [fifth["ratio"] for fifth in sigma["by_range"]] == pytest.approx([1] * 5, abs=0.3)
    assert sigma["error_cut"] > 0.25


def test_the_suite_is_fixed_and_its_valid_pixels_are_those_of_default_settings():
    case, same = (next(case for case in cases if case.kind == "sparse") for cases in (suite(), suite(quick=True)))
    events, evaluated, size = case.clip.events(), EvaluatedModel(), case.clip.size
    assert np.array_equal(events.t, same.clip.events().t)
    dense, default = (Replay([events], evaluated.estimator(size, on)).over(*case.spans[0])[0] for on in (True, False))
    valid = np.isfinite(default.flow[events.y, events.x, 0])
    assert 0 < valid.mean() < 1 and np.mean(dense.sample(events.x, events.y)[2] != valid) < 0.005


def test_a_recording_is_scored_in_whole_windows_on_either_side_of_a_jump(tmp_path, capsys, moving):
    count = len(moving) * 2 // 7
    path = write_text(tmp_path / "twice.txt", Events.joined([moving, moving]))
    found = evaluate(capsys, "recording", path, "--size", "128x96", "--window-events", count, "--baseline", "dis")
    assert found["windows"] == 6 and found["zero_flow_fwl"] == found["zero_flow_rsat"] == 1
    assert min(found["fwl"], found["dis_fwl"]) > 1.3 and max(found["rsat"], found["dis_rsat"]) < 1
    assert evaluate(capsys, "recording", path, "--size", "128x96", "--window-events", 10**6)["windows"] == 2


def test_a_clips_error_is_relative_to_its_truth(tmp_path, capsys, moving):
    write_clip(tmp_path / "right", moving, (100, 50))
    write_clip(tmp_path / "twice", moving, (200, 100))
    write_clip(tmp_path / "slowing", moving, (200, 100), flow_instant=np.tile([100, 50], (len(moving), 1)))
    errors = {name: clip["relative_error"] for name, clip in evaluate(capsys, "clips", tmp_path)["clips"].items()}
    assert errors == pytest.approx({"right": 0, "twice": 0.5, "slowing": 0}, abs=0.1)


def test_real_clips_score_as_the_script_that_comes_with_them(data, capsys):
    spec = importlib.util.spec_from_file_location("score", data.parent / "score.py")
    score = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(score)
    found = evaluate(capsys, "clips", data, "--baseline", "dis")
    for name, figures in found["clips"].items():
        clip = score.steady(dict(np.load(data / name / "truth.npz")))
        expected = score.relative_error(score.dis(clip), clip)
        assert figures["informed_dis_relative_error"] == pytest.approx(expected, abs=0.002)
    assert len(found["clips"]) == 4 and found["relative_error"] < 0.15


def test_the_report_stands_alone_and_names_stay_text(tmp_path, capsys, moving):
    name = '<img src=x onerror="a()"><script>&amp;\x1b[2J.txt'
    recording, report = write_text(tmp_path / name, moving), tmp_path / "report.html"
    main(["evaluate", "recording", str(recording), "--size", "128x96", "--baseline", "dis", "--report", str(report)])
    printed, page = capsys.readouterr().out, Page(report)
    assert "\x1b" not in printed and name in page.text
    assert next(line for line in printed.splitlines() if line.startswith("radflow")).split()[1] in page.text
    tags = [tag for tag, _ in page.tags]
    assert not {"script", "link", "a"} & set(tags) and tags.count("img") > 7
    assert "FWL against s scored" in page.text and "RSAT against s scored" in page.text
    for source in (attributes["src"] for tag, attributes in page.tags if tag == "img"):
        png = base64.b64decode(source.removeprefix("data:image/png;base64,"), validate=True)
        assert cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR).std() > 0


def test_bad_input_is_refused_and_loses_nothing(tmp_path, capsys, moving):
    few, report = write_text(tmp_path / "few.txt", noise(SIZE, 0.1, 30)), tmp_path / "report.html"
    report.write_text("earlier")
    (tmp_path / "link.html").symlink_to(few)
    write_clip(tmp_path / "still", moving, (0, 0))
    write_clip(tmp_path / "small", moving, (1, 1), size=(10, 10))
    recording = "recording", few, "--size", "128x96", "--time-unit", "s"
    for words, cause in [
        ((), "KIND"),
        ((*recording, "--report", report), "too few events"),
        ((*recording, "--report", few), "must end in .html"),
        ((*recording, "--report", tmp_path / "link.html"), "would overwrite"),
        ((*recording, "--window-events", 0), "--window-events"),
        (("simulated", "--report", tmp_path / "none" / "r.html"), "cannot write"),
        (("simulated", "--device", "tpu"), "device must be"),
        (("simulated", "--model", few), "few.txt"),
        (("clips", tmp_path / "none"), "truth.npz"),
        (("clips", tmp_path / "still"), "nothing moves"),
        (("clips", tmp_path / "small"), "outside its size"),
        (("dsec", tmp_path), "events.h5"),
    ]:
        assert cause in refusal(capsys, *words)
    assert report.read_text() == "earlier" and len(few.read_text().splitlines()) == 30
