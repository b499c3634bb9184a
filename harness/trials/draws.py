"""Tell a system with a fixed seed from one that draws no random numbers: both ignore `--seed`."""

import inspect
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_MOST_DRAWS = 1000


@contextmanager
def watching_draws(system: object) -> Iterator[list[int]]:
    """Collect the state of a `random.Random` at each draw that the system's own module makes."""
    module = getattr(inspect.getmodule(system.generate), "__name__", None)  # type: ignore[attr-defined]
    states: list[int] = []

    def watch(frame: FrameType | None, event: str, called: Any) -> None:
        generator = getattr(called, "__self__", None) if event == "c_call" else None
        if type(generator) is not random.Random or len(states) >= _MOST_DRAWS:
            return
        while frame and frame.f_globals is vars(random):
            frame = frame.f_back
        is_own = frame and frame.f_globals.get("__name__") == module
        if is_own and called.__name__ in ("random", "getrandbits"):
            states.append(hash(generator.getstate()[1]))

    earlier = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield states
    finally:
        sys.setprofile(earlier)
