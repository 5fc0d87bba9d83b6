"""How our kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use. The kernel releases the GIL, and may assume that its floats are finite."""
    return _compiled(function, fastmath=True)


def shared_kernel(function: Function) -> Function:
    """One with floats that other kernels call. It keeps the order of its arithmetic: each caller's copy is optimised
    anew, and a first run would otherwise round differently from one that loads the cache."""
    return _compiled(function, fastmath={"nnan", "ninf", "nsz"})


def _compiled(function: Function, fastmath: bool | set[str]) -> Function:
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable, as on a read-only robot image.
        return cast(Function, numba.njit(**options)(function))
