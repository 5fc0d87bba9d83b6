"""The cache of compiled kernels, on a copy of the package that has one kernel more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import radflow_ros

KERNEL = """
from radflow_ros.kernels.jit import kernel
from radflow_ros.table import FACTOR

@kernel
def scaled(x):
    return FACTOR * x
"""
PROGRAM = "from radflow_ros.extra import scaled; print(scaled(2), sum(scaled.stats.cache_hits.values()))"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"


@pytest.fixture
def package(tmp_path):
    copy = shutil.copytree(
        Path(radflow_ros.__file__).parent, tmp_path / "radflow_ros", ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "extra.py").write_text(KERNEL)
    (copy / "table.py").write_text("FACTOR = 3")
    return copy


def run(package, prelude=""):
    """The kernel's result, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment["XDG_CACHE_HOME"] = str(package.parent / "cache")
    command = [sys.executable, "-B", "-c", prelude + PROGRAM]
    result, hits = subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()
    return int(result), hits == "1"


def test_a_change_in_another_file_is_compiled_and_leaves_no_old_kernels(package):
    assert [run(package), run(package)] == [(6, False), (6, True)]
    (package / "table.py").write_text("FACTOR = 4")
    assert run(package) == (8, False)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_a_damaged_file_is_replaced(package):
    run(package)
    for pattern, kept in (("*.nbi", 0), ("*.nbc", 0), ("*.nbc", 500)):
        (file,) = package.rglob(pattern)
        file.write_bytes(file.read_bytes()[:kept])
        assert run(package) == (6, False)
    assert run(package) == (6, True)


def test_a_full_disk_stops_nothing(package):
    assert run(package, FULL_DISK) == (6, False)
    assert run(package) == (6, False)
    next(package.rglob("*.nbi")).write_bytes(b"")
    assert run(package, FULL_DISK) == (6, False)


def test_a_package_that_cannot_be_written_uses_the_users_cache_or_none(package):
    (package / "__pycache__").touch()  # Permissions would not stop root.
    assert [run(package), run(package)] == [(6, False), (6, True)]
    shutil.rmtree(package.parent / "cache")
    (package.parent / "cache").touch()
    assert [run(package), run(package)] == [(6, False), (6, False)]
