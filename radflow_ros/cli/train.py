"""Train a network, or adapt a shipped one to a recording, and export it."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from radflow_ros.cli.recording_options import READING_OPTIONS, add_reading_options
from radflow_ros.errors import RadflowError

RECIPE_OPTIONS = ("steps", "minutes", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", type=Path, nargs="*", help="recordings to learn from, without labels")
    parser.add_argument(
        "--recipe",
        default="default",
        help="default, adapt, finetune, label-free, paper, tiny, small, large, hard-scenes, smoke, or a YAML file",
    )
    parser.add_argument("--out", type=Path, default=Path("runs/default"), metavar="DIR", help="default: runs/default")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--weights", type=Path, metavar="FILE", help="start from this weights.pt")
    start.add_argument("--resume", action="store_true", help="go on with the run in DIR, under its own recipe")
    changes = parser.add_argument_group("in place of the recipe's")
    changes.add_argument(
        "--network", metavar="NAME", help="tiny, small, large, least-squares, radial-swin, pwc, irr-pwc or raft"
    )
    changes.add_argument("--width", type=float, help="scales the network's channels; 1 is the published size")
    changes.add_argument("--steps", type=int)
    changes.add_argument("--minutes", type=float, help="a time budget")
    changes.add_argument("--seed", type=int)
    labelled = parser.add_argument_group("ground truth, for --recipe finetune; each can be given several times")
    labelled.add_argument("--mvsec", type=Path, nargs=2, action="append", metavar=("DATA", "GT"))
    labelled.add_argument("--dsec", type=Path, nargs="+", action="append", metavar=("EVENTS", "FLOW"), help="folders")
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    # Imported here, so that --help works without torch.
    from radflow_ros.training.job import REPORT, resume_run, start_run
    from radflow_ros.training.recipe import load_recipe

    changes = _changes(args)
    if args.resume:
        comparison = resume_run(args.out, changes)
    else:
        comparison = start_run(load_recipe(args.recipe, **changes), args.out, args.weights, changes.get("network", {}))
    if comparison:
        print(f"{comparison.text()}\npictures: {args.out / REPORT}")


def _changes(args: argparse.Namespace) -> dict[str, Any]:
    """The options as recipe keys. Paths become absolute, for a run that is resumed from another folder."""

    def given(**options: Any) -> dict[str, Any]:
        return {key: value for key, value in options.items() if value not in (None, [], {})}

    def absolute(path: Path) -> str:
        return str(path.expanduser().absolute())

    reading = given(**{name: getattr(args, name) for name in READING_OPTIONS})
    if reading and not args.input:
        raise RadflowError(f"--{next(iter(reading)).replace('_', '-')} is for a recording: name one, or leave it out")
    if any(len(folders) > 2 for folders in args.dsec or []):
        raise RadflowError("--dsec takes the folder of the events and, if it is another, that of the flow")
    return given(
        **{name: getattr(args, name) for name in RECIPE_OPTIONS},
        network=given(name=args.network, width=args.width),
        recordings=[{"path": absolute(path), **reading} for path in args.input],
        mvsec=[{"data": absolute(data), "truth": absolute(truth)} for data, truth in args.mvsec or []],
        dsec=[dict(zip(("events", "flow"), map(absolute, folders), strict=False)) for folders in args.dsec or []],
    )
