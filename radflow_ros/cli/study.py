"""Run a study, or go on with one."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="networks, recipe, labels, or a YAML file")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/ and the study's name")
    parser.add_argument("--clips", type=Path, metavar="FOLDER", help="also score these, as `evaluate clips` does")


def run(args: argparse.Namespace) -> None:
    # Imported here, so that --help works without torch.
    from radflow_ros.training.studies.study import load_study, run_study

    tables = run_study(load_study(args.study), args.out or Path("runs", Path(args.study).stem), args.clips)
    print("\n".join(table.markdown() for table in tables), end="")
