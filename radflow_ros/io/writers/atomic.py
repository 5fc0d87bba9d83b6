"""Writing files so that a failure leaves the earlier ones whole."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from radflow_ros.errors import RadflowError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which takes `path`'s place only if the block succeeds.

    A place that cannot be written is refused on entry, before any work is done. A link is written through.
    """
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{target.stem[:40]}.{os.getpid()}.partial{path.suffix}") if target.name else target
    try:
        if target.exists() and not target.is_file():
            raise RadflowError(f"cannot write {path}: it is a folder or a device; give a file's name")
        if target.exists() and not os.access(target, os.W_OK):
            raise RadflowError(f"cannot write {path}: it is read-only; give another name")
        scratch.touch()
        scratch.unlink()
    except OSError as error:
        raise RadflowError(f"cannot write {path}: {error.strerror}; give a place in a writable folder") from error
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        cause = os.strerror(error.errno or 0)
        raise RadflowError(f"cannot write {path}: {cause}; free some space, or give another place") from error
    finally:
        scratch.unlink(missing_ok=True)


def refuse_overwriting(output: Path, others: Iterable[Path]) -> None:
    """Refuse an output that is, under any name, one of a job's other files or a file in its input folder."""
    target = Path(os.path.realpath(output))
    for other in others:
        place = Path(os.path.realpath(other))
        if target == place or (target.exists() and place.exists() and target.samefile(place)):
            raise RadflowError(f"writing {output} would overwrite {other}: give the output another name")
        if target.parent == place and (target.name == "metadata.yaml" or target.suffix in (".db3", ".mcap", ".zstd")):
            raise RadflowError(f"writing {output} would damage the bag {other}: give the output another name")
