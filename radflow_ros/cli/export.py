"""Export trained weights to ONNX, in FP32 and FP16."""

from __future__ import annotations

import argparse
from pathlib import Path

from radflow_ros.errors import RadflowError
from radflow_ros.flow.model.file import fp16_twin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", type=Path, help="a weights.pt or checkpoint.pt")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: model.onnx or fine.onnx, beside the weights"
    )
    parser.add_argument("--grid", choices=["fine"], help="read a voxel of 192 rings and 512 sectors (least-squares)")


def run(args: argparse.Namespace) -> None:
    # Imported here, so that --help works without torch.
    from radflow_ros.training.checkpoint import Checkpoint
    from radflow_ros.training.export.graph import export, on_fine_grid

    output = args.output or args.weights.with_name(f"{args.grid or 'model'}.onnx")
    if output.suffix != ".onnx":
        raise RadflowError(f"the output's name must end in .onnx, unlike {output}")
    checkpoint = Checkpoint.load(args.weights)
    export(on_fine_grid(checkpoint) if args.grid else checkpoint, output)
    print(f"wrote {output} and {fp16_twin(output)}")
