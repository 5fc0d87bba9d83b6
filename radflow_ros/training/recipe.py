"""A training recipe, and its YAML file."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from radflow_ros.errors import RadflowError
from radflow_ros.resources import CONFIG
from radflow_ros.simulation.random_scenes import SceneMix
from radflow_ros.training.networks.catalogue import Architecture


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LossWeights(Section):
    motion: NonNegativeFloat = 1.0
    flow: NonNegativeFloat = 1.0
    sigma: NonNegativeFloat = 0.1
    trust: NonNegativeFloat = 0.5


class Recipe(Section):
    """config/default.yaml explains each key."""

    network: Architecture = Architecture()
    seed: NonNegativeInt = 0
    steps: PositiveInt = 1000
    minutes: PositiveFloat | None = None
    batch: PositiveInt = 8
    learning_rate: PositiveFloat = 2e-3
    warm_up: float = Field(0.1, gt=0, lt=1)
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0
    precision: Literal["fp32", "bf16"] = "fp32"
    scenes: SceneMix = SceneMix()
    pool: PositiveInt = 64
    visits: PositiveInt = 10
    loss: LossWeights = LossWeights()
    validation_windows: PositiveInt = 128
    validate_every: PositiveInt = 2000


def load_recipe(name: str, **overrides: object) -> Recipe:
    """`name` is that of a shipped recipe, or a path."""
    shipped = {path.stem: path for path in sorted(CONFIG.glob("*.yaml")) if path.stem != "flow"}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise RadflowError(f"there is no recipe {name!r}: give a YAML file or one of {', '.join(shipped)}")
    try:
        keys = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RadflowError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(keys, dict):
        raise RadflowError(f"{path} must hold keys and values, as {shipped['default']} does")
    try:
        return Recipe.model_validate(keys | overrides)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise RadflowError(
            f"recipe key {key!r}: {first['msg'].lower()}; {shipped['default']} shows them all"
        ) from error
