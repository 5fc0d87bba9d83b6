"""A study: several training runs that differ in one thing each, and a table of how they did."""

from __future__ import annotations

import json
import logging
import re
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.protocols.clips import clip_paths, evaluate_clips
from radflow_ros.evaluation.protocols.simulated import evaluate_simulated
from radflow_ros.evaluation.reports.results import Cell, Figures, Table
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.resources import CONFIG
from radflow_ros.settings import Settings
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.job import MODEL, WEIGHTS, resume_run, start_run
from radflow_ros.training.recipe import Recipe, Section, load_recipe, merged, validated
from radflow_ros.training.studies.costs import costs
from radflow_ros.training.trainer import CHECKPOINT
from radflow_ros.training.yaml_files import find_yaml, read_yaml

log = logging.getLogger(__name__)

STUDIES = CONFIG / "studies"
PLAN, SCORES, TABLE = "plan.json", "scores.json", "table.md"


class Run(Section):
    recipe: str = "default"
    changes: dict[str, Any] = Field(default_factory=dict)  # to the recipe, after the study's own
    after: str | None = None  # an earlier run, whose weights this one starts from
    model_of: str | None = None  # an earlier run, whose model is scored again without training
    seeds: int = Field(default=1, ge=1, le=100)  # With more, each figure is a mean ± half its range.
    off_centre: float = 0.0  # px, from the grid's centre to that of the suite's zooms and turns


class Study(Section):
    title: str
    changes: dict[str, Any] = Field(default_factory=dict)  # to every run's recipe
    costs: bool = False  # adds a table of size, arithmetic, time and memory
    runs: dict[str, Run] = Field(min_length=1)

    def recipe(self, name: str, repeat: int = 0) -> Recipe:
        run = self.runs[name]
        recipe = load_recipe(run.recipe, **merged(self.changes, run.changes))
        return recipe.model_copy(update={"seed": recipe.seed + repeat})


def load_study(name: str) -> Study:
    """Checks every run now, so that a mistake does not show up hours later."""
    study = validated(Study, read_yaml(find_yaml(name, STUDIES, "study")), "study", f"{STUDIES} has examples")
    earlier: list[str] = []
    for label, run in study.runs.items():
        study.recipe(label)
        if (source := run.after or run.model_of) and (source not in earlier or study.runs[source].model_of):
            raise RadflowError(f"the run {label!r} builds on {source!r}: name an earlier run that trains")
        if run.model_of and run.seeds > 1:
            raise RadflowError(f"the run {label!r} does not train: leave out its seeds")
        if _folder_name(label) in map(_folder_name, earlier):
            raise RadflowError(f"the run {label!r} would share a folder with an earlier one: rename it")
        earlier.append(label)
    return study


def run_study(study: Study, out: Path, clips: Path | None) -> list[Table]:
    """Resumes from whatever `out` already holds of this study."""
    if clips:
        clip_paths(clips)
    scores = {}
    for number, name in enumerate(study.runs, 1):
        log.info("run %d of %d: %s", number, len(study.runs), name)
        scores[name] = [_scores(study, name, repeat, out, clips) for repeat in range(study.runs[name].seeds)]
    tables = [_table(study.title, scores, "accuracy"), *([_table("Cost", scores, "costs")] if study.costs else [])]
    with replacing(out / TABLE) as scratch:
        scratch.write_text("\n".join(table.markdown() for table in tables), encoding="utf-8")
    return tables


def _folder_name(name: str, repeat: int = 0) -> str:
    return (re.sub(r"\W+", "-", name.lower()).strip("-")[:80] or "run") + (f".{repeat}" if repeat else "")


def _trained(study: Study, name: str, repeat: int, out: Path) -> Path:
    """Trains the run, unless that is already done. Returns the folder that holds its model."""
    run, recipe, folder = study.runs[name], study.recipe(name, repeat), out / _folder_name(name, repeat)
    plan = json.dumps(
        {"recipe": recipe.model_dump(), **run.model_dump(exclude={"recipe", "changes", "seeds"})}, indent=1
    )
    if not (folder / PLAN).is_file() and not any(folder.glob("[!.]*")):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / PLAN) as scratch:
            scratch.write_text(plan)
    if not (folder / PLAN).is_file() or json.loads((folder / PLAN).read_bytes()) != json.loads(plan):
        raise RadflowError(f"{folder} holds something other than this study's run {name!r}: give another --out")
    if run.model_of:
        return out / _folder_name(run.model_of)
    if not (folder / CHECKPOINT).is_file():
        start_run(recipe, folder, out / _folder_name(run.after) / WEIGHTS if run.after else None)
    elif not (folder / MODEL).is_file():
        resume_run(folder)
    return folder


def _scores(study: Study, name: str, repeat: int, out: Path, clips: Path | None) -> dict[str, Figures]:
    trained, file = _trained(study, name, repeat, out), out / _folder_name(name, repeat) / SCORES
    evaluated = EvaluatedModel(Settings(model=str(trained / MODEL), device="cpu"))
    scores = json.loads(file.read_bytes()) if file.is_file() else {}
    if "simulated" not in scores:
        last = Checkpoint.load(trained / WEIGHTS).history[-1]
        suite = evaluate_simulated(evaluated, True, study.runs[name].off_centre).figures
        kinds = {kind: of["relative_error"] for kind, of in suite["kinds"].items()}
        scores["simulated"] = {
            "steps": last["steps"],
            "random: camera": last["validation"]["camera"],
            "random: objects": last["validation"].get("objects"),
            "suite: zoom, turn": (kinds["zoom"] + kinds["turn"]) / 2,
            "suite: objects": kinds["objects"],
            "suite: all": suite["relative_error"],
        }
    real = str(clips.resolve()) if clips else None
    if clips and real not in scores.setdefault("clips", {}):
        scores["clips"][real] = evaluate_clips(evaluated, clips).figures["relative_error"]
    if study.costs and "costs" not in scores:
        scores["costs"] = costs(Checkpoint.load(trained / WEIGHTS).architecture, trained / MODEL)
    with replacing(file) as scratch:
        scratch.write_text(json.dumps(scores, indent=1))
    accuracy = scores["simulated"] | ({"real clips": scores["clips"][real]} if clips else {})
    return {"accuracy": accuracy, "costs": scores.get("costs", {})}


def _table(title: str, scores: dict[str, list[dict[str, Figures]]], part: str) -> Table:
    columns = next(iter(scores.values()))[0][part]
    rows = [[name, *(_cell([of[part][key] for of in seeds]) for key in columns)] for name, seeds in scores.items()]
    return Table(title, ["run", *columns], rows)


def _cell(values: list[Any]) -> Cell:
    if len(values) == 1 or not isinstance(values[0], float):
        return values[0]
    return f"{fmean(values):.3f} ± {(max(values) - min(values)) / 2:.3f}"
