"""How our kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from radflow_ros.kernels.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])
_config: Any = numba.config
unsaved: set[str] = set()  # the kernels that this process compiled, and could not save


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL, and may assume that its floats are finite."""
    return _compiled(function, fastmath=True)


def shared_kernel(function: Function) -> Function:
    """A kernel that other kernels call. Its arithmetic is not reordered, so that cached and fresh code round alike."""
    return _compiled(function, fastmath={"nnan", "ninf", "nsz"})


def helper(function: Function) -> Function:
    """A function that only kernels call. It has no Python wrapper, so it compiles sooner."""
    return cast(
        Function, register_jitable(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")(function)
    )


def _compiled(function: Function, fastmath: bool | set[str]) -> Function:
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    if (folder := cache_folder()) and not _config.DISABLE_JIT:
        # numba reads this setting once for each function, so the kernels of other packages keep their own place.
        theirs, _config.CACHE_DIR = _config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
            _survive_cache_faults(dispatcher)
        except RuntimeError:  # The disk has no room for a folder.
            unsaved.add(function.__name__)
        finally:
            _config.CACHE_DIR = theirs
    return cast(Function, dispatcher)


def _survive_cache_faults(dispatcher: Any) -> None:
    """A damaged cache file is compiled again. If the cache cannot be written, the kernel runs without it."""
    compile_or_load = dispatcher.compile

    def compile_(signature: Any) -> Any:
        before = len(dispatcher.signatures)
        try:
            return compile_or_load(signature)
        except NumbaError:
            raise
        except Exception:  # Unpickling a damaged file can raise nearly anything.
            for file in Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.__name__}-*"):
                file.unlink(missing_ok=True)
        if len(dispatcher.signatures) == before:  # Reading failed.
            with suppress(OSError):
                return compile_or_load(signature)
        unsaved.add(dispatcher.__name__)
        return compile_or_load(signature)  # numba keeps a kernel before it tries to save it.

    dispatcher.compile = compile_
