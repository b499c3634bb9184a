"""A tenth of DSTC7 is prepared within 3 minutes and 1.5 GB, and the whole would fit in 8 GB."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("dstc7_scale.py")


def script(*arguments):
    """Each in a process of its own, so that the peak memory is its own."""
    command = [sys.executable, SCRIPT, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def test_a_tenth_of_dstc7(benchmark, tmp_path):
    script("write", tmp_path / "fortieth", 0.025)
    script("write", tmp_path / "tenth", 0.1)
    fortieth = json.loads(script("measure", tmp_path / "fortieth"))
    tenth = json.loads(benchmark.pedantic(script, ("measure", tmp_path / "tenth")))
    growth = (tenth["prepare_peak_mb"] - fortieth["prepare_peak_mb"]) / (0.1 - 0.025)
    full_size_mb = tenth["prepare_peak_mb"] + 0.9 * growth
    benchmark.extra_info.update(fortieth=fortieth, tenth=tenth, full_size_mb=full_size_mb)
    assert sum(tenth[f"{stage}_seconds"] for stage in ("load", "check", "prepare")) <= 180
    assert tenth["prepare_peak_mb"] <= 1500
    assert full_size_mb <= 8000
