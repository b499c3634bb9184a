"""Peak memory, of the process and of the system's GPU."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from harness.runner.hardware import accelerator_of, device_of

_MEBIBYTE = 2**20


def reset_peaks(system: object) -> None:
    """Forget earlier peaks. Only Linux can forget the process's."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    if hasattr(accelerator := accelerator_of(system), "reset_peak_memory_stats"):
        accelerator.reset_peak_memory_stats(device_of(system))


def peaks(system: object) -> dict[str, float | None]:
    """The most memory in use at one time, in MiB."""
    on_device = None
    if hasattr(accelerator := accelerator_of(system), "max_memory_allocated"):
        on_device = accelerator.max_memory_allocated(device_of(system)) / _MEBIBYTE
    return {"peak_memory_mib": _process_peak(), "peak_device_memory_mib": on_device}


def _process_peak() -> float | None:
    if sys.platform == "linux":  # where getrusage would count the peak of the parent process
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return int(peak[1]) / 1024 if peak else None
    elif sys.platform == "darwin":  # noqa: RET505 - mypy follows platforms only through elif
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MEBIBYTE
    else:
        return None
