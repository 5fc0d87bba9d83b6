"""Where compiled kernels are kept.

numba notices a change only in a kernel's own file, not in the helpers and tables that it takes from others. So each
version of the package's source gets a folder of its own.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

PACKAGE = Path(__file__).absolute().parents[1]


@cache
def cache_folder() -> Path | None:
    """None if no folder can be written, as on a read-only image. It clears this install's other versions."""
    install, version = f"kernels-{_digest(os.fsencode(PACKAGE))}", _source_digest()
    for base in filter(
        None, [os.environ.get("NUMBA_CACHE_DIR"), PACKAGE / "__pycache__", user_cache_path(PACKAGE.name)]
    ):
        folder = Path(base, install, version)
        with suppress(OSError):
            for other in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(other, ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    return None


def _source_digest() -> str:
    return _digest(b"\0".join(path.read_bytes() for path in sorted(PACKAGE.rglob("[!.]*.py"))))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
