import json

import pytest

from radflow_ros.cli.main import main
from radflow_ros.datasets import suite
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.protocols import simulated
from radflow_ros.training.studies import study
from radflow_ros.training.studies.study import STUDIES, load_study

STUDY = """
title: A <b>small</b> study
changes: {steps: 2, network: {heads: 1}}
runs:
  a | b: {recipe: smoke}
  aside: {model_of: a | b, off_centre: 10}
"""


@pytest.mark.parametrize("path", sorted(STUDIES.glob("*.yaml")), ids=lambda path: path.stem)
def test_no_two_runs_of_a_shipped_study_are_the_same(path):
    shipped = load_study(path.stem)
    plans = [(shipped.recipe(name), run.after, run.off_centre) for name, run in shipped.runs.items()]
    assert all(plans.count(plan) == 1 for plan in plans)


def test_a_study_tabulates_goes_on_where_it_stopped_and_refuses_a_changed_plan(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(simulated, "suite", lambda *options: suite.suite(*options)[1:8:2])  # four small clips
    file, out = tmp_path / "mine.yaml", tmp_path / "out"
    file.write_text(STUDY)
    main(["study", str(file), "--out", str(out)])
    table = capsys.readouterr().out
    title, _, head, _, first, second = table.splitlines()[-6:]
    assert title == r"### A \<b\>small\</b\> study"
    assert first.startswith(r"| a \| b ")
    assert head.count(" | ") == first.count(" | ") == second.count(" | ")
    assert f"{json.loads((out / 'a-b/scores.json').read_text())['simulated']['suite: all']:.3f}" in first
    assert (out / "table.md").read_text() in table

    trained_at = (out / "a-b/model.onnx").stat().st_mtime_ns
    (out / "aside/scores.json").unlink()
    main(["study", str(file), "--out", str(out)])
    assert capsys.readouterr().out == (out / "table.md").read_text() in table
    assert (out / "a-b/model.onnx").stat().st_mtime_ns == trained_at

    file.write_text(STUDY.replace("steps: 2", "steps: 3"))
    with pytest.raises(SystemExit):
        main(["study", str(file), "--out", str(out)])
    assert "give another --out" in capsys.readouterr().err


def test_seeds_give_a_mean_and_half_the_range(tmp_path, monkeypatch):
    def scores(plan, name, repeat, *_):
        return {"accuracy": {"steps": 2, "error": plan.recipe(name, repeat).seed ** 2 / 100}}

    monkeypatch.setattr(study, "_scores", scores)
    (tmp_path / "mine.yaml").write_text("{title: x, runs: {a: {seeds: 3, changes: {seed: 1}}}}")
    (table,) = study.run_study(load_study(str(tmp_path / "mine.yaml")), tmp_path, None)
    assert table.rows == [["a", 2, "0.047 ± 0.040"]]


@pytest.mark.parametrize(
    ("runs", "cause"),
    [
        ("{a: {}, b: {changes: {stepz: 1}}}", "'stepz': there is no such key"),
        ("{a: {after: b}, b: {}}", "name an earlier run"),
        ("{a b: {}, A-b: {}}", "share a folder"),
        ("{a: {clip: 1}}", "'runs.a.clip': there is no such key"),
    ],
)
def test_a_wrong_run_is_named_before_any_trains(tmp_path, runs, cause):
    (tmp_path / "mine.yaml").write_text(f"title: x\nruns: {runs}")
    with pytest.raises(RadflowError, match=cause):
        load_study(str(tmp_path / "mine.yaml"))
