"""`radflow evaluate`: score a model on a benchmark, a recording or simulated scenes."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from radflow_ros.cli.recording_options import add_recording_options, open_recording
from radflow_ros.datasets.dsec import submission_sequences, training_sequences
from radflow_ros.datasets.mvsec.presets import DEFAULT_PRESET, PRESETS
from radflow_ros.datasets.mvsec.sequence import MvsecSequence
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.protocols.clips import evaluate_clips
from radflow_ros.evaluation.protocols.dsec import evaluate_dsec, write_submission
from radflow_ros.evaluation.protocols.hard_scenes import evaluate_hard_scenes
from radflow_ros.evaluation.protocols.label_free import evaluate_recording
from radflow_ros.evaluation.protocols.motion import evaluate_motion
from radflow_ros.evaluation.protocols.mvsec import evaluate_mvsec
from radflow_ros.evaluation.protocols.rules import evaluate_rules
from radflow_ros.evaluation.protocols.simulated import evaluate_simulated
from radflow_ros.evaluation.reports.page import report
from radflow_ros.evaluation.reports.results import Results
from radflow_ros.io.writers.atomic import refuse_overwriting, replacing
from radflow_ros.resources import MODEL_NAMES
from radflow_ros.settings import Settings

Job = Callable[[argparse.Namespace], Results]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(metavar="KIND", required=True)

    def add(name: str, job: Job, summary: str, baseline: bool = True, model: bool = True) -> argparse.ArgumentParser:
        kind = kinds.add_parser(name, help=summary, description=f"{summary}.")
        kind.set_defaults(job=job, baseline=None)
        kind.add_argument("--json", action="store_true", help="print the figures and the protocol as JSON")
        kind.add_argument("--report", metavar="FILE.html", type=_path, help="also write a self-contained report")
        if baseline and model:
            kind.add_argument("--baseline", choices=["dis"], help="add OpenCV's DIS on the same windows")
        if model:
            names = "tiny, small, large or a model.onnx (default: by the device)"
            kind.add_argument("--model", metavar="NAME", type=_path, help=names)
            kind.add_argument("--device", metavar="D", default="auto", help="auto (default), cpu, cuda or tensorrt")
        return kind

    mvsec = add("mvsec", _mvsec, "AEE and outliers on an MVSEC sequence")
    mvsec.add_argument("data", metavar="DATA", type=_path, help="*_data.hdf5 or *_data.bag")
    mvsec.add_argument("truth", metavar="GT", type=_path, help="*_gt_flow_dist.npz or *_gt.hdf5")
    mvsec.add_argument("--dt", type=int, choices=[1, 4], default=1, help="grey frames a sample (default: 1)")
    mvsec.add_argument(
        "--preset", choices=PRESETS, default=DEFAULT_PRESET, help=f"whose protocol (default: {DEFAULT_PRESET})"
    )
    mvsec.add_argument("--sequence", metavar="NAME", help="such as outdoor_day1, where the files' names do not say")
    mvsec.add_argument("--whole", action="store_true", help="score every frame, not the preset's range")

    dsec = add("dsec", _dsec, "EPE, AE and 1/2/3PE on DSEC's training sequences, or the submission for its test set")
    dsec.add_argument("events", metavar="EVENTS", type=_path, help="a sequence's folder, or a folder of sequences")
    dsec.add_argument(
        "flow", metavar="FLOW", type=_path, nargs="?", help="that of the ground truth or the test lists, if elsewhere"
    )
    dsec.add_argument("--submission", metavar="FILE.zip", type=_path, help="write the flow for the test lists")

    recording = add("recording", _recording, "FWL and RSAT on any recording, without ground truth")
    add_recording_options(recording)
    recording.add_argument(
        "--window-events", metavar="N", type=int, help="events a window (default: 15000 for each 240x180 pixels)"
    )

    simulated = add("simulated", _simulated, "Error and the honesty of sigma on a fixed suite of simulated scenes")
    simulated.add_argument("--quick", action="store_true", help="a third of the clips")

    clips = add("clips", _clips, "Relative error on clips that have a true flow for each event")
    clips.add_argument("folder", metavar="FOLDER", type=_path, help="holds a folder with a truth.npz for each clip")

    motion = add("motion", _motion, "Twist and tracks in simulation, and flow by speed and sensor", baseline=False)
    motion.add_argument("--quick", action="store_true", help="fewer and shorter clips")

    odometry = add("odometry", _odometry, "A trajectory's error against true poses", model=False)
    odometry.add_argument("poses", metavar="POSES", type=_path, help="the estimate, in TUM's format")
    odometry.add_argument("truth", metavar="TRUTH", type=_path, help="poses in TUM's format, or a bag with poses")
    odometry.add_argument("--topic", metavar="T", help="the bag's pose topic, if it has several")
    odometry.add_argument("--calibration", metavar="FILE", help="with T_cam_imu, if the truth is the camera's pose")
    odometry.add_argument("--plot", metavar="FILE.png", type=_path, help="also draw both trajectories")

    hard = add("hard-scenes", _hard_scenes, "Confident wrong flow on stripes, vibration and the like", baseline=False)
    rules = add("rules", _rules, "What each of the estimator's rules is worth", baseline=False)
    rules.add_argument("constants", metavar="CONSTANT", nargs="*", help="only the rules with these constants")
    for kind in (hard, rules):
        kind.add_argument("--recordings", metavar="FOLDER", type=_path, help="add the rows for real recordings")

    adaptation = add("adaptation", _adaptation, "Whether adapting lowers the true error", model=False)
    adaptation.add_argument("--network", choices=MODEL_NAMES, default="small", help="the model to adapt")
    adaptation.add_argument("--clip", metavar="truth.npz", type=_path, help="in place of an odd simulated sensor")
    adaptation.add_argument(
        "recordings", metavar="INPUT", type=_path, nargs="*", help="adapt on these, not on the clip's first half"
    )
    adaptation.add_argument("--recipe", default="adapt", help="a YAML file that changes `adapt`")
    adaptation.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    if args.report:
        _check_output(args, "report", (".html", ".htm"))
    results = None
    try:
        with replacing(args.report) if args.report else nullcontext() as scratch:
            results = args.job(args)
            if scratch:
                scratch.write_bytes(report(results))
    finally:  # A full disk must not cost the figures, nor a closed pipe the report.
        if results:
            print(results.json() if args.json else results.text())


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _check_output(args: argparse.Namespace, option: str, suffixes: tuple[str, ...]) -> None:
    output = getattr(args, option)
    if output.suffix.lower() not in suffixes:
        raise RadflowError(f"the name after --{option} must end in {suffixes[0]}, unlike {output}")
    refuse_overwriting(output, [path for name, path in vars(args).items() if isinstance(path, Path) and name != option])


def _evaluated(args: argparse.Namespace) -> EvaluatedModel:
    settings = Settings(model=str(args.model or ""), device=args.device)
    return EvaluatedModel(settings, dis=args.baseline == "dis", pictures=args.report is not None)


def _mvsec(args: argparse.Namespace) -> Results:
    with MvsecSequence(args.data, args.truth, args.dt, PRESETS[args.preset], args.sequence, args.whole) as sequence:
        return evaluate_mvsec(_evaluated(args), sequence)


def _dsec(args: argparse.Namespace) -> Results:
    if args.submission is None:
        sequences = training_sequences(args.events, args.flow)
        return evaluate_dsec(_evaluated(args), sequences)
    if args.report or args.baseline:
        raise RadflowError("the test set has no ground truth to compare with: leave out --report and --baseline")
    _check_output(args, "submission", (".zip",))
    sequences = submission_sequences(args.events, args.flow or args.events)
    return write_submission(_evaluated(args), sequences, args.submission)


def _recording(args: argparse.Namespace) -> Results:
    with open_recording(args) as recording:
        return evaluate_recording(_evaluated(args), recording, args.window_events)


def _simulated(args: argparse.Namespace) -> Results:
    return evaluate_simulated(_evaluated(args), args.quick)


def _clips(args: argparse.Namespace) -> Results:
    return evaluate_clips(_evaluated(args), args.folder)


def _motion(args: argparse.Namespace) -> Results:
    return evaluate_motion(_evaluated(args), args.quick)


def _odometry(args: argparse.Namespace) -> Results:
    # Imported here, since matplotlib would slow the start of every other kind.
    from radflow_ros.evaluation.protocols.odometry import evaluate_odometry
    from radflow_ros.render.trajectory import PLOT_SUFFIXES

    if args.plot:
        _check_output(args, "plot", PLOT_SUFFIXES)
    return evaluate_odometry(args.poses, args.truth, args.topic, args.calibration, args.plot)


def _hard_scenes(args: argparse.Namespace) -> Results:
    return evaluate_hard_scenes(_evaluated(args), args.recordings)


def _rules(args: argparse.Namespace) -> Results:
    return evaluate_rules(_evaluated(args), args.recordings, args.constants)


def _adaptation(args: argparse.Namespace) -> Results:
    from radflow_ros.training.studies.adaptation import evaluate_adaptation  # The other kinds work without torch.

    return evaluate_adaptation(args.network, args.clip, args.recordings, args.recipe, args.seed)
