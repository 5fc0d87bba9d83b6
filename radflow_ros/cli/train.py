"""Train a network on simulated scenes, and export it."""

from __future__ import annotations

import argparse
from pathlib import Path

from radflow_ros.errors import RadflowError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", default="default", help="a shipped recipe's name, or a YAML file")
    parser.add_argument("--out", type=Path, default=Path("runs/default"), metavar="DIR", help="default: runs/default")
    parser.add_argument("--network", metavar="NAME", help="in place of the recipe's")
    parser.add_argument("--steps", type=int, help="in place of the recipe's")
    parser.add_argument("--minutes", type=float, help="a time budget")
    parser.add_argument("--seed", type=int, help="in place of the recipe's")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--weights", type=Path, metavar="FILE", help="start from this weights.pt")
    start.add_argument("--resume", action="store_true", help="go on with the run in DIR, under its own recipe")


def run(args: argparse.Namespace) -> None:
    # Imported here, so that --help works without torch.
    from dataclasses import replace

    from radflow_ros.training.checkpoint import Checkpoint
    from radflow_ros.training.export import export
    from radflow_ros.training.recipe import Recipe, load_recipe
    from radflow_ros.training.trainer import Trainer

    start = None
    if args.resume:
        start = Checkpoint.load(args.out / "checkpoint.pt")
        recipe = Recipe.model_validate(start.history[-1]["recipe"])
    else:
        given = {key: value for key in ("steps", "minutes", "seed") if (value := getattr(args, key)) is not None}
        recipe = load_recipe(args.recipe, **given)
        architecture = replace(recipe.network, name=args.network or recipe.network.name)
        if args.weights:
            start = replace(Checkpoint.load(args.weights), run=None)
            architecture = start.architecture
        recipe = recipe.model_copy(update={"network": architecture})
        if any((args.out / name).exists() for name in ("checkpoint.pt", "weights.pt", "model.onnx")):
            raise RadflowError(f"{args.out} holds an earlier run: add --resume to go on with it, or give another --out")
    args.out.mkdir(parents=True, exist_ok=True)
    trained = Trainer(recipe, args.out, start).run()
    trained.save(args.out / "weights.pt")
    export(trained, args.out / "model.onnx")
    print(f"wrote {args.out / 'model.onnx'}")
