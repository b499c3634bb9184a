"""Saving a stage as it goes, so that an interruption loses little and changes nothing."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from reference_models.errors import ModelError

MIN_INTERVAL = 120  # seconds
MAX_SHARE = 0.03  # of the time may go on saving


class Checkpoint:
    """One file, replaced atomically. With no path, nothing is kept."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._due = time.monotonic() + MIN_INTERVAL

    def read(self) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
        return state

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, state: dict[str, Any]) -> None:
        if self.path is None:
            return
        start = time.monotonic()
        partial = self.path.with_suffix(".partial")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        except (OSError, RuntimeError) as error:
            cause: BaseException = error
            while not isinstance(cause, OSError) and cause.__context__:  # PyTorch wraps it
                cause = cause.__context__
            raise ModelError(f"{self.path}: cannot write the checkpoint: {cause}") from error
        finally:
            partial.unlink(missing_ok=True)
        now = time.monotonic()
        self._due = now + max(MIN_INTERVAL, (now - start) / MAX_SHARE)


@contextmanager
def signals_held() -> Iterator[None]:
    """Deliver Ctrl-C and SIGTERM only after the block, which leaves the weights half changed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: held.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])
