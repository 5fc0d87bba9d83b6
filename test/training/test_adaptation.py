"""What `adapt` concludes from its figures, and the evaluation that checks it against true flow."""

import json
import shutil

import numpy as np
import pytest

from radflow_ros.errors import RadflowError
from radflow_ros.resources import MODELS
from radflow_ros.simulation.clips import steady
from radflow_ros.training import job
from radflow_ros.training.comparison import conclusion
from radflow_ros.training.recipe import load_recipe
from radflow_ros.training.studies import adaptation

BEFORE = {"hindsight": 0.2, "fwl": 2, "rsat": 0.8, "error": 0.2, "false_motion": 0.01, "error_over_sigma": 1}
AFTER = BEFORE | {"hindsight": 0.15}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hindsight": 0.2}, "against hindsight did not fall"),
        ({"hindsight": 0.22, "fwl": 3}, "against hindsight did not fall"),
        ({"hindsight": float("nan")}, "against hindsight"),
        ({"fwl": 1.9}, "sharpens the held-out events less"),
        ({"fwl": 2.1, "rsat": 0.9}, "sharpens the held-out events less"),
        ({"fwl": float("nan")}, "sharpens"),
        ({"error": 0.25}, "its error on simulated"),
        ({"false_motion": 0.1}, "noise and flicker"),
        ({"error_over_sigma": 2}, "sigma"),
        ({"error_over_sigma": 0.5}, "sigma"),
        ({"error_over_sigma": 0}, "sigma"),
        ({"error_over_sigma": float("nan")}, "sigma"),
    ],
)
def test_any_loss_leaves_the_model_unchanged_and_is_named(change, words):
    said = conclusion(BEFORE, AFTER | change)
    assert words in said
    assert "UNCHANGED" in said
    assert "better" not in said


def test_sharper_events_do_not_outweigh_a_loss_on_scenes_with_truth():
    # The figures of a run on the sensor that reads its rows at 25 Hz, in which the true error rose.
    before = BEFORE | {"fwl": 1.41, "error": (0.084 * 0.164) ** 0.5}
    after = AFTER | {"fwl": 1.63, "error": (0.092 * 0.187) ** 0.5}
    assert "UNCHANGED" in conclusion(before, after)


def test_a_gain_is_stated_as_measured():
    said = conclusion(BEFORE | {"error_over_sigma": 1.6}, AFTER | {"error": 0.21})
    assert "against hindsight is 25% lower" in said
    assert "changes by +5%" in said
    assert "better" not in said


def test_a_recording_that_ends_at_rest_proves_nothing():
    assert "too little motion" in conclusion(BEFORE | {"hindsight": float("nan")}, AFTER)


@pytest.fixture
def short(monkeypatch):
    """One step, and `small` in place of the export, to save time."""
    keys = {"steps": 1, "pool": 2, "batch": 2, "windows_per_file": 10, "validation_windows": 2}
    monkeypatch.setattr(adaptation, "load_recipe", lambda name, **others: load_recipe(name, **others, **keys))
    monkeypatch.setattr(job, "export", lambda _, path: shutil.copy(MODELS / "small/model.onnx", path))


def test_a_clip_is_adapted_on_its_first_half_and_scored_on_its_second(short, tmp_path):
    events = steady((128, 96), 1, (120, -60)).events()
    flow = np.where(events.t[:, None] < 4.9e8, [-120.0, 60], [120, -60])  # The first half's truth is wrong.
    np.savez(tmp_path / "truth.npz", **vars(events) | {"t": events.t / 1e9}, size=(128, 96), flow=flow)
    figures = adaptation.evaluate_adaptation("tiny", tmp_path / "truth.npz").figures
    assert all(0 < figures[name]["true_error"] < 0.1 for name in ("before", "after"))


def test_the_evaluation_scores_the_shipped_and_the_exported_model_against_truth(short, monkeypatch, capsys):
    for name, value in {"SIZE": (128, 96), "TRAINING_SECONDS": 0.6, "TEST_SECONDS": 0.6, "TEST_ROOMS": [11]}.items():
        monkeypatch.setattr(adaptation, name, value)
    results = adaptation.evaluate_adaptation("tiny")
    assert not capsys.readouterr().out
    before, after = (json.loads(results.json())[name]["true_error"] for name in ("before", "after"))
    assert before != after
    assert 0 < min(before, after) <= max(before, after) < 0.6  # Zero flow scores 1.
    assert f"{after / before - 1:+.0%}" in results.title


def test_only_a_shipped_model_can_be_evaluated():
    with pytest.raises(RadflowError, match="tiny, small, large"):
        adaptation.evaluate_adaptation("raft")
