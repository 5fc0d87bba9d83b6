"""A training recipe: every setting of a run. config/default.yaml and config/label-free.yaml explain them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import grid_kind
from radflow_ros.resources import CONFIG
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.training.networks.catalogue import Architecture, canonical_name
from radflow_ros.training.yaml_files import find_yaml, read_yaml

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class LossWeights(Section):
    # with labels
    motion: NonNegativeFloat = 1.0
    flow: NonNegativeFloat = 1.0
    sigma: NonNegativeFloat = 0.1
    trust: NonNegativeFloat = 0.5  # the confidence output
    # without labels
    radial: NonNegativeFloat = 1.0
    closure: NonNegativeFloat = 0.02
    temporal: NonNegativeFloat = 0.1
    photometric: NonNegativeFloat = 1.0
    smoothness: NonNegativeFloat = 0.008
    collapse: NonNegativeFloat = 0.005
    steadiness: NonNegativeFloat = 0.02
    self_sigma: NonNegativeFloat = 0.01
    self_trust: NonNegativeFloat = 0.05


class RadialSettings(Section):
    rings: int = Field(default=8, ge=1, le=64)
    sectors: int = Field(default=12, ge=1, le=128)
    decay: float = Field(default=-0.3, ge=-1, le=1)
    scales: int = Field(default=2, ge=1, le=4)


class Mix(Section):
    """The relative chance that a window comes from each source. They need not sum to 1."""

    simulation: NonNegativeFloat = 0.0
    unlabelled_simulation: NonNegativeFloat = 0.0
    recordings: NonNegativeFloat = 0.0
    hindsight: NonNegativeFloat = 0.0  # the recordings again, with labels from `teacher`
    mvsec: NonNegativeFloat = 0.0
    dsec: NonNegativeFloat = 0.0


class RecordingFile(Section):
    """The arguments of `open_events`."""

    path: str
    size: tuple[int, int] | None = None
    topic: str | None = None
    start: float | None = None
    duration: float | None = None
    time_unit: str | None = None
    columns: str | None = None


class MvsecFiles(Section):
    data: str
    truth: str


class DsecFolders(Section):
    events: str
    flow: str | None = None


class Recipe(Section):
    network: Architecture = Architecture()
    start: Literal["scratch", "shipped"] = "scratch"
    seed: int = Field(default=0, ge=0, lt=2**31)
    steps: PositiveInt = 1000
    minutes: PositiveFloat | None = None
    clock: Literal["wall", "cpu"] = "wall"
    batch: int = Field(default=8, ge=1, le=1024)
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["one-cycle", "plateau", "cosine", "piecewise"] = "one-cycle"
    warm_up: float = Field(default=0.1, gt=0, lt=1)
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat | None = 1.0
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool | None = None
    workers: int | None = Field(default=None, ge=0, le=256)
    mix: Mix = Mix(simulation=1)
    scenes: SceneMix = SceneMix()
    simulated_frames: Share = 0.0
    recordings: list[RecordingFile] = []
    teacher: Literal["tiny", "small", "large"] = "small"
    mvsec: list[MvsecFiles] = []
    dsec: list[DsecFolders] = []
    intervals: list[PositiveInt] = Field([1, 4], min_length=1)
    windows_per_file: PositiveInt = 1000
    held_out: float = Field(default=0.0, ge=0, le=0.5)
    crop: Share = 0.5
    labelled_windows: PositiveInt | None = None
    pool: int | None = Field(default=None, ge=1, le=2**20)
    visits: int = Field(default=10, ge=1, le=1000)
    loss: LossWeights = LossWeights()
    error_power: float | None = Field(default=None, ge=0.1, le=2)
    radial: RadialSettings = RadialSettings()
    validation_windows: int = Field(default=128, ge=1, le=4096)
    validate_every: PositiveInt = 2000

    @field_validator("network", mode="before")
    @classmethod
    def _named(cls, network: object) -> object:
        return {"name": network} if isinstance(network, str) else network

    @field_validator("scenes")
    @classmethod
    def _chances(cls, scenes: SceneMix) -> SceneMix:
        for name, chance in asdict(scenes).items():
            if not 0 <= chance <= 1:
                raise ValueError(f"{name} must be between 0 and 1")
        return scenes


Schema = TypeVar("Schema", bound=BaseModel)


def validated(kind: type[Schema], keys: Mapping[str, Any], what: str, help_text: str) -> Schema:
    """Turns pydantic's errors into one line, which names the first wrong key."""
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        faults = error.errors()
        # A wrong grid fails both as a polar and as a Cartesian one. Report the error for the kind that was meant.
        network = keys.get("network")
        grid = network.get("grid") if isinstance(network, dict) else None
        meant = grid_kind(grid if isinstance(grid, dict) else {}).__name__
        fault = next((fault for fault in faults if meant in fault["loc"]), faults[0])
        key = ".".join(str(part) for part in fault["loc"] if part != meant)
        unknown = fault["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        cause = "there is no such key" if unknown else fault["msg"].lower()
        raise RadflowError(f"{what} key {key!r}: {cause}; {help_text}") from error


def merged(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Applies `changes` key by key, but replaces `grid` and `mix` whole. Another network resets the grid."""
    result = dict(keys)
    for key, value in changes.items():
        old = result.get(key)
        if key == "network":
            old, value = ({"name": part} if isinstance(part, str) else part for part in (old, value))
        if isinstance(old, dict) and isinstance(value, dict) and key not in ("grid", "mix"):
            is_another = key == "network" and _network_name(old | value) != _network_name(old)
            value = merged(old | {"grid": None} if is_another else old, value)
        result[key] = value
    return result


def _network_name(keys: Mapping[str, Any]) -> str:
    return canonical_name(keys.get("name", "default"))


def load_recipe(name: str, **changes: Any) -> Recipe:
    """`name` is that of a shipped recipe, or a path. A file with the key `base` lists only its changes to that."""
    keys: dict[str, Any] = {"base": name}
    layers: dict[Path, dict[str, Any]] = {}
    while (base := keys.pop("base", None)) is not None:
        if (path := find_yaml(str(base), CONFIG, "recipe").resolve()) in layers:
            raise RadflowError(f"the recipe {base} is its own base: name another")
        keys = layers[path] = read_yaml(path)
    keys = reduce(merged, reversed(layers.values()))
    help_text = f"default.yaml and label-free.yaml in {CONFIG} show them all"
    return validated(Recipe, merged(keys, changes), "recipe", help_text)
