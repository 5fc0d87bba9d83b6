"""Our executables as processes of their own, for the benchmark and the demo."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def started(executable: str, *arguments: str, **popen_options: Any) -> AbstractContextManager[subprocess.Popen[Any]]:
    """Runs on this Python, wherever the scripts were installed."""
    return python("-c", f"from radflow_ros.cli.main import {executable}; {executable}()", *arguments, **popen_options)


@contextmanager
def python(*arguments: str, **popen_options: Any) -> Iterator[subprocess.Popen[Any]]:
    """It ends with the block."""
    with subprocess.Popen([sys.executable, *arguments], **popen_options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
