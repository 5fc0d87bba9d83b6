"""A whole run: from a recipe to the files in its folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import torch

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.reports.page import report
from radflow_ros.evaluation.reports.results import Results
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.resources import MODEL_NAMES, MODELS
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.comparison import chosen
from radflow_ros.training.data.loading import worker_count, workers_watched
from radflow_ros.training.data.mixture import chances
from radflow_ros.training.data.store import HELD_OUT, discard_windows, stored_windows
from radflow_ros.training.distributed import Distributed, process_group
from radflow_ros.training.export.graph import export
from radflow_ros.training.networks.catalogue import DEFAULT, canonical_name
from radflow_ros.training.recipe import Recipe, merged, validated
from radflow_ros.training.trainer import CHECKPOINT, Trainer
from radflow_ros.training.validation import Validation

log = logging.getLogger(__name__)

WEIGHTS, MODEL, BEFORE, REPORT, FIGURES = "weights.pt", "model.onnx", "before.pt", "report.html", "report.json"
OUTPUTS = (CHECKPOINT, WEIGHTS, MODEL, "model.fp16.onnx", REPORT, FIGURES)


def start_run(
    recipe: Recipe, out: Path, weights: Path | None = None, expected: Mapping[str, Any] = {}
) -> Results | None:
    """Returns the comparison of before and after, where the recipe asks for one.

    Initial `weights` decide the architecture. It must agree with `expected`, the network options that the user gave.
    """
    weights = weights or (_shipped(recipe.network.name) if recipe.start == "shipped" else None)
    start = replace(Checkpoint.load(weights), run=None) if weights else None
    if start:
        for key, value in expected.items():
            if (actual := getattr(start.architecture, key)) != (canonical_name(value) if key == "name" else value):
                raise RadflowError(f"the network in {weights} has the {key} {actual}: give --weights for {value}")
        recipe = recipe.model_copy(update={"network": replace(start.architecture, heads=recipe.network.heads)})
    elif recipe.held_out:
        raise RadflowError("held_out compares with the initial weights: give --weights, or set `start: shipped`")
    chances(recipe)
    with process_group() as distributed:
        distributed.on_main(lambda: _prepare_folder(out))
        return _run(recipe, out, distributed, start)


def resume_run(out: Path, changes: Mapping[str, Any] = {}) -> Results | None:
    """`changes` must agree with the stored recipe, so the first command works again with --resume added."""
    if not (out / CHECKPOINT).is_file():
        raise RadflowError(f"{out} has no {CHECKPOINT} to resume: check --out, or start the run again without --resume")
    start = Checkpoint.load(out / CHECKPOINT)
    if not (start.run and start.history):
        raise RadflowError(f"{out / CHECKPOINT} holds weights alone: start a new run from it with --weights")
    keys = start.history[-1]["recipe"]
    recipe, asked = (validated(Recipe, merged(keys, part), "recipe", "see --help") for part in ({}, changes))
    if differing := [key for key in changes if getattr(asked, key) != getattr(recipe, key)]:
        raise RadflowError(f"a resumed run keeps its own {differing[0]}: leave that out, or start anew with --weights")
    with process_group() as distributed:
        return _run(recipe, out, distributed, start)


def _shipped(network: str) -> Path:
    return MODELS / (network if network in MODEL_NAMES else DEFAULT) / WEIGHTS


def _prepare_folder(out: Path) -> None:
    if earlier := next((name for name in OUTPUTS if (out / name).exists()), None):
        raise RadflowError(f"{out} holds an earlier run's {earlier}: add --resume to go on, or give another --out")
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise RadflowError(f"cannot write in the folder {out} ({error.strerror}): give another --out") from error


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """A CPU can take a hundred times as long over such tiny gradients."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@workers_watched()
@_flushing_denormals()
def _run(recipe: Recipe, out: Path, distributed: Distributed, start: Checkpoint | None) -> Results | None:
    resuming = bool(start and start.run)
    stored = distributed.on_main(lambda: stored_windows(recipe, out, resuming))
    trainer = Trainer(recipe, stored, out, distributed, start)
    if not distributed.is_main:
        trainer.run()
        return None
    if start and recipe.held_out and not resuming:
        start.save(out / BEFORE)
    sources = ", ".join(f"{share:.0%} {name.replace('_', ' ')}" for name, share in chances(recipe).items())
    count = sum(parameter.numel() for parameter in trainer.network.parameters())
    log.info(
        "training %s (%s parameters) on %s, from %s", recipe.network.name, f"{count:,}", distributed.device, sources
    )
    workers = worker_count(recipe.workers, distributed.device)
    validation = Validation(recipe.validation_windows, recipe.network.voxel_grid, workers)
    trained, results = trainer.run(validation), None
    if recipe.held_out:
        trained, results = chosen(
            Checkpoint.load(out / BEFORE), trained, stored[HELD_OUT], validation, distributed.device
        )
        with replacing(out / REPORT) as page, replacing(out / FIGURES) as figures:
            page.write_bytes(report(results))
            figures.write_text(results.json())
    trained.save(out / WEIGHTS)
    export(trained, out / MODEL)
    discard_windows(out)
    log.info("wrote %s", out / MODEL)
    return results
