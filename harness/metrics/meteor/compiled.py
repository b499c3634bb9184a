"""Compiling METEOR's inner loops."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Machine code, kept on disk.

    numba notices a change only in the function's own file, so one compiled function must not call
    into another file.
    """
    return cast(Function, numba.njit(cache=True, nogil=True)(function))
