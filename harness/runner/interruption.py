"""However a run is stopped, it says how to go on."""

import errno
import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import HarnessError


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is how a cluster pre-empts a job. Handled wherever Ctrl-C is."""


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Turn SIGTERM into an exception, and add the resuming command to any that passes."""
    advice = f"To continue: harness run --resume {shlex.quote(str(folder))}"
    try:
        with _raising_on_sigterm():
            yield
    except HarnessError as error:
        raise HarnessError(f"{error}\n{advice}") from error
    except SystemExit as error:  # whose status 0 would pass for a finished run
        raise HarnessError(f"the system called exit({error.code!r})\n{advice}") from error
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = f"cannot write: {error.strerror}. What was saved is safe; make room."
            raise HarnessError(f"{message}\n{advice}") from error
        error.add_note(advice)
        raise


@contextmanager
def _raising_on_sigterm() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # no other may set a handler
        yield
        return

    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut a save short
        raise Terminated

    earlier = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)
