"""What `adapt` concludes from its figures, and the evaluation that checks it against true flow."""

import json
import shutil

import pytest

from radflow_ros.errors import RadflowError
from radflow_ros.resources import MODELS
from radflow_ros.training import job
from radflow_ros.training.comparison import conclusion
from radflow_ros.training.recipe import load_recipe
from radflow_ros.training.studies import adaptation

BEFORE = {"fwl": 2, "rsat": 0.8, "objects": 0.2, "false_motion": 0.01, "error_over_sigma": 1}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "does not sharpen"),
        ({"fwl": 2.1}, "accuracy on your recording was not measured"),
        ({"fwl": 1.9}, "WORSE"),
        ({"fwl": 2.1, "rsat": 0.9}, "WORSE: it sharpens the held-out events less"),
        ({"fwl": float("nan")}, "WORSE"),
        ({"objects": 0.25}, "WORSE: its error"),
        ({"fwl": 3, "false_motion": 0.1}, "noise and flicker"),
        ({"fwl": 3, "error_over_sigma": 2}, "sigma"),
        ({"error_over_sigma": 0.5}, "sigma"),
        ({"error_over_sigma": 0}, "sigma"),
        ({"error_over_sigma": float("nan")}, "sigma"),
        ({"fwl": 2.2, "objects": 0.25}, "WORSE, although it sharpens the held-out events more: its error on simulated"),
    ],
)
def test_the_conclusion_names_what_was_measured_and_never_says_better(change, words):
    said = conclusion(BEFORE, BEFORE | change)
    assert words in said
    assert "better" not in said


def test_sharper_events_do_not_outweigh_a_loss_on_scenes_with_truth():
    # The figures of a run on the sensor that reads its rows at 25 Hz, in which the true error rose.
    before = BEFORE | {"fwl": 1.41, "camera": 0.084, "objects": 0.164}
    after = BEFORE | {"fwl": 1.63, "camera": 0.092, "objects": 0.187}
    assert conclusion(before, after).endswith("Keep the model that you started from.")


def test_a_sigma_that_moves_towards_the_error_is_no_loss():
    assert "WORSE" not in conclusion(BEFORE | {"error_over_sigma": 1.6}, BEFORE)


def test_the_evaluation_scores_the_shipped_and_the_exported_model_against_truth(monkeypatch, capsys):
    short = {"steps": 1, "pool": 2, "windows_per_file": 10, "validation_windows": 2}
    monkeypatch.setattr(adaptation, "load_recipe", lambda name, **keys: load_recipe(name, **keys, **short))
    for name, value in {"SIZE": (128, 96), "TRAINING_SECONDS": 0.6, "TEST_SECONDS": 0.6, "TEST_ROOMS": [11]}.items():
        monkeypatch.setattr(adaptation, name, value)
    monkeypatch.setattr(job, "export", lambda _, path: shutil.copy(MODELS / "small/model.onnx", path))  # to save time
    results = adaptation.evaluate_adaptation("tiny")
    assert not capsys.readouterr().out
    before, after = (json.loads(results.json())[name]["true_error"] for name in ("before", "after"))
    assert before != after
    assert 0 < min(before, after) <= max(before, after) < 0.6  # Zero flow scores 1.
    assert f"{after / before - 1:+.0%}" in results.title


def test_only_a_shipped_model_can_be_evaluated():
    with pytest.raises(RadflowError, match="tiny, small, large"):
        adaptation.evaluate_adaptation("raft")
