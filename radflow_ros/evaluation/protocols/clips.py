"""Scores short clips that have a true flow for each event, on default settings."""

from __future__ import annotations

import zipfile
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radflow_ros.datasets.displacement import event_mask, lengths
from radflow_ros.datasets.mvsec.truth import stamps_ns
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.dis import dis_flow
from radflow_ros.evaluation.evaluated_model import DIS, INFORMED_DIS, LABELS, EvaluatedModel
from radflow_ros.evaluation.replay import feed
from radflow_ros.evaluation.reports.pictures import against_truth
from radflow_ros.evaluation.reports.results import Cell, Figures, Results, Table, Trace, flattened, progress
from radflow_ros.events.batch import NS_PER_S, Events, Size, checked_size
from radflow_ros.flow.grid import Floats

SCORED_PX = 1.5  # The events of this last bit of motion are scored.
SCORED_SHARE = 0.3  # They cover at most this fraction of the clip.
STEADY_END = 0.8  # A clip with a `valid` mask is cut to end this far through the valid events.
STEADY_NS = 400_000_000  # the length of that cut
NEWEST_NS = 8_000_000  # In a stream, each estimate is scored at the events of this last part of its window.
INFORMED_PX = 10  # of motion in the window of the DIS that is told the speed


@dataclass(frozen=True)
class TruthClip:
    size: Size
    events: Events
    flow: Floats  # (events, 2) in px/s: the mean over the clip
    flow_instant: Floats  # the same at each event's own time
    valid: NDArray[np.bool_]

    @property
    def speed(self) -> float:
        return float(np.median(lengths(self.flow)))

    @property
    def duration_ns(self) -> int:
        return int(self.events.t[-1] - self.events.t[0])

    @property
    def scored(self) -> NDArray[np.bool_]:
        age_ns = self.events.t[-1] - self.events.t
        return self.valid & (age_ns < SCORED_SHARE * self.duration_ns) & (age_ns * self.speed < SCORED_PX * NS_PER_S)

    def relative_error(self, flow: Floats) -> float:
        """Mean endpoint error over mean true speed, at the newest events, of finite (height, width, 2) flow."""
        scored = self.scored
        found, mean, now = flow[self.events.y, self.events.x][scored], self.flow[scored], self.flow_instant[scored]
        # Where the camera speeds up, anything between the clip's mean and its newest velocity is right.
        truths = (mean + share * (now - mean) for share in np.linspace(0, 1, 5))
        return float(min(lengths(found - truth).sum() / lengths(truth).sum() for truth in truths))


def load_clip(path: Path, whole: bool = False) -> TruthClip:
    """Unless it is wanted `whole`, a clip with a `valid` mask is cut to a steady part."""
    try:
        with np.load(path) as file:
            t, size = stamps_ns(file["t"]), checked_size(file["size"])
            events, mean = Events.of(t, file["x"], file["y"], file["p"]), np.asarray_chkfinite(file["flow"])
            now, valid = np.asarray_chkfinite(file.get("flow_instant", mean)), file.get("valid", np.ones(len(t))) != 0
            if not (mean.shape == now.shape == (len(t), 2) and valid.shape == t.shape):
                raise ValueError("it does not have one flow for each event")
            if not (
                valid.any() and ((events.x >= 0) & (events.x < size[0]) & (events.y >= 0) & (events.y < size[1])).all()
            ):
                raise ValueError("it has no valid events, or some lie outside its size")
            keep = _steady_part(t, valid) if "valid" in file and not whole else np.ones_like(valid)
        clip = TruthClip(size, events[keep], mean[keep], now[keep], valid[keep])
        scored = clip.valid if whole or not keep.any() else clip.scored
        if not (clip.flow[scored].any() and clip.flow_instant[scored].any() and clip.speed):
            raise ValueError("nothing moves at its end")
    except (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise RadflowError(f"cannot use {path} ({error}): it needs t in seconds, x, y, p, size and flow") from None
    return clip


def clip_paths(folder: Path) -> list[Path]:
    paths = [*folder.glob("truth.npz"), *sorted(folder.glob("*/truth.npz"))]
    if not paths:
        raise RadflowError(
            f"{folder} is no folder with a truth.npz, in it or in a folder for each clip: check the path"
        )
    return paths


def evaluate_clips(evaluated: EvaluatedModel, folder: Path) -> Results:
    """Its `figures` hold the mean `relative_error` and `valid_share`, and the same under `clips` for each."""
    clips: dict[str, Figures] = {}
    traces = []
    for path in progress(clip_paths(folder), "clip"):
        traces.append(Trace(path.absolute().parent.name, "relative error", "s", evaluated.pictures))
        clips[traces[-1].title] = _score(evaluated, load_clip(path), traces[-1])
    mean = {name: float(np.mean([of[name] for of in clips.values()])) for name in clips[traces[0].title]}
    rows: list[list[Cell]] = [[name, *of.values()] for name, of in (*clips.items(), ("mean", mean))]
    table = Table("Relative error", ["clip", *(LABELS[method] for method in traces[0].values), "valid share"], rows)
    protocol = {
        "relative_error": "mean endpoint error over mean true speed, of the last estimate, at the newest events",
        "valid_share": "of those events, the ones with flow on default settings; the others count as zero flow",
        **evaluated.protocol(),
    }
    return Results(f"Clips in {folder}", {**mean, "clips": clips}, protocol, [table], traces)


def streamed_error(evaluated: EvaluatedModel, clip: TruthClip, after_ns: int = 0) -> float:
    """The dense flow's relative error, against each event's own velocity, over the estimates from this far in."""
    estimator, events, errors = evaluated.estimator(clip.size, dense=False), clip.events, []
    for result in filter(None, [*estimator.push(events), estimator.flush()]):
        first_ns = max(result.t_ns - NEWEST_NS + 1, events.t[0] + after_ns)
        newest = clip.valid & (events.t >= first_ns) & (events.t <= result.t_ns)
        flow, truth = result.sample(events.x[newest], events.y[newest])[0], clip.flow_instant[newest]
        if flow.any():
            errors.append(lengths(flow - truth).sum() / lengths(truth).sum())
    return float(np.mean(errors or 1))


def _steady_part(t: NDArray[np.int64], valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    first, last = t[valid][[0, -1]]
    end = first + round(STEADY_END * (last - first))
    return (t > max(first, end - STEADY_NS)) & (t <= end)


def _score(evaluated: EvaluatedModel, clip: TruthClip, trace: Trace) -> Figures:
    events, end_ns = clip.events, int(clip.events.t[-1])
    estimator = evaluated.estimator(clip.size, dense=False)
    feed(estimator, events)
    result = estimator.estimate_at(end_ns)
    flows = evaluated.flows(result)
    if DIS in flows:
        window_ns = round(min(clip.duration_ns, INFORMED_PX / clip.speed * NS_PER_S))
        flows[INFORMED_DIS] = dis_flow(events, clip.size, end_ns, max(window_ns, 1))
    errors = {method: clip.relative_error(flows[method]) for method in LABELS if method in flows}
    newest, truth = events[clip.scored], np.zeros_like(result.flow)
    truth[newest.y, newest.x] = clip.flow_instant[clip.scored]
    draw = partial(against_truth, flows, truth, event_mask(newest, clip.size), "px/s")
    trace.add(clip.duration_ns / NS_PER_S, errors, draw)
    valid_share = float(np.isfinite(result.flow[newest.y, newest.x, 0]).mean())
    return {**flattened({method: {"relative_error": e} for method, e in errors.items()}), "valid_share": valid_share}
