"""A run's progress bar, and TensorBoard's curves and images."""

from __future__ import annotations

import sys
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

LOG_SECONDS = 30  # between lines of progress where there is no terminal, as in a log file
CURVE_STEPS = 20  # Each point of a curve is the mean over this many.
DATA_LIMITS = 0.1  # Data is the limit if the trainer waits for it for this share of the time.


class Monitor:
    def __init__(self, out: Path, steps: int, progress: float, windows_a_step: int, enabled: bool) -> None:
        """`steps` and `progress` (0 to 1) are where the run starts."""
        self._first_step, self._windows_a_step, self._began, self._waited = steps, windows_a_step, time.monotonic(), 0.0
        self._losses: list[dict[str, float]] = []
        self._curves = SummaryWriter(out / "curves", purge_step=steps + 1) if enabled else None
        self._bar = tqdm(
            desc="training",
            total=1.0,
            initial=progress,
            bar_format="{l_bar}{bar}| {elapsed}, {remaining} left{postfix}",
            smoothing=0,  # Steps pause for data and for validation, so only the mean rate predicts the time left.
            mininterval=0.5 if sys.stderr.isatty() else LOG_SECONDS,
            disable=not enabled,
        )

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._curves:
            self._curves.close()

    def advance(self, step: int, progress: float, losses: list[dict[str, float]], waited: float) -> None:
        """`losses` are those of each step since the last call, and `waited` their seconds without data."""
        self._losses += losses
        self._waited += waited
        if self._curves and (len(self._losses) >= CURVE_STEPS or progress == 1):
            names = dict.fromkeys(name for terms in self._losses for name in terms)
            means = {name: np.mean([terms[name] for terms in self._losses if name in terms]) for name in names}
            for name, value in means.items():
                self._curves.add_scalar(name if name == "learning_rate" else f"loss/{name}", value, step)
            self._losses.clear()
            seconds = time.monotonic() - self._began
            speed, idle = (step - self._first_step) * self._windows_a_step / seconds, self._waited / seconds
            limit = f"data ({idle:.0%} of the time)" if idle > DATA_LIMITS else "the device"
            self._bar.set_postfix_str(
                f"step {step}, loss {means['total']:.3f}, {speed:.0f} windows/s, limited by {limit}", refresh=False
            )
        self._bar.update(progress - self._bar.n)

    def validation(self, figures: dict[str, float], picture: NDArray[np.uint8], step: int) -> None:
        if self._curves:
            for name, value in figures.items():
                self._curves.add_scalar(f"validation/{name}", value, step)
            self._curves.add_image("validation/truth_above_estimate", picture[..., ::-1], step, dataformats="HWC")
            self._bar.write(f"step {step}: " + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()))
