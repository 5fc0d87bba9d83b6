import json

import pytest

from radflow_ros.cli.main import main
from radflow_ros.datasets.hard_scenes import scenes
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.metrics import streamed
from radflow_ros.flow.tuning import TUNING, Tuning


def test_a_rule_is_switched_off_and_on_again(capsys):
    main(["evaluate", "rules", "vibration_px", "--json"])
    (row,) = json.loads(capsys.readouterr().out)["rules"]
    assert row["with"] < 0.01 and row["without"] > 0.5
    assert Tuning() == TUNING


def test_an_unknown_rule_or_a_missing_recording_is_named(capsys, tmp_path):
    for words, cause in [(["rules", "speed"], "'speed'"), (["hard-scenes", "--recordings", tmp_path], "test_events_2")]:
        with pytest.raises(SystemExit):
            main(["evaluate", *map(str, words)])
        assert cause in capsys.readouterr().err


def test_the_films_truth_is_what_the_estimator_finds():
    assert streamed.relative_error(EvaluatedModel(), scenes.moving_object(camera_speed=150, seconds=0.2)) < 0.1
