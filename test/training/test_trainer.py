import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from radflow_ros.cli.main import main
from radflow_ros.errors import RadflowError
from radflow_ros.training import job, step, trainer
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.loading import sharing_cores, worker_count
from radflow_ros.training.data.mixture import Mixture
from radflow_ros.training.distributed import Distributed
from radflow_ros.training.monitor import Monitor
from radflow_ros.training.recipe import load_recipe
from radflow_ros.training.schedules import SCHEDULES
from radflow_ros.training.trainer import Trainer

TINY = "{base: smoke, steps: 6, pool: 2, visits: 2, validation_windows: 1}"
# The real command, less the export, which test_export.py covers and which takes longer than all the rest.
COMMAND = """
import os, sys, torch
from radflow_ros.cli.main import train
from radflow_ros.training import job
from radflow_ros.training import trainer
job.export = lambda *_: None
run = trainer.Trainer.run
def run_and_keep(self, *arguments):
    trained = run(self, *arguments)
    trained.save(self.out / f"rank{self.distributed.rank}.pt")
    return trained
trainer.Trainer.run = run_and_keep
train()
"""
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(job, "export", lambda *_: None)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in the child processes, so that sums come out the same
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY)
    return str(tmp_path / "tiny.yaml")


def same_weights(first, second):
    first, second = (Checkpoint.load(path).weights for path in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def trainer_for(recipe, out, **changes):
    recipe = load_recipe(recipe, **changes)
    return Trainer(recipe, {}, out, Distributed(torch.device("cpu")))


def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path):
    options = ["--recipe", recipe, "--steps", "14", "--out"]
    main(["train", *options, str(tmp_path / "whole")])
    out = tmp_path / "killed"
    with subprocess.Popen([sys.executable, "-c", COMMAND, *options, out], env=ONE_THREAD) as process:
        while not (out / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert torch.load(out / "checkpoint.pt", weights_only=True)["history"][-1]["steps"] < 14
    time.sleep(1)  # TensorBoard orders a folder's files by the second in which each was begun.
    main(["train", *options, str(out), "--resume"])
    assert same_weights(out / "weights.pt", tmp_path / "whole" / "weights.pt")

    curves = EventAccumulator(str(out / "curves")).Reload()
    assert [point.step for point in curves.Scalars("loss/total")][-1] == 14
    assert {"loss/radial", "loss/flow", "learning_rate", "validation/camera"} <= set(curves.Tags()["scalars"])
    assert curves.Tags()["images"]


def test_two_processes_learn_as_one(recipe, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(COMMAND)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={port}", script, "--recipe", recipe, "--out", tmp_path / "two"]
    environment = ONE_THREAD | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(command, env=environment, check=True, timeout=600)
    main(["train", "--recipe", recipe, "--out", str(tmp_path / "one")])
    assert same_weights(tmp_path / "two" / "rank0.pt", tmp_path / "two" / "rank1.pt")
    assert not same_weights(tmp_path / "two" / "weights.pt", tmp_path / "one" / "weights.pt")  # Each drew its own data.
    assert len(list((tmp_path / "two" / "curves").iterdir())) == 1


def test_the_number_of_workers_does_not_change_the_weights(recipe, tmp_path):
    alone, shared = (trainer_for(recipe, tmp_path, steps=3, workers=count).run().weights for count in (0, 2))
    assert all(torch.equal(tensor, shared[name]) for name, tensor in alone.items())


@pytest.mark.parametrize(("cores", "workers", "threads"), [(1, 0, 1), (2, 1, 1), (16, 4, 12)])
def test_workers_and_threads_have_a_core_each(monkeypatch, cores, workers, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    assert [worker_count(None, torch.device(name)) for name in ("cpu", "cuda")] == [workers, cores - 1]
    torch.set_num_threads(cores)
    with sharing_cores(workers):
        assert torch.get_num_threads() == threads
    assert torch.get_num_threads() == cores


def test_a_dead_worker_is_an_error(recipe, tmp_path, monkeypatch):
    trainers_id, window = os.getpid(), Mixture.window

    def dying(self, number):
        if number == 3 and os.getpid() != trainers_id:
            os.kill(os.getpid(), signal.SIGKILL)
        return window(self, number)

    monkeypatch.setattr(Mixture, "window", dying)
    with pytest.raises(RadflowError, match=r"worker.*--resume"):
        job.start_run(load_recipe(recipe, workers=1, steps=100), tmp_path / "run")


@pytest.mark.parametrize("slow", ["data", "the device"])
def test_the_bar_gives_the_speed_and_its_limit(tmp_path, capsys, slow):
    with Monitor(tmp_path, 0, 0, 8, enabled=True) as monitor:
        monitor.advance(1, 1, [{"total": 1.0}], waited=1e3 * (slow == "data"))
    assert f"windows/s, limited by {slow}" in capsys.readouterr().err


def test_the_seed_decides_the_run(recipe, tmp_path):
    first, second = (trainer_for(recipe, tmp_path, steps=1, seed=seed).run().weights for seed in (1, 2))
    assert not torch.equal(first["decoder.inner.head.weight"], second["decoder.inner.head.weight"])


@pytest.mark.parametrize("where", ["loss", "network"])
def test_nan_stops_the_run_and_keeps_the_last_checkpoint(recipe, tmp_path, monkeypatch, where):
    losses = step.supervised_losses

    def spoilt(estimate, *others):
        poison = float("nan") if run.steps == 3 else 1
        if where == "network":
            return losses(estimate._replace(motion=estimate.motion * poison), *others)
        return {name: term * poison for name, term in losses(estimate, *others).items()}

    monkeypatch.setattr(step, "supervised_losses", spoilt)
    monkeypatch.setattr(trainer, "SAVING_SHARE", float("inf"))  # a checkpoint after every step
    run = trainer_for(recipe, tmp_path, mix={"simulation": 1})
    with pytest.raises(RadflowError, match=r"NaN.*step 4"):
        run.run()
    assert Checkpoint.load(tmp_path / "checkpoint.pt").history[-1]["steps"] == 3


def test_a_time_budget_ends_the_run(recipe, tmp_path):
    assert trainer_for(recipe, tmp_path, steps=10**9, minutes=1e-9).run().history[-1]["steps"] == 1


def test_fp16_skips_a_step_whose_gradient_overflows(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "autocast_type", lambda *_: torch.float16)  # as on CUDA
    run = trainer_for(recipe, tmp_path, steps=1)
    run.step.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**60)
    before = run.network.decoder.inner.head.weight.clone()
    assert torch.equal(run.run().weights["decoder.inner.head.weight"], before)
    assert Checkpoint.load(tmp_path / "checkpoint.pt").run["scaler"]["scale"] == 2.0**59


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("one-cycle", [0.04, 1, 0.5, 0.25]),
        ("cosine", [0.04, 1, 0.5, 0.146]),
        ("piecewise", [1, 1, 0.25, 0.125]),
        ("plateau", [0.04, 1, 0.615, 0.308]),
    ],
)
def test_schedules(name, rates):
    assert [SCHEDULES[name](progress, 0.2) for progress in (0, 0.2, 0.6, 0.8)] == pytest.approx(rates, abs=1e-3)


def test_an_earlier_run_is_neither_overwritten_nor_altered(recipe, tmp_path, capsys):
    command = ["train", "--recipe", recipe, "--out", str(tmp_path), "--steps"]
    main([*command, "1"])
    kept = Path(tmp_path, "weights.pt").read_bytes()
    for more, named in ((["1"], "--resume"), (["5", "--resume"], "keeps its own steps")):
        with pytest.raises(SystemExit):
            main([*command, *more])
        assert named in capsys.readouterr().err
    assert Path(tmp_path, "weights.pt").read_bytes() == kept
    assert sys.float_info.min / 2 > 0  # Training has left this process's arithmetic as it was.
