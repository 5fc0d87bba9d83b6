"""Our executables as processes of their own, for the benchmark and the demo."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def started(executable: str, *arguments: str, **popen_options: Any) -> Iterator[subprocess.Popen[Any]]:
    """Runs on this Python, wherever the scripts were installed, and ends with the block."""
    program = f"from radflow_ros.cli.main import {executable}; {executable}()"
    with subprocess.Popen([sys.executable, "-c", program, *arguments], **popen_options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
