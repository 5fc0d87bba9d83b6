"""A run's progress bar, and TensorBoard's curves and images."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

LOG_SECONDS = 30  # between lines of progress where there is no terminal, as in a log file


class Monitor:
    def __init__(self, out: Path, steps: int, progress: float, enabled: bool) -> None:
        """`steps` and `progress` (0 to 1) are where the run starts."""
        self._curves = SummaryWriter(out / "curves", purge_step=steps + 1) if enabled else None
        self._bar = tqdm(
            desc="training",
            total=1.0,
            initial=progress,
            bar_format="{l_bar}{bar}| {elapsed}, {remaining} left{postfix}",
            smoothing=0,  # Steps pause while each pool is made, so only the mean rate predicts the time left.
            mininterval=0.5 if sys.stderr.isatty() else LOG_SECONDS,
            disable=not enabled,
        )

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        if self._curves:
            self._curves.close()

    def advance(self, progress: float) -> None:
        self._bar.update(progress - self._bar.n)

    def losses(self, terms: dict[str, float], step: int) -> None:
        if self._curves:
            self._bar.set_postfix_str(f"step {step}, loss {terms['total']:.3f}", refresh=False)
            for name, value in terms.items():
                self._curves.add_scalar(name if name == "learning_rate" else f"loss/{name}", value, step)

    def validation(self, figures: dict[str, float], picture: NDArray[np.uint8], step: int) -> None:
        if self._curves:
            for name, value in figures.items():
                self._curves.add_scalar(f"validation/{name}", value, step)
            self._curves.add_image("validation/truth_above_estimate", picture[..., ::-1], step, dataformats="HWC")
            self._bar.write(f"step {step}: " + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()))
