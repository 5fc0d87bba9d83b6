"""From one window of events to its flow. `Pipeline.fit` shows the steps."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from radflow_ros.events.batch import Size
from radflow_ros.flow.alignment import alignment
from radflow_ros.flow.fields import Fields, event_counts, magnitude
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.model.iteration import Model
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.unseen_motion import vibration, without_motion_along_lines
from radflow_ros.flow.validity import ANY_SPEED, Speeds, Validity, validity
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.flow.window import Window


@dataclass(frozen=True)
class Fit:
    """The flow of one window in which something moves."""

    window: Window
    fields: Fields
    min_sigma: Floats  # in r_max, for each cell of the flow. It covers motion that the events do not show.
    validity: Validity


class Pipeline:
    def __init__(self, size: Size, model: Model) -> None:
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._model, self._extent, self._clock = model, extent(size), 0.0
        self._voxeliser, self._warp = Voxeliser(model.grid, size), model.warp(self._extent)

    def fit(self, window: Window, prior: Floats | None, iterations: int, speeds: Speeds = ANY_SPEED) -> Fit | None:
        """Improves `prior`, or zero motion. Only flow within `speeds` counts. None if nothing is seen to move."""
        self.lap("buffer")
        if not window.is_active:
            return None
        voxel = self._voxeliser(window.events, window.start_ns, window.end_ns)
        self.lap("voxel")
        fields = self._iterate(window, voxel, prior, iterations)
        evidence = alignment(window, fields.motion)
        fields, along_lines = without_motion_along_lines(fields, evidence, self._extent)
        if not (valid := validity(window, fields, evidence, speeds)):
            return None
        min_sigma = np.maximum(along_lines, vibration(window, valid.travel[0])) * magnitude(fields.flow, self._extent)
        self.lap("measure")
        return Fit(window, fields, min_sigma, valid)

    def _iterate(self, window: Window, voxel: Floats, prior: Floats | None, iterations: int) -> Fields:
        """Warp the events along the prior, and let the network improve it, until it converges."""
        prior = np.zeros((2, *self._model.field_shape), np.float32) if prior is None else prior
        warp = self._warp and self._warp.load(voxel)  # Without one, the model's graph warps.
        for done in range(1, iterations + 1):
            inputs = {"moments": warp(prior)} if warp else {"voxel": voxel, "extent": self._extent}
            self.lap("measure")
            fields = self._model.run(prior=prior, **inputs)
            self.lap("network")
            if not self._model.takes_prior or (1 < done < iterations and self._has_converged(window, fields, prior)):
                break
            prior = fields.motion
        return fields

    def _has_converged(self, window: Window, fields: Fields, prior: Floats) -> bool:
        confident = fields.confidence[0] > TUNING.min_confidence
        weight = event_counts(window.recent, window.size, prior.shape[1:]) * confident
        step = (weight * magnitude(fields.motion - prior, self._extent)).sum()
        motion = (weight * magnitude(fields.motion, self._extent)).sum()
        return bool(step <= TUNING.converged_step * motion)

    def start_clock(self) -> None:
        self.stage_seconds, self._clock = defaultdict(float), time.perf_counter()

    def lap(self, stage: str) -> None:
        """Charge the time since the last call to this stage."""
        before, self._clock = self._clock, time.perf_counter()
        self.stage_seconds[stage] += self._clock - before
