"""What we ship beside the code."""

import re
import shutil
import subprocess
import sys
from dataclasses import asdict, fields
from pathlib import Path

import yaml

from radflow_ros.resources import CONFIG
from radflow_ros.settings import NodeSettings

ROOT = Path(__file__).parents[2]


def test_the_parameter_file_holds_every_setting_at_its_default():
    listed = yaml.safe_load((CONFIG / "flow.yaml").read_text())["/**"]["ros__parameters"]
    defaults = asdict(NodeSettings())
    assert listed == defaults
    assert all(type(listed[name]) is type(defaults[name]) for name in defaults)


def test_the_manual_lists_every_setting():
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/node.md").read_text())
    assert {setting.name for setting in fields(NodeSettings)} <= set(documented)


def test_an_installed_copy_finds_its_own_models_and_configuration(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "install", "out", "runs"))
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--prefix", prefix]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True, capture_output=True)
    shutil.rmtree(source)

    (package,) = prefix.rglob("*-packages/radflow_ros")
    program = "from radflow_ros.resources import CONFIG, MODELS; print(CONFIG); print(MODELS)"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=package.parent, text=True)
    config, models = map(Path, printed.splitlines())
    share = prefix.resolve() / "share/radflow_ros"
    assert (config, models) == (share / "config", share / "models")
    shipped = [path.relative_to(ROOT) for path in ROOT.glob("models/*/*")]
    assert len(shipped) == 9
    assert all(
        (share / name).is_file()
        for name in [*shipped, "launch/flow.launch.py", "config/smoke.yaml", "config/fastdds.xml"]
    )
