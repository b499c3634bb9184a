"""Tuning Python's garbage collector for commands that finish in seconds."""

import atexit
import gc


def collect_seldom() -> None:
    """Spare it from searching numba's many objects, at work and at exit: a sixth of a scoring."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
