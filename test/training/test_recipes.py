"""Recipes, options and checkpoints, good and bad."""

import os
import pickle

import pytest
import torch

from radflow_ros.cli.main import main
from radflow_ros.resources import CONFIG, MODELS
from radflow_ros.training.checkpoint import VERSION_KEY, Checkpoint
from radflow_ros.training.recipe import Recipe, load_recipe
from radflow_ros.training.yaml_files import read_yaml


@pytest.fixture
def refusal(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def refused(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        assert ending.value.code
        assert not list(tmp_path.rglob("*.onnx"))
        return capsys.readouterr().err.splitlines()[-1]

    return refused


def test_the_paper_recipe_has_the_papers_settings():
    recipe = load_recipe("paper")
    assert (recipe.learning_rate, recipe.schedule, recipe.batch, recipe.steps) == (1e-3, "cosine", 6, 200_000)
    assert (recipe.precision, recipe.network.name, recipe.network.width) == ("fp16", "radial-swin", 1)
    loss, radial = recipe.loss, recipe.radial
    assert (loss.temporal, loss.photometric, loss.smoothness, loss.radial) == (0.5, 1.0, 0.1, 0.2)
    assert (radial.rings, radial.sectors, radial.decay) == (8, 12, 0.3)


@pytest.mark.parametrize("name", ["tiny", "small", "large"])
def test_a_shipped_models_recipe_builds_its_network(name):
    ours, shipped = load_recipe(name).network, Checkpoint.load(MODELS / name / "weights.pt").architecture
    assert (ours.name, ours.width, ours.grid) == (shipped.name, shipped.width, shipped.grid)


@pytest.mark.parametrize("name", ["paper", "label-free"])
def test_stage_one_draws_no_labels(name):
    recipe = load_recipe(name)
    assert (recipe.start, recipe.mix.simulation, recipe.mix.mvsec, recipe.mix.dsec) == ("scratch", 0, 0, 0)


def test_every_key_is_explained_in_a_shipped_recipe():
    shown = {key for name in ("default", "label-free", "finetune") for key in read_yaml(CONFIG / f"{name}.yaml")}
    assert shown == set(Recipe.model_fields)


def test_a_recipe_as_an_editor_saves_it_is_the_same(tmp_path):
    text = "base: smoke\nlearning_rate: 1e-3\nnetwork: raft\n"
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "mine.yaml").write_text(text.replace("\n", "\r\n"), encoding)
        assert load_recipe(str(tmp_path / "mine.yaml")) == load_recipe("smoke", learning_rate=0.001, network="raft")


def test_default_is_another_name_for_small():
    assert load_recipe("default", network="default") == load_recipe("default")
    narrow = load_recipe("default", network={"name": "default", "width": 0.5, "grid": {"rings": 48, "bins": 4}}).network
    assert (narrow.name, narrow.build().warp.shape) == ("small", (4, 128, 160))


def test_another_network_brings_its_own_grid():
    assert load_recipe("default", network={"name": "pwc"}).network.grid.shape == (9, 256, 320)
    assert load_recipe("paper", network={"name": "radial-swin"}).network == load_recipe("paper").network


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("learning_rat: 1", "'learning_rat': there is no such key"),
        ("loss: {radail: 1}", "'loss.radail'"),
        ("network: {widht: 1}", "'network.widht'"),
        ("network: {grid: {ringz: 4}}", "'network.grid.ringz'"),
        ("network: {name: pwc, grid: {rows: 64, colums: 64}}", "'network.grid.colums'"),
        ("scenes: {objects: 2}", "objects must be between"),
        ("steps: -1", "'steps'"),
        ("steps: 1\nsteps: 2", "'steps' twice"),
        ("learning_rate: .nan", "'learning_rate'"),
        ("mix: {mvsec: 1}", "nothing to learn from"),
        ("base: nothing", "no recipe 'nothing'"),
        ("steps: [", "not valid YAML"),
        ("steps: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("", "keys and values"),
    ],
)
def test_a_wrong_recipe_is_refused_by_name(refusal, tmp_path, text, named):
    (tmp_path / "mine.yaml").write_text(text)
    assert named in refusal("train", "--recipe", "mine.yaml")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--recipe papr", "paper"),
        ("--network flownet", "irr-pwc"),
        ("--recipe adapt", "my_flight.bag"),
        ("--recipe adapt missing.bag", "missing.bag does not exist"),
        ("--recipe adapt flight.bag --network raft", "has the name small"),
        ("flight.bag", "--recipe adapt"),
        ("--size 64x64", "--size is for a recording"),
        ("--resume", "no checkpoint.pt"),
        ("--weights missing.pt", "no file missing.pt"),
        (f"--out {os.devnull}/run", "cannot write"),
    ],
)
def test_wrong_options_are_refused(refusal, options, named):
    assert named in refusal("train", *options.split())


class _Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def _altered(**changes):
    return lambda path: torch.save(torch.load(MODELS / "small/weights.pt", weights_only=True) | changes, path)


def _not_numbers(path):
    weights = Checkpoint.load(MODELS / "small/weights.pt").weights
    _altered(weights={name: tensor * float("nan") for name, tensor in weights.items()})(path)


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda path: path.write_bytes(b""), "not a radflow checkpoint"),
        (lambda path: path.write_bytes((MODELS / "small/weights.pt").read_bytes()[:9999]), "not a radflow checkpoint"),
        (lambda path: path.write_bytes((MODELS / "small/model.onnx").read_bytes()), "not a radflow checkpoint"),
        (lambda path: path.write_bytes(pickle.dumps(_Trap())), "not a radflow checkpoint"),
        (lambda path: torch.save({"weight": torch.zeros(1)}, path), "not a radflow checkpoint"),
        (_altered(**{VERSION_KEY: 99}), "upgrade"),
        (_altered(weights={}), "damaged"),
        (_altered(architecture=None), "damaged"),
        (_altered(history=[1]), "damaged"),
        (_not_numbers, "not numbers"),
    ],
)
def test_a_bad_checkpoint_is_refused(refusal, tmp_path, write, named):
    write(tmp_path / "bad.pt")
    assert named in refusal("export", "bad.pt")
    assert not (tmp_path / "sprung").exists()


def test_weights_with_one_head_gain_three_and_keep_their_own():
    checkpoint = Checkpoint.load(MODELS / "small/weights.pt")
    weights = checkpoint.network(heads=4).state_dict()
    assert all(torch.equal(weights[name], tensor) for name, tensor in checkpoint.weights.items())
    assert len(weights) > len(checkpoint.weights)
