"""The windows that a run cuts from files. They are kept on disk, so memory does not grow with the recordings."""

from __future__ import annotations

import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.reports.results import progress
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.training.data.ground_truth import dsec_windows, mvsec_windows
from radflow_ros.training.data.mixture import FILE_SOURCES
from radflow_ros.training.data.recorded import recorded_windows
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.recipe import Recipe

log = logging.getLogger(__name__)

HELD_OUT = "held_out"
FOLDER, INDEX = ".radflow-windows", "index.json"


def stored_windows(recipe: Recipe, out: Path, resuming: bool) -> dict[str, list[Path]]:
    """The windows' files, for each source and for HELD_OUT. A resumed run reuses them."""
    folder = out / FOLDER
    if not any(getattr(recipe, source) for source in FILE_SOURCES.values()):
        return {}
    counts = json.loads((folder / INDEX).read_bytes()) if resuming and (folder / INDEX).is_file() else {}
    # A run of checkpoint format 4 has no labels for its held-out windows, so they are cut again.
    if not counts or (recipe.held_out and "hindsight" not in counts):
        discard_windows(out)
        folder.mkdir()
        try:
            counts = _fill(folder, recipe)
        except BaseException:
            discard_windows(out)
            raise
    numbers = {source: range(count) if isinstance(count, int) else count for source, count in counts.items()}
    return {source: [_path(folder, source, i) for i in found] for source, found in numbers.items()}


def discard_windows(out: Path) -> None:
    shutil.rmtree(out / FOLDER, ignore_errors=True)


def _path(folder: Path, source: str, number: int) -> Path:
    return folder / f"{FILE_SOURCES.get(source, source)}-{number}.npz"


def _fill(folder: Path, recipe: Recipe) -> dict[str, int | list[int]]:
    """Returns the index: each source's count, and for `hindsight` the recordings' windows that have labels."""
    counts, labelled, with_frames = dict.fromkeys((*FILE_SOURCES.values(), HELD_OUT), 0), [], 0
    for source, window in progress(_cut(recipe), "window"):
        window.save(_path(folder, source, counts[source]))
        labelled += [counts[source]] * (source == "recordings" and window.truth is not None)
        counts[source], with_frames = counts[source] + 1, with_frames + bool(window.frames)
    for source, count in counts.items():
        if not count and (recipe.held_out if source == HELD_OUT else getattr(recipe, source)):
            raise RadflowError(f"the files give no window for {source}: give longer ones, with ground truth that fits")
    if recipe.recordings and recipe.mix.hindsight and not labelled:
        raise RadflowError("no motion is found in the recordings: give some in which the camera moves for a while")
    found = ", ".join(f"{count} {source.replace('_', ' ')}" for source, count in counts.items() if count)
    log.info("windows: %s; %d have grey frames", found, with_frames)
    index: dict[str, int | list[int]] = {**counts, "hindsight": labelled}
    with replacing(folder / INDEX) as scratch:
        scratch.write_text(json.dumps(index))
    return index


def _cut(recipe: Recipe) -> Iterator[tuple[str, TrainingWindow]]:
    most, teacher = recipe.windows_per_file, recipe.teacher if recipe.mix.hindsight or recipe.held_out else None
    for file in recipe.recordings:
        log.info("reading %s", file.path)
        for is_held, window in recorded_windows(file, most, recipe.held_out, teacher):
            yield HELD_OUT if is_held else "recordings", window
    for files in recipe.mvsec:
        log.info("reading %s", files.data)
        yield from (("mvsec", window) for window in mvsec_windows(files, recipe.intervals, most))
    for folders in recipe.dsec:
        log.info("reading %s", folders.events)
        yield from (("dsec", window) for window in dsec_windows(folders, recipe.intervals, most))
